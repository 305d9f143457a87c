"""Squeeze-and-excitation attention over base learners (eqs. 5 and 6)."""

import torch
from torch import Tensor, nn

from parafuse.networks.fusion import compute_normalized_entropy


class LearnerAttention(nn.Module):
    """One weight from 0 to 1 for each of `learner_count` learners.

    Eq. 5 pools over samples. It is computed once from the training rows and stored, so that no
    prediction depends on the other samples of its batch.
    """

    squeezed: Tensor

    def __init__(self, learner_count: int) -> None:
        super().__init__()
        hidden_size = max(learner_count // 2, 2)
        self.reduce = nn.Linear(learner_count, hidden_size, bias=False)
        self.expand = nn.Linear(hidden_size, learner_count, bias=False)
        # The input is positive and constant, so a ReLU that started negative would never learn.
        nn.init.uniform_(self.reduce.weight, 0, 2 / learner_count)
        nn.init.normal_(self.expand.weight, std=0.01)
        self.register_buffer("squeezed", torch.ones(learner_count))

    def squeeze(self, probabilities: Tensor) -> None:
        """Store eq. 5 of the training rows' (sample, learner, class) `probabilities`."""
        self.squeezed.copy_(probabilities.amax(dim=(0, 2)) + probabilities.mean(dim=(0, 2)))

    def excite(self, squeezed: Tensor) -> Tensor:
        """Return eq. 6 over the last (learner) axis of `squeezed`."""
        return torch.sigmoid(self.expand(torch.relu(self.reduce(squeezed))))

    def compute_weights(self) -> Tensor:
        """Return the (learner,) weights for the stored squeeze."""
        return self.excite(self.squeezed)

    def forward(self, probabilities: Tensor) -> Tensor:
        """Multiply (batch, learner, class) `probabilities` by the learners' weights."""
        return probabilities * self.compute_weights()[:, None]


class PerSampleAttention(LearnerAttention):
    """Computes the weights for each sample, from each learner's confidence in it.

    One sample's mean probability is constant, so certainty replaces the mean in eq. 5. The stored
    squeeze is the mean over the training rows, and is used only to report typical weights.
    """

    def squeeze(self, probabilities: Tensor) -> None:
        self.squeezed.copy_(_compute_confidence(probabilities).mean(dim=0))

    def forward(self, probabilities: Tensor) -> Tensor:
        return probabilities * self.excite(_compute_confidence(probabilities))[..., None]


def _compute_confidence(probabilities: Tensor) -> Tensor:
    return probabilities.amax(dim=-1) + 1 - compute_normalized_entropy(probabilities)
