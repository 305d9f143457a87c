"""A baseline's network: standardization, a sequence encoder, pooling and a linear layer."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from parafuse.networks.fusion import ChannelOutput
from parafuse.networks.sequence_encoders import (
    ConvolutionalEncoder,
    PaddedSequences,
    RecurrentEncoder,
)

SequenceEncoder = RecurrentEncoder | ConvolutionalEncoder
MAX_Z_SCORE = 5.0  # IS09's kurtoses have outliers of dozens of standard deviations
VARIANCE_EPSILON = 1e-5


class SequenceClassifier(nn.Module):
    """Classifies sequences of feature frames, or feature vectors.

    Args:
        create_encoder: Returns the encoder for a given input size.
        feature_count: The size of a frame, or of an utterance's vector.
        class_count: The number of emotions.
        vector_steps: The number of steps that a vector is split into; None for frames. Such steps
            hold different features, so they are concatenated and not pooled.
        frames_per_step: The number of consecutive frames that are stacked into one step.
        dropout: The rate before the output layer.
        input_dropout: The fraction of features that is zeroed throughout each training sample.
        offset_noise: The scale of a random constant added to each training sample's features, which
            simulates another voice or microphone. Its unit is the standard deviation of the
            samples' means.
    """

    mean: Tensor
    deviation: Tensor
    deviation_of_means: Tensor

    def __init__(
        self,
        create_encoder: Callable[[int], SequenceEncoder],
        feature_count: int,
        class_count: int,
        vector_steps: int | None,
        frames_per_step: int,
        dropout: float,
        input_dropout: float,
        offset_noise: float,
    ) -> None:
        super().__init__()
        self.vector_steps, self.frames_per_step = vector_steps, frames_per_step
        self.register_buffer("mean", torch.zeros(feature_count))
        self.register_buffer("deviation", torch.ones(feature_count))
        self.register_buffer("deviation_of_means", torch.zeros(feature_count))
        self.offset_noise = offset_noise
        self.input_dropout = nn.Dropout1d(input_dropout)
        self.encoder = create_encoder(
            feature_count // vector_steps if vector_steps else feature_count * frames_per_step
        )
        embedding_size = self.encoder.output_size * (vector_steps or 2)
        self.output = nn.Sequential(nn.Dropout(dropout), nn.Linear(embedding_size, class_count))

    def fit_scaler(self, sequences: Sequence[Tensor]) -> None:
        """Store each feature's mean and standard deviation over the training `sequences`."""
        deviation, mean = torch.std_mean(torch.cat(list(sequences)), dim=0, correction=0)
        self.mean.copy_(mean)
        self.deviation.copy_(torch.where(deviation > 0, deviation, 1))
        means = torch.stack([sequence.mean(dim=0) for sequence in sequences if len(sequence)])
        self.deviation_of_means.copy_(means.std(dim=0, correction=0))

    def forward(self, features: PaddedSequences) -> ChannelOutput:
        """Classify `features`. An empty sequence is inactive."""
        values = features.values
        if self.training:
            offsets = torch.randn_like(values[:, :1]) * self.deviation_of_means
            values = values + self.offset_noise * offsets
        scaled = ((values - self.mean) / self.deviation).clamp(-MAX_Z_SCORE, MAX_Z_SCORE)
        scaled = self.input_dropout((scaled * features.get_mask()).transpose(1, 2)).transpose(1, 2)
        steps = self._reshape_to_steps(scaled, features.lengths)
        encoded = PaddedSequences(self.encoder(steps), steps.lengths)
        embedding = encoded.values.flatten(1) if self.vector_steps else _pool_statistics(encoded)
        return ChannelOutput(self.output(embedding).float(), features.lengths > 0, embedding)

    def _reshape_to_steps(self, values: Tensor, lengths: Tensor) -> PaddedSequences:
        if self.vector_steps:
            steps = values.reshape(len(values), self.vector_steps, -1)
            return PaddedSequences(steps, lengths * self.vector_steps)
        stride = self.frames_per_step
        values = nn.functional.pad(values, (0, 0, 0, -values.shape[1] % stride))
        steps = values.reshape(len(values), -1, values.shape[2] * stride)
        return PaddedSequences(steps, (lengths + stride - 1) // stride)


def _pool_statistics(sequences: PaddedSequences) -> Tensor:
    """Concatenate the mean and the standard deviation over the valid steps of `sequences`."""
    weights = sequences.get_mask() / sequences.lengths.clamp(min=1)[:, None, None]
    mean = (sequences.values * weights).sum(dim=1)
    variance = ((sequences.values - mean[:, None]).square() * weights).sum(dim=1)
    return torch.cat([mean, (variance + VARIANCE_EPSILON).sqrt()], dim=1)
