"""Write the default detector's corpus: spliced mixes to train on, and a manifest to validate on."""

import argparse
from pathlib import Path

import numpy as np
import soundfile
from joblib import Parallel, delayed
from scipy.ndimage import uniform_filter1d

from parafuse.annotations import write_events
from parafuse.corpora.registry import read_corpus
from parafuse.detection.sliding_window import WINDOW_SECONDS
from parafuse.errors import ErrorCollector
from parafuse.io.audio import SAMPLE_RATE
from parafuse.io.tables import write_csv
from parafuse.samples import KINDS, Event

from acoustics import (
    add_reverberation,
    apply_random_filter,
    change_speed,
    compute_rms,
    convert_db_to_gain,
    generate_background,
    generate_noise,
    simulate_recording,
)
from sounds import VOICES, read_bursts, read_speech

ACTIVITY_THRESHOLD = convert_db_to_gain(-28)  # relative to a segment's loudest 20 ms
FADE = np.linspace(0, 1, 80, dtype=np.float32)


class SegmentSampler:
    """Draws one mix's segments from few voices, so that a speaker change predicts no boundary."""

    def __init__(self, bursts, speech, rng):
        self.bursts, self.rng = bursts, rng
        speakers = VOICES if rng.random() < 0.35 else sorted(speech.keys() - VOICES)
        self.utterances = speech[rng.choice(speakers)]
        self.contributors = rng.choice(sorted(bursts["laugh"]), rng.choice([1, 1, 2, 8]))
        self.speech_probability = rng.choice([1.0, 0.7, 0.4, 0.15], p=[0.12, 0.18, 0.45, 0.25])
        self.kind_probabilities = rng.dirichlet([0.5] * len(KINDS))
        self.pause_probability = rng.choice([0.0, 0.25, 0.9], p=[0.2, 0.55, 0.25])
        self.speed = rng.integers(18, 23)

    def sample_segment(self):
        """Return a signal and its event kind, which is empty if it is not an event."""
        rng = self.rng
        if rng.random() < self.speech_probability:
            return self._sample_speech(), ""
        kind = "" if rng.random() < 0.14 else str(rng.choice(KINDS, p=self.kind_probabilities))
        bursts_by_contributor = self.bursts[kind]
        names = [name for name in self.contributors if name in bursts_by_contributor] or [
            rng.choice(list(bursts_by_contributor))
        ]
        signals, weights = zip(*bursts_by_contributor[rng.choice(names)], strict=True)
        signal = signals[rng.choice(len(signals), p=np.divide(weights, sum(weights)))]
        return change_speed(signal, self.speed), kind

    def _sample_speech(self):
        rng = self.rng
        signal = self.utterances[rng.integers(len(self.utterances))]
        if rng.random() < 0.25:  # as short as a burst
            signal = signal[rng.integers(len(signal) // 2) :][
                : int(rng.uniform(0.5, 1.5) * SAMPLE_RATE)
            ]
        if rng.random() < 0.15:  # reversed speech simulates an unknown language
            signal = signal[::-1]
        return change_speed(signal, self.speed + rng.integers(-3, 4))


def augment_segment(signal, rng):
    """Return `signal` with a random filter and gain, and its active start and end indices."""
    if rng.random() < 0.6:
        signal = apply_random_filter(signal, rng)
    if rng.random() < 0.15:
        signal = add_reverberation(signal, rng)
    power = uniform_filter1d(np.square(signal), SAMPLE_RATE // 50)
    active_indices = np.flatnonzero(power >= ACTIVITY_THRESHOLD**2 * power.max())
    start, end = active_indices[0], max(active_indices[-1], active_indices[0] + 2 * len(FADE))
    signal = signal / compute_rms(signal[start:end]) * convert_db_to_gain(rng.uniform(-7, 7))
    if rng.random() < 0.15:
        signal = signal + generate_noise(len(signal), rng) * convert_db_to_gain(
            -rng.uniform(20, 40)
        )
    if rng.random() < 0.15:  # keep the surrounding silence and breaths
        return signal, start, end
    signal = signal[start:end]
    signal[: len(FADE)] *= FADE[: len(signal)]
    signal[-len(FADE) :] *= FADE[::-1][-len(signal) :]
    return signal, 0, len(signal)


def make_mix(bursts, speech, rng):
    """Return a window of audio and its events. As in a long recording, it may truncate a sound."""
    seconds = WINDOW_SECONDS if rng.random() < 0.6 else rng.uniform(1, WINDOW_SECONDS)
    sample_count, sampler = int(seconds * SAMPLE_RATE), SegmentSampler(bursts, speech, rng)
    if rng.random() < 0.02:
        return simulate_recording(generate_background(sample_count, rng), 1.0, rng), []
    is_single_segment = rng.random() < 0.12
    position = initial_position = int(
        rng.uniform(0, 1.2) * SAMPLE_RATE * rng.choice([-1, 0, 1]) * (not is_single_segment)
    )
    parts, spans = [np.zeros(max(position, 0), np.float32)], []
    while position < sample_count and not (is_single_segment and spans):
        signal, kind = sampler.sample_segment()
        signal, start, end = augment_segment(signal, rng)
        has_pauses = rng.random() < (0.7 if is_single_segment else sampler.pause_probability)
        before, after = (int(rng.uniform(0.05, 0.9) * SAMPLE_RATE * has_pauses) for _ in range(2))
        parts.append(np.pad(signal, (before, after * is_single_segment)))
        spans.append((position + before + start, position + before + end, kind))
        position += len(parts[-1])
    mix = np.concatenate(parts)[max(-initial_position, 0) :][:sample_count]
    mix = (
        np.pad(mix, (0, max(SAMPLE_RATE // 4 - len(mix), 0)))
        + generate_noise(max(len(mix), SAMPLE_RATE // 4), rng) * 1e-4
    )
    clipped_spans = [
        (max(start, 0), min(end, len(mix)), kind) for start, end, kind in spans if kind
    ]
    events = [
        Event(start / SAMPLE_RATE, end / SAMPLE_RATE, kind)
        for start, end, kind in clipped_spans
        if end - start > SAMPLE_RATE // 20
    ]
    return simulate_recording(mix, 1.0, rng), events


def write_mix(path, bursts, speech, seed):
    signal, events = make_mix(bursts, speech, np.random.default_rng(seed))
    soundfile.write(path, signal, SAMPLE_RATE, subtype="PCM_16")
    return write_annotations(path, events, path.with_suffix(".csv"), "mixes", "train")


def write_annotations(audio_path, events, events_path, speaker, split):
    """Write `events` to `events_path`, and return the manifest row of `audio_path`."""
    write_events(events_path, events, duration=0)
    return str(audio_path.absolute()), str(events_path.absolute()), speaker, split


def read_samples(source):
    corpus = read_corpus(source, errors := ErrorCollector())
    errors.raise_if_any()
    return corpus.samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--emogator", type=Path, required=True, help="a directory of its MP3 files")
    parser.add_argument(
        "--emodb", default="emodb", help="as emodb:DIRECTORY; by default downloaded"
    )
    parser.add_argument("--validation", required=True, help="a manifest of held-out speakers")
    parser.add_argument("--mixes", type=int, default=12_000)
    options = parser.parse_args()
    output_directory = options.out
    output_directory.mkdir(parents=True, exist_ok=True)
    emodb = read_samples(options.emodb)
    sounds = read_bursts(options.emogator), read_speech(emodb, np.random.default_rng(0))
    rows = Parallel(-1, prefer="threads")(
        delayed(write_mix)(output_directory / f"{index}.wav", *sounds, index)
        for index in range(options.mixes)
    )
    # List EmoDB's files, so that the detector records them as training data.
    rows += [
        write_annotations(sample.clips[0].path, [], output_directory / "none.csv", "mixes", "train")
        for sample in emodb
    ]
    for index, sample in enumerate(read_samples(options.validation)):
        (clip,) = sample.clips
        rows.append(
            write_annotations(
                clip.path, clip.events, output_directory / f"val_{index}.csv", sample.speaker, "val"
            )
        )
    write_csv(output_directory / "manifest.csv", [("path", "events", "speaker", "split"), *rows])


if __name__ == "__main__":
    main()
