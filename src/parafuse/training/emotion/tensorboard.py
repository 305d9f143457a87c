"""The TensorBoard panels that are not per-epoch scalars."""

from dataclasses import asdict
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from parafuse.channels.config import FUSED
from parafuse.channels.pipeline import FittedPipeline
from parafuse.channels.predictions import Predictions
from parafuse.training.emotion.confusion_plot import plot_confusion


class TensorBoardPanels(Callback):
    """Logs the base learners' curves, confusion matrices and hyperparameters, once a run."""

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        if isinstance(trainer.logger, TensorBoardLogger):  # it writes hparams.yaml once, early
            trainer.logger.hparams = _collect_settings(trainer, pl_module)
        if datamodule := trainer.datamodule:  # type: ignore[attr-defined]
            for writer in _list_writers(trainer):
                _log_learners(writer, datamodule.pipeline)

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.is_global_zero:
            return
        settings, metrics = _collect_settings(trainer, pl_module), {}
        if predictions := pl_module.outcomes.get("val"):
            _log_confusion(trainer, "val", predictions)
            scores = predictions.scores()[FUSED]
            metrics = {f"kept/{FUSED}/{key}": scores[key] for key in ("loss", "uar", "accuracy")}
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.log_hyperparams(settings, metrics, step=pl_module.weights_epoch)
            else:
                logger.log_hyperparams(settings)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "validate":
            _log_confusion(trainer, "val", pl_module.outcomes["val"])

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        _log_confusion(trainer, "test", pl_module.outcomes["test"])


def _list_writers(trainer: Trainer) -> list[Any]:
    loggers = trainer.loggers if trainer.is_global_zero else []
    return [logger.experiment for logger in loggers if isinstance(logger, TensorBoardLogger)]


def _log_learners(writer: Any, pipeline: FittedPipeline) -> None:
    for channel_name, channel in pipeline.channels.items():
        for learner_name, diagnostics in channel.diagnostics.items():
            name = f"{channel_name}/{learner_name}"
            for metric, value in diagnostics["scores"].items():
                writer.add_scalar(f"out_of_fold/{name}/{metric}", value, 0)
            for stage, losses in diagnostics["curves"].items():
                for boosting_round, loss in enumerate(losses):
                    writer.add_scalar(f"boosting/{name}/{stage}_loss", loss, boosting_round)


def _log_confusion(trainer: Trainer, stage: str, predictions: Predictions) -> None:
    names = list(predictions.scores()) if len(predictions.weights) > 1 else [FUSED]
    for writer in _list_writers(trainer):
        for name in names:
            counts = predictions.compute_confusion(name)[:-1, :-1]
            image = plot_confusion(counts, predictions.classes, f"{stage}: {name}")
            tag = f"{stage}/{name}/confusion"
            writer.add_image(tag, image, trainer.global_step, dataformats="HWC")


def _collect_settings(trainer: Trainer, module: Any) -> dict[str, Any]:
    model = {key: value for key, value in module.hparams.items() if key != "_instantiator"}
    settings = {"model": model, "max_epochs": trainer.max_epochs}
    specs = {"optimizer": module.optimizer_spec, "lr_scheduler": module.lr_scheduler_spec}
    if datamodule := trainer.datamodule:  # type: ignore[attr-defined]
        data = asdict(datamodule.pipeline.config)
        settings["data"] = data | {"batch_size": datamodule.batch_size}
    return settings | {key: spec for key, spec in specs.items() if spec}
