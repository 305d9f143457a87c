"""The LightningModule of the paper's system, and of other systems of its shape."""

from collections.abc import Sequence
from typing import TypedDict

import torch
from torch import Tensor, nn

from parafuse.channels.specification import ModelSpecification
from parafuse.config.instantiation import reject_unknown_keys
from parafuse.errors import ConfigError, prefix_errors
from parafuse.networks.calibration import CalibratedMean
from parafuse.networks.fusion import FusionOutput
from parafuse.networks.fusion_network import (
    FUSION_CLASSES,
    AttentionStacking,
    FusionNetwork,
    FusionRule,
    MeanOfLearners,
)
from parafuse.networks.sequence_encoders import PaddedSequences
from parafuse.training.emotion.datasets import Batch, ChannelDataset
from parafuse.training.emotion.losses import compute_masked_cross_entropy
from parafuse.training.emotion.module import EmotionModule


class HeadConfig(TypedDict, total=False):
    """The arguments of `AttentionStacking` that a config may set."""

    gamma: float
    degree: int
    penalty: float
    per_sample: bool


class FusionModule(EmotionModule):
    """Trains attention, kernel heads and temperatures end to end, through a fixed fusion.

    Args:
        heads: The channels that get attention and a kernel head, each with its gamma, degree,
            penalty and per_sample. Any other channel outputs the mean of its learners.
        learning_rate: Of Adam.
        fusion: The paper's entropy weights, or the product of the channels.
        temperatures: Calibrate each channel, and train its temperature in the fusion.
    """

    network: FusionNetwork

    def __init__(
        self,
        heads: dict[str, HeadConfig] | None = None,
        learning_rate: float = 0.02,
        fusion: FusionRule = "entropy",
        temperatures: bool = False,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.heads, self.learning_rate = heads or {}, learning_rate
        self.fusion, self.temperatures = fusion, temperatures
        self._training_row_count = 1
        if not learning_rate > 0:
            raise ConfigError(f"model.learning_rate must be > 0, got {learning_rate}")
        with prefix_errors("model.fusion", ConfigError):
            reject_unknown_keys([fusion], FUSION_CLASSES)
        for name, head in self.heads.items():
            if min(head.get("gamma", 1), head.get("degree", 1)) <= 0 or head.get("penalty", 0) < 0:
                raise ConfigError(
                    f"model.heads.{name}: gamma and degree must be > 0 and penalty >= 0, got {head}"
                )

    def verify_specification(self, specification: ModelSpecification) -> None:
        with prefix_errors("model.heads", ConfigError):
            reject_unknown_keys(self.heads, [*specification.learners, *specification.untrained])
        if names := [name for name, learners in specification.learners.items() if not learners]:
            raise ConfigError(
                f"data.channels.{names[0]} needs learners, unless the model is a baseline"
            )

    def build_network(self, specification: ModelSpecification) -> None:
        channels: list[nn.Module] = []
        for name in specification.learners:
            if name in self.heads:
                shape = specification.get_input_shape(name)
                channels.append(AttentionStacking(*shape, **self.heads[name]))
            else:
                channels.append(CalibratedMean() if self.temperatures else MeanOfLearners())
        self.network = FusionNetwork(channels, self.fusion, self.temperatures)

    def fit_statistics(self, dataset: ChannelDataset) -> None:
        batch = dataset.__getitems__(range(len(dataset)))
        for channel, (values, lengths) in zip(self.network.channels, batch.inputs, strict=True):
            if not (active := lengths > 0).any():
                continue
            if isinstance(channel, AttentionStacking):
                channel.attention.squeeze(values[active])
            elif isinstance(channel, CalibratedMean):
                channel.calibrate(values[active], batch.targets[active])

    def is_trainable(self) -> bool:
        return self.temperatures or super().is_trainable()

    def forward(self, inputs: Sequence[PaddedSequences]) -> FusionOutput:
        """Classify `inputs`, which hold each channel's (batch, learner, class) probabilities."""
        output: FusionOutput = self.network(inputs)
        return output

    def compute_loss(self, output: FusionOutput, targets: Tensor) -> Tensor:
        """Return the fused loss plus each head's own, which makes a head's scores meaningful."""
        loss = compute_masked_cross_entropy(output.logits, targets, output.active.any(dim=1))
        for index in self._get_heads():
            logits, active = output.channel_logits[:, index], output.active[:, index]
            loss = loss + compute_masked_cross_entropy(logits, targets, active)
        return loss

    def get_attention_weights(self) -> dict[str, dict[str, float]]:
        channels, weights = list(self.specification.learners.items()), {}
        for index, head in self._get_heads().items():
            name, learners = channels[index]
            values = head.attention.compute_weights().tolist()
            weights[name] = dict(zip(learners, values, strict=True))
        return weights

    def create_optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, self.learning_rate)

    def on_train_start(self) -> None:
        self._training_row_count = len(self._find_dataset("train"))

    def training_step(self, batch: Batch) -> Tensor | None:
        loss = super().training_step(batch)
        penalties = [head.compute_penalty() for head in self._get_heads().values()]
        if self.network.temperatures:
            penalties.append(self.network.temperatures.compute_penalty())
        if loss is None or not penalties:
            self.trainer.should_stop = self.trainer.is_last_batch  # no epoch changes anything
            return None
        # The penalties are priors, so their weight falls as the number of rows grows.
        return loss + torch.stack(penalties).sum() / self._training_row_count

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        for channel, weights in self.get_attention_weights().items():
            self.log_dict({f"attention/{channel}/{name}": w for name, w in weights.items()})
        if self.network.temperatures:
            values = self.network.temperatures.log_temperatures.exp().tolist()
            for channel, value in zip(self.specification.learners, values, strict=True):
                self.log(f"temperature/{channel}", value)

    def _get_heads(self) -> dict[int, AttentionStacking]:
        """Return the channels that have a head, by their index."""
        channels = enumerate(self.network.channels)
        return {index: c for index, c in channels if isinstance(c, AttentionStacking)}
