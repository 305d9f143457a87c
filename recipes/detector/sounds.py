"""The default detector's training sources: vocal bursts, and real and synthesised speech."""

import logging
import re
from collections import defaultdict
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice, SynthesisConfig
from scipy.signal import resample_poly

from parafuse.io.audio import SAMPLE_RATE, load_audio

from acoustics import apply_codec

TRAINING_CONTRIBUTORS = range(1, 173)  # 173-220 choose the thresholds, and 221-280 are for tests
# EmoGator's prompts, as weak labels. An empty kind marks bursts that are not events.
KIND_BY_PROMPT = {"02": "laugh", "22": "sigh", "24": "sob", "15": "shout", "03": "shout"}
KIND_BY_PROMPT |= {"30": "shout"} | dict.fromkeys(("05", "10", "17", "18", "21"), "")
AMBIGUOUS_PROMPTS = ("03", "30")  # anger and triumph, which are not always shouts
VOICES = ("ljspeech", "john")
# Each voice uses the phonemes of these languages, since EmoDB has only ten sentences.
LANGUAGES = ("en-us", "en-us", "en-us", "en", "es", "fr", "it", "pl", "tr", "id", "fi", "sw")
SENTENCES_PER_VOICE = 300


def read_bursts(directory):
    """Return the (signal, sampling weight) pairs of `directory`, by kind and by contributor."""
    bursts = defaultdict(lambda: defaultdict(list))
    for path in sorted(directory.glob("*.mp3")):
        contributor, prompt, _ = path.stem.split("-")
        if int(contributor) in TRAINING_CONTRIBUTORS and prompt in KIND_BY_PROMPT:
            weight = 0.3 if prompt in AMBIGUOUS_PROMPTS else 1.0
            bursts[KIND_BY_PROMPT[prompt]][contributor].append((load_audio(path), weight))
    return {kind: dict(by_contributor) for kind, by_contributor in bursts.items()}


def read_speech(emodb, rng):
    """Return utterances by speaker. Half are MP3-encoded, since all bursts are."""
    speech = defaultdict(list)
    for sample in emodb:
        speech[sample.speaker].append(load_audio(sample.clips[0].path))
    speech |= {name: _synthesize_speech(name, rng) for name in VOICES}
    return {
        speaker: [*signals, *(apply_codec(s, "libmp3lame", rng) for s in signals)]
        for speaker, signals in speech.items()
    }


def _synthesize_speech(name, rng):
    """Return utterances of the Piper voice `name`, with text from Python's documentation."""
    logging.getLogger("piper_tts").setLevel(logging.ERROR)  # it logs each unknown phoneme
    stem = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    voice = PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", stem + s) for s in ("", ".json"))
    )
    words = re.findall(r"\b[a-z]{2,}\b", " ".join(topics.values()))
    signals = []
    for _ in range(SENTENCES_PER_VOICE):
        start = rng.integers(len(words) - 10)
        text = " ".join(words[start : start + rng.integers(1, 10)]) + rng.choice([".", "?", "!"])
        voice.config.espeak_voice = str(rng.choice(LANGUAGES))
        synthesis_config = SynthesisConfig(
            length_scale=rng.uniform(0.8, 1.5), noise_scale=rng.uniform(0.4, 1)
        )
        for chunk in voice.synthesize(text, synthesis_config):
            signals.append(
                np.float32(resample_poly(chunk.audio_float_array, SAMPLE_RATE, chunk.sample_rate))
            )
    return signals
