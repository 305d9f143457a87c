"""Writers of simulated media files: videos, several tracks, shifted timestamps and MP3 parts."""

import io
from fractions import Fraction

import av
import numpy as np


def simulate_speech(seconds=2.0, rate=48_000, seed=0):
    """Return noise with a random level in each 100 ms, like syllables."""
    generator = np.random.default_rng(seed)
    levels = np.repeat(generator.uniform(0.1, 1, round(10 * seconds)) ** 3, rate // 10)
    return 0.2 * levels * generator.normal(size=len(levels))


def write_media(path, tracks, codec="flac", rate=48_000, video=False, shift=None, **open_options):
    """Encode each (time,) or (channel, time) array of `tracks` as one audio stream.

    `shift` maps a packet's time to the seconds that are added to its timestamp.
    """
    with av.open(path, "w", **open_options) as container:
        signals = [np.atleast_2d(track).astype(np.float32) for track in tracks]
        layouts = ["mono" if len(signal) == 1 else "stereo" for signal in signals]
        streams = [container.add_stream(codec, rate=rate, layout=layout) for layout in layouts]
        packets = _encode_video(container) if video else []
        for stream, signal, layout in zip(streams, signals, layouts, strict=True):
            if codec == "wmav2":
                stream.bit_rate = 64_000
            for start in [*range(0, signal.shape[1], rate // 50), None]:
                frame = None
                if start is not None:
                    samples = signal[:, start : start + rate // 50].copy()
                    frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout=layout)
                    frame.sample_rate, frame.pts, frame.time_base = rate, start, Fraction(1, rate)
                for packet in stream.encode(frame):
                    if shift:
                        seconds = shift(float(packet.pts * packet.time_base))
                        packet.pts = packet.dts = packet.pts + round(seconds / packet.time_base)
                    packets.append(packet)
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return path


def encode_mp3(signal, rate=48_000, has_header=True):
    """Return an MP3 file's bytes, with or without its ID3v2 tag and Xing header."""
    options = {} if has_header else {"id3v2_version": "0", "write_xing": "0"}
    file = write_media(io.BytesIO(), [signal], "mp3", rate, format="mp3", options=options)
    return file.getvalue()


def _encode_video(container):
    stream = container.add_stream("mpeg4", rate=10, width=16, height=16)
    image = np.zeros((16, 16, 3), np.uint8)
    frames = [av.VideoFrame.from_ndarray(image, format="rgb24") for _ in range(20)]
    return [packet for frame in [*frames, None] for packet in stream.encode(frame)]
