"""Synthetic utterances, and copies of them in other formats."""

import av
import numpy as np

RATE = 16000
# Name: (suffix, codec, sample rate, bit rate).
ENCODINGS = {
    "wav_44100": (".wav", "pcm_s16le", 44100, 0),
    "wav_8000": (".wav", "pcm_mulaw", 8000, 0),
    "mp3": (".mp3", "libmp3lame", 44100, 32000),
    "aac": (".m4a", "aac", 16000, 32000),
    "opus": (".ogg", "libopus", 48000, 16000),
}


def synthesize_utterance(seed, seconds=3.0, detune=1.0):
    """Return syllables with a random pitch contour. `detune` scales the pitch, as a retake does."""
    rng, time = np.random.default_rng(seed), np.arange(round(seconds * RATE)) / RATE
    knots = np.arange(0, seconds + 0.3, 0.3)
    pitch = detune * np.interp(time, knots, rng.uniform(140, 190, len(knots)))
    phase = 2 * np.pi * np.cumsum(pitch) / RATE
    voice = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 16))
    envelope = 0.15 + np.sin(np.pi * rng.uniform(3, 5) * time) ** 2
    return 0.2 * envelope * voice + rng.normal(0, 0.001, len(time))


def write_encoded(path, signal, encoding):
    """Write the 16 kHz `signal` to `path`, with the suffix of `encoding`. Return the new path."""
    suffix, codec, rate, bit_rate = ENCODINGS[encoding]
    frame = av.AudioFrame.from_ndarray(np.float32(signal)[None], format="fltp", layout="mono")
    frame.sample_rate, frame.pts = RATE, 0
    with av.open(path := path.with_suffix(suffix), "w") as container:
        stream = container.add_stream(codec, rate=rate, layout="mono")
        stream.codec_context.bit_rate = bit_rate
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path
