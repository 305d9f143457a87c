"""The base class of the modules that classify one channel's features with one network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from parafuse.channels.specification import ModelSpecification
from parafuse.errors import ConfigError
from parafuse.networks.fusion import FusionOutput
from parafuse.networks.sequence_encoders import PaddedSequences
from parafuse.training.emotion.datasets import ChannelDataset
from parafuse.training.emotion.losses import compute_masked_cross_entropy
from parafuse.training.emotion.module import EmotionModule


class ClassifierModule(EmotionModule):
    """A subclass has the hyperparameter `label_smoothing`, and builds `network`."""

    network: nn.Module
    class_weights: Tensor

    def verify_specification(self, specification: ModelSpecification) -> None:
        if list(specification.learners.values()) != [[]] or specification.untrained:
            raise ConfigError("a baseline reads one channel, which has features and no learners")

    def build_network(self, specification: ModelSpecification) -> None:
        self.register_buffer("class_weights", torch.ones(len(specification.labels)))

    def fit_statistics(self, dataset: ChannelDataset) -> None:
        counts = dataset.targets.bincount(minlength=len(self.class_weights))
        self.class_weights.copy_(1 / counts.clamp(min=1))

    def forward(self, inputs: Sequence[PaddedSequences]) -> FusionOutput:
        """Classify `inputs`, which hold the one channel's features."""
        return FusionOutput.from_channel(self.network(inputs[0]))

    def compute_loss(self, output: FusionOutput, targets: Tensor) -> Tensor:
        """Return the smoothed cross-entropy, in which all emotions have equal total weight."""
        smoothing, active = self.hparams["label_smoothing"], output.active[:, 0]
        return compute_masked_cross_entropy(
            output.logits, targets, active, self.class_weights, smoothing
        )
