"""Leaks between the training and test parts, and properties of a corpus that weaken a result."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NotRequired, TypedDict

from parafuse.data.annotation_coverage import is_annotated
from parafuse.data.duplicates import Segment, find_connected_groups, find_duplicate_segments
from parafuse.data.fingerprints import Fingerprint
from parafuse.data.recording import format_location
from parafuse.errors import InputError, format_names, format_option
from parafuse.samples import Clip, Sample, normalize_name

Fingerprints = Mapping[str, Fingerprint]
MIN_GROUP_COUNT = 3  # two to train on, and one to test
INEXACT_MATCH_CLAUSE = "; the clips overlap, or one is a modified copy of the other"
SIDE_BY_COLUMN: dict[str, Callable[[Sample], str]] = {
    "fold": lambda sample: sample.fold and f"fold {sample.fold}",
    "split": lambda s: s.split and ("the test part" if s.split == "test" else "the training part"),
}


class SampleProvenance(TypedDict):
    """What a checkpoint stores about a training or validation sample.

    Attributes:
        clips: The digests of `Fingerprint.clips`, flattened.
        group: Absent in format 1.
        segments: `Fingerprint.segments` as dicts. Format 1 has none, so only `clips` are compared.
    """

    emotion: str
    speaker: str
    clips: list[str]
    content: str
    group: NotRequired[str]
    segments: NotRequired[list[dict[str, Any]]]


class _Duplicate(NamedTuple):
    """A clip of `sample` that shares audio with a clip of `original`, an earlier sample."""

    sample: Sample
    clip: Clip
    original: Sample
    original_clip: Clip
    is_exact: bool


def record_provenance(
    samples: Sequence[Sample], fingerprints: Fingerprints
) -> dict[str, SampleProvenance]:
    """Return the provenance of each of `samples`, by id."""
    return {
        sample.id: SampleProvenance(
            emotion=sample.emotion,
            speaker=sample.speaker,
            clips=[digest for clip in fingerprints[sample.id].clips for digest in clip],
            content=fingerprints[sample.id].content,
            group=sample.group,
            segments=[segment._asdict() for segment in fingerprints[sample.id].segments],
        )
        for sample in samples
    }


def check_leakage(
    provenance: Mapping[str, SampleProvenance],
    test_samples: Sequence[Sample],
    fingerprints: Fingerprints,
    allow_overlap: bool,
    compare_speakers: bool = True,
) -> list[str]:
    """Reject `test_samples` that share audio, speakers or groups with the training samples.

    Args:
        provenance: Of the training and validation samples.
        test_samples: The samples to be scored.
        fingerprints: Of `test_samples`.
        allow_overlap: Return a note for shared speakers or groups instead of raising.
        compare_speakers: False if equal speaker and group names are known to be different people.

    Raises:
        InputError: With a line for each leak.
    """
    if lines := _find_audio_leaks(provenance, test_samples, fingerprints):
        raise InputError("\n".join(lines))
    for attribute in ("speaker", "group") if compare_speakers else ():
        trained = {normalize_name(str(s.get(attribute, ""))) for s in provenance.values()} - {""}
        first_by_name = {getattr(sample, attribute): sample for sample in reversed(test_samples)}
        shared = sorted(name for name in first_by_name if normalize_name(name) in trained)
        if shared and allow_overlap:
            return [
                f"{attribute.capitalize()}s overlap: {format_names(shared)} are in both training "
                f"and test. Scores on unseen {attribute}s will be lower."
            ]
        if shared:
            lines = [
                f"{format_location(first_by_name[name].clips[0])}: the test {attribute} {name} is "
                f"a training {attribute} too"
                for name in shared
            ]
            raise InputError("\n".join([*lines, _describe_overlap_option(attribute)]))
    return []


def find_column_leaks(
    samples: Sequence[Sample],
    fingerprints: Fingerprints,
    columns: Iterable[str],
    allow_overlap: bool,
) -> list[str]:
    """Return an error for each recording, speaker and group on two sides of one of `columns`."""
    errors: list[str] = []
    for get_side in (SIDE_BY_COLUMN[column] for column in columns):
        audio_errors = {
            (d.sample.id, d.clip): (
                f"{format_location(d.clip)}: this audio is in {get_side(d.sample)}, and the same "
                f"audio is in {get_side(d.original)} ({format_location(d.original_clip)})"
                + ("" if d.is_exact else INEXACT_MATCH_CLAUSE)
            )
            for d in _find_duplicates(samples, fingerprints)
            if get_side(d.sample) != get_side(d.original)
        }
        errors += audio_errors.values()
        if not allow_overlap:
            # Shared audio and speakers merge groups, so those errors would be repeated for them.
            errors += _find_label_leaks(samples, "speaker", get_side)
            errors = errors or _find_label_leaks(samples, "group", get_side)
    return errors


def find_duplicate_groups(samples: Sequence[Sample], fingerprints: Fingerprints) -> list[list[str]]:
    """Return the sorted ids of each set of `samples` that is connected by shared audio."""
    duplicates = _find_duplicates(samples, fingerprints)
    return find_connected_groups((d.original.id, d.sample.id) for d in duplicates)


def merge_groups_with_shared_audio(
    samples: list[Sample], fingerprints: Fingerprints
) -> tuple[list[Sample], list[str]]:
    """Give speakers or groups that share audio one `group`, which assigned folds keep whole.

    Returns:
        The samples, and a note if groups were merged. Nothing is merged if fewer than
        `MIN_GROUP_COUNT` groups would remain; the shared audio is then reported as a leak.
    """
    links = [
        (d.original.get_group(), d.sample.get_group())
        for d in _find_duplicates(samples, fingerprints)
    ]
    components = find_connected_groups(link for link in links if all(link) and link[0] != link[1])
    new_groups = {name: names[0] for names in components for name in names}
    merged = [replace(s, group=new_groups.get(s.get_group(), s.group)) for s in samples]
    if not components or len({sample.get_group() for sample in merged}) < MIN_GROUP_COUNT:
        return samples, []
    names = format_names(f"({format_names(component)})" for component in components)
    return merged, [f"Speakers who share audio count as one when folds are assigned: {names}."]


def get_corpus_warnings(samples: Sequence[Sample], fingerprints: Fingerprints) -> list[str]:
    """Return notes on properties of `samples` that a reader of their scores should know."""
    speakers = defaultdict(set)
    for sample in samples:
        speakers[sample.emotion].add(sample.speaker)
    single_speaker = [f"{e} ({min(s)})" for e, s in speakers.items() if len(s) == 1 and all(s)]
    annotated = {sample.emotion for sample in samples if is_annotated(sample)}
    groups = find_duplicate_groups(samples, fingerprints)
    parts = [{s.speaker for s in samples if s.split == part} - {""} for part in ("train", "val")]
    items_by_title = {
        "Emotions that only one speaker has, so that no unseen speaker can test them": (
            single_speaker
        ),
        "Emotions without an annotated sample": list(speakers.keys() - annotated) * bool(annotated),
        "Samples with the same audio": [" = ".join(sample_ids[:3]) for sample_ids in groups],
        "Validation speakers who are training speakers too": list(parts[0] & parts[1]),
    }
    return [f"{title}: {format_names(items)}." for title, items in items_by_title.items() if items]


def _describe_overlap_option(attribute: str) -> str:
    option = format_option("data.allow_speaker_overlap", True)
    return f"Keep {attribute}s apart, or accept the overlap with {option}"


def _find_audio_leaks(
    provenance: Mapping[str, SampleProvenance],
    test_samples: Sequence[Sample],
    fingerprints: Fingerprints,
) -> list[str]:
    """Return an error for each clip of `test_samples` that shares audio with `provenance`."""
    trained = [
        (key, Segment(**segment))
        for key, sample in provenance.items()
        for segment in sample.get("segments", ())
    ]
    segments = [segment for _, segment in trained]
    segments += [segment for s in test_samples for segment in fingerprints[s.id].segments]
    causes = {
        second - len(trained): trained[first][0] + INEXACT_MATCH_CLAUSE
        for first, second in sorted(find_duplicate_segments(segments))
        if first < len(trained) <= second
    }
    owners = {digest: key for key, sample in provenance.items() for digest in sample["clips"]}
    clips = [
        pair for s in test_samples for pair in zip(s.clips, fingerprints[s.id].clips, strict=True)
    ]
    errors = [
        f"{format_location(clip)}: this test audio is also in the training sample {cause}"
        for index, (clip, digests) in enumerate(clips)
        if (cause := owners.get(digests[0]) or owners.get(digests[1]) or causes.get(index))
    ]
    if len(causes) > len(clips) / 2:
        errors.insert(0, "Most test clips are modified copies, so the rest probably are too.")
    return errors


def _find_duplicates(samples: Sequence[Sample], fingerprints: Fingerprints) -> list[_Duplicate]:
    """Return pairs of clips of different `samples` that share audio."""
    samples = [sample for sample in samples if sample.id in fingerprints]
    clips = [(sample, clip) for sample in samples for clip in sample.clips]
    digests = [decoded for sample in samples for _, decoded in fingerprints[sample.id].clips]
    segments = [segment for sample in samples for segment in fingerprints[sample.id].segments]
    first_indices: dict[str, int] = {}
    pairs = {(first_indices.setdefault(digest, i), i) for i, digest in enumerate(digests)}
    return [
        _Duplicate(*clips[second], *clips[first], digests[first] == digests[second])
        for first, second in sorted(pairs | find_duplicate_segments(segments))
        if clips[first][0] is not clips[second][0]
    ]


def _find_label_leaks(
    samples: Sequence[Sample], attribute: str, get_side: Callable[[Sample], str]
) -> list[str]:
    """Return errors for the values of `attribute`, `speaker` or `group`, that are on two sides."""
    first_by_side: dict[str, dict[str, Sample]] = defaultdict(dict)
    for sample in samples:
        if name := getattr(sample, attribute):
            first_by_side[name].setdefault(get_side(sample), sample)
    errors = [
        f"{format_location(other.clips[0])}: the {attribute} {name} is in {get_side(other)}, and "
        f"also in {get_side(first)} ({format_location(first.clips[0])})"
        for name, sides in first_by_side.items()
        for first, *others in [sides.values()]
        for other in others
    ]
    return errors and [*errors, _describe_overlap_option(attribute)]
