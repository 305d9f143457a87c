import torch

from parafuse.networks.fusion_network import AttentionStacking, FusionNetwork, MeanOfLearners
from parafuse.networks.sequence_encoders import PaddedSequences


def create_network_and_inputs():
    torch.manual_seed(0)
    inputs = [
        PaddedSequences(torch.randn(20, count, 4).mul(2).softmax(dim=-1), torch.full((20,), count))
        for count in (1, 6)
    ]
    return FusionNetwork([MeanOfLearners(), AttentionStacking(6, 4)]), inputs


def test_gradients_reach_the_attention_through_the_fusion():
    network, inputs = create_network_and_inputs()
    attention = list(network.channels[1].attention.parameters())
    for field in ("logits", "weights"):
        gradients = torch.autograd.grad(getattr(network(inputs), field)[:, 0].sum(), attention)
        assert all(gradient.abs().min() > 0 for gradient in gradients)


def test_head_is_inactive_where_its_input_is_empty():
    network, inputs = create_network_and_inputs()
    inputs[1].lengths[:5] = 0
    fused, _, weights = network(inputs).to_probabilities()
    torch.testing.assert_close(fused[:5], inputs[0].values[:5, 0])
    assert weights[5:, 1].all()


def test_every_tensor_follows_the_network_to_another_device():
    network, inputs = create_network_and_inputs()
    moved = [PaddedSequences(*(tensor.to("meta") for tensor in channel)) for channel in inputs]
    assert network.to("meta")(moved).logits.is_meta
    assert network.channels[1].compute_penalty().is_meta
