"""The LSTM, BLSTM and 1D-CNN baselines."""

from collections.abc import Iterable

import torch
from lightning import Callback
from lightning.pytorch.callbacks import EarlyStopping, WeightAveraging
from torch import Tensor, nn

from parafuse.channels.specification import ModelSpecification
from parafuse.errors import ConfigError
from parafuse.networks.sequence_classifier import SequenceClassifier, SequenceEncoder
from parafuse.networks.sequence_encoders import (
    ConvolutionalEncoder,
    RecurrentEncoder,
)
from parafuse.training.callbacks.kept_epoch import VALIDATION_LOSS, BestEpochWeights
from parafuse.training.callbacks.weight_averaging import EpochSpanAveraging
from parafuse.training.emotion.classifier_module import ClassifierModule
from parafuse.training.emotion.datasets import Batch, ChannelDataset


class BaselineModule(ClassifierModule):
    """Trains a sequence classifier on one channel's features, and keeps its best epoch.

    Args:
        hidden: The number of units or filters in a layer.
        layers: The number of encoder layers.
        vector_steps: The number of steps that an utterance's vector is split into.
        frames_per_step: The number of consecutive frames that are stacked into one step.
        training_frames: A longer training sequence is cropped to this many frames at random.
        dropout: The rate between layers, and before the output layer.
        input_dropout: The fraction of features that is zeroed in each training sample.
        offset_noise: The scale of a random offset added to each training sample's features.
        averaged_epochs: The time constant of the moving average of the weights, which is what
            is validated and kept.
        label_smoothing: The fraction of each target that is spread over all emotions.
        weight_decay: Of AdamW.
        learning_rate: Of AdamW.
        patience: Of EarlyStopping on the validation loss.
    """

    network: SequenceClassifier

    def __init__(
        self,
        hidden: int = 64,
        layers: int = 1,
        vector_steps: int = 1,
        frames_per_step: int = 4,
        training_frames: int = 300,
        dropout: float = 0.3,
        input_dropout: float = 0.1,
        offset_noise: float = 0.5,
        averaged_epochs: float = 4,
        label_smoothing: float = 0.1,
        weight_decay: float = 0.05,
        learning_rate: float = 0.003,
        patience: int = 15,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.validate_ranges(
            fractions=("dropout", "input_dropout", "label_smoothing"),
            non_negative=("offset_noise", "weight_decay"),
            positive=(
                "hidden", "layers", "vector_steps", "frames_per_step", "training_frames",
                "learning_rate", "averaged_epochs", "patience",
            ),
        )  # fmt: skip

    def create_encoder(self, input_size: int) -> SequenceEncoder:
        """Return the encoder for steps of `input_size` features."""
        raise NotImplementedError

    def verify_specification(self, specification: ModelSpecification) -> None:
        super().verify_specification(specification)
        (feature_count,), step_count = specification.widths.values(), self.hparams["vector_steps"]
        if not specification.framewise and feature_count % step_count:
            raise ConfigError(
                f"model.vector_steps must divide the vector's {feature_count} features, "
                f"got {step_count}"
            )

    def build_network(self, specification: ModelSpecification) -> None:
        (feature_count,), settings = specification.widths.values(), self.hparams
        vector_steps = None if specification.framewise else settings["vector_steps"]
        self.network = SequenceClassifier(
            self.create_encoder,
            feature_count,
            len(specification.labels),
            vector_steps,
            settings["frames_per_step"],
            settings["dropout"],
            settings["input_dropout"],
            settings["offset_noise"],
        )
        super().build_network(specification)

    def fit_statistics(self, dataset: ChannelDataset) -> None:
        self.network.fit_scaler(dataset.inputs[0].unbind())
        super().fit_statistics(dataset)

    def create_optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        rate, decay = self.hparams["learning_rate"], self.hparams["weight_decay"]
        return torch.optim.AdamW(parameters, rate, weight_decay=decay)

    def create_callbacks(self) -> Iterable[Callback]:
        """A Trainer's own `WeightAveraging` or `EarlyStopping` replaces the module's."""
        trainer = self.trainer
        if trainer.state.fn == "fit":
            if not any(isinstance(c, WeightAveraging) for c in trainer.callbacks):  # type: ignore[attr-defined]
                device = trainer.strategy.root_device
                yield EpochSpanAveraging(self.hparams["averaged_epochs"], device)
            yield BestEpochWeights()
            yield EarlyStopping(VALIDATION_LOSS, patience=self.hparams["patience"], strict=False)
        yield from super().create_callbacks()

    def training_step(self, batch: Batch) -> Tensor | None:
        cropped = batch.inputs[0].crop_randomly(self.hparams["training_frames"])
        return super().training_step(batch._replace(inputs=[cropped]))

    def _get_encoder_arguments(self) -> tuple[int, int, float]:
        return self.hparams["hidden"], self.hparams["layers"], self.hparams["dropout"]


class LSTM(BaselineModule):
    def create_encoder(self, input_size: int) -> SequenceEncoder:
        return RecurrentEncoder(input_size, *self._get_encoder_arguments())


class BLSTM(BaselineModule):
    def create_encoder(self, input_size: int) -> SequenceEncoder:
        return RecurrentEncoder(input_size, *self._get_encoder_arguments(), bidirectional=True)


class CNN1D(BaselineModule):
    def create_encoder(self, input_size: int) -> SequenceEncoder:
        return ConvolutionalEncoder(input_size, *self._get_encoder_arguments())
