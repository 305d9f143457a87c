"""The path from a corpus source to validated samples, which every command uses."""

from collections.abc import Sequence
from dataclasses import replace

from parafuse.corpora.registry import read_corpus, remove_annotations
from parafuse.data.annotation_coverage import (
    describe_annotation_coverage,
    describe_annotation_leak,
    does_annotation_reveal_emotion,
    find_unlisted_emotions,
    is_annotated,
)
from parafuse.data.leakage import (
    find_column_leaks,
    get_corpus_warnings,
    merge_groups_with_shared_audio,
)
from parafuse.data.options import DataOptions
from parafuse.data.splits import assign_folds
from parafuse.data.validation import (
    ValidatedCorpus,
    find_unmatched_emotions,
    require_speakers,
    validate_corpus,
)
from parafuse.errors import ErrorCollector, InputError, format_names, format_option
from parafuse.samples import Corpus


def load_corpora(
    sources: Sequence[str],
    options: DataOptions,
    jobs: int,
    *,
    labelled: bool = True,
    will_split: bool = True,
    uses_events: bool = True,
    needs_speakers: bool = True,
    inherited_emotions: bool = False,
) -> list[ValidatedCorpus]:
    """Read and validate each of `sources`. Errors are returned; see `raise_corpus_errors`.

    Args:
        sources: Manifests, directories or names of known corpora.
        options: How each is read and divided.
        jobs: The number of processes that decode audio; -1 is one for each core.
        labelled: Whether each sample must have an emotion.
        will_split: Whether the corpus will be divided by its `fold` or `split` column, so that a
            speaker or a recording on two sides of that column is an error.
        uses_events: Whether a feature set depends on which samples are annotated. If that reveals
            the emotion, it is an error with True, and the annotations are ignored with False.
        needs_speakers: Whether each sample must have a speaker.
        inherited_emotions: Whether `options.emotions` comes from a checkpoint, and so may name
            emotions that these corpora lack.
    """
    corpora, validated = [], []
    for source in sources:
        corpora.append(read_corpus(source, errors := ErrorCollector(), options, labelled))
        selected, annotation_errors = corpora[-1], list[str]()
        if labelled:
            selected, annotation_errors = _resolve_annotations(selected, options, uses_events)
        corpus = validate_corpus(selected, errors, options, jobs)
        warnings = get_corpus_warnings(corpus.samples, corpus.fingerprints) if labelled else []
        corpus = replace(
            corpus,
            notes=corpus.notes + warnings,
            errors=corpus.errors + [f"{source}: {error}" for error in annotation_errors],
        )
        if needs_speakers:
            corpus = require_speakers(corpus, source, options.permits_speaker_overlap)
        validated.append(_prepare_for_splitting(corpus, options, will_split))
    if not inherited_emotions:
        validated[-1].errors.extend(find_unmatched_emotions(corpora, options))
    return validated


def raise_corpus_errors(corpora: Sequence[ValidatedCorpus]) -> None:
    """Raise one `InputError` that lists the errors of all `corpora`, if there are any."""
    if errors := [error for corpus in corpora for error in corpus.errors]:
        raise InputError("\n".join(errors))


def _resolve_annotations(
    corpus: Corpus, options: DataOptions, uses_events: bool
) -> tuple[Corpus, list[str]]:
    """Return `corpus` so that having annotations reveals no emotion, or else with an error."""
    unlisted = find_unlisted_emotions(corpus)
    samples = [remove_annotations(s) if s.emotion in unlisted else s for s in corpus.samples]
    if options.annotated_only:
        annotated = [sample for sample in samples if is_annotated(sample)]
        if not annotated:
            option = format_option("data.annotated_only")
            return corpus, [f"{option} leaves no sample: none is annotated, or events are detected"]
        count = len(samples) - len(annotated)
        notes = [f"{count} samples are not annotated, and are left out."] if count else []
        return replace(corpus, samples=annotated, notes=corpus.notes + notes), []
    if not does_annotation_reveal_emotion(samples):
        return corpus, []
    if uses_events:
        advice = (
            f" The event table names no clip of {format_names(unlisted)}. If those are annotated "
            "and have no events, add a row with the label speech for one clip of each."
        )
        return corpus, [describe_annotation_leak(samples) + advice * bool(unlisted)]
    # Speech features exclude the annotated events, and so would differ by emotion too.
    note = f"Annotations are ignored, because {describe_annotation_coverage(samples)}."
    samples = [*map(remove_annotations, samples)]
    return replace(corpus, samples=samples, notes=[*corpus.notes, note]), []


def _prepare_for_splitting(
    corpus: ValidatedCorpus, options: DataOptions, will_split: bool
) -> ValidatedCorpus:
    """Merge the groups that share audio and, with `will_split`, add the leaks that remain."""
    samples, notes = merge_groups_with_shared_audio(corpus.samples, corpus.fingerprints)
    leaks = []
    if will_split and (column := options.select_split_column(samples)):
        allow_overlap = options.permits_speaker_overlap
        leaks = find_column_leaks(
            assign_folds(samples), corpus.fingerprints, [column], allow_overlap
        )
    return replace(
        corpus, samples=samples, notes=corpus.notes + notes, errors=corpus.errors + leaks
    )
