"""The evaluation protocols: which splits `fit`, `test` and `compare` use."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from parafuse.data.leakage import find_duplicate_groups
from parafuse.data.options import DataOptions
from parafuse.data.splits import (
    Split,
    select_split,
    split_by_column,
    split_into_folds,
    split_randomly,
)
from parafuse.data.validation import ValidatedCorpus
from parafuse.errors import InputError, format_names, format_option
from parafuse.samples import Sample, normalize_name


def make_splits(
    corpus: ValidatedCorpus, options: DataOptions, seeds: Sequence[int] = ()
) -> list[Split]:
    """Return every split of `corpus` under `options.protocol`.

    `compare` runs all of them, and `fit` runs the one that `options.fold` selects.

    Args:
        corpus: The samples to divide.
        options: The protocol.
        seeds: One for each random split; by default `options.seed` alone.
    """
    samples = corpus.samples
    if options.fold and options.protocol in ("random", "all"):
        fold = format_option("data.fold")
        raise InputError(f"{fold} does not apply to the protocol {options.protocol!r}")
    if options.protocol == "all":
        return [Split(samples, [], [], "every sample in training, and none for testing")]
    if options.protocol == "random":
        groups = find_duplicate_groups(samples, corpus.fingerprints)
        return [split_randomly(samples, seed, groups) for seed in seeds or [options.seed]]
    if options.select_split_column(samples) == "fold":
        notes = ["The manifest's split column is not used."] * any(s.split for s in samples)
        return [replace(split, notes=notes) for split in split_into_folds(samples)]
    notes = [
        "The manifest's split column is used, and not its fold column; "
        f"{format_option('data.protocol', 'folds')} uses the folds."
    ]
    return [replace(split_by_column(samples), notes=notes * any(s.fold for s in samples))]


def select_external_samples(
    samples: Sequence[Sample], fold: str, labels: Collection[str] | None
) -> Split:
    """Return the samples of a second corpus that a model is applied to, as a split's test part.

    These are the samples in `fold`; without one, those in the `test` split; without that, all.

    Args:
        samples: All samples of the second corpus.
        fold: The fold to select, or an empty string.
        labels: The model's emotions. Samples of other emotions are excluded. With None, as for
            prediction, neither emotions nor the `split` column restrict the selection.
    """
    if fold:
        split = select_split(split_into_folds(samples), fold)
    elif labels is not None and any(sample.split for sample in samples):
        split = split_by_column(samples)
    else:
        split = Split([], [], list(samples), "none; every sample is scored")
    split = Split([], [], split.test, split.description)
    return _restrict_to_labels(split, labels) if labels and split.test else split


def _restrict_to_labels(split: Split, labels: Collection[str]) -> Split:
    label_by_key = {normalize_name(label): label for label in labels}
    test, excluded, notes = [], [], []
    for sample in split.test:
        if label := label_by_key.get(normalize_name(sample.emotion)):
            test.append(replace(sample, emotion=label))
        else:
            excluded.append(sample.emotion)
    if not test:
        raise InputError(
            f"the two corpora share no emotion: one has {format_names(labels)}, "
            f"and the other {format_names(excluded)}"
        )
    if excluded:
        notes.append(
            f"{len(excluded)} test samples are left out, since the training corpus lacks their "
            f"emotions: {format_names(excluded)}."
        )
    if absent := set(labels) - {sample.emotion for sample in test}:
        notes.append(
            "No test sample has these emotions, so predicting them is an error: "
            f"{format_names(absent)}."
        )
    return replace(split, test=test, notes=notes)
