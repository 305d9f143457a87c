"""Inputs of any size, cut and joined from real speech. Their events are simulated."""

import av
import numpy as np
import soundfile

from parafuse.annotations import write_events
from parafuse.io.audio import SAMPLE_RATE, load_audio
from parafuse.io.filesystem import list_files
from parafuse.io.tables import write_csv
from parafuse.samples import KINDS, Event

SPEAKER_COUNT = 20


def read_speech(directory):
    return np.concatenate(
        [load_audio(path) for path in list_files(directory) if path.suffix == ".flac"]
    )


def write_corpus(directory, speech, clips, seconds=1.0, emotions=6, suffix=".wav"):
    """Write `clips` clips. Each emotion has its own section of `speech` and kind distribution."""
    directory.mkdir()
    rng, rows = np.random.default_rng(0), [("path", "emotion", "speaker", "events")]
    kind_probabilities = rng.dirichlet([1] * len(KINDS), emotions)
    section_length = len(speech) // emotions
    for index in range(clips):
        emotion, sample_count = index % emotions, int(seconds * SAMPLE_RATE)
        signal = speech.take(
            emotion * section_length + rng.integers(section_length) + np.arange(sample_count),
            mode="wrap",
        )
        write_audio(directory / f"{index}{suffix}", signal / 2 + rng.normal(0, 0.002, sample_count))
        starts = np.arange(3)[rng.random(3) < 0.5] * seconds / 3
        events = [
            Event(
                start,
                start + rng.uniform(0.02, 0.1) * seconds,
                rng.choice(KINDS, p=kind_probabilities[emotion]),
            )
            for start in starts.tolist()
        ]
        write_events(directory / f"{index}.csv", events, seconds)
        speaker = f"s{index // emotions % SPEAKER_COUNT}"
        rows.append((f"{index}{suffix}", f"e{emotion}", speaker, f"{index}.csv"))
    write_csv(directory / "manifest.csv", rows)
    return directory / "manifest.csv"


def write_recording(path, speech, minutes):
    return write_audio(path, np.resize(speech, int(minutes * 60 * SAMPLE_RATE)))


def write_audio(path, signal):
    """Write `signal` as a 16 kHz mono WAV or a 48 kHz stereo MP3, by the suffix of `path`."""
    if path.suffix == ".wav":
        soundfile.write(path, signal, SAMPLE_RATE, subtype="PCM_16")
        return path
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libmp3lame", 48_000, {"compression_level": "9"})
        frame = av.AudioFrame.from_ndarray(np.float32(signal)[None], "fltp", "mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return path
