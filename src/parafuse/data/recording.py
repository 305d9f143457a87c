"""Decoding of a sample's clips into one signal, with its events on the same time axis."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import av
import numpy as np

from parafuse.errors import ErrorCollector, InputError, prefix_errors
from parafuse.io.audio import DECODER_VERSION, SAMPLE_RATE, check_duration, load_audio
from parafuse.samples import KINDS, Clip, Event, Sample

RECORDING_VERSION = 1  # part of cache keys; increment it when `load_recording` gives other values
MIN_SECONDS = 0.1
END_TOLERANCE = 0.05  # seconds; annotators round, and decoders pad differently
MAX_CACHED_FILES = 4

AudioReader = Callable[[Path, int | None], np.ndarray]  # takes a path and a `Clip.channel`


@dataclass(frozen=True)
class Recording:
    """The audio and events of one sample.

    Attributes:
        signal: Mono float32 samples at 16 kHz, with shape (time,).
        events: Timed in seconds from the start of `signal`; None if it is not annotated.
        kinds: Every kind that an event of the corpus can have.
    """

    signal: np.ndarray
    events: tuple[Event, ...] | None
    kinds: tuple[str, ...] = KINDS

    @property
    def duration(self) -> float:
        """The length of `signal` in seconds."""
        return len(self.signal) / SAMPLE_RATE

    def speech(self) -> np.ndarray:
        """Return `signal` without the samples inside `events`."""
        return self.signal.compress(self.get_speech_mask())

    def get_speech_mask(self) -> np.ndarray:
        """Return a mask with the shape of `signal` that is False inside `events`."""
        mask = np.ones(len(self.signal), dtype=bool)
        for event in self.events or ():
            mask[round(event.start * SAMPLE_RATE) : round(event.end * SAMPLE_RATE)] = False
        return mask


def is_audible(signal: np.ndarray) -> bool:
    """Test whether `signal` lasts at least `MIN_SECONDS` and has a nonzero sample."""
    return len(signal) >= MIN_SECONDS * SAMPLE_RATE and bool(signal.any())


def load_recording(sample: Sample, read: AudioReader | None = None) -> Recording:
    """Decode the clips of `sample` with `read`, by default a new cached reader, and join them.

    Raises:
        InputError: With a line for each invalid clip.
    """
    return join_clips(sample, load_clips(sample, read or create_cached_reader()))


def load_clips(sample: Sample, read: AudioReader) -> list[Recording]:
    """Decode each clip of `sample` with `read`. Raises `InputError` as `load_recording` does."""
    recordings, errors, total_seconds = [], ErrorCollector(), 0.0
    for clip in sample.clips:
        with errors.collect(format_location(clip)):
            recordings.append(extract_clip(clip, read(clip.path, clip.channel)))
            total_seconds += recordings[-1].duration
        with prefix_errors(format_location(clip)):
            check_duration(total_seconds)
    errors.raise_if_any()
    return recordings


def join_clips(sample: Sample, clips: list[Recording]) -> Recording:
    """Concatenate the decoded `clips` of `sample`. `sample.detected` replaces their events."""
    recording = replace(_concatenate_recordings(clips), kinds=sample.kinds)
    with prefix_errors(format_location(sample.clips[0])):
        check_signal(recording.signal)
    return recording if sample.detected is None else replace(recording, events=sample.detected)


def check_signal(signal: np.ndarray) -> None:
    """Raise `InputError` if `signal` is shorter than `MIN_SECONDS` or constant."""
    if len(signal) < MIN_SECONDS * SAMPLE_RATE:
        raise InputError(
            f"too short: {len(signal) / SAMPLE_RATE:.3f} s; the minimum is {MIN_SECONDS} s"
        )
    if np.ptp(signal) == 0:
        raise InputError("the audio is silent")


def group_by_file(samples: Iterable[Sample]) -> dict[Path, list[Sample]]:
    """Group `samples` by their first clip's path, so that one reader decodes each file once."""
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.clips[0].path].append(sample)
    return groups


def create_cached_reader() -> AudioReader:
    """Return a `load_audio` that caches its last `MAX_CACHED_FILES` results, errors included."""

    @lru_cache(MAX_CACHED_FILES)
    def try_load_audio(path: Path, channel: int | None) -> np.ndarray | str:
        try:
            return load_audio(path, channel=channel)
        except InputError as error:
            return str(error)

    def read_audio(path: Path, channel: int | None) -> np.ndarray:
        if isinstance(result := try_load_audio(path, channel), str):
            raise InputError(result)
        return result

    return read_audio


def get_decoding_cache_key() -> list[str]:
    """Return the versions of the code that determines a sample's `Recording`."""
    return [av.__version__, str(DECODER_VERSION), str(RECORDING_VERSION)]


def format_location(clip: Clip) -> str:
    """Return the prefix of a message about `clip`: its manifest row, if any, and its path."""
    return f"{clip.origin}: {clip.path}" if clip.origin else str(clip.path)


def extract_clip(clip: Clip, signal: np.ndarray) -> Recording:
    """Return the interval `clip` of a whole file's `signal`, with the events inside it."""
    length = len(signal) / SAMPLE_RATE
    check_times(clip, length)
    start, end = clip.start, min(clip.end or length, length)
    events = (Event(start, end, clip.kind),) if clip.kind else clip.events
    interval = signal[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
    return Recording(interval, crop_events(events, start, end))


def crop_events(
    events: tuple[Event, ...] | None, start: float, end: float
) -> tuple[Event, ...] | None:
    """Return the parts of `events` between `start` and `end` seconds, timed from `start`."""
    return events and tuple(
        Event(max(event.start, start) - start, min(event.end, end) - start, event.kind)
        for event in events
        if event.start < end and event.end > start
    )


def check_times(clip: Clip, length: float) -> None:
    """Raise `InputError` if `clip` or one of its events ends after `length` seconds."""
    cause = f"beyond the audio's end at {length:.2f} s; times must be in seconds"
    if clip.start >= length or (clip.end or 0) > length + END_TOLERANCE:
        raise InputError(f"the clip reaches {clip.end or clip.start:g} s, {cause}")
    for event in clip.events or ():
        if event.end > length + END_TOLERANCE:
            raise InputError(f"{event.origin}: the {event.kind} ends at {event.end:g} s, {cause}")


def _concatenate_recordings(recordings: list[Recording]) -> Recording:
    events: list[Event] = []
    offset = 0.0
    for recording in recordings:
        events += [
            replace(event, start=event.start + offset, end=event.end + offset)
            for event in recording.events or ()
        ]
        offset += recording.duration
    is_annotated = all(recording.events is not None for recording in recordings)
    signal = np.concatenate([recording.signal for recording in recordings])
    return Recording(signal, tuple(events) if is_annotated else None)
