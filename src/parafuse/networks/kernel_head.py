"""The meta model: a differentiable polynomial-kernel machine."""

import math

import torch
from torch import Tensor, nn

INITIAL_ATTENTION_WEIGHT = 0.5
INITIAL_MARGIN = 6.0  # the logit of a class to which all learners give probability 1


class PolynomialKernelHead(nn.Module):
    """Logits `scale * sum_m a_mc K(x, z_m) + b_c`, with `K(x, z) = (gamma x.z + 1) ** degree`.

    An SVM selects its support vectors z from the training rows. This head learns one for each of
    `class_count` classes, so its size does not depend on the corpus. Each is initialized where all
    `learner_count` learners are certain of that class, so the untrained head is a weighted vote.
    """

    voting_vectors: Tensor
    voting_coefficients: Tensor

    def __init__(self, learner_count: int, class_count: int, gamma: float, degree: int) -> None:
        super().__init__()
        self.gamma, self.degree = gamma, degree
        identity = torch.eye(class_count)
        self.register_buffer("voting_vectors", identity.repeat(1, learner_count), persistent=False)
        self.register_buffer("voting_coefficients", identity, persistent=False)
        self.support_vectors = nn.Parameter(self.voting_vectors.clone())
        self.coefficients = nn.Parameter(self.voting_coefficients.clone())
        self.bias = nn.Parameter(torch.zeros(class_count))
        unanimous = (gamma * INITIAL_ATTENTION_WEIGHT * learner_count + 1) ** degree - 1
        self.log_scale = nn.Parameter(torch.tensor(math.log(INITIAL_MARGIN / unanimous)))

    def compute_kernel(self, weighted: Tensor) -> Tensor:
        """Return K for `weighted` (batch, learner, class), as (batch, support vector)."""
        products = weighted.flatten(1) @ self.support_vectors.T
        return (self.gamma * products + 1) ** self.degree

    def forward(self, weighted: Tensor) -> Tensor:
        """Return (batch, class) logits for `weighted` (batch, learner, class) probabilities."""
        kernel = self.compute_kernel(weighted) - 1  # its constant term would be a second bias
        return self.log_scale.exp() * kernel @ self.coefficients + self.bias

    def compute_penalty(self) -> Tensor:
        """Return the squared distance of the parameters from the initial vote."""
        return (
            (self.support_vectors - self.voting_vectors).square().sum()
            + (self.coefficients - self.voting_coefficients).square().sum()
            + self.bias.square().sum()
        )
