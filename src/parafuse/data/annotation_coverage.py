"""A test of whether the mere presence of event annotations reveals a sample's emotion."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from parafuse.errors import format_option
from parafuse.samples import Corpus, Sample

SIGNIFICANCE_LEVEL = 0.005
PERMUTATION_COUNT = 1999
PERMUTATION_SEED = 0


def is_annotated(sample: Sample) -> bool:
    """Test whether every clip of `sample` has known events, which may be none."""
    return all(clip.annotated for clip in sample.clips)


def does_annotation_reveal_emotion(samples: Sequence[Sample]) -> bool:
    """Test whether being annotated depends on the emotion, at `SIGNIFICANCE_LEVEL`.

    This is a permutation test of Pearson's chi-squared statistic, whose null hypothesis includes
    annotating by speaker. Speakers who are wholly annotated or not at all exchange that state, and
    the others' annotations are shuffled within the speaker.
    """
    flags = np.array([*map(is_annotated, samples)], dtype=int)
    if len(set(flags)) < 2:
        return False
    emotions = np.unique_inverse(np.array([sample.emotion for sample in samples])).inverse_indices
    speakers = np.unique_inverse(np.array([s.get_group() or s.id for s in samples])).inverse_indices
    totals, observed = np.bincount(emotions), np.bincount(emotions, flags)
    if np.all((observed == 0) | (observed == totals)):
        # The emotion alone decides, which must not pass as a choice among a few speakers.
        speakers = np.zeros_like(speakers)
    counts = np.zeros((speakers.max() + 1, len(totals)), dtype=int)
    np.add.at(counts, (speakers, emotions), 1)
    permuted = _permute_annotations(counts, np.bincount(speakers, flags).astype(int))
    statistics = _compute_chi_squared(np.vstack([observed, permuted]), totals)
    p_value = np.mean(statistics >= statistics[0] * (1 - 1e-9))
    return bool(p_value <= SIGNIFICANCE_LEVEL)


def describe_annotation_coverage(samples: Sequence[Sample]) -> str:
    """Return a clause with the numbers of annotated `samples` by emotion."""
    totals = Counter(sample.emotion for sample in samples)
    annotated = Counter(sample.emotion for sample in samples if is_annotated(sample))
    counts = ", ".join(f"{name} {annotated[name]} of {totals[name]}" for name in sorted(totals))
    return f"whether a sample is annotated depends on its emotion (annotated: {counts})"


def describe_annotation_leak(samples: Sequence[Sample]) -> str:
    """Return the error for `samples` whose annotation reveals the emotion, with the remedies."""
    return (
        f"{describe_annotation_coverage(samples)}, so the paralanguage channel would reveal the "
        f"label by abstaining. Use detected events ({format_option('data.events', 'detected')}), "
        f"only the annotated samples ({format_option('data.annotated_only', True)}), or a config "
        "with no paralanguage channel, such as baselines/xgboost"
    )


def _permute_annotations(counts: np.ndarray, annotated_counts: np.ndarray) -> np.ndarray:
    """Draw numbers of annotated samples under the null hypothesis, shape (permutation, emotion).

    Args:
        counts: Numbers of samples, with shape (speaker, emotion).
        annotated_counts: Numbers of annotated samples, with shape (speaker,).
    """
    draw = np.random.default_rng(PERMUTATION_SEED).multivariate_hypergeometric
    is_complete = annotated_counts == counts.sum(axis=1)
    is_uniform = is_complete | (annotated_counts == 0)
    permuted = np.zeros((PERMUTATION_COUNT, counts.shape[1]))
    if is_uniform.any():
        rows, speaker_counts = np.unique(counts[is_uniform], axis=0, return_counts=True)
        permuted += draw(speaker_counts, is_complete.sum(), PERMUTATION_COUNT) @ rows
    for row, annotated_count in zip(
        counts[~is_uniform], annotated_counts[~is_uniform], strict=True
    ):
        permuted += draw(row, annotated_count, PERMUTATION_COUNT)
    return permuted


def _compute_chi_squared(annotated: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the statistic of each row of `annotated` (table, emotion), out of `totals`."""
    rate = annotated.sum(axis=1, keepdims=True) / totals.sum()
    terms = np.square(annotated - rate * totals) / (totals * rate * (1 - rate))
    return np.asarray(terms.sum(axis=1))


def find_unlisted_emotions(corpus: Corpus) -> list[str]:
    """Return the emotions of which a shared event table omits every sample, beyond chance.

    Such an emotion may have no events, or may never have been annotated.
    """
    counts = Counter(sample.emotion for sample in corpus.samples)
    listed = Counter(
        sample.emotion
        for sample in corpus.samples
        if not all(clip.path in corpus.unlisted_audio for clip in sample.clips)
    )
    if not listed:
        return []
    unlisted_rate = 1 - listed.total() / sum(counts[emotion] for emotion in listed)
    return [e for e in counts if not listed[e] and unlisted_rate ** counts[e] <= SIGNIFICANCE_LEVEL]
