"""Decoding a media file's audio frames, and keeping them on the container's time line."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from parafuse.errors import InputError
from parafuse.io.audio_mp3 import iterate_mp3_parts
from parafuse.io.audio_ogg import decode_ogg
from parafuse.io.text import check_file

MAX_HOURS = 4
MAX_AUDIO_BYTES = 20_000_000_000  # a few hours of video
STREAMED_WAV_SIZE = 0x7FFF0000  # recorders that cannot seek declare about 2 or 4 GB
DURATION_TOLERANCE = 0.2  # seconds; codec padding counts toward a declared duration
OPEN_OPTIONS = {
    "protocol_whitelist": "file",  # a playlist must not open network connections
    "max_probe_packets": "1",  # probing a WAV file for other codecs takes longer than decoding it
}
# Other formats store no timestamps: FFmpeg estimates them from the sizes of the packets.
TIMESTAMPED_FORMATS = ("matroska", "mov", "mpegts", "mpeg", "flv", "ogg", "asf", "avi", "nut")
MPEG_FORMATS = ("mpegts", "mpeg")
MIN_GAP_SECONDS = 0.05
MAX_GAP_SECONDS = 3600
MIN_CLOCK_RESET_SECONDS = 10  # in MPEG streams; the ffmpeg program's dts_delta_threshold
JITTER_FRAME_COUNT = 8
LFS_POINTER_PREFIX = b"version https://git-lfs"
HEADERLESS_SUFFIXES = (".pcm", ".raw")


@dataclass(frozen=True)
class Gap:
    """Missing audio, which lasts until `end` seconds on the container's time line."""

    end: float


class AudioFile:
    """A media file that has audio.

    Attributes:
        tracks: The indices, among the audio streams, of those that have a decoder.
        declared_duration: The container's duration in seconds; 0 if it declares none.

    Raises:
        InputError: `path` is missing, too large, empty or not a media file with audio.
    """

    def __init__(self, path: Path) -> None:
        check_file(path, MAX_AUDIO_BYTES)
        if path.stat().st_size == 0:
            raise InputError("the file is empty")
        self._path = path
        container = _open_container(path)
        self._unread_container: InputContainer | None = container
        self.declared_duration = (container.duration or 0) / av.time_base
        self.tracks = [i for i, s in enumerate(container.streams.audio) if s.codec_context]
        if not self.tracks:
            container.close()
            cause = _diagnose_file(path)
            raise InputError(cause or "the file has no audio stream that can be decoded")

    def decode_frames(self, track: int) -> Iterator[av.AudioFrame | Gap]:
        """Yield the frames of `track` from its start, and a `Gap` wherever audio is missing."""
        container = self._unread_container or _open_container(self._path)
        self._unread_container = None
        with container:
            format_name = container.format.name.partition(",")[0]
            if format_name == "mp3":
                for frames, duration in iterate_mp3_parts(self._path, container):
                    yield from _check_length(frames, duration)
            elif format_name in TIMESTAMPED_FORMATS:
                origin = _get_start_of_other_streams(container, track)
                decoded = (
                    decode_ogg(self._path, container, track)
                    if format_name == "ogg"
                    else container.decode(audio=track)
                )
                yield from _mark_gaps(decoded, origin, format_name in MPEG_FORMATS)
            else:
                duration = _get_exact_duration(container)
                yield from _check_length(container.decode(audio=track), duration)
                if format_name == "wav":
                    _check_wav_size(self._path)


def _open_container(path: Path) -> InputContainer:
    try:
        return av.open(str(path.absolute()), options=OPEN_OPTIONS)
    except av.FFmpegError as error:
        raise InputError(
            _diagnose_file(path)
            or f"not an audio file, or its header is damaged ({error.strerror})"
        ) from None


def _diagnose_file(path: Path) -> str:
    """Return a specific cause for which `path` cannot be decoded, or '' if none is known."""
    with suppress(OSError), path.open("rb") as file:
        if file.read(len(LFS_POINTER_PREFIX)) == LFS_POINTER_PREFIX:
            return "the file is a Git LFS pointer, not the audio; run `git lfs pull` in its clone"
    if path.suffix.lower() in HEADERLESS_SUFFIXES:
        return (
            "headerless PCM has no sample rate or format; convert it, as in "
            "`ffmpeg -f s16le -ar 16000 -ac 1 -i INPUT OUTPUT.wav`"
        )
    return ""


def _get_start_of_other_streams(container: InputContainer, track: int) -> float:
    """Return the first timestamp of the video and other audio in seconds, or infinity."""
    starts = [
        float(stream.start_time * stream.time_base)
        for stream in (*container.streams.video, *container.streams.audio)
        if stream.index != container.streams.audio[track].index
        and stream.start_time is not None
        and stream.time_base
        and not stream.disposition & Disposition.attached_pic
    ]
    return min(starts, default=float("inf"))


def _mark_gaps(
    frames: Iterable[av.AudioFrame], origin: float, has_clock_resets: bool
) -> Iterator[av.AudioFrame | Gap]:
    """Yield `frames`, with a `Gap` wherever their timestamps run ahead of their samples.

    Args:
        frames: The frames of one track.
        origin: The timestamp of time 0 in seconds, unless the first frame is earlier.
        has_clock_resets: Whether a long jump means a new clock, and no missing audio.
    """
    [frames] = itertools.tee(frames, 1)  # makes looking ahead possible
    position = total_gap = 0.0
    for index, frame in enumerate(frames):
        time = frame.time or 0.0
        if index == 0 and time - origin < MIN_GAP_SECONDS:
            origin = time
        if time - origin - position >= MIN_GAP_SECONDS:
            upcoming = itertools.islice(itertools.tee(frames, 1)[0], JITTER_FRAME_COUNT)
            gap = _measure_delay([frame, *upcoming], origin + position)
            if has_clock_resets and index and gap > MIN_CLOCK_RESET_SECONDS:
                origin += gap
            elif gap >= MIN_GAP_SECONDS:
                _check_gap(gap, total_gap := total_gap + gap, position)
                yield Gap(position := position + gap)
        position += frame.samples / frame.sample_rate
        yield frame


def _measure_delay(frames: Iterable[av.AudioFrame], expected_time: float) -> float:
    """Return the seconds by which all of `frames` are late. Jitter does not delay all of them."""
    delays = []
    for frame in frames:
        if frame.time is not None:
            delays.append(frame.time - expected_time)
        expected_time += frame.samples / frame.sample_rate
    return min(delays, default=0.0)


def _check_gap(gap: float, total_gap: float, position: float) -> None:
    if gap > MAX_GAP_SECONDS or total_gap > MAX_HOURS * 3600:
        raise InputError(
            f"the timestamps jump by {gap:,.0f} s at {position:.2f} s; the limit is "
            f"{MAX_GAP_SECONDS:,} s for one gap, and {MAX_HOURS} hours for all"
        )


def _get_exact_duration(container: InputContainer) -> float:
    """Return the seconds that a FLAC or AIFF header declares, and 0 for other formats."""
    stream = container.streams.audio[0]
    if container.format.name in ("flac", "aiff") and stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return 0.0


def _check_length(frames: Iterable[av.AudioFrame], declared: float) -> Iterator[av.AudioFrame]:
    """Yield `frames`, and then raise an `InputError` if they last less than `declared` seconds."""
    seconds = 0.0
    for frame in frames:
        seconds += frame.samples / frame.sample_rate
        yield frame
    if declared > seconds + DURATION_TOLERANCE:
        raise InputError(
            f"the file is cut short: its header declares {declared:.2f} s of audio, "
            f"and it holds {seconds:.2f} s"
        )


def _check_wav_size(path: Path) -> None:
    """Compare the RIFF header's size with the file's. FFmpeg reports only the actual length."""
    with path.open("rb") as file:
        header = file.read(8)
    declared, size = int.from_bytes(header[4:], "little"), path.stat().st_size
    if header[:4] == b"RIFF" and size < declared < STREAMED_WAV_SIZE:
        raise InputError(
            f"the file is cut short: its header declares {declared:,} bytes, and it holds {size:,}"
        )
