"""Everything that is fitted before a network's first epoch, and its stored form."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from parafuse.channels.config import ChannelConfig, DataConfig
from parafuse.channels.copies import get_copy_ids
from parafuse.channels.extraction import ChannelFeatures, get_pretrained_digests
from parafuse.channels.specification import ModelSpecification, infer_specification
from parafuse.channels.stacking import (
    FittedChannel,
    StackingTask,
    encode_targets_and_folds,
    fit_channels,
)
from parafuse.data.leakage import SampleProvenance
from parafuse.data.splits import Split, shuffle_samples
from parafuse.detection.detector_file import DetectorFile
from parafuse.errors import InputError, format_names
from parafuse.learners.onnx_classifier import OnnxClassifier
from parafuse.migrations import CHECKPOINT_FORMAT, upgrade_channels, upgrade_pipeline
from parafuse.runtime.hashing import compute_digest
from parafuse.samples import Sample


@dataclass(frozen=True)
class Partition:
    """The samples of one stage, with the network's inputs.

    Attributes:
        inputs: By channel and sample id, a (step, feature) array; absent where it abstains.
        notes: Reported with the scores of these samples.
        is_original: Whether these are exactly the samples that the fit set aside for this stage.
    """

    samples: Sequence[Sample]
    inputs: ChannelFeatures
    notes: list[str] = field(default_factory=list)
    is_original: bool = True


@dataclass(frozen=True)
class FittedPipeline:
    """The fitted channels of one split, and a record of the data that they were fitted on.

    Attributes:
        config: With an absolute corpus path, and the test fold named.
        channels: The trained ones, by name.
        train_ids: The samples that train the network.
        val_ids: The samples that validate it.
        provenance: Of every sample in `train_ids` and `val_ids`.
        test_digests: `compute_sample_digest` of each test sample, by id; None if the checkpoint
            is too old to have them.
        split_description: For messages.
        training_notes: Reported with the validation scores.
        pretrained_digests: The result of `get_pretrained_digests`.
        durations: The `typical` and the `long` duration of a training sample, in seconds.
        detector: The source of events, if they are detected.
        feature_format: The checkpoint format that defines the feature sets' default arguments.
    """

    config: DataConfig
    specification: ModelSpecification
    channels: dict[str, FittedChannel]
    train_ids: list[str]
    val_ids: list[str]
    provenance: dict[str, SampleProvenance] = field(default_factory=dict)
    test_digests: dict[str, str] | None = None
    split_description: str = ""
    training_notes: list[str] = field(default_factory=list)
    pretrained_digests: dict[str, str] = field(default_factory=dict)
    durations: dict[str, float] = field(default_factory=dict)
    detector: DetectorFile | None = None
    feature_format: int = CHECKPOINT_FORMAT

    @property
    def channel_configs(self) -> dict[str, ChannelConfig]:
        """`config.channels`, with the arguments that reproduce the training features."""
        return upgrade_channels(self.config.channels, self.feature_format)

    @property
    def search_results(self) -> dict[str, Any]:
        """The settings that grid searches chose, by the learner's config key."""
        return {k: v for c in self.channels.values() for k, v in c.search_results.items()}

    @property
    def trains_network_on_copies(self) -> bool:
        """Whether the network reads augmented copies. A network above learners never does."""
        return self.config.is_augmented and not any(self.specification.learners.values())

    @cached_property
    def digest(self) -> str:
        """Identifies the training data and the channels that a network was trained with."""
        samples = {key: compute_sample_digest(sample) for key, sample in self.provenance.items()}
        parts = samples, self.train_ids, self.channel_configs, self.config.seed
        return compute_digest(*parts, *self.config.augmentation_key)

    def transform(self, samples: Sequence[Sample], features: ChannelFeatures) -> ChannelFeatures:
        """Return the network's inputs for `samples`, on which no learner was fitted."""
        inputs = {}
        for name, channel in self.channels.items():
            active_ids = [sample.id for sample in samples if sample.id in features[name]]
            outputs = channel.transform([features[name][key] for key in active_ids])
            inputs[name] = dict(zip(active_ids, outputs, strict=True))
        return inputs

    def create_training_partitions(
        self, samples: Sequence[Sample], features: ChannelFeatures, notes: list[str]
    ) -> dict[str, Partition]:
        """Return the `train` and `val` partitions of `samples`.

        A sample that the learners were fitted on gets its out-of-fold probabilities. With
        `trains_network_on_copies`, `train` also has its own samples' copies in `features`.
        """
        sample_by_id, partitions = {sample.id: sample for sample in samples}, {}
        for stage, sample_ids in (("train", self.train_ids), ("val", self.val_ids)):
            inputs, remaining = {}, {}
            for name, channel in self.channels.items():
                rows = channel.out_of_fold
                inputs[name] = {key: rows[key] for key in sample_ids if key in rows}
                remaining[name] = {k: v for k, v in features[name].items() if k not in rows}
            members = [sample_by_id[key] for key in sample_ids]
            if stage == "train" and self.trains_network_on_copies:
                members += self._list_copies(members, features)
            for name, rows in self.transform(members, remaining).items():
                inputs[name] |= rows
            partitions[stage] = Partition(members, inputs, notes)
        return partitions

    def get_notes(self) -> list[str]:
        """Return notes on untrained channels and on the results of grid searches."""
        searches = [f"Grid search chose {v} for {k}." for k, v in self.search_results.items()]
        return [*self.specification.get_notes(), *searches]

    def verify_pretrained_digests(self) -> None:
        """Raise `InputError` if a pretrained feature set differs from the one used in training."""
        current = get_pretrained_digests(self.channel_configs)
        if changed := [k for k, old in self.pretrained_digests.items() if current.get(k) != old]:
            raise InputError(
                f"the pretrained weights of {format_names(changed)} are not those that the "
                "checkpoint was trained on; restore them, or fit anew"
            )

    def to_dict(self) -> dict[str, Any]:
        """Return the pipeline as plain values and NumPy arrays."""
        return {item.name: getattr(self, item.name) for item in fields(self)} | {
            "format": CHECKPOINT_FORMAT,
            "config": asdict(self.config),
            "specification": asdict(self.specification),
            "channels": {name: _serialize_channel(c) for name, c in self.channels.items()},
            "detector": self.detector and _convert_to_array(self.detector.content),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> FittedPipeline:
        """Construct from the result of `to_dict`, in any released format."""
        values = {k: v for k, v in upgrade_pipeline(stored).items() if k != "format"}
        detector = values["detector"]
        values["config"] = DataConfig.from_dict(values["config"])
        values["specification"] = ModelSpecification.from_dict(values["specification"])
        values["channels"] = {n: _deserialize_channel(c) for n, c in values["channels"].items()}
        values["detector"] = None if detector is None else DetectorFile(detector.tobytes())
        return cls(**values)

    def _list_copies(self, samples: Sequence[Sample], features: ChannelFeatures) -> list[Sample]:
        """Return the copies of `samples` that have `features` wherever their original has."""
        copies = []
        for sample in samples:
            active = [features[name] for name in self.channels if sample.id in features[name]]
            for key in get_copy_ids(sample.id, self.config):
                if active and all(key in by_id for by_id in active):
                    copies.append(replace(sample, id=key))
        return copies


def fit_pipelines(
    config: DataConfig,
    splits: Sequence[Split],
    features: ChannelFeatures,
    jobs: int,
    out_of_fold: bool = True,
) -> list[FittedPipeline]:
    """Fit the channels of `config` on the training part of each of `splits`.

    Args:
        config: The channels, the inner folds and the seed.
        splits: Their learners are fitted in one pool, which keeps all cores busy.
        features: Of the samples in `splits`, and of the training samples' augmented copies.
        jobs: The number of processes; -1 is one for each core.
        out_of_fold: False omits the out-of-fold fits, which only a trainable network needs.
    """
    # Shuffled, because neighbour ties follow row order and manifests are often sorted by emotion.
    orders = [shuffle_samples(split.train, config.seed) for split in splits]
    specifications = [infer_specification(config.channels, train, features) for train in orders]
    tasks = []
    for train, specification in zip(orders, specifications, strict=True):
        for name in (name for name, learners in specification.learners.items() if learners):
            active = [sample for sample in train if sample.id in features[name]]
            labels = specification.labels
            tasks.append(StackingTask(name, config, labels, active, features[name], out_of_fold))
    fitted, pipelines = iter(fit_channels(tasks, jobs)), []
    for split, train, specification in zip(splits, orders, specifications, strict=True):
        channels = {
            name: next(fitted) if learners else FittedChannel()
            for name, learners in specification.learners.items()
        }
        val = split.val
        if not val and out_of_fold and config.protocol != "all":  # hold out one inner fold
            folds = encode_targets_and_folds(train, specification.labels, config)[1]
            val = [sample for sample, fold in zip(train, folds, strict=True) if fold == 0]
            train = [sample for sample, fold in zip(train, folds, strict=True) if fold != 0]
        train_ids, val_ids = ([sample.id for sample in part] for part in (train, val))
        pipelines.append(FittedPipeline(config, specification, channels, train_ids, val_ids))
    return pipelines


def compute_sample_digest(sample: SampleProvenance) -> str:
    """Digest the labels, file contents and events of `sample`.

    The decoded audio is omitted, because it may change with the decoder's version.
    """
    return compute_digest(sample["emotion"], sample["speaker"], sample["content"])


def _serialize_channel(channel: FittedChannel) -> dict[str, Any]:
    return {
        "graphs": [_convert_to_array(learner.compressed_graph) for learner in channel.learners],
        "meta_graph": channel.meta and _convert_to_array(channel.meta.compressed_graph),
        "ids": list(channel.out_of_fold),
        "probabilities": np.array([*channel.out_of_fold.values()], dtype=np.float32),
        "search_results": channel.search_results,
        "diagnostics": channel.diagnostics,
    }


def _deserialize_channel(stored: Mapping[str, Any]) -> FittedChannel:
    meta_graph = stored["meta_graph"]
    return FittedChannel(
        learners=[OnnxClassifier(graph.tobytes()) for graph in stored["graphs"]],
        meta=None if meta_graph is None else OnnxClassifier(meta_graph.tobytes()),
        out_of_fold=dict(zip(stored["ids"], stored["probabilities"], strict=True)),
        search_results=stored["search_results"],
        diagnostics=stored["diagnostics"],
    )


def _convert_to_array(content: bytes) -> np.ndarray:
    return np.frombuffer(bytearray(content), dtype=np.uint8)
