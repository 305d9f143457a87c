"""The base class of the emotion modules: steps, logged scores, reports and export."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from lightning import Callback
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor, nn

from parafuse.channels.config import FUSED
from parafuse.channels.predictions import Predictions
from parafuse.channels.specification import ModelSpecification
from parafuse.errors import InputError, format_names, format_option
from parafuse.io.tables import format_csv
from parafuse.migrations import HEADER_KEY
from parafuse.networks.fusion import FusionOutput
from parafuse.networks.sequence_encoders import PaddedSequences
from parafuse.runtime.logging import get_logger
from parafuse.training.callbacks.outputs import Report
from parafuse.training.callbacks.reproducibility import SingleThreadedTraining
from parafuse.training.emotion.collector import OutputCollector
from parafuse.training.emotion.datamodule import EmotionDataModule, read_pipeline
from parafuse.training.emotion.datasets import Batch, ChannelDataset
from parafuse.training.emotion.tensorboard import TensorBoardPanels
from parafuse.training.export import write_model
from parafuse.training.module import BaseModule
from parafuse.training.runs import MODEL_FILE_NAME

logger = get_logger(__name__)

METRIC_HEADINGS = {"accuracy": "accuracy", "uar": "UAR", "precision": "precision", "f1": "F1"}


class EmotionModule(BaseModule):
    """A subclass defines `build_network`, `forward`, `compute_loss` and `create_optimizer`.

    Attributes:
        outcomes: The latest `Predictions` of each stage: train, val, test and predict.
        is_small: Whether the network trains on one thread, so that folds can run side by side.
    """

    header_key = "specification"
    model_file_name = MODEL_FILE_NAME
    is_small = True

    def __init__(self) -> None:
        super().__init__()
        self.outcomes: dict[str, Predictions] = {}
        self._specification: ModelSpecification | None = None
        self._pipeline_digest: str | None = None
        self._collectors: dict[str, OutputCollector] = defaultdict(OutputCollector)

    @property
    def specification(self) -> ModelSpecification:
        """The labels and input shapes that the network was built for."""
        if self._specification is None:
            option = format_option("ckpt_path")
            raise InputError(f"the model is not trained: run fit first, or give {option}")
        return self._specification

    def verify_specification(self, specification: ModelSpecification) -> None:
        """Raise `ConfigError` if the module's options do not suit `specification`."""

    def build_network(self, specification: ModelSpecification) -> None:
        """Create the untrained layers for `specification`."""
        raise NotImplementedError

    def fit_statistics(self, dataset: ChannelDataset) -> None:
        """Set the buffers that are computed from the training `dataset`, and not by gradients."""

    def compute_loss(self, output: FusionOutput, targets: Tensor) -> Tensor:
        """Return the training objective of `output`, without regularization terms."""
        raise NotImplementedError

    def is_trainable(self) -> bool:
        """Return whether the built network learns anything from the training rows."""
        return any(parameter.requires_grad for parameter in self.parameters())

    def get_attention_weights(self) -> dict[str, dict[str, float]]:
        """Return the weight of each learner, by channel and learner name."""
        return {}

    def get_pretrained_signature(self) -> str | None:
        """Return a cache key for the pretrained files that `build_network` reads."""
        return None

    def deployed(self) -> nn.Module:
        """Return the module that the model file stores.

        It takes a list with one sample's input for each channel: (1, learner, class) probabilities,
        all zero to abstain, or (1, step, feature) features. It returns what
        `FusionOutput.to_probabilities` returns.
        """
        return _DeployedNetwork(self)

    def configure_network(
        self,
        specification: ModelSpecification,
        dataset: ChannelDataset | None = None,
        pipeline_digest: str | None = None,
    ) -> None:
        """Build a new network, unless it was built for the same `pipeline_digest`.

        Args:
            specification: The labels and input shapes.
            dataset: The training rows, for `fit_statistics`.
            pipeline_digest: Identifies the training data. Weights from other data could have been
                fitted on this fit's test speakers, so they are discarded.
        """
        if pipeline_digest and pipeline_digest == self._pipeline_digest:
            return
        if self._pipeline_digest:
            if self._trainer and self._trainer.global_step:  # it would skip its completed epochs
                raise InputError("a fit on other data needs a new Trainer")
            logger.info("The module was trained on other data, so its weights are reinitialized.")
        self.verify_specification(specification)
        torch.manual_seed(torch.initial_seed())  # undoes any draws made by feature extraction
        self._specification, self._pipeline_digest = specification, pipeline_digest
        self.outcomes, self.validation_scores = {}, {}
        self.build_network(specification)
        if dataset:
            self.fit_statistics(dataset)

    def describe_network(self) -> dict[str, Any]:
        return asdict(self.specification)

    def restore_network(self, checkpoint: dict[str, Any]) -> None:
        specification = ModelSpecification.from_dict(checkpoint[HEADER_KEY][self.header_key])
        if specification != self._specification:
            self._specification = specification
            self.build_network(specification)
        has_pipeline = EmotionDataModule.__qualname__ in checkpoint
        self._pipeline_digest = read_pipeline(checkpoint).digest if has_pipeline else None

    def create_callbacks(self) -> Iterable[Callback]:
        if self.is_small:
            yield SingleThreadedTraining()
        yield from (*super().create_callbacks(), TensorBoardPanels())

    def export_model(self, path: Path) -> None:
        datamodule = self.trainer.datamodule  # type: ignore[attr-defined]
        write_model(path, self, datamodule.pipeline, datamodule.get_partition("val").inputs)

    def export_checkpoint(self, path: Path, checkpoint: dict[str, Any]) -> None:
        pipeline = read_pipeline(checkpoint)
        pipeline.verify_pretrained_digests()
        val_inputs = {
            name: {
                key: channel.out_of_fold[key]
                for key in pipeline.val_ids
                if key in channel.out_of_fold
            }
            for name, channel in pipeline.channels.items()
        }
        write_model(path, self, pipeline, val_inputs)

    def evaluate_kept_weights(self) -> None:
        if not (dataset := self._find_dataset("val")):
            return
        collector, was_training = OutputCollector(sync_on_compute=False), self.training
        self.eval()
        with torch.no_grad():
            for batch in dataset.create_loader():
                batch = move_data_to_device(batch, self.device)
                collector.update(batch.indices, self(batch.inputs))
        self.train(was_training)
        self._store_outcome("val", *collector.collect())

    def create_report(self, stage: str) -> Report | None:
        if not (predictions := self.outcomes.get(stage)):
            return None
        scores: dict[str, Any] = {
            name: {"samples": int(predictions.get_scored_mask(name).sum()), **values}
            for name, values in predictions.scores().items()
        }
        rows = [
            [name, str(s["samples"]), *(f"{100 * s[metric]:.1f}" for metric in METRIC_HEADINGS)]
            if (s := scores.get(name))
            else [name, "0", "abstains"]
            for name in [*self.specification.learners, *self.specification.untrained, FUSED]
        ]
        notes = list(predictions.notes)
        if stage != "predict" and (unknown := predictions.classes[len(predictions.labels) :]):
            names = format_names(unknown)
            notes.append(f"Emotions that the model was not trained on count as errors: {names}.")
        columns = predictions.to_columns(with_channels=True)
        table = format_csv([columns, *zip(*columns.values(), strict=True)])
        header = ["channel", "samples", *METRIC_HEADINGS.values()]
        return Report(scores, header, rows, notes, table, unit=" (%)")

    def training_step(self, batch: Batch) -> Tensor | None:
        return self.compute_loss(self._run_step("train", batch), batch.targets)

    def validation_step(self, batch: Batch) -> None:
        self._run_step("val", batch)

    def test_step(self, batch: Batch) -> None:
        self._run_step("test", batch)

    def predict_step(self, batch: Batch) -> FusionOutput:
        return self._run_step("predict", batch)

    def on_validation_start(self) -> None:
        self._verify_pipeline()

    def on_test_start(self) -> None:
        self._verify_pipeline()

    def on_predict_start(self) -> None:
        self._verify_pipeline()

    def on_train_epoch_end(self) -> None:
        if "train" in self._collectors:  # on resuming, Lightning ends the last epoch again
            self._log_scores("train")

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def on_predict_epoch_end(self) -> None:
        self._store_outcome("predict", *self._collectors.pop("predict").collect())

    def _verify_pipeline(self) -> None:
        datamodule = self.trainer.datamodule  # type: ignore[attr-defined]
        expected = datamodule.pipeline.digest if datamodule else None
        if self.specification and expected and self._pipeline_digest not in (None, expected):
            raise InputError(
                "the module was trained with another DataModule's data, which may include this "
                "one's test speakers; use the DataModule of its fit"
            )

    def _find_dataset(self, stage: str) -> Any:
        """Return the `ChannelDataset` of `stage`, or None if it has no DataLoader."""
        loader = getattr(
            self.trainer, "train_dataloader" if stage == "train" else f"{stage}_dataloaders"
        )
        if loader is None and (datamodule := self.trainer.datamodule):  # type: ignore[attr-defined]
            loader = datamodule.val_dataloader()  # a resumed fit had no epoch left to run
        return loader.dataset if loader else None

    def _run_step(self, stage: str, batch: Batch) -> FusionOutput:
        output: FusionOutput = self(batch.inputs)
        self._collectors[stage].update(batch.indices, output)
        return output

    def _store_outcome(self, stage: str, indices: Tensor, output: FusionOutput) -> Predictions:
        dataset, specification = self._find_dataset(stage), self.specification
        keys = "fused", "channels", "weights", "active"
        tensors = *output.to_probabilities(), output.active
        arrays = {key: tensor.numpy() for key, tensor in zip(keys, tensors, strict=True)}
        samples, notes = [dataset.samples[index] for index in indices.tolist()], dataset.notes
        if len(samples) < len(dataset):
            notes = [*notes, f"Only {len(samples)} of the {len(dataset)} samples were evaluated."]
        predictions = Predictions.from_arrays(
            samples, specification.labels, list(specification.learners), arrays
        )
        self.outcomes[stage] = replace(predictions, notes=notes)
        if stage == "val":
            self.validation_scores = predictions.scores()
        return predictions

    def _log_scores(self, stage: str) -> None:
        """With one channel, its metrics equal the fused ones: they can be monitored, unplotted."""
        indices, output = self._collectors.pop(stage).collect()
        predictions = self._store_outcome(stage, indices, output)
        loss = self.compute_loss(output, torch.from_numpy(predictions.targets))
        self.log(f"{stage}/loss", float(loss), prog_bar=True)
        is_fusion = len(predictions.weights) > 1 and bool(self.loggers)
        for name, scores in predictions.scores().items():
            metrics = {f"{stage}/{name}/{metric}": value for metric, value in scores.items()}
            self.log_dict(metrics, logger=None if name == FUSED else is_fusion)
        for name, weights in predictions.weights.items():
            self.log(f"{stage}/fusion_weight/{name}", float(weights.mean()), logger=is_fusion)


class _DeployedNetwork(nn.Module):
    def __init__(self, module: EmotionModule) -> None:
        super().__init__()
        self.layers = nn.ModuleList(module.children())  # tracing fails on a LightningModule
        self.run_module = module.forward
        self.has_learners = [bool(names) for names in module.specification.learners.values()]

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        sequences = []
        for values, has_learners in zip(inputs, self.has_learners, strict=True):
            is_valid = values.sum(dim=-1) > 0 if has_learners else torch.ones_like(values[..., 0])
            sequences.append(PaddedSequences(values, is_valid.long().sum(dim=1)))
        output: FusionOutput = self.run_module(sequences)
        return output.to_probabilities()
