"""MP3 files that are padded, or concatenated from several files with their tags.

FFmpeg's parser puts any bytes between two frames at the start of the next packet, which its decoder
then rejects. The bytes show whether that is a tag, padding or damage.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
from av.container import InputContainer

from parafuse.errors import InputError

FRAME_HEADER = re.compile(rb"\x00*+\xff[\xe0-\xff]")  # the decoder skips leading zeros
ID3V2_HEADER = re.compile(rb"ID3[\x02-\x04]\x00[\x00-\xff][\x00-\x7f]{4}")
TRAILING_TAG = re.compile(rb"\x00*+(TAG|APETAGEX|LYRICSBEGIN)")
# A Xing header whose flags say that a frame count follows.
XING_HEADER = re.compile(
    rb"(?:Xing|Info)\x00{3}[\x01\x03\x05\x07\x09\x0b\x0d\x0f](.{4})", re.DOTALL
)
MAX_FRAME_BYTES = 1441
MIN_MPEG1_SAMPLE_RATE = 32_000

type Packet = av.Packet[av.AudioStream]


def iterate_mp3_parts(
    path: Path, container: InputContainer
) -> Iterator[tuple[Iterator[av.AudioFrame], float]]:
    """Yield the frames and the declared seconds (0 if unknown) of each file joined in `path`.

    `container` is `path`, newly opened. Consume each part's frames before requesting the next part.
    """
    offset = 0
    while True:
        with container:
            part = _Part(path, container)
            yield part.decode_frames(), part.read_declared_duration()
        if part.next_offset <= offset:
            return
        offset = part.next_offset
        try:
            options = {"skip_initial_bytes": str(offset)}
            container = av.open(str(path.absolute()), format="mp3", options=options)
        except av.InvalidDataError:  # the tag is at the end of the file
            return


class _Part:
    """The frames up to the next ID3v2 tag. After decoding, `next_offset` is its position or 0."""

    def __init__(self, path: Path, container: InputContainer) -> None:
        self.next_offset = 0
        self._path, self._stream = path, container.streams.audio[0]
        self._packets = container.demux(self._stream)
        self._first_packet = next(self._packets)

    def read_declared_duration(self) -> float:
        """Return the seconds in the encoder's Xing header, which precedes the first packet.

        FFmpeg's duration is unusable: for a padded or joined file, it is a bit-rate estimate.
        """
        if not (self._stream.start_time and (end := self._first_packet.pos)):
            return 0.0
        with self._path.open("rb") as file:
            start = file.seek(max(0, end - MAX_FRAME_BYTES))
            header = XING_HEADER.search(file.read(end - start))
        if not (header and (sample_rate := self._stream.codec_context.sample_rate)):
            return 0.0
        frame_size = 1152 if sample_rate >= MIN_MPEG1_SAMPLE_RATE else 576
        # Encoder delay and padding, which the decoder removes, take up to three frames.
        return (int.from_bytes(header[1]) - 3) * frame_size / sample_rate

    def decode_frames(self) -> Iterator[av.AudioFrame]:
        for packet in self._skip_tags(itertools.chain([self._first_packet], self._packets)):
            yield from self._stream.decode(packet)

    def _skip_tags(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        """Yield the packets that are audio. Unknown bytes are accepted only after all of those."""
        is_in_tag, unknown_offset = False, None
        for packet in packets:
            if not (content := bytes(packet)):
                yield packet  # flushes the decoder
            elif FRAME_HEADER.match(content):
                if unknown_offset is not None:
                    raise InputError(f"the audio is damaged (no frame at byte {unknown_offset:,})")
                is_in_tag = False
                yield packet
            elif tag := ID3V2_HEADER.search(content):
                self.next_offset = (packet.pos or 0) + tag.start()
                return
            elif TRAILING_TAG.match(content):
                is_in_tag = True
            elif not is_in_tag and unknown_offset is None:
                unknown_offset = packet.pos or 0
