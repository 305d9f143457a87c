"""Temperature scaling, which changes a channel's confidence and never its predicted class."""

import torch
from torch import Tensor, nn

from parafuse.networks.fusion import ChannelOutput

PROBABILITY_FLOOR = 1e-4  # a learner's exact zero would stay zero at any temperature
INVERSE_TEMPERATURE_GRID = torch.logspace(-6, 6, 193, base=2)
PENALTY_WEIGHT = 2.0  # a normal prior on the log temperature, with a standard deviation of 0.5


def apply_temperature(probabilities: Tensor, inverse_temperature: Tensor) -> Tensor:
    """Return the logits of `probabilities` raised to the power `inverse_temperature`."""
    return inverse_temperature * (probabilities + PROBABILITY_FLOOR).log()


class CalibratedMean(nn.Module):
    """The mean of a channel's learners, at the temperature that calibrates the channel alone."""

    power: Tensor  # the inverse temperature

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("power", torch.tensor(1.0))

    def calibrate(self, probabilities: Tensor, targets: Tensor) -> None:
        """Fit the temperature to out-of-fold (sample, learner, class) `probabilities`.

        `targets` are smoothed by 1 / (samples + 1), so that a channel without errors does not
        become certain.
        """
        mean, smoothing = probabilities.mean(dim=1), 1 / (len(targets) + 1)
        losses = [
            nn.functional.cross_entropy(
                apply_temperature(mean, power), targets, label_smoothing=smoothing
            )
            for power in INVERSE_TEMPERATURE_GRID
        ]
        self.power.copy_(INVERSE_TEMPERATURE_GRID[int(torch.stack(losses).argmin())])

    def forward(self, probabilities: Tensor, active: Tensor) -> ChannelOutput:
        """Average and calibrate (batch, learner, class) `probabilities`."""
        logits = apply_temperature(probabilities.mean(dim=1), self.power)
        return ChannelOutput(logits, active, probabilities.flatten(1))


class Temperatures(nn.Module):
    """One temperature for each channel, trained through the fusion to flatten a useless one."""

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.log_temperatures = nn.Parameter(torch.zeros(channel_count))

    def forward(self, logits: Tensor, active: Tensor) -> Tensor:
        """Scale `logits` (batch, channel, class). A row with one `active` channel is kept."""
        scaled = apply_temperature(logits.softmax(dim=-1), (-self.log_temperatures).exp()[:, None])
        return torch.where((active.sum(dim=1) < 2)[:, None, None], logits, scaled)

    def compute_penalty(self) -> Tensor:
        """Return the regularization term that pulls the temperatures toward 1."""
        return PENALTY_WEIGHT * self.log_temperatures.square().sum()
