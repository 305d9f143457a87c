"""The detector's LightningDataModule, for any corpus with timed events."""

from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import torch
from torch.utils.data import DataLoader

from parafuse.augmentation import Augmentation
from parafuse.channels.config import DataConfig
from parafuse.corpora.options import Kinds
from parafuse.corpora.registry import resolve_source
from parafuse.data.leakage import SampleProvenance, check_leakage, record_provenance
from parafuse.data.loading import load_corpora, raise_corpus_errors
from parafuse.data.protocols import make_splits, select_external_samples
from parafuse.data.splits import Split, select_split, split_by_column, split_into_folds
from parafuse.data.validation import ValidatedCorpus
from parafuse.errors import InputError, format_option, prefix_errors
from parafuse.migrations import CHECKPOINT_FORMAT, upgrade_detector_data
from parafuse.runtime import cache
from parafuse.runtime.hashing import compute_digest
from parafuse.runtime.logging import get_logger
from parafuse.samples import Sample
from parafuse.training.datamodule import BaseDataModule
from parafuse.training.detector.datasets import RecordingDataset, WindowDataset, WindowSampler
from parafuse.training.samplers import ShardedSampler

logger = get_logger(__name__)


class DetectorDataModule(BaseDataModule):
    """Serves windows for training, and whole recordings for scoring. Emotions are not needed.

    With a checkpoint, an option that is None gets the checkpoint's value.

    Args:
        corpus: A manifest with events, or a known corpus as NAME:DIRECTORY.
        fold: The test fold. By default the checkpoint's, the manifest's split, or the first fold.
        allow_speaker_overlap: Accept test speakers who are training speakers too.
        encoding: Of text files without a byte-order mark; utf-8 by default.
        tiers: The annotation tiers that hold events; * matches anything. By default, recognized.
        kinds: Additional kinds, or more labels of a kind, as in {breath: [inhale], cough: []}.
        skip_bad_files: Exclude and list the samples that cannot be used.
        batch_size: The maximum number of windows in a training batch, over all devices together.
        jobs: The number of processes that validate the audio; -1 is one for each core.
        seed: Of the windows, their order and their augmentation; by default seed_everything's.
        columns: The manifest's heading for each column, as in {path: file_id}.
        audio_root: The directory in which the manifest's audio files are found.
        path_pattern: Reads labels from each path, as in {speaker}_*.wav.
        augmentation: The probability of each effect on a training window, as in {noise: 0.5}.
    """

    def __init__(
        self,
        corpus: str | None = None,
        fold: int | str | None = None,
        allow_speaker_overlap: bool = False,
        encoding: str | None = None,
        tiers: list[str | int] | None = None,
        kinds: Kinds | None = None,
        skip_bad_files: bool | None = None,
        batch_size: int = 8,
        jobs: int = -1,
        seed: int | None = None,
        columns: dict[str, str | None] | None = None,
        audio_root: str | None = None,
        path_pattern: str | None = None,
        augmentation: dict[str, Any] | None = None,
    ) -> None:
        options = {
            "corpus": corpus, "fold": fold, "allow_speaker_overlap": allow_speaker_overlap,
            "encoding": encoding, "tiers": tiers, "kinds": kinds, "skip_bad_files": skip_bad_files,
            "seed": seed, "columns": columns, "audio_root": audio_root,
            "path_pattern": path_pattern, "augmentation": augmentation,
        }  # fmt: skip
        super().__init__(options, batch_size, jobs)
        self._apply_global_seed()
        self.test_notes: list[str] = []
        self._stored_provenance: dict[str, SampleProvenance] = {}
        self._stored_parts: dict[str, dict[str, str]] | None = None
        self._is_training_corpus = self._is_fitted = False

    @property
    def kinds(self) -> list[str]:
        """The kinds of event, in the order of the detector's outputs."""
        return list(self.config.build_vocabulary().kinds)

    @cached_property
    def corpus(self) -> ValidatedCorpus:
        """The validated samples that are annotated."""
        source = self.config.corpus
        if not source:
            option = format_option("data.corpus")
            raise InputError(f"no corpus: give {option} a manifest with an events column")
        with cache.acquire_lock(compute_digest(source)):
            (corpus,) = load_corpora(
                [source], self.config, self.jobs, labelled=False, uses_events=False
            )
        raise_corpus_errors([corpus])
        samples = [sample for sample in corpus.samples if sample.clips[0].annotated]
        if not any(corpus.fingerprints[sample.id].events for sample in samples):
            raise InputError(f"{source}: no sample has a timed event")
        count = len(corpus.samples) - len(samples)
        notes = [f"{count} samples are not annotated, and are left out."] if count else []
        return replace(corpus, samples=samples, notes=corpus.notes + notes)

    @cached_property
    def split(self) -> Split:
        """The checkpoint's split, or a new one. One training fold validates unless a part does."""
        if self._stored_parts:
            parts = [
                replace(sample, split=name)
                for sample in self.corpus.samples
                for name, sample_ids in self._stored_parts.items()
                if sample.id in sample_ids
            ]
            return replace(split_by_column(parts), fold=self.config.fold)
        with prefix_errors(self.config.corpus):
            split = select_split(make_splits(self.corpus, self.config), self.config.fold)
            if not split.val and split.train:
                inner = split_into_folds([replace(sample, fold="") for sample in split.train])[0]
                split = replace(split, train=inner.train, val=inner.test)
            if not split.train:
                raise InputError("too few speakers: training, validation and test each need one")
        return split

    @cached_property
    def provenance(self) -> dict[str, SampleProvenance]:
        """Of all samples that trained or tuned the detector, in this fit and before a resume.

        The keys include a content digest, because two corpora may use the same ids.
        """
        current = record_provenance(self.split.train + self.split.val, self.corpus.fingerprints)
        return self._stored_provenance | {
            f"{key} ({sample['content'][:8]})": sample for key, sample in current.items()
        }

    def prepare_stage(self, stage: str) -> bool:
        if stage == "predict":
            option = format_option("detector", "detector.safetensors")
            raise InputError(f"a detector is applied to audio by the detect command, with {option}")
        if stage == "fit":
            own = record_provenance(self.split.train + self.split.val, self.corpus.fingerprints)
            self._check_test_samples(self.split.test, own)
            counts = len(self.split.train), len(self.split.val)
            logger.info("%d samples train the detector, and %d validate it.", *counts)
            return True
        if stage == "validate" and not self._is_training_corpus:
            raise InputError("validate scores the training corpus; use test for another corpus")
        samples = self._select_test_samples() if stage == "test" else self.split.val
        if not self._stored_parts:
            return self._is_training_corpus
        name = "test" if stage == "test" else "val"
        return self._get_content_digests(samples) == self._stored_parts[name]

    def setup(self, stage: str) -> None:
        """For a fit, build the module's network here, because callbacks are set up before it."""
        if self.trainer and stage == "fit":
            module: Any = self.trainer.lightning_module
            self._is_fitted = True
            module.configure_network(self.kinds, compute_digest(sorted(self.provenance)))

    def train_dataloader(self) -> DataLoader[Any]:
        recordings = RecordingDataset(self.split.train, self.corpus.fingerprints, self.kinds)
        sampler = WindowSampler(recordings.lengths, self.batch_size, self.trainer, self.config.seed)
        windows = WindowDataset(recordings, Augmentation.from_dict(self.config.augmentation))
        return DataLoader(windows, None, sampler=sampler, generator=torch.Generator())

    def val_dataloader(self) -> DataLoader[Any]:
        return self._create_evaluation_loader(self.split.val)

    def test_dataloader(self) -> DataLoader[Any]:
        return self._create_evaluation_loader(self._select_test_samples())

    def state_dict(self) -> dict[str, Any]:
        source, split = resolve_source(self.config.corpus), self.split
        return {
            "format": CHECKPOINT_FORMAT,
            "config": asdict(replace(self.config, corpus=source, fold=split.fold)),
            "provenance": self.provenance,
            "parts": {
                name: self._get_content_digests(getattr(split, name))
                for name in ("train", "val", "test")
            },
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        state = upgrade_detector_data(state_dict)
        stored = DataConfig.from_dict(state["config"])
        self._inherit_options(stored)
        self._stored_provenance = state["provenance"]
        self._is_training_corpus = resolve_source(self.config.corpus) == stored.corpus
        if self._is_training_corpus and self.config.fold in ("", stored.fold):
            self.config, self._stored_parts = replace(self.config, fold=stored.fold), state["parts"]
        for name in ("split", "provenance"):
            vars(self).pop(name, None)

    def _select_test_samples(self) -> list[Sample]:
        """Return the fit's test part or, of another corpus, its fold, its test part or all."""
        samples = self.corpus.samples
        if self._stored_parts or self._is_fitted:
            samples = self.split.test
        else:
            samples = select_external_samples(samples, self.config.fold, labels=()).test
        if not samples:
            raise InputError(f"{self.config.corpus}: no test samples")
        provenance = self.provenance if self._is_fitted else self._stored_provenance
        self.test_notes = self._check_test_samples(samples, provenance)
        return samples

    def _check_test_samples(
        self, samples: list[Sample], provenance: dict[str, SampleProvenance]
    ) -> list[str]:
        allow_overlap = self.config.allow_speaker_overlap
        return check_leakage(provenance, samples, self.corpus.fingerprints, allow_overlap)

    def _get_content_digests(self, samples: list[Sample]) -> dict[str, str]:
        return {sample.id: self.corpus.fingerprints[sample.id].content for sample in samples}

    def _create_evaluation_loader(self, samples: list[Sample]) -> DataLoader[Any]:
        recordings = RecordingDataset(samples, self.corpus.fingerprints, self.kinds)
        sampler = ShardedSampler(recordings, self.trainer)
        return DataLoader(recordings, None, sampler=sampler, generator=torch.Generator())
