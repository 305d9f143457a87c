import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import polynomial_kernel

from parafuse.networks.kernel_head import PolynomialKernelHead


def test_kernel_equals_scikit_learns():
    head = PolynomialKernelHead(learner_count=3, class_count=4, gamma=0.3, degree=3)
    torch.nn.init.normal_(head.support_vectors)
    rows = torch.rand(5, 3, 4)
    expected = polynomial_kernel(rows.flatten(1), head.support_vectors.data, 3, 0.3, coef0=1)
    np.testing.assert_allclose(head.compute_kernel(rows).data, expected, atol=1e-5)


def test_logits_and_penalty_equal_manual_values():
    head = PolynomialKernelHead(learner_count=1, class_count=2, gamma=0.5, degree=2)
    head.coefficients.data = torch.tensor([[1.0, 2.0], [0.0, 1.0]])
    head.bias.data = torch.tensor([0.0, -1.0])
    head.log_scale.data = torch.tensor(2.0).log()
    # The kernel is 1.4^2 and 1.1^2; less its constant, 0.96 and 0.21.
    assert head(torch.tensor([[[0.8, 0.2]]]))[0].tolist() == pytest.approx([1.92, 3.26])
    assert head.compute_penalty().item() == pytest.approx(2**2 + 1**2)


def test_untrained_head_is_a_vote():
    rows = torch.randn(50, 6, 5).softmax(dim=-1)
    head = PolynomialKernelHead(learner_count=6, class_count=5, gamma=0.3, degree=3)
    assert torch.equal(head(rows).argmax(dim=1), rows.mean(dim=1).argmax(dim=1))
    assert head.compute_penalty() == 0
