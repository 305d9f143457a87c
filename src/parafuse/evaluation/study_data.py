"""A study's validated splits, and the features of all its systems."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from parafuse.channels.config import DataConfig
from parafuse.channels.copies import get_copy_ids
from parafuse.channels.extraction import (
    ChannelFeatures,
    add_copy_features,
    extract_channel_features,
)
from parafuse.corpora.registry import may_share_speakers
from parafuse.data.fingerprints import Fingerprint
from parafuse.data.leakage import check_leakage, record_provenance
from parafuse.data.loading import load_corpora, raise_corpus_errors
from parafuse.data.protocols import make_splits, select_external_samples
from parafuse.data.splits import Split
from parafuse.data.validation import ValidatedCorpus
from parafuse.detection.detector_file import DetectorFile
from parafuse.errors import InputError, format_names, format_option, prefix_errors
from parafuse.evaluation.study_config import System
from parafuse.features.detected_events import get_detector_notes
from parafuse.features.extraction import FeaturesById
from parafuse.samples import Sample, normalize_name

TRAINING_ID_PREFIX = "training corpus: "  # two corpora may use the same ids
NORMALIZATION_WARNING = (
    "Features are normalised for each speaker, with statistics of the test speakers' own audio. "
    "These scores do not hold for one recording by a new speaker."
)


@dataclass(frozen=True)
class StudyOptions:
    """The options of `compare` that are not in a config. They are stored in `results.json`."""

    test_corpus: str | None
    repeats: int
    seeds: int
    normalise_speakers: bool


@dataclass(frozen=True)
class StudyData:
    """What all systems of a study are run on.

    Attributes:
        protocol: A description of the splits.
        splits: Each has a `fold` name.
        samples: All samples of one split.
        labels: Their emotions.
        features: By system name.
        warnings: The notes that change what the scores mean.
        fingerprints: By sample id.
        detectors: By system name; None for a system that reads annotations.
        raw_features: If speakers are normalized, the `features` of each augmented system before
            that step.
    """

    protocol: str
    splits: list[Split]
    samples: list[Sample]
    labels: list[str]
    features: dict[str, ChannelFeatures]
    warnings: list[str]
    notes: list[str]
    fingerprints: dict[str, Fingerprint]
    detectors: dict[str, DetectorFile | None]
    raw_features: dict[str, ChannelFeatures]


def load_study(systems: Sequence[System], options: StudyOptions, jobs: int) -> StudyData:
    """Validate every split, and then extract the features of `systems` in `jobs` processes."""
    config = _get_common_config(systems)
    detectors = {system.name: system.data_config.read_detector() for system in systems}
    sources = [config.corpus, *filter(None, [options.test_corpus])]
    uses_events = any(system.data_config.uses_annotations for system in systems)
    corpora = load_corpora(
        sources, config, jobs, will_split=len(sources) == 1, uses_events=uses_events
    )
    raise_corpus_errors(corpora)
    protocol, splits, fingerprints = _create_splits(corpora, config, options)
    samples = [*splits[0].train, *splits[0].val, *splits[0].test]
    warnings = _check_splits(splits, fingerprints, config, options)
    features: dict[str, ChannelFeatures] = {}
    raw_features: dict[str, ChannelFeatures] = {}
    for detector in dict.fromkeys(detectors.values()):
        group = [system for system in systems if detectors[system.name] == detector]
        prefix = "" if len(group) == len(systems) else f"{format_names(s.name for s in group)}: "
        warnings += [prefix + note for note in get_detector_notes(samples, fingerprints, detector)]
        channels = {f"{s.name}.{n}": c for s in group for n, c in s.data_config.channels.items()}
        extracted = raw = extract_channel_features(channels, samples, fingerprints, jobs, detector)
        if options.normalise_speakers:
            extracted = _normalize_speakers(extracted, samples, config)
        for system in group:
            names = system.data_config.channels
            features[system.name] = {name: extracted[f"{system.name}.{name}"] for name in names}
            if options.normalise_speakers and system.data_config.is_augmented:
                raw_features[system.name] = {name: raw[f"{system.name}.{name}"] for name in names}
    warnings += [NORMALIZATION_WARNING] * options.normalise_speakers
    labels = sorted({sample.emotion for sample in samples}, key=normalize_name)
    notes = [*(note for corpus in corpora for note in corpus.notes), *splits[0].notes]
    return StudyData(
        protocol, splits, samples, labels, features, warnings, notes, fingerprints, detectors,
        raw_features,
    )  # fmt: skip


def load_system_features(system: System, data: StudyData, seed: int, jobs: int) -> ChannelFeatures:
    """Return the features of `system`, with the augmented copies that `seed` gives.

    Copies are extracted, in `jobs` processes, for the samples that train in any split of `data`.
    """
    config, raw = replace(system.data_config, seed=seed), data.raw_features.get(system.name)
    train = list({sample.id: sample for split in data.splits for sample in split.train}.values())
    originals, detector = raw or data.features[system.name], data.detectors[system.name]
    features = add_copy_features(originals, config, train, data.fingerprints, jobs, detector)
    return _normalize_speakers(features, data.samples, config) if raw else features


def _get_common_config(systems: Sequence[System]) -> DataConfig:
    """Return a config that reads annotations, and uses folds, if any of `systems` does."""
    configs = [system.data_config for system in systems]
    config = next((c for c in configs if c.events == "annotations"), configs[0])
    return replace(config, fold=max(c.fold for c in configs))


def _create_splits(
    corpora: Sequence[ValidatedCorpus], config: DataConfig, options: StudyOptions
) -> tuple[str, list[Split], dict[str, Fingerprint]]:
    """Return the protocol's description, its splits, and the fingerprints of their samples."""
    corpus, option = corpora[0], format_option("test_corpus")
    if options.test_corpus and config.protocol != "random":
        train = [replace(s, id=TRAINING_ID_PREFIX + s.id) for s in corpus.samples]
        fingerprints = {TRAINING_ID_PREFIX + k: v for k, v in corpus.fingerprints.items()}
        split = select_external_samples(corpora[1].samples, "", {s.emotion for s in train})
        description = "trained on one corpus and tested on another"
        if any(sample.split for sample in corpora[1].samples):
            description += "'s test split"
        split = replace(split, train=train, description=description, fold="test")
        return description, [split], fingerprints | corpora[1].fingerprints
    if options.test_corpus or config.protocol == "all":
        raise InputError(
            f"the protocol all needs {option}, and the protocol random cannot have one"
        )
    splits = make_splits(corpus, config, seeds=range(options.repeats))
    if config.protocol == "random":  # fold N is the split of a fit with the seed N
        splits = [replace(split, fold=str(seed)) for seed, split in enumerate(splits)]
        description = f"the paper's random 7:3, repeated {len(splits)} times"
    elif not splits[0].fold:
        description, splits = splits[0].description, [replace(splits[0], fold="test")]
    elif any(sample.fold for sample in corpus.samples):
        description = f"the corpus's own {len(splits)} folds"
    elif len(splits) == len({sample.speaker for sample in corpus.samples}):
        description = f"leave one speaker out, {len(splits)} folds"
    else:
        description = f"{len(splits)} folds of whole speakers"
    return description, splits, corpus.fingerprints


def _check_splits(
    splits: Sequence[Split],
    fingerprints: dict[str, Fingerprint],
    config: DataConfig,
    options: StudyOptions,
) -> list[str]:
    """Reject leaks and empty parts. Return a warning if speakers overlap and are allowed to."""
    compare_speakers = may_share_speakers(config.corpus, options.test_corpus or config.corpus)
    warnings = []
    for split in splits:
        with prefix_errors(config.corpus):
            split.validate()
            if not split.test:
                raise InputError(f"no test samples, with {split.description}")
        provenance = record_provenance(split.train + split.val, fingerprints)
        warnings += check_leakage(
            provenance, split.test, fingerprints, config.permits_speaker_overlap, compare_speakers
        )
    return warnings[:1]


def _normalize_speakers(
    features: ChannelFeatures, samples: Sequence[Sample], config: DataConfig
) -> ChannelFeatures:
    """Standardize `features` within each speaker. Equal names in two corpora are two speakers.

    The copies that `config` defines are standardized with the statistics of the originals.
    """
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.speaker, sample.id.startswith(TRAINING_ID_PREFIX)].append(sample.id)
    if single := [speaker for (speaker, _), sample_ids in groups.items() if len(sample_ids) == 1]:
        raise InputError(f"a speaker with one sample cannot be normalised: {format_names(single)}")
    distinct = {id(by_id): by_id for by_id in features.values()}  # channels may share arrays
    standardized = {
        key: _standardize(by_id, [*groups.values()], config) for key, by_id in distinct.items()
    }
    return {name: standardized[id(by_id)] for name, by_id in features.items()}


def _standardize(
    features: FeaturesById, groups: list[list[str]], config: DataConfig
) -> FeaturesById:
    standardized: FeaturesById = {}
    for group in groups:
        if sample_ids := [key for key in group if key in features]:
            rows = np.vstack([features[key] for key in sample_ids], dtype=float)
            mean, std = rows.mean(axis=0), rows.std(axis=0)
            std[np.ptp(rows, axis=0) == 0] = 1
            copy_ids = [c for key in sample_ids for c in get_copy_ids(key, config) if c in features]
            for key in sample_ids + copy_ids:
                standardized[key] = ((features[key] - mean) / std).astype(np.float32)
    return standardized
