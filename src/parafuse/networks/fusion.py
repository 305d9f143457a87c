"""Decision fusion without parameters: entropy weights (eqs. 7-10) and the product rule."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

EPSILON = 1e-12
LOG_ZERO = -1e4  # exp underflows to 0, and gradients stay finite
MIN_TOTAL_CERTAINTY = 1e-6  # less is float32 rounding
PRODUCT_FLOOR = 1e-6  # lets channels that rule out each other's classes still reach a decision


class ChannelOutput(NamedTuple):
    """One channel's output for a batch. Rows where `active` is false have no meaning."""

    logits: Tensor  # (batch, class)
    active: Tensor  # (batch,); false where the channel abstains
    embedding: Tensor  # (batch, feature); the input of the channel's last layer


class FusionOutput(NamedTuple):
    """A system's output for a batch."""

    logits: Tensor  # (batch, class)
    channel_logits: Tensor  # (batch, channel, class)
    active: Tensor  # (batch, channel)
    weights: Tensor  # (batch, channel)

    @classmethod
    def from_channel(cls, output: ChannelOutput) -> FusionOutput:
        """Return the output of a system whose only channel gave `output`."""
        active = output.active[:, None]
        return cls(output.logits, output.logits[:, None], active, active.to(output.logits.dtype))

    def to_probabilities(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the fused and per-channel probabilities, zero where inactive, and `weights`."""
        fused = self.logits.softmax(dim=-1) * self.active.any(dim=1)[:, None]
        return fused, self.channel_logits.softmax(dim=-1) * self.active[..., None], self.weights


class EntropyFusion(nn.Module):
    """The mean of the channels' probabilities, each weighted by its certainty."""

    def forward(self, logits: Tensor, active: Tensor) -> tuple[Tensor, Tensor]:
        """Fuse `logits` (batch, channel, class) over the `active` (batch, channel) channels.

        Returns:
            The fused (batch, class) logits, whose argmax is eq. 10, and (batch, channel) weights.
        """
        weights = compute_entropy_weights(logits.softmax(dim=-1), active)
        log_weights = weights.clamp_min(EPSILON).log().masked_fill(weights == 0, LOG_ZERO)
        return (log_weights[..., None] + logits.log_softmax(dim=-1)).logsumexp(dim=1), weights


class ProductFusion(nn.Module):
    """The normalized product of the channels' probabilities, as for independent evidence."""

    def forward(self, logits: Tensor, active: Tensor) -> tuple[Tensor, Tensor]:
        """As `EntropyFusion.forward`. The weights of eq. 9 are reported, and not applied."""
        probabilities = logits.softmax(dim=-1)
        fused = ((probabilities + PRODUCT_FLOOR).log() * active[..., None]).sum(dim=1)
        return fused, compute_entropy_weights(probabilities, active)


def compute_normalized_entropy(probabilities: Tensor) -> Tensor:
    """Return eq. 8 over the last axis of `probabilities`: 0 if certain, 1 if uniform."""
    information = -probabilities.clamp_min(EPSILON).log()
    return (probabilities * information).sum(dim=-1) / math.log(probabilities.shape[-1])


def compute_entropy_weights(probabilities: Tensor, active: Tensor) -> Tensor:
    """Return eq. 9 for `probabilities` (batch, channel, class), over the `active` channels.

    If all of a sample's active channels are uniform, they get equal weights.
    """
    mask = active.to(probabilities.dtype)
    certainty = (1 - compute_normalized_entropy(probabilities)).clamp_min(0) * mask
    is_uniform = certainty.sum(dim=1, keepdim=True) < MIN_TOTAL_CERTAINTY
    weights = torch.where(is_uniform, mask, certainty)
    return weights / weights.sum(dim=1, keepdim=True).clamp_min(EPSILON)
