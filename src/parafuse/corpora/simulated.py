"""The quickstart's corpus: synthetic audio, written as ordinary files and read by its manifest."""

import itertools
import wave
from dataclasses import replace
from pathlib import Path

import numpy as np

from parafuse.annotations import write_events
from parafuse.corpora.manifest import read_manifest
from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.synthesis import EVENT_COUNTS, synthesise_dialogue
from parafuse.errors import ErrorCollector, InputError
from parafuse.io.audio import SAMPLE_RATE
from parafuse.io.filesystem import create_directory_atomically
from parafuse.io.tables import write_csv
from parafuse.runtime.cache import CORPORA_SECTION, get_cache_directory
from parafuse.samples import Corpus

SIMULATION_VERSION = 1  # names the cached copy; increment it when the written files change
FOLD_COUNT = 4
NOTE = "The data is simulated. These scores say nothing about real speech."


def read_simulated(directory: Path, errors: ErrorCollector, options: CorpusOptions) -> Corpus:
    """Return the simulated corpus in `directory`, after writing it there if it is absent."""
    if not (directory / "manifest.csv").exists():
        if directory.exists() and any(directory.iterdir()):
            raise InputError(f"{directory}: the simulated corpus needs a new or empty directory")
        create_directory_atomically(directory, write_simulated)
    options = replace(options, columns={}, audio_root="", path_pattern="")
    return Corpus(read_manifest(directory / "manifest.csv", errors, options).samples, [NOTE])


def get_default_directory() -> Path:
    """Return the directory of the simulated corpus in the cache."""
    return get_cache_directory() / CORPORA_SECTION / f"simulated-{SIMULATION_VERSION:08d}"


def write_simulated(directory: Path, speakers: int = 12, takes: int = 2, seed: int = 0) -> Path:
    """Write a WAV file and an event table for each dialogue, and return the manifest's path.

    Args:
        directory: The output directory.
        speakers: The number of speakers.
        takes: The number of dialogues for each speaker and emotion.
        seed: The seed of the random generator.
    """
    directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    pitches_hz = rng.uniform(130, 170, speakers)
    rows = [("path", "emotion", "speaker", "fold", "events")]
    for speaker, emotion, take in itertools.product(range(speakers), EVENT_COUNTS, range(takes)):
        name = f"s{speaker + 1:02d}"
        audio, table = f"{name}_{emotion}_{take}.wav", f"{name}_{emotion}_{take}.csv"
        signal, events = synthesise_dialogue(emotion, pitches_hz[speaker], rng)
        _write_wav(directory / audio, signal)
        write_events(directory / table, events, len(signal) / SAMPLE_RATE)
        rows.append((audio, emotion, name, str(speaker % FOLD_COUNT + 1), table))
    write_csv(directory / "manifest.csv", rows)
    return directory / "manifest.csv"


def _write_wav(path: Path, signal: np.ndarray) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((signal.clip(-1, 1) * 32767).astype("<i2").tobytes())
