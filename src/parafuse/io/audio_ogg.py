"""Chained Ogg files whose links differ in sample rate or channel count, which FFmpeg rejects."""

import mmap
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer

FIRST_PAGE_HEADER = b"OggS\x00\x02"  # version 0, with the beginning-of-stream flag


def decode_ogg(path: Path, container: InputContainer, track: int) -> Iterator[av.AudioFrame]:
    """Yield the frames of `track`, and reopen `path` at each link that FFmpeg cannot continue into.

    `container` is `path`, newly opened.
    """
    offset = 0
    while True:
        try:
            with container:
                for packet in container.demux(container.streams.audio[track]):
                    offset = max(offset, packet.pos or 0)
                    yield from packet.decode()
        except av.error.PatchWelcomeError:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as m:
                offset = m.find(FIRST_PAGE_HEADER, offset + 1)
            if offset < 0:
                raise
            options = {"skip_initial_bytes": str(offset)}
            container = av.open(str(path.absolute()), format="ogg", options=options)
            if track >= len(container.streams.audio):
                raise
        else:
            return
