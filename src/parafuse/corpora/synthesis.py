"""Synthetic dialogues of modulated sawtooth waves, with events at the rates of Table 3."""

from dataclasses import dataclass

import numpy as np

from parafuse.io.audio import SAMPLE_RATE
from parafuse.samples import KINDS, Event

# Table 3 of the paper: events of each kind in NNIME, over about 17 dialogues an emotion.
EVENT_COUNTS = {
    "anger": (13, 4, 29, 2),
    "frustration": (18, 25, 23, 9),
    "happiness": (108, 19, 6, 0),
    "neutral": (39, 43, 27, 1),
    "sadness": (10, 5, 44, 102),
    "surprise": (59, 18, 34, 17),
}
DIALOGUES_PER_EMOTION = 17
PHRASE_COUNT = 3
VARIATION = 0.12  # log-scale standard deviation between takes, so that emotions overlap


@dataclass(frozen=True)
class Voice:
    """Synthesis parameters.

    Attributes:
        pitch: The fundamental frequency, as a multiple of the speaker's.
        tempo: Syllables per second.
        level: The sawtooth's peak amplitude.
        breath: The noise's standard deviation, relative to `level`.
    """

    pitch: float
    tempo: float
    level: float
    breath: float


SPEECH = {
    "anger": Voice(1.35, 5.5, 0.22, 0.10),
    "frustration": Voice(1.10, 4.5, 0.15, 0.16),
    "happiness": Voice(1.40, 5.0, 0.17, 0.08),
    "neutral": Voice(1.00, 4.0, 0.11, 0.10),
    "sadness": Voice(0.90, 3.2, 0.08, 0.16),
    "surprise": Voice(1.55, 4.5, 0.16, 0.11),
}
VOCALISATIONS = {
    "laugh": Voice(1.9, 7.0, 0.20, 0.5),
    "shout": Voice(2.2, 1.0, 0.30, 0.1),
    "sigh": Voice(0.8, 0.8, 0.03, 3.0),
    "sob": Voice(2.0, 3.0, 0.10, 0.8),
}


def draw_events(emotion: str, rng: np.random.Generator) -> list[tuple[str, float]]:
    """Draw the kind and the duration, in seconds, of each event of a dialogue with `emotion`."""
    counts = rng.poisson(np.array(EVENT_COUNTS[emotion]) / DIALOGUES_PER_EMOTION)
    return [(str(kind), float(rng.gamma(3, 0.4))) for kind in np.repeat(KINDS, counts)]


def synthesise_dialogue(
    emotion: str, pitch_hz: float, rng: np.random.Generator
) -> tuple[np.ndarray, list[Event]]:
    """Return a dialogue's signal, with shape (time,), and its events.

    `pitch_hz` is the speaker's fundamental frequency in neutral speech.
    """
    speech = _perturb_voice(SPEECH[emotion], rng)
    segments = [("", rng.uniform(0.8, 1.4)) for _ in range(PHRASE_COUNT)] + draw_events(
        emotion, rng
    )
    sounds, events, position = [], [], 0
    for index in rng.permutation(len(segments)):
        kind, seconds = segments[index]
        sounds.append(_synthesise_sound(VOCALISATIONS.get(kind, speech), pitch_hz, seconds, rng))
        start, position = position, position + len(sounds[-1])
        if kind:
            events.append(Event(start / SAMPLE_RATE, position / SAMPLE_RATE, kind))
    return np.concatenate(sounds), events


def _perturb_voice(voice: Voice, rng: np.random.Generator) -> Voice:
    parameters = np.array([voice.pitch, voice.tempo, voice.level, voice.breath])
    return Voice(*parameters * rng.lognormal(0, VARIATION, len(parameters)))


def _synthesise_sound(
    voice: Voice, pitch_hz: float, seconds: float, rng: np.random.Generator
) -> np.ndarray:
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    pitch = pitch_hz * voice.pitch * (1 + 0.08 * np.sin(4 * time + rng.uniform(0, 2 * np.pi)))
    sawtooth = 2 * (np.cumsum(pitch) / SAMPLE_RATE % 1) - 1
    syllables = np.sin(np.pi * voice.tempo * time) ** 2
    breath, noise = rng.normal(size=(2, len(time)))
    sound: np.ndarray = voice.level * syllables * (sawtooth + voice.breath * breath) + 0.002 * noise
    return sound
