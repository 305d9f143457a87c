import math

import pytest
import torch

from parafuse.networks.attention import LearnerAttention, PerSampleAttention

# Two samples, two learners, two emotions.
PROBABILITIES = torch.tensor([[[0.9, 0.1], [0.6, 0.4]], [[0.2, 0.8], [0.3, 0.7]]])


def test_equation_5_equals_manual_values():
    attention = LearnerAttention(2)
    attention.squeeze(PROBABILITIES)
    assert attention.squeezed.tolist() == pytest.approx([0.9 + 0.5, 0.7 + 0.5])


def test_equation_6_equals_manual_values():
    attention = LearnerAttention(2)
    attention.squeeze(PROBABILITIES)
    attention.reduce.weight.data = torch.tensor([[1.0, 0.5], [-1.0, 1.0]])  # 2.0 and -0.2
    attention.expand.weight.data = torch.tensor([[0.5, 9.0], [-1.0, 9.0]])  # 1 and -2, after ReLU
    first, second = 1 / (1 + math.exp(-1)), 1 / (1 + math.exp(2))
    assert attention.compute_weights().tolist() == pytest.approx([first, second])
    expected = [0.9 * first, 0.1 * first, 0.6 * second, 0.4 * second]
    assert attention(PROBABILITIES)[0].flatten().tolist() == pytest.approx(expected)


def test_per_sample_squeeze_equals_manual_values():
    attention = PerSampleAttention(2)
    attention.reduce.weight.data, attention.expand.weight.data = torch.eye(2), torch.eye(2)
    rows = torch.tensor([[[1.0, 0.0], [0.5, 0.5]], [[0.5, 0.5], [0.0, 1.0]]])
    weights = torch.sigmoid(torch.tensor([[2.0, 0.5], [0.5, 2.0]]))  # the maximum plus certainty
    torch.testing.assert_close(attention(rows), rows * weights[..., None])
    torch.testing.assert_close(attention(rows[:1]), attention(rows)[:1])
