import pytest
import torch
from scipy.stats import entropy

from parafuse.networks.fusion import (
    EntropyFusion,
    FusionOutput,
    ProductFusion,
    compute_normalized_entropy,
)

# Their entropies are 1, 1.5 and 2 bits, out of 2.
HALF, QUARTER, UNIFORM = [0.5, 0.5, 0, 0], [0, 0.25, 0.25, 0.5], [0.25] * 4
INACTIVE = [0.0] * 4


def create_inputs(*channels):
    probabilities = torch.tensor([channels])
    return probabilities.clamp_min(1e-12).log(), probabilities.sum(dim=-1) > 0


def fuse_channels(*channels, fusion=EntropyFusion):
    logits, active = create_inputs(*channels)
    fused, weights = fusion()(logits, active)
    probabilities = FusionOutput(fused, logits, active, weights).to_probabilities()[0]
    return pytest.approx(probabilities[0].tolist(), abs=1e-5), weights[0].tolist()


def test_equation_8_equals_manual_values_and_scipy():
    rows = torch.tensor([[1, 0, 0, 0], HALF, QUARTER, UNIFORM])
    assert compute_normalized_entropy(rows).tolist() == pytest.approx([0, 0.5, 0.75, 1])
    row = [0.1, 0.2, 0.7]
    assert compute_normalized_entropy(torch.tensor(row)) == pytest.approx(entropy(row, base=3))


def test_equations_7_9_and_10_equal_manual_values():
    fused, weights = fuse_channels(HALF, QUARTER)
    assert weights == pytest.approx([2 / 3, 1 / 3])
    assert fused == [4 / 12, 5 / 12, 1 / 12, 2 / 12]


def test_any_number_of_channels():
    weights = fuse_channels(HALF, QUARTER, UNIFORM, HALF)[1]
    assert weights == pytest.approx([0.4, 0.2, 0, 0.4], abs=1e-6)


@pytest.mark.parametrize("fusion", [EntropyFusion, ProductFusion])
def test_inactive_channel_has_no_weight(fusion):
    assert fuse_channels(INACTIVE, QUARTER, fusion=fusion) == (QUARTER, [0, 1])
    assert fuse_channels(INACTIVE, UNIFORM, fusion=fusion) == (UNIFORM, [0, 1])
    assert fuse_channels(INACTIVE, INACTIVE, fusion=fusion) == (INACTIVE, [0, 0])


def test_product_equals_manual_values():
    assert fuse_channels([0.8, 0.2], [0.25, 0.75], fusion=ProductFusion)[0] == [4 / 7, 3 / 7]
    assert fuse_channels([1.0, 0], [0, 1.0], fusion=ProductFusion)[0] == [0.5, 0.5]


@pytest.mark.parametrize("class_count", [2, 3, 6, 7, 30])
def test_uniform_channels_have_equal_weights(class_count):
    assert fuse_channels(*[[1 / class_count] * class_count] * 2)[1] == [0.5, 0.5]


@pytest.mark.parametrize("channels", [(UNIFORM, UNIFORM), (HALF, INACTIVE), (INACTIVE, INACTIVE)])
def test_gradients_are_finite_in_edge_cases(channels):
    logits, active = create_inputs(*channels)
    EntropyFusion()(logits.requires_grad_(), active)[0][0, 0].backward()
    assert logits.grad.isfinite().all()


def test_confident_error_has_a_gradient_through_the_fusion():
    logits = torch.tensor([[[60.0, 0.0], [70.0, 0.0]]], requires_grad=True)
    fused, _ = EntropyFusion()(logits, torch.ones(1, 2, dtype=bool))
    torch.nn.functional.cross_entropy(fused, torch.tensor([1])).backward()
    assert logits.grad[0, 0].tolist() == pytest.approx([1, -1], abs=1e-3)


def test_gradients_match_finite_differences_and_there_are_no_parameters():
    logits = torch.randn(3, 2, 4, dtype=torch.float64, requires_grad=True)
    active = torch.ones(3, 2, dtype=bool)
    assert torch.autograd.gradcheck(lambda values: EntropyFusion()(values, active), logits)
    assert not list(EntropyFusion().parameters())
