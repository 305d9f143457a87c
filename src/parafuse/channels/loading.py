"""From a `data` config to the partitions that a network is trained or evaluated on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from parafuse.channels.config import DataConfig, validate_channels
from parafuse.channels.extraction import (
    ChannelFeatures,
    add_copy_features,
    extract_channel_features,
    get_abstention_notes,
    get_pretrained_digests,
)
from parafuse.channels.pipeline import (
    FittedPipeline,
    Partition,
    compute_sample_digest,
    fit_pipelines,
)
from parafuse.corpora.registry import may_share_speakers, resolve_source
from parafuse.data.leakage import check_leakage, record_provenance
from parafuse.data.loading import load_corpora, raise_corpus_errors
from parafuse.data.protocols import make_splits, select_external_samples
from parafuse.data.splits import Split, select_split
from parafuse.data.validation import ValidatedCorpus, require_speakers
from parafuse.errors import InputError, format_names, format_option, prefix_errors
from parafuse.features.detected_events import get_detector_notes
from parafuse.runtime.logging import get_logger
from parafuse.samples import Sample

logger = get_logger(__name__)

LONG_DURATION_QUANTILE = 0.95


def fit_pipeline(config: DataConfig, jobs: int) -> tuple[FittedPipeline, dict[str, Partition]]:
    """Fit the channels of `config`, and return them with the `train` and `val` partitions.

    The test part is validated too, so that its errors do not appear only after training.
    """
    validate_channels(config.channels)
    if not config.corpus:
        option = format_option("data.corpus")
        raise InputError(f"no corpus: give {option} a manifest, a directory or a known name")
    detector = config.read_detector()
    (corpus,) = load_corpora([config.corpus], config, jobs, uses_events=config.uses_annotations)
    raise_corpus_errors([corpus])
    with prefix_errors(config.corpus):
        split = select_split(make_splits(corpus, config), config.fold)
        split.validate()
    samples, fingerprints = corpus.samples, corpus.fingerprints
    provenance = record_provenance(split.train + split.val, fingerprints)
    overlap = check_leakage(provenance, split.test, fingerprints, config.permits_speaker_overlap)
    features = extract_channel_features(config.channels, samples, fingerprints, jobs, detector)
    notes = [
        *corpus.notes,
        f"Split: {split.description}.",
        *split.notes,
        *overlap,
        *get_detector_notes(samples, fingerprints, detector),
        *get_abstention_notes(config.channels, features, samples),
    ]
    for note in notes:
        logger.info(note)
    features = add_copy_features(features, config, split.train, fingerprints, jobs, detector)
    (pipeline,) = fit_pipelines(config, [split], features, jobs)
    durations = [fingerprints[sample.id].duration for sample in split.train]
    typical, long = np.quantile(durations, [0.5, LONG_DURATION_QUANTILE]).tolist()
    pipeline = replace(
        pipeline,
        config=replace(config, corpus=resolve_source(config.corpus), fold=split.fold),
        provenance=provenance,
        test_digests=_compute_sample_digests(split.test, corpus),
        split_description=split.description,
        pretrained_digests=get_pretrained_digests(config.channels),
        durations={"typical": typical, "long": long},
        detector=detector,
        training_notes=notes,
    )
    for note in pipeline.get_notes():
        logger.info(note)
    return pipeline, pipeline.create_training_partitions(samples, features, notes)


def load_training_partitions(
    pipeline: FittedPipeline, config: DataConfig, jobs: int
) -> dict[str, Partition]:
    """Return the `train` and `val` partitions of a restored `pipeline`, read as `config` says.

    Raises:
        InputError: A sample that the pipeline was fitted on is missing or has changed.
    """
    _verify_split_options(config, pipeline.config)
    corpus = _load_corpus(pipeline, config, jobs, labelled=True)
    corpus = require_speakers(corpus, config.corpus, pipeline.config.permits_speaker_overlap)
    raise_corpus_errors([corpus])
    samples = [sample for sample in corpus.samples if sample.id in pipeline.provenance]
    digests = _compute_sample_digests(samples, corpus)
    stored = pipeline.provenance.items()
    if changed := [key for key, old in stored if digests.get(key) != compute_sample_digest(old)]:
        raise InputError(
            f"{config.corpus}: the training samples differ from the checkpoint's, in "
            f"{format_names(changed, 3)}. Fit anew, or use test to score another corpus"
        )
    features = _extract_features(pipeline, samples, corpus, jobs)
    if pipeline.trains_network_on_copies:
        trained = replace(pipeline.config, channels=pipeline.channel_configs)
        train_ids = set(pipeline.train_ids)
        train = [sample for sample in samples if sample.id in train_ids]
        features = add_copy_features(
            features, trained, train, corpus.fingerprints, jobs, pipeline.detector
        )
    notes = [*pipeline.training_notes, *_describe_added_samples(pipeline, corpus)]
    return pipeline.create_training_partitions(samples, features, notes)


def load_evaluation_partition(
    pipeline: FittedPipeline, config: DataConfig, jobs: int, labelled: bool
) -> Partition:
    """Return the stored test part of the training corpus, or the samples of another corpus.

    Args:
        pipeline: The fitted channels.
        config: The corpus, and how it is read.
        jobs: The number of processes; -1 is one for each core.
        labelled: Whether the predictions will be scored, which needs labels and forbids leaks.
    """
    trained = pipeline.config
    kinds, trained_kinds = config.build_vocabulary().kinds, trained.build_vocabulary().kinds
    if kinds != trained_kinds:  # FPPC's values would mean something else
        raise InputError(
            f"data.kinds gives {format_names(kinds)}, but the checkpoint was trained with "
            f"{format_names(trained_kinds)}"
        )
    has_same_path = resolve_source(config.corpus) == trained.corpus
    corpus = _load_corpus(pipeline, config, jobs, labelled or has_same_path)
    is_training_corpus = _contains_training_samples(corpus, pipeline, has_same_path)
    allow_overlap = config.allow_speaker_overlap or (
        is_training_corpus and trained.permits_speaker_overlap
    )
    if labelled or (is_training_corpus and allow_overlap):
        corpus = require_speakers(corpus, config.corpus, allow_overlap)
    raise_corpus_errors([corpus])
    with prefix_errors(config.corpus):
        if is_training_corpus:
            _verify_split_options(config, trained)
            split = _select_stored_test_part(pipeline, corpus, labelled)
        else:
            labels = pipeline.specification.labels if labelled else None
            split = select_external_samples(corpus.samples, config.fold, labels)
            split.notes.append(
                f"These samples are from {config.corpus}. The model was trained on another corpus: "
                f"{trained.corpus}."
            )
        if not split.test:
            raise InputError(f"no test samples, with {split.description}")
    samples, fingerprints = split.test, corpus.fingerprints
    notes = [*corpus.notes, f"Split: {split.description}.", *split.notes]
    if labelled:
        compare_speakers = may_share_speakers(config.corpus, trained.corpus)
        notes += check_leakage(
            pipeline.provenance, samples, fingerprints, allow_overlap, compare_speakers
        )
    features = _extract_features(pipeline, samples, corpus, jobs)
    notes += get_detector_notes(samples, fingerprints, pipeline.detector)
    notes += get_abstention_notes(pipeline.channel_configs, features, samples)
    if pipeline.test_digests is None:
        is_original = is_training_corpus and has_same_path and config.emotions == trained.emotions
    else:
        is_original = pipeline.test_digests == _compute_sample_digests(samples, corpus)
    return Partition(samples, pipeline.transform(samples, features), notes, is_original)


def _load_corpus(
    pipeline: FittedPipeline, config: DataConfig, jobs: int, labelled: bool
) -> ValidatedCorpus:
    (corpus,) = load_corpora(
        [config.corpus],
        config,
        jobs,
        labelled=labelled,
        will_split=False,
        uses_events=labelled and config.uses_annotations,
        needs_speakers=False,
        inherited_emotions=config.emotions == pipeline.config.emotions,
    )
    return corpus


def _extract_features(
    pipeline: FittedPipeline, samples: Sequence[Sample], corpus: ValidatedCorpus, jobs: int
) -> ChannelFeatures:
    channels, detector = pipeline.channel_configs, pipeline.detector
    return extract_channel_features(channels, samples, corpus.fingerprints, jobs, detector)


def _compute_sample_digests(samples: Sequence[Sample], corpus: ValidatedCorpus) -> dict[str, str]:
    provenance = record_provenance(samples, corpus.fingerprints)
    return {key: compute_sample_digest(sample) for key, sample in provenance.items()}


def _contains_training_samples(
    corpus: ValidatedCorpus, pipeline: FittedPipeline, has_same_path: bool
) -> bool:
    """Match ids and speakers: any at the training corpus's path, and all at another path."""
    present = {(sample.id, sample.speaker or sample.id) for sample in corpus.samples}
    matches = ((key, sample["speaker"]) in present for key, sample in pipeline.provenance.items())
    return any(matches) if has_same_path else all(matches)


def _verify_split_options(config: DataConfig, trained: DataConfig) -> None:
    """Reject another protocol or fold, whose test part would contain training samples."""
    for key in ("protocol", "fold"):
        requested, stored = getattr(config, key), getattr(trained, key)
        if requested and requested != stored:
            raise InputError(
                f"{format_option(f'data.{key}')} is {requested}, but the checkpoint was trained "
                f"with {key} {stored or 'unset'}; choose the matching checkpoint with "
                f"{format_option('ckpt_path')}"
            )


def _select_stored_test_part(
    pipeline: FittedPipeline, corpus: ValidatedCorpus, labelled: bool
) -> Split:
    """For prediction, the samples that were added since the fit are included."""
    samples = [sample for sample in corpus.samples if sample.id not in pipeline.provenance]
    stored, notes = pipeline.test_digests, []
    if stored is None:
        notes.append("The checkpoint has no list of test samples, so all untrained ones are used.")
    elif labelled:
        samples = [sample for sample in samples if sample.id in stored]
        notes += _describe_added_samples(pipeline, corpus)
        digests = _compute_sample_digests(samples, corpus)
        if changed := [key for key in stored if digests.get(key) != stored[key]]:
            notes.append(
                f"{len(changed)} of the fit's {len(stored)} test samples are missing, or have "
                f"other labels, audio or events: {format_names(changed, 3)}."
            )
    return Split([], [], samples, pipeline.split_description, notes=notes)


def _describe_added_samples(pipeline: FittedPipeline, corpus: ValidatedCorpus) -> list[str]:
    if pipeline.test_digests is None:
        return []
    known = pipeline.provenance.keys() | pipeline.test_digests.keys()
    added = [sample.id for sample in corpus.samples if sample.id not in known]
    note = f"{len(added)} samples were added since the fit, and are not used: "
    return [f"{note}{format_names(added, 3)}."] if added else []
