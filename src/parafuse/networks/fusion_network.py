"""The differentiable part of a system: each channel's head and temperature, then the fusion."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from parafuse.networks.attention import LearnerAttention, PerSampleAttention
from parafuse.networks.calibration import Temperatures
from parafuse.networks.fusion import (
    EPSILON,
    ChannelOutput,
    EntropyFusion,
    FusionOutput,
    ProductFusion,
)
from parafuse.networks.kernel_head import PolynomialKernelHead
from parafuse.networks.sequence_encoders import PaddedSequences

FusionRule = Literal["entropy", "product"]
FUSION_CLASSES = {"entropy": EntropyFusion, "product": ProductFusion}


class AttentionStacking(nn.Module):
    """The paper's ATT_Stacking: attention over the base learners, then the kernel head.

    Args:
        learner_count: The size of the input's learner axis.
        class_count: The number of emotions.
        gamma: Of the polynomial kernel.
        degree: Of the polynomial kernel.
        penalty: The weight of the head's distance from a vote, in the loss.
        per_sample: Whether the attention weights are computed for each sample.
    """

    def __init__(
        self,
        learner_count: int,
        class_count: int,
        gamma: float = 0.3,
        degree: int = 3,
        penalty: float = 30,
        per_sample: bool = False,
    ) -> None:
        super().__init__()
        self.attention = (PerSampleAttention if per_sample else LearnerAttention)(learner_count)
        self.head = PolynomialKernelHead(learner_count, class_count, gamma, degree)
        self.penalty_weight = penalty

    def forward(self, probabilities: Tensor, active: Tensor) -> ChannelOutput:
        """Classify (batch, learner, class) `probabilities`."""
        weighted = self.attention(probabilities)
        return ChannelOutput(self.head(weighted), active, weighted.flatten(1))

    def compute_penalty(self) -> Tensor:
        """Return the head's regularization term."""
        return self.penalty_weight * self.head.compute_penalty()


class MeanOfLearners(nn.Module):
    """A channel without a head: the mean of its learners' probabilities."""

    def forward(self, probabilities: Tensor, active: Tensor) -> ChannelOutput:
        """Average (batch, learner, class) `probabilities` over the learners."""
        logits = probabilities.mean(dim=1).clamp_min(EPSILON).log()
        return ChannelOutput(logits, active, probabilities.flatten(1))


class FusionNetwork(nn.Module):
    """Applies each of `channels` to its input, and fuses their outputs by the rule `fusion`.

    With `temperatures` and several channels, each channel is scaled by a trained temperature first.
    """

    def __init__(
        self,
        channels: Sequence[nn.Module],
        fusion: FusionRule = "entropy",
        temperatures: bool = False,
    ) -> None:
        super().__init__()
        self.channels = nn.ModuleList(channels)
        has_temperatures = temperatures and len(channels) > 1
        self.temperatures = Temperatures(len(channels)) if has_temperatures else None
        self.fusion = FUSION_CLASSES[fusion]()

    def forward(self, inputs: Sequence[PaddedSequences]) -> FusionOutput:
        """Classify `inputs`, which hold each channel's (batch, learner, class) probabilities."""
        pairs = zip(self.channels, inputs, strict=True)
        outputs = [channel(batch.values, batch.lengths > 0) for channel, batch in pairs]
        logits = torch.stack([output.logits.float() for output in outputs], dim=1)
        active = torch.stack([output.active for output in outputs], dim=1)
        scaled = self.temperatures(logits, active) if self.temperatures else logits
        fused, weights = self.fusion(scaled, active)
        return FusionOutput(fused, logits, active, weights)
