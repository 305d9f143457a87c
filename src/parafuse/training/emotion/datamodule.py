"""The LightningDataModule of emotion recognition: from a corpus to out-of-fold probabilities."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor
from torch.utils.data import DataLoader

from parafuse.augmentation import Augmentation
from parafuse.channels.config import (
    BUILT_IN_FEATURE_SETS,
    DEFAULT_BATCH_SIZE,
    ChannelConfig,
    DataConfig,
    verify_augmentation,
)
from parafuse.channels.loading import (
    fit_pipeline,
    load_evaluation_partition,
    load_training_partitions,
)
from parafuse.channels.pipeline import FittedPipeline, Partition
from parafuse.corpora.options import EmotionMap, EventSource, Kinds
from parafuse.data.options import SplitProtocol
from parafuse.detection.detector_file import DetectorFile
from parafuse.errors import ConfigError, InputError, format_names, format_option
from parafuse.runtime import cache
from parafuse.runtime.devices import using_device
from parafuse.runtime.hashing import compute_digest
from parafuse.training.datamodule import BaseDataModule
from parafuse.training.emotion.datasets import Batch, ChannelDataset
from parafuse.training.emotion.waveform_dataset import WaveformDataset

PARTITION_BY_STAGE = {"fit": "train", "validate": "val", "test": "test", "predict": "predict"}


class EmotionDataModule(BaseDataModule):
    """Serves each channel's base-learner probabilities, or its features if it has no learners.

    With a checkpoint, an option that is None gets the checkpoint's value.

    Args:
        corpus: A manifest, a directory, or a known corpus as NAME or NAME:DIRECTORY. From Python,
            also a pandas DataFrame or a Hugging Face dataset.
        channels: Each channel's feature sets and learners.
        fold: The test fold. By default the checkpoint's, the manifest's split, or the first fold.
        protocol: speakers (the default) keeps speakers apart; folds does so and ignores a split
            column; random is the paper's 7:3, where speakers overlap; all trains on every sample.
        allow_speaker_overlap: Accept test speakers who are training speakers too.
        encoding: Of text files without a byte-order mark; utf-8 by default.
        tiers: The annotation tiers that hold events; * matches anything. By default, recognized.
        kinds: Additional kinds, or more labels of a kind, as in {breath: [inhale], cough: []}.
        emotions: Renames or merges emotions, and drops those that map to null.
        speaker_pattern: A regular expression that finds the speaker in a file's name or path.
        skip_bad_files: Exclude and list the samples that cannot be used.
        events: annotations (the default), or detected, which ignores them and runs the detector.
        detector: A detector.safetensors of your own. A checkpoint has the one it was trained with.
        inner_folds: The number of folds for the out-of-fold probabilities.
        batch_size: The maximum number of rows in a training batch, over all devices together.
        jobs: The number of processes for features and learners; -1 is one for each core.
        seed: Of the learners, the inner folds and the random split; by default seed_everything's.
        annotated_only: Use only the samples whose events are annotated.
        columns: The manifest's heading for each column, as in {path: file_id}.
        audio_root: The directory in which the manifest's audio files are found.
        path_pattern: Reads labels from each path, as in {speaker}_{emotion}_*.wav.
        augmentation: The probability of each effect on training audio, as in {noise: 0.5}.
        augmented_copies: The number of augmented copies of each training sample; 1 by default.
    """

    def __init__(
        self,
        corpus: str | None = None,
        channels: dict[str, ChannelConfig] | None = None,
        fold: int | str | None = None,
        protocol: SplitProtocol | None = None,
        allow_speaker_overlap: bool = False,
        encoding: str | None = None,
        tiers: list[str | int] | None = None,
        kinds: Kinds | None = None,
        emotions: EmotionMap | None = None,
        speaker_pattern: str | None = None,
        skip_bad_files: bool | None = None,
        events: EventSource | None = None,
        detector: str | None = None,
        inner_folds: int = DataConfig.inner_folds,
        batch_size: int = DEFAULT_BATCH_SIZE,
        jobs: int = -1,
        seed: int | None = None,
        annotated_only: bool | None = None,
        columns: dict[str, str | None] | None = None,
        audio_root: str | None = None,
        path_pattern: str | None = None,
        augmentation: dict[str, Any] | None = None,
        augmented_copies: int | None = None,
    ) -> None:
        options = {
            "corpus": corpus, "channels": channels or None, "fold": fold, "protocol": protocol,
            "allow_speaker_overlap": allow_speaker_overlap, "encoding": encoding, "tiers": tiers,
            "kinds": kinds, "emotions": emotions, "speaker_pattern": speaker_pattern,
            "skip_bad_files": skip_bad_files, "events": events, "detector": detector,
            "inner_folds": inner_folds, "seed": seed, "annotated_only": annotated_only,
            "columns": columns, "audio_root": audio_root, "path_pattern": path_pattern,
            "augmentation": augmentation, "augmented_copies": augmented_copies,
        }  # fmt: skip
        super().__init__(options, batch_size, jobs)
        self._pipeline: FittedPipeline | None = None
        self._partitions: dict[str, Partition] = {}
        self._state: dict[str, Any] = {}  # the cached result of `state_dict`
        self._is_restored = False

    @classmethod
    def from_partitions(
        cls, pipeline: FittedPipeline, partitions: dict[str, Partition], batch_size: int
    ) -> EmotionDataModule:
        """Serve the `partitions`, by name, of a `pipeline` that is already fitted."""
        datamodule = cls(batch_size=batch_size)
        datamodule.config, datamodule._is_restored = pipeline.config, True
        datamodule._pipeline, datamodule._partitions = pipeline, partitions
        return datamodule

    @property
    def pipeline(self) -> FittedPipeline:
        """The fitted channels."""
        if self._pipeline is None:
            option = format_option("ckpt_path")
            raise InputError(f"nothing is trained: run fit first, or give {option}")
        return self._pipeline

    def get_partition(self, name: str) -> Partition:
        """Return the partition `name` (train, val, test or predict), loading it on first use."""
        if name not in self._partitions:
            arguments = self.pipeline, self.config, self.jobs
            with self._use_trainer_device():
                if name in ("train", "val"):
                    self._partitions |= load_training_partitions(*arguments)
                else:
                    self._partitions[name] = load_evaluation_partition(*arguments, name == "test")
        return self._partitions[name]

    def prepare_stage(self, stage: str) -> bool:
        if stage == "fit" and not self._is_restored:
            self._apply_global_seed()
            if self._pipeline is None or self._pipeline.config.seed != self.config.seed:
                # A cluster's launcher starts all processes at once, and only one should compute.
                key = compute_digest(self.config.corpus, self.config.channels)
                with cache.acquire_lock(key), self._use_trainer_device():
                    self._pipeline, self._partitions = fit_pipeline(self.config, self.jobs)
                self._state = {}
        partition = self.get_partition(PARTITION_BY_STAGE[stage])
        if not partition.samples:
            raise InputError("no validation samples: the protocol all trains on every sample")
        return partition.is_original

    def prepare_data(self) -> None:
        """Extract features and fit learners in one process; the others then find them cached."""
        if self.trainer and self.trainer.state.fn == "fit":
            self.prepare_stage("fit")

    def setup(self, stage: str) -> None:
        """For a fit, build the module's network here, because callbacks are set up before it."""
        if stage != "fit":
            return
        self.prepare_stage("fit")
        if self.trainer:
            module: Any = self.trainer.lightning_module
            pipeline = self.pipeline
            dataset = self._create_dataset("train")
            module.configure_network(pipeline.specification, dataset, pipeline.digest)

    def train_dataloader(self) -> DataLoader[Batch]:
        dataset, seed = self._create_dataset("train"), self.pipeline.config.seed
        return dataset.create_loader(self.trainer, self.batch_size, seed)

    def val_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        if not self.pipeline.val_ids:
            return []
        return self._create_dataset("val").create_loader(self.trainer)

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._create_dataset("test").create_loader(self.trainer)

    def predict_dataloader(self) -> DataLoader[Batch]:
        return self._create_dataset("predict").create_loader(self.trainer)

    def state_dict(self) -> dict[str, Any]:
        if not self._state:
            self._state = apply_to_collection(self.pipeline.to_dict(), np.ndarray, torch.from_numpy)
        return self._state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        pipeline = _deserialize_pipeline(state_dict)
        self._verify_options(pipeline)
        if not (self._pipeline and self._pipeline.digest == pipeline.digest):
            pipeline.verify_pretrained_digests()
            self._partitions = {}
        self._pipeline, self._state, self._is_restored = pipeline, {}, True
        self._inherit_options(pipeline.config)

    def _use_trainer_device(self) -> AbstractContextManager[None]:
        return using_device(str(self.trainer.strategy.root_device) if self.trainer else None)

    def _create_dataset(self, name: str) -> ChannelDataset:
        partition = self.get_partition(name)
        partition = replace(partition, notes=[*partition.notes, *self.pipeline.get_notes()])
        config, specification = self.pipeline.config, self.pipeline.specification
        if config.trains_on_waveforms:
            augmentation = Augmentation.from_dict(config.augmentation)
            return WaveformDataset(partition, specification, augmentation, self.jobs)
        return ChannelDataset(partition, specification)

    def _verify_options(self, pipeline: FittedPipeline) -> None:
        """Reject explicit options that contradict how `pipeline` was fitted."""
        config, stored = self.config, pipeline.config
        if "channels" in self._unset_options and not self._pipeline:
            if untrusted := stored.feature_classes - BUILT_IN_FEATURE_SETS:
                raise InputError(
                    f"the checkpoint needs the feature set {format_names(untrusted)}; "
                    "to let it be imported, give the config that names it"
                )
        elif config.channels != stored.channels:
            raise InputError(
                "the config's data.channels differ from the checkpoint's; choose the checkpoint of "
                f"this config with {format_option('ckpt_path')}, or leave the config out"
            )
        if "events" not in self._unset_options and config.events != stored.events:
            raise ConfigError(
                f"data.events is {config.events}, but the checkpoint was trained with "
                f"{stored.events}; fit anew to change the source of events"
            )
        verify_augmentation(config, stored, self._unset_options)
        is_other_path = config.detector not in ("", stored.detector)
        if is_other_path and DetectorFile.read(config.detector) != pipeline.detector:
            raise ConfigError(
                "data.detector is not the detector that the checkpoint was trained with"
            )


def read_pipeline(checkpoint: dict[str, Any]) -> FittedPipeline:
    """Return the pipeline that `checkpoint` stores."""
    if EmotionDataModule.__qualname__ not in checkpoint:
        raise InputError("the checkpoint was trained without an EmotionDataModule")
    return _deserialize_pipeline(checkpoint[EmotionDataModule.__qualname__])


def _deserialize_pipeline(state_dict: dict[str, Any]) -> FittedPipeline:
    arrays = apply_to_collection(state_dict, Tensor, lambda tensor: tensor.cpu().numpy())
    return FittedPipeline.from_dict(arrays)
