"""The base class of parafuse's LightningModules: callbacks, optimizers and checkpoint hooks."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar

import torch
from lightning import Callback, LightningModule
from lightning.pytorch.cli import LightningCLI, instantiate_class
from torch.optim import Optimizer

from parafuse.config.instantiation import Spec
from parafuse.errors import ConfigError, InputError, format_option
from parafuse.migrations import CHECKPOINT_FORMAT, HEADER_KEY, upgrade_checkpoint
from parafuse.training.callbacks.kept_epoch import KeptEpoch
from parafuse.training.callbacks.outputs import ModelExport, Report, ScoreReport
from parafuse.training.callbacks.reproducibility import RandomStateCheckpoint
from parafuse.training.checkpoints import get_model_spec, select_evaluation_weights

# Hyperparameters that may differ from a checkpoint's, because they do not shape the network.
ADJUSTABLE_HYPERPARAMETERS = ("learning_rate", "patience")


class BaseModule(LightningModule):
    """A module whose network is built by its DataModule's `setup`, or from a checkpoint.

    Attributes:
        optimizer_spec: LightningCLI's `optimizer`, which replaces `create_optimizer`.
        lr_scheduler_spec: LightningCLI's `lr_scheduler`, which replaces the module's schedule.
        weights_epoch: The epoch that the weights come from, once they are restored or kept.
        validation_scores: Of those weights, or of the latest epoch during training.
    """

    header_key: ClassVar[str]  # the entry of a checkpoint's header that describes the network
    model_file_name: ClassVar[str]

    def __init__(self) -> None:
        super().__init__()
        self.optimizer_spec: Spec | None = None
        self.lr_scheduler_spec: Spec | None = None
        self.weights_epoch: int | None = None
        self.validation_scores: dict[str, Any] = {}

    def describe_network(self) -> dict[str, Any]:
        """Return the plain values from which `restore_network` rebuilds the network."""
        raise NotImplementedError

    def restore_network(self, checkpoint: dict[str, Any]) -> None:
        """Build the network that the weights of `checkpoint` belong to."""
        raise NotImplementedError

    def create_optimizer(self, parameters: list[torch.nn.Parameter]) -> Optimizer:
        """Return the default optimizer of `parameters`."""
        raise NotImplementedError

    def group_parameters(self, parameters: list[torch.nn.Parameter]) -> list[dict[str, Any]]:
        """Return `parameters` as the groups of a configured optimizer."""
        return [{"params": parameters}]

    def configure_lr_schedule(self, optimizer: Optimizer) -> Any:
        """Return what `configure_optimizers` returns by default; this one has no schedule."""
        return optimizer

    def create_report(self, stage: str) -> Report | None:
        """Return the results of `stage` (val, test or predict), or None if it has not run."""
        raise NotImplementedError

    def export_model(self, path: Path) -> None:
        """Write the file that applies the trained network to new audio, at `path`."""
        raise NotImplementedError

    def export_checkpoint(self, path: Path, checkpoint: dict[str, Any]) -> None:
        """As `export_model`, with the DataModule's state taken from `checkpoint`."""
        raise NotImplementedError

    def can_export(self) -> bool:
        """Return whether the Trainer has the DataModule, whose state a model file needs."""
        return self.trainer.datamodule is not None  # type: ignore[attr-defined]

    def evaluate_kept_weights(self) -> None:
        """Update the validation results after `KeptEpoch` has restored the weights."""

    def create_callbacks(self) -> Iterable[Callback]:
        """Yield the module's callbacks, in the order in which they run."""
        yield from (RandomStateCheckpoint(), KeptEpoch(), ScoreReport(), ModelExport())

    def configure_callbacks(self) -> list[Callback]:
        """Add each of `create_callbacks`, unless the Trainer has one of its type."""
        present = self.trainer.callbacks  # type: ignore[attr-defined]
        return [
            callback
            for callback in self.create_callbacks()
            if not any(isinstance(other, type(callback)) for other in present)
        ]

    def configure_optimizers(self) -> Any:
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        if not parameters:
            return None
        try:
            spec = self.optimizer_spec
            optimizer = (
                instantiate_class((self.group_parameters(parameters),), spec)
                if spec
                else self.create_optimizer(parameters)
            )
            if not self.lr_scheduler_spec:
                return self.configure_lr_schedule(optimizer)
            scheduler = instantiate_class(optimizer, self.lr_scheduler_spec)
        except ValueError as error:
            raise ConfigError(f"optimizer or lr_scheduler: {error}") from None
        return LightningCLI.configure_optimizers(self, optimizer, scheduler)

    def prepare_data(self) -> None:
        self.verify_precision(self.trainer.precision)

    @staticmethod
    def verify_precision(precision: str) -> None:
        """Raise `ConfigError` if the Trainer's `precision` changes the type of the weights."""
        if precision != "32-true" and not precision.endswith("-mixed"):
            raise ConfigError(
                f"trainer.precision must be 32-true, bf16-mixed or 16-mixed, got {precision}: "
                "weights are stored and served in float32"
            )

    def validate_ranges(
        self, fractions: Iterable[str], non_negative: Iterable[str], positive: Iterable[str]
    ) -> None:
        """Raise `ConfigError` unless each named hyperparameter is in the range of its argument."""
        ranges: list[tuple[Iterable[str], str, Callable[[float], bool]]] = [
            (fractions, ">= 0 and < 1", lambda value: 0 <= value < 1),
            (non_negative, ">= 0", lambda value: value >= 0),
            (positive, "> 0", lambda value: value > 0),
        ]
        for keys, description, is_valid in ranges:
            for key in keys:
                if not is_valid(value := self.hparams[key]):
                    raise ConfigError(f"model.{key} must be {description}, got {value}")

    def load_weights(self, checkpoint: dict[str, Any]) -> None:
        """Load the weights that `checkpoint` is scored with, outside a Trainer's restore."""
        self.restore_network(checkpoint)
        self.load_kept_weights(select_evaluation_weights(checkpoint))

    def load_kept_weights(self, kept: dict[str, Any]) -> None:
        """Load `kept`, a result of `select_evaluation_weights`, into the built network."""
        self.load_state_dict(kept["state_dict"])
        self.weights_epoch, self.validation_scores = kept["epoch"], kept["scores"]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        module_name = type(self).__module__
        if module_name.startswith("parafuse.training."):
            module_name = "parafuse.training"
        checkpoint.setdefault(HEADER_KEY, {}).update(
            format=CHECKPOINT_FORMAT,
            class_path=f"{module_name}.{type(self).__qualname__}",
            scores=self.validation_scores,
            **{self.header_key: self.describe_network()},
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        upgrade_checkpoint(checkpoint)
        self.verify_checkpoint(checkpoint)
        self.restore_network(checkpoint)
        selected = select_evaluation_weights(checkpoint)
        self.weights_epoch, self.validation_scores = selected["epoch"], selected["scores"]
        state = self._trainer and self._trainer.state
        if not (state and (state.fn, state.status) == ("fit", "running")):
            # A WeightAveraging callback would load the second key over the first.
            checkpoint["state_dict"] = checkpoint["current_model_state"] = selected["state_dict"]
            checkpoint["callbacks"] = {}  # their states serve only a resumed fit
        elif self._has_other_learning_rate(checkpoint):  # Lightning would restore the stored one
            for optimizer_state in checkpoint.get("optimizer_states", ()):
                for group in optimizer_state["param_groups"]:
                    group["lr"] = self.hparams["learning_rate"]

    @classmethod
    def verify_checkpoint_task(cls, checkpoint: dict[str, Any]) -> None:
        """Raise `InputError` if `checkpoint` is a detector's and `cls` is not, or the reverse."""
        if cls.header_key in checkpoint[HEADER_KEY]:
            return
        if cls.header_key == "detector":
            option = format_option("ckpt_path")
            raise InputError(f"it is not a detector's checkpoint; choose one with {option}")
        option = format_option("config", "detector")
        raise InputError(
            f"it is a detector's checkpoint, which validate and test take with {option}"
        )

    def verify_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Raise `InputError` if the module's options cannot apply to `checkpoint`."""
        self.verify_checkpoint_task(checkpoint)
        stored = get_model_spec(checkpoint)["init_args"]
        for key, value in self.hparams.items():
            old = stored.get(key, value)
            if key not in ADJUSTABLE_HYPERPARAMETERS and (old or None) != (value or None):
                raise ConfigError(
                    f"model.{key} is {value}, but the checkpoint was trained with {old}; "
                    "fit anew to change it"
                )
        has_schedule = self.optimizer_spec or checkpoint.get("lr_schedulers")
        if has_schedule and self._has_other_learning_rate(checkpoint):
            raise ConfigError(
                "model.learning_rate cannot differ from that of a checkpoint with its own "
                "optimizer or a learning-rate schedule; fit anew to change it"
            )

    def _has_other_learning_rate(self, checkpoint: dict[str, Any]) -> bool:
        rate = self.hparams.get("learning_rate")
        return bool(rate != get_model_spec(checkpoint)["init_args"].get("learning_rate", rate))
