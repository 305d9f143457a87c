"""Divisions of samples into training, validation and test parts.

No division depends on emotions or on row order, so test labels cannot shape the training part.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from parafuse.errors import InputError, format_names
from parafuse.runtime.hashing import compute_digest
from parafuse.samples import Sample

MAX_LEAVE_ONE_OUT_GROUPS = 12
GROUP_FOLD_COUNT = 5
RANDOM_TEST_FRACTION = 0.3


@dataclass(frozen=True)
class Split:
    """The parts of one division.

    Attributes:
        val: Empty unless the corpus names a validation part.
        description: This split, for messages.
        fold: The name of the test fold; empty if the test part is not a fold.
        notes: What a reader of the scores must know about the split.
    """

    train: list[Sample]
    val: list[Sample]
    test: list[Sample]
    description: str
    fold: str = ""
    notes: list[str] = field(default_factory=list)

    def validate(self) -> None:
        """Raise `InputError` unless `train` has two speakers and two emotions."""
        group_count = len({sample.get_group() for sample in self.train})
        emotions = {sample.emotion for sample in self.train}
        if group_count < 2:
            raise InputError(
                f"too few speakers: {group_count} to train on, with {self.description}. "
                "Training needs two, and testing a third"
            )
        if len(emotions) < 2:
            raise InputError(
                f"the training part has only one emotion ({format_names(emotions)}); it needs two"
            )


def shuffle_samples(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """Return `samples` in an order that depends only on their ids and `seed`, on any machine."""
    return sorted(samples, key=lambda sample: compute_digest(seed, sample.id))


def split_by_column(samples: Sequence[Sample]) -> Split:
    """Divide `samples` by their `split` values."""
    train, val, test = ([s for s in samples if s.split == p] for p in ("train", "val", "test"))
    return Split(train, val, test, "the manifest's split column")


def split_randomly(
    samples: Sequence[Sample], seed: int, duplicate_groups: Sequence[Sequence[str]] = ()
) -> Split:
    """Return the paper's random 7:3 split for `seed`, in which speakers overlap.

    The samples whose ids are in one of `duplicate_groups` are drawn as one, at the position of its
    first id. A group that would exceed the test part's size stays in the training part.
    """
    test_count = round(RANDOM_TEST_FRACTION * len(samples))
    group_by_id = {sample_id: group for group in duplicate_groups for sample_id in group}
    test_ids: set[str] = set()
    for sample in shuffle_samples(samples, seed):
        group = group_by_id.get(sample.id, [sample.id])
        if sample.id == group[0] and len(test_ids) + len(group) <= test_count:
            test_ids.update(group)
    if test_count and not test_ids:
        raise InputError(
            f"no random split is possible: each sample shares audio with at least {test_count} "
            f"others, and the test part holds {test_count}"
        )
    train, test = _partition(samples, lambda sample: sample.id in test_ids)
    return Split(train, [], test, f"the paper's random 7:3, seed {seed}")


def split_into_folds(samples: Sequence[Sample]) -> list[Split]:
    """Return one split for each `fold` value, or for each assigned fold of whole groups."""
    fold_by_id = {sample.id: sample.fold for sample in assign_folds(samples)}
    folds = sorted(set(fold_by_id.values()), key=lambda name: (len(name), name))

    def hold_out(fold: str) -> Split:
        train, test = _partition(samples, lambda sample: fold_by_id[sample.id] == fold)
        speakers = format_names(sample.speaker for sample in test)
        description = f"fold {fold} of {len(folds)} (test speakers {speakers})"
        return Split(train, [], test, description, fold)

    return [hold_out(fold) for fold in folds]


def select_split(splits: Sequence[Split], fold: str) -> Split:
    """Return the split whose test fold is `fold`, or the first if `fold` is empty."""
    for split in splits:
        if fold in ("", split.fold):
            return split
    raise InputError(f"there is no fold {fold}; the folds are {', '.join(s.fold for s in splits)}")


def assign_folds(samples: Sequence[Sample]) -> list[Sample]:
    """Return `samples` with each empty `fold` set, so that no group is divided."""
    groups = sorted({sample.get_group() for sample in samples}, key=str.casefold)
    fold_count = len(groups) if len(groups) <= MAX_LEAVE_ONE_OUT_GROUPS else GROUP_FOLD_COUNT
    folds = {group: str(index % fold_count + 1) for index, group in enumerate(groups)}
    return [replace(sample, fold=sample.fold or folds[sample.get_group()]) for sample in samples]


def _partition(
    samples: Sequence[Sample], is_test: Callable[[Sample], bool]
) -> tuple[list[Sample], list[Sample]]:
    return [s for s in samples if not is_test(s)], [s for s in samples if is_test(s)]
