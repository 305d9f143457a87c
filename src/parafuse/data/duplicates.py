"""Clips that hold the same audio: copies, and overlapping segments of one recording."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from parafuse.data.signatures import (
    FRAME_RATE,
    Candidate,
    decode_signature,
    find_candidates,
    is_same_audio,
)

# Adjacent turns overlap a little, by rounding or padding. This is diarization's usual collar.
MAX_BOUNDARY_OVERLAP = 0.25  # seconds
MAX_BOUNDARY_OVERLAP_FRACTION = 0.5  # of the shorter segment
TIME_EPSILON = 1e-6  # seconds

IndexPair = tuple[int, int]


class Segment(NamedTuple):
    """The audio of one clip, independent of its path. Checkpoints store it as a dict.

    Attributes:
        file_digest: Of the file's bytes.
        channel: The 0-based channel of the file; None for the mix of all channels.
        start: Seconds from the start of the file.
        end: Seconds from the start of the file.
        signature: Of the whole file's `channel`, so that segments of two encodings of a file can be
            aligned however little they overlap. A file's segments share one string.
    """

    file_digest: str
    channel: int | None
    start: float
    end: float
    signature: str


def find_duplicate_segments(segments: Sequence[Segment]) -> set[IndexPair]:
    """Return pairs of indices, lower first, of `segments` that share audio.

    Many copies of one recording are connected by pairs, and not every pair is listed. The result
    does not depend on the order of `segments`, and is cached, because each split of a corpus
    compares the same segments.
    """
    indices: dict[Segment, list[int]] = defaultdict(list)
    for index, segment in enumerate(segments):
        indices[segment].append(index)
    pairs = [(first, other) for first, *others in indices.values() for other in others]
    pairs += [(indices[a][0], indices[b][0]) for a, b in _match_segments(frozenset(indices))]
    return {(min(pair), max(pair)) for pair in pairs}


def find_connected_groups(pairs: Iterable[tuple[str, str]]) -> list[list[str]]:
    """Return the connected components of the graph with the edges `pairs`, in sorted order."""
    groups: dict[str, list[str]] = {}
    for pair in pairs:
        smaller, larger = sorted((groups.setdefault(name, [name]) for name in pair), key=len)
        if smaller is not larger:
            larger += smaller
            groups |= dict.fromkeys(smaller, larger)
    return sorted(sorted(group) for name, group in groups.items() if group[0] == name)


class _Timeline:
    """Segments on the time axis of one recording."""

    def __init__(self, segments: Iterable[Segment]) -> None:
        self.segments = list(segments)
        self.starts, self.ends = np.array([(s.start, s.end) for s in self.segments]).T

    def find_overlapping(self, start: float, end: float) -> list[Segment]:
        """Return the segments that overlap `start` to `end` seconds by more than a boundary."""
        overlaps = np.minimum(self.ends, end) - np.maximum(self.starts, start)
        shorter = np.minimum(self.ends - self.starts, end - start)
        tolerance = np.minimum(MAX_BOUNDARY_OVERLAP, MAX_BOUNDARY_OVERLAP_FRACTION * shorter)
        return [self.segments[i] for i in np.flatnonzero(overlaps > tolerance + TIME_EPSILON)]


@lru_cache(3)  # two corpora and their union
def _match_segments(segments: frozenset[Segment]) -> set[tuple[Segment, Segment]]:
    by_file, by_signature = defaultdict(list), defaultdict(list)
    for segment in segments:
        by_file[segment.file_digest].append(segment)
        # Audio without an active frame has equal signatures, so the file is part of the key.
        channel = -1 if segment.channel is None else segment.channel
        by_signature[segment.file_digest, channel, segment.signature].append(segment)
    pairs = {pair for group in by_file.values() for pair in _match_within_file(group)}
    return pairs | set(_match_by_signature([by_signature[key] for key in sorted(by_signature)]))


def _match_within_file(segments: list[Segment]) -> Iterator[tuple[Segment, Segment]]:
    """Yield the overlapping `segments` of one file. The mix overlaps each of its channels."""
    if len(segments) > 1:
        timeline = _Timeline(segments)
        for segment in segments:
            for other in timeline.find_overlapping(segment.start, segment.end):
                if other is not segment and other.channel in (None, segment.channel):
                    yield segment, other


def _match_by_signature(groups: list[list[Segment]]) -> Iterator[tuple[Segment, Segment]]:
    """Yield the segments that share audio, of `groups` that each have one signature."""
    signatures = [decode_signature(group[0].signature) for group in groups]
    alignments: dict[tuple[int, int, int], list[Candidate]] = defaultdict(list)
    for candidate in find_candidates(signatures):
        alignments[candidate.first, candidate.second, candidate.offset].append(candidate)
    timelines = {i: _Timeline(groups[i]) for i in {i for key in alignments for i in key[:2]}}
    for (first, second, offset), candidates in alignments.items():
        is_same_file = first != second and is_same_audio(
            signatures[first], signatures[second], offset
        )
        # Files that differ elsewhere may still have one utterance in common, as a segment of each.
        segments = groups[first] if is_same_file else _select_segments(timelines[first], candidates)
        shift = offset / FRAME_RATE
        for segment in segments:
            for other in timelines[second].find_overlapping(
                segment.start + shift, segment.end + shift
            ):
                frames, other_frames = _get_frames(segment), _get_frames(other)
                if other is not segment and (
                    is_same_file
                    or is_same_audio(
                        signatures[first][frames],
                        signatures[second][other_frames],
                        offset + frames.start - other_frames.start,
                    )
                ):
                    yield segment, other


def _select_segments(timeline: _Timeline, candidates: list[Candidate]) -> set[Segment]:
    """Return the segments of `timeline` that overlap the frames of one of `candidates`."""
    return {
        segment
        for candidate in candidates
        for segment in timeline.find_overlapping(
            candidate.start / FRAME_RATE, candidate.stop / FRAME_RATE
        )
    }


def _get_frames(segment: Segment) -> slice:
    return slice(round(segment.start * FRAME_RATE), round(segment.end * FRAME_RATE) + 1)
