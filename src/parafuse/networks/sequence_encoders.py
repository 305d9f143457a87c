"""The baselines' encoders. Padding never affects a valid step, so outputs are batch-invariant."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class PaddedSequences(NamedTuple):
    """A batch of sequences, padded with zeros to a common length."""

    values: Tensor  # (batch, step, feature)
    lengths: Tensor  # (batch,); 0 where the channel abstains

    def get_mask(self) -> Tensor:
        """Return a (batch, step, 1) mask that is false on padding."""
        steps = torch.arange(self.values.shape[1], device=self.lengths.device)
        return (steps < self.lengths[:, None])[..., None]

    def crop_randomly(self, max_length: int) -> PaddedSequences:
        """Return a random window of at most `max_length` steps from each sequence."""
        if self.values.shape[1] <= max_length:
            return self
        lengths, device = self.lengths.clamp(max=max_length), self.lengths.device
        starts = (torch.rand(len(lengths), device=device) * (self.lengths - lengths + 1)).long()
        steps = starts[:, None] + torch.arange(max_length, device=device)
        return PaddedSequences(self.values.take_along_dim(steps[..., None], dim=1), lengths)


class RecurrentEncoder(nn.Module):
    """`layer_count` LSTM layers of `hidden_size` units in each direction."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        layer_count: int,
        dropout: float,
        bidirectional: bool = False,
    ) -> None:
        super().__init__()
        directions = range(2 if bidirectional else 1)
        self.output_size = hidden_size * len(directions)
        self.dropout = nn.Dropout(dropout)
        self.layers = nn.ModuleList(
            nn.ModuleList(nn.LSTM(size, hidden_size, batch_first=True) for _ in directions)
            for size in [input_size, *[self.output_size] * (layer_count - 1)]
        )

    def forward(self, sequences: PaddedSequences) -> Tensor:
        """Encode `sequences` as (batch, step, output_size)."""
        with torch.autocast("cpu", enabled=False):  # most CPUs have no 16-bit LSTM kernel
            return self._run_layers(*sequences)

    def _run_layers(self, values: Tensor, lengths: Tensor) -> Tensor:
        for index, layer in enumerate(self.layers):
            values = self.dropout(values) if index else values
            forward_lstm, *backward_lstms = layer.children()
            outputs = [forward_lstm(values)[0]]
            # Reversing each sequence within its length is several times faster than packing.
            for lstm in backward_lstms:
                outputs.append(_reverse_steps(lstm(_reverse_steps(values, lengths))[0], lengths))
            values = torch.cat(outputs, dim=-1)
        return values


class ConvolutionalEncoder(nn.Module):
    """`layer_count` convolutions over steps, with layer norm: batch norm would include padding."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        layer_count: int,
        dropout: float,
        kernel_size: int = 5,
    ) -> None:
        super().__init__()
        self.output_size = hidden_size
        self.dropout = nn.Dropout(dropout)
        sizes = [input_size, *[hidden_size] * (layer_count - 1)]
        self.layers = nn.ModuleList(
            nn.Conv1d(size, hidden_size, kernel_size, padding="same") for size in sizes
        )
        self.norms = nn.ModuleList(nn.LayerNorm(hidden_size) for _ in sizes)

    def forward(self, sequences: PaddedSequences) -> Tensor:
        """Encode `sequences` as (batch, step, output_size)."""
        values, mask = sequences.values, sequences.get_mask()
        for index, (convolution, norm) in enumerate(zip(self.layers, self.norms, strict=True)):
            values = self.dropout(values) if index else values
            values = torch.relu(norm(convolution((values * mask).transpose(1, 2)).transpose(1, 2)))
        return values


def _reverse_steps(values: Tensor, lengths: Tensor) -> Tensor:
    steps = torch.arange(values.shape[1], device=values.device)
    order = (lengths[:, None] - 1 - steps).clamp(min=0)
    return values.gather(1, order[..., None].expand_as(values))
