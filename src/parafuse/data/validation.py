"""Validation of a corpus's rows and audio files, which reports all errors in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from parafuse.corpora.options import CorpusOptions
from parafuse.data.fingerprints import Fingerprint, compute_fingerprints
from parafuse.errors import ErrorCollector, InputError, format_names, format_option
from parafuse.samples import Corpus, Sample, normalize_name

FILES_AS_SPEAKERS_NOTE = (
    "The speakers are unknown, and each file counts as one. Speakers may overlap, scores on "
    "unseen speakers will then be lower, and intervals are too narrow."
)


@dataclass(frozen=True)
class ValidatedCorpus:
    """The usable samples of a corpus.

    Attributes:
        fingerprints: By sample id.
        notes: Reported with the scores.
        errors: Messages, any of which stops a run.
    """

    samples: list[Sample]
    fingerprints: dict[str, Fingerprint]
    notes: list[str]
    errors: list[str]


def validate_corpus(
    corpus: Corpus, errors: ErrorCollector, options: CorpusOptions, jobs: int
) -> ValidatedCorpus:
    """Decode the audio of `corpus` in `jobs` processes, and keep the usable samples.

    `errors` holds the errors from reading the corpus, and receives those of its audio. With
    `options.skip_bad_files`, they become notes.
    """
    fingerprints = compute_fingerprints(corpus.samples, errors, jobs)
    samples = [sample for sample in corpus.samples if sample.id in fingerprints]
    if not (samples or errors.messages):
        raise InputError(" ".join(["no sample is left.", *corpus.notes]))
    if not (options.skip_bad_files and samples):
        return ValidatedCorpus(samples, fingerprints, corpus.notes, errors.messages)
    skipped = [f"Skipped: {line}" for message in errors.messages for line in message.split("\n")]
    return ValidatedCorpus(samples, fingerprints, corpus.notes + skipped, [])


def require_speakers(corpus: ValidatedCorpus, source: str, allow_overlap: bool) -> ValidatedCorpus:
    """Add an error if a sample has no speaker or, with `allow_overlap`, use its id as one."""
    if all(sample.speaker for sample in corpus.samples):
        return corpus
    if not allow_overlap:
        return replace(corpus, errors=[*corpus.errors, f"{source}: {describe_unknown_speakers()}"])
    samples = [replace(sample, speaker=sample.speaker or sample.id) for sample in corpus.samples]
    return replace(corpus, samples=samples, notes=[*corpus.notes, FILES_AS_SPEAKERS_NOTE])


def describe_unknown_speakers() -> str:
    """Return the message for a corpus that names no speakers, with the options that resolve it."""
    return (
        "the speakers are unknown, so they cannot be kept apart. Give each row a speaker, say "
        "where a file's name or path has it, as in "
        f"{format_option('data.speaker_pattern', '^([^_]+)_')}, or accept that speakers may "
        f"overlap with {format_option('data.allow_speaker_overlap', True)}"
    )


def find_unmatched_emotions(corpora: Sequence[Corpus], options: CorpusOptions) -> list[str]:
    """Return an error for each key of `options.emotions` that no sample of `corpora` has."""
    emotions = [emotion for corpus in corpora for emotion in corpus.original_emotions]
    keys = {normalize_name(emotion) for emotion in emotions}
    return [
        f"the emotion map names {name!r}, which no sample has; the emotions are "
        f"{format_names(emotions, 30)}"
        for name in options.emotions
        if normalize_name(str(name)) not in keys
    ]
