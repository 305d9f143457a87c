"""Callbacks that select the epoch whose weights a fit keeps."""

import json
import math
import os
import shutil
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

from parafuse.errors import InputError
from parafuse.migrations import BEST_EPOCH_KEY
from parafuse.runtime.logging import get_logger
from parafuse.training.callbacks.outputs import get_output_directory, write_run_files
from parafuse.training.checkpoints import read_checkpoint
from parafuse.training.runs import SUMMARY_FILE_NAME

logger = get_logger(__name__)

VALIDATION_LOSS = "val/loss"


def find_selecting_checkpoint(trainer: Trainer) -> ModelCheckpoint | None:
    """Return the first `ModelCheckpoint` of `trainer` that monitors a metric, if there is one."""
    return next((saver for saver in _list_savers(trainer) if saver.monitor), None)


class BestEpochWeights(Callback):
    """Holds the weights of the epoch with the lowest validation loss, and checkpoints them.

    `last.ckpt` thus serves both to resume and to score, and a fit without checkpoints keeps its
    best epoch too. A `ModelCheckpoint` that monitors a metric takes precedence.
    """

    def __init__(self) -> None:
        self.best: dict[str, Any] = {}
        self._validated_weights: dict[str, Any] = {}

    @property
    def state_key(self) -> str:
        return BEST_EPOCH_KEY

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if find_selecting_checkpoint(trainer):
            self.best = {}

    def on_validation_batch_start(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if batch_idx == 0:  # a WeightAveraging callback has swapped its weights in by now
            self._validated_weights = {k: v.clone() for k, v in pl_module.state_dict().items()}

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        loss = float(trainer.callback_metrics[VALIDATION_LOSS])
        if loss < self.best.get("loss", math.inf) and not find_selecting_checkpoint(trainer):
            self.best = {
                "state_dict": self._validated_weights,
                "epoch": trainer.current_epoch,
                "loss": loss,
                "scores": pl_module.validation_scores,
            }


class KeptEpoch(Callback):
    """Ends a fit with the kept epoch's weights in the module, so that all outputs describe it.

    That is the best epoch of a monitoring `ModelCheckpoint`, else that of `BestEpochWeights`, else
    the last. The choice and the reason for stopping are logged, and written to `run.json`.
    """

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        states = checkpoint.get("callbacks", {})
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            state = states.get(callback.state_key)
            if state and isinstance(callback, EarlyStopping):  # it would restore the old patience
                state |= {"patience": callback.patience, "stopping_reason_message": None}
            if state and isinstance(callback, ModelCheckpoint) and callback.dirpath:
                _move_checkpoint_state(state, os.fspath(callback.dirpath), trainer.is_global_zero)

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        reason, path = _describe_stop(trainer), _find_or_save_checkpoint(trainer)
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        best = next((c.best for c in callbacks if isinstance(c, BestEpochWeights)), None)
        pl_module.weights_epoch = trainer.current_epoch - 1
        if not trainer.is_global_zero:
            return
        if path and find_selecting_checkpoint(trainer):
            pl_module.load_weights(read_checkpoint(path))
        elif best:
            pl_module.load_kept_weights(best)
        if not all(parameter.isfinite().all() for parameter in pl_module.parameters()):
            raise InputError(
                "training diverged: the weights are not finite; lower the learning rate"
            )
        if trainer.enable_validation:
            pl_module.evaluate_kept_weights()
        if not (directory := get_output_directory(trainer)):
            return
        logger.info(f"Training stopped: {reason}. Keeping epoch {pl_module.weights_epoch}.")
        if path:
            logger.info(f"Saved the checkpoint {path}")
        summary = {
            "checkpoint": path and os.path.relpath(path, directory),
            "epoch": pl_module.weights_epoch,
            "stop_reason": reason,
        }
        write_run_files(directory, {SUMMARY_FILE_NAME: json.dumps(summary, indent=2) + "\n"})


def _list_savers(trainer: Trainer) -> list[ModelCheckpoint]:
    callbacks = trainer.checkpoint_callbacks
    return [c for c in callbacks if isinstance(c, ModelCheckpoint) and c.save_top_k != 0]


def _find_or_save_checkpoint(trainer: Trainer) -> Path | None:
    """Return the kept epoch's checkpoint, saving the last epoch if no callback has saved it."""
    selecting = find_selecting_checkpoint(trainer)
    saver = selecting or next(iter(_list_savers(trainer)), None)
    if not (saver and saver.dirpath) or not get_output_directory(trainer):
        return None
    path = Path(saver.best_model_path or Path(saver.dirpath, "last.ckpt"))
    is_current = selecting or saver.every_n_epochs == 1
    if not trainer.strategy.broadcast(
        bool(is_current and saver.best_model_path and path.is_file())
    ):
        path = Path(saver.format_checkpoint_name({}, "last"))
        trainer.save_checkpoint(path, weights_only=False)
    return path


def _move_checkpoint_state(state: dict[str, Any], directory: str, copy_files: bool) -> None:
    """Point a `ModelCheckpoint`'s stored `state` at `directory`, and copy its top-k files there.

    Lightning would forget the best epochs, since a resumed fit writes to a new run directory.
    """
    if state["dirpath"] == directory:
        return
    new_paths = {}
    for name in state["best_k_models"]:
        old = Path(name)
        if old.suffix == ".ckpt" and old.is_file() and old.is_relative_to(state["dirpath"]):
            new = Path(directory, old.resolve().relative_to(Path(state["dirpath"]).resolve()))
            new_paths[name] = str(new)
            if copy_files:
                new.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(old, new)
    if len(new_paths) < len(state["best_k_models"]):
        logger.warning("The earlier best checkpoints are missing, so the selection starts anew.")
        new_paths, state["best_model_score"] = {}, None
    state["best_k_models"] = {new: state["best_k_models"][old] for old, new in new_paths.items()}
    for key in ("best_model_path", "kth_best_model_path", "last_model_path"):
        state[key] = new_paths.get(state[key], "")
    state["dirpath"] = directory


def _describe_stop(trainer: Trainer) -> str:
    for callback in trainer.early_stopping_callbacks:
        if message := callback.stopping_reason_message:
            return message.removesuffix(" Signaling Trainer to stop.").rstrip(".")
    if not any(parameter.requires_grad for parameter in trainer.lightning_module.parameters()):
        return "the network has no parameters to train"
    if 0 <= trainer.max_steps <= trainer.global_step:
        return f"max_steps={trainer.max_steps} reached"
    if 0 <= (trainer.max_epochs or 0) <= trainer.current_epoch:
        return f"max_epochs={trainer.max_epochs} reached"
    return "max_time reached, or a callback requested it"
