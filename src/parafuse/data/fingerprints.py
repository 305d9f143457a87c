"""Validation of each sample's audio, and identifiers of its content that ignore file names."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache as memoize
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from parafuse.data.duplicates import Segment
from parafuse.data.recording import (
    create_cached_reader,
    format_location,
    get_decoding_cache_key,
    group_by_file,
    join_clips,
    load_clips,
)
from parafuse.data.signatures import SIGNATURE_VERSION, compute_signature
from parafuse.errors import ErrorCollector, InputError
from parafuse.io.audio import MAX_AUDIO_BYTES
from parafuse.io.text import check_file, make_read_error
from parafuse.runtime import cache
from parafuse.runtime.hashing import compute_digest, compute_file_digest
from parafuse.runtime.parallel import run_tasks
from parafuse.samples import Clip, Event, Sample

CACHE_SECTION = "samples"
ANALYSIS_VERSION = 1  # part of cache keys; increment it when `_Analysis` changes
MIN_BYTES_FOR_WORKERS = 50_000_000  # less audio is decoded before worker processes have started


@dataclass(frozen=True)
class Fingerprint:
    """The content of a valid sample. Checkpoints store `clips`, `content` and `segments`.

    Attributes:
        clips: For each clip, a digest of its file's bytes and interval, and a digest of its decoded
            samples. The first is independent of the decoder's version, and the second of the
            lossless format.
        content: A digest of the files' bytes, the intervals and the events.
        duration: Of the joined clips, in seconds.
        events: Timed from the start of the joined clips; None if the sample is not annotated.
        segments: For each clip, what `find_duplicate_segments` compares.
    """

    clips: tuple[tuple[str, str], ...]
    content: str
    duration: float
    events: tuple[Event, ...] | None
    segments: tuple[Segment, ...] = ()


class _Analysis(TypedDict):
    """The cache entry of the samples that `group_by_file` puts together.

    Attributes:
        signatures: One for each file and channel.
        samples: By content digest, each valid sample's duration, events and clips. A clip is the
            digest of its decoded samples, its duration and an index into `signatures`.
    """

    signatures: list[str]
    samples: dict[str, Any]


def compute_fingerprints(
    samples: Sequence[Sample], errors: ErrorCollector, jobs: int = -1
) -> dict[str, Fingerprint]:
    """Return the fingerprints of the valid `samples` by id. Only uncached audio is decoded.

    Args:
        samples: With distinct ids.
        errors: Receives a message for each invalid sample.
        jobs: The number of processes that decode audio; -1 is one for each core.
    """
    file_digests = _compute_file_digests(samples, errors)
    readable = [s for s in samples if all(clip.path in file_digests for clip in s.clips)]
    contents = {sample.id: _compute_content_digest(sample, file_digests) for sample in readable}
    analyses = _analyze_groups(group_by_file(readable), contents, errors, jobs)
    return {
        sample.id: _build_fingerprint(sample, contents[sample.id], file_digests, analysis)
        for sample in readable
        if contents[sample.id] in (analysis := analyses[sample.clips[0].path])["samples"]
    }


def _compute_file_digests(samples: Sequence[Sample], errors: ErrorCollector) -> dict[Path, str]:
    digests = {}
    for clip in (clip for sample in samples for clip in sample.clips):
        if clip.path not in digests:
            with errors.collect(format_location(clip)):
                check_file(clip.path, MAX_AUDIO_BYTES)
                try:
                    digests[clip.path] = compute_file_digest(clip.path)
                except OSError as error:
                    raise make_read_error(error) from None
    return digests


def _compute_clip_digest(clip: Clip, file_digests: Mapping[Path, str]) -> str:
    channel = () if clip.channel is None else (clip.channel,)  # format 1 has no channel
    return compute_digest(file_digests[clip.path], clip.start, clip.end, *channel)


def _compute_content_digest(sample: Sample, file_digests: Mapping[Path, str]) -> str:
    clip_digests = [_compute_clip_digest(clip, file_digests) for clip in sample.clips]
    annotations = [(clip.kind, _serialize_events(clip.events)) for clip in sample.clips]
    return compute_digest(clip_digests, sample.kinds, annotations)


def _serialize_events(events: tuple[Event, ...] | None) -> list[tuple[float, float, str]] | None:
    return None if events is None else [(event.start, event.end, event.kind) for event in events]


def _analyze_groups(
    groups: Mapping[Path, list[Sample]],
    contents: Mapping[str, str],
    errors: ErrorCollector,
    jobs: int,
) -> dict[Path, _Analysis]:
    """Return the analysis of each of `groups`. `contents` has each sample's digest, by id."""
    versions = get_decoding_cache_key(), SIGNATURE_VERSION, ANALYSIS_VERSION
    keys, analyses, tasks = {}, {}, {}
    for path, samples in groups.items():
        digests = [contents[sample.id] for sample in samples]
        keys[path] = compute_digest(versions, sorted(digests))
        if (entry := cache.load_entry(CACHE_SECTION, keys[path])) is None:
            tasks[path] = partial(_analyze_samples, samples, digests)
        else:
            analyses[path] = json.loads(entry.tobytes())
    paths = {clip.path for path in tasks for sample in groups[path] for clip in sample.clips}
    jobs = jobs if sum(path.stat().st_size for path in paths) > MIN_BYTES_FOR_WORKERS else 1
    messages = {}
    for path, result in run_tasks(tasks, "Checking audio", jobs):
        analyses[path], messages[path] = result
        if not messages[path]:  # messages name paths and rows, which the key lacks
            cache.store_entry(CACHE_SECTION, keys[path], cache.encode_json(analyses[path]))
    errors.messages += [message for path in tasks for message in messages[path]]
    return analyses


def _analyze_samples(samples: list[Sample], contents: list[str]) -> tuple[_Analysis, list[str]]:
    """Decode `samples`, whose digests are `contents`. Return their analysis and error messages."""
    analysis, messages = _Analysis(signatures=[], samples={}), []
    read_audio = create_cached_reader()

    @memoize
    def add_signature(path: Path, channel: int | None) -> int:
        analysis["signatures"].append(compute_signature(read_audio(path, channel)))
        return len(analysis["signatures"]) - 1

    def read_and_add_signature(path: Path, channel: int | None) -> np.ndarray:
        add_signature(path, channel)
        return read_audio(path, channel)

    for sample, content in zip(samples, contents, strict=True):
        try:
            recordings = load_clips(sample, read_and_add_signature)
            joined = join_clips(sample, recordings)
        except InputError as error:
            messages.append(str(error))
            continue
        clips = [
            (
                hashlib.sha256(recording.signal.tobytes()).hexdigest(),
                recording.duration,
                add_signature(clip.path, clip.channel),
            )
            for clip, recording in zip(sample.clips, recordings, strict=True)
        ]
        analysis["samples"][content] = joined.duration, _serialize_events(joined.events), clips
    return analysis, messages


def _build_fingerprint(
    sample: Sample, content: str, file_digests: Mapping[Path, str], analysis: _Analysis
) -> Fingerprint:
    duration, events, clips = analysis["samples"][content]
    digests, segments = [], []
    for clip, (decoded_digest, seconds, index) in zip(sample.clips, clips, strict=True):
        digests.append((_compute_clip_digest(clip, file_digests), decoded_digest))
        start, signature = float(clip.start), analysis["signatures"][index]
        segments.append(
            Segment(file_digests[clip.path], clip.channel, start, start + seconds, signature)
        )
    events = None if events is None else tuple(Event(*event) for event in events)
    return Fingerprint(tuple(digests), content, duration, events, tuple(segments))
