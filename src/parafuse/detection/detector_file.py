"""`detector.safetensors`: the weights of a detector's head, and its settings."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from parafuse.errors import InputError, prefix_errors
from parafuse.io.text import read_bytes

FORMAT = 2  # format 1 has no `revision` in the settings' `network`
DEFAULT_DETECTOR_PATH = Path(__file__).with_name("default.safetensors")
SETTINGS_TENSOR = "settings"  # JSON in a tensor: safetensors reads metadata from a path only
TRAINING_DIGESTS_TENSOR = "heard"
# The hub commit of an encoder, for a detector that names none. The default detector is one.
DEFAULT_REVISIONS = {"openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb"}


@dataclass(frozen=True)
class TaggerSettings:
    """The architecture of a detector's network.

    Attributes:
        encoder: A Whisper model: a directory, or a name on the Hugging Face hub.
        depth: The number of encoder layers that are run.
        hidden: The width of the head.
        revision: The encoder's commit on the hub, if known.
    """

    encoder: str
    depth: int
    hidden: int
    revision: str | None

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> TaggerSettings:
        """Read the `network` entry of a detector's settings."""
        revision = stored.get("revision") or DEFAULT_REVISIONS.get(stored["encoder"])
        return cls(stored["encoder"], stored["depth"], stored["hidden"], revision)


@dataclass(frozen=True)
class DetectorFile:
    """The bytes of a detector file, so that a checkpoint can embed the detector that it used."""

    content: bytes

    @classmethod
    def read(cls, path: str | Path | None = None) -> DetectorFile:
        """Read and verify the detector file at `path`; by default, the one in the package.

        Raises:
            InputError: The file is missing, damaged, of another type or from a newer release.
        """
        with prefix_errors(str(path := Path(path or DEFAULT_DETECTOR_PATH).expanduser())):
            file = cls(read_bytes(path))
            try:
                if (version := file.settings["format"]) > FORMAT:
                    raise InputError(
                        f"the detector has the newer format {version}; upgrade parafuse"
                    )
                checksum = file.settings["checksum"]
            except safetensors.SafetensorError, KeyError, ValueError, TypeError:
                raise InputError("the file is damaged, or is not a parafuse detector") from None
            if checksum != _compute_checksum(file.weights):
                raise InputError("the file is damaged: its weights do not match their checksum")
        return file

    @classmethod
    def from_weights(
        cls, weights: dict[str, np.ndarray], settings: dict[str, Any], training_digests: list[str]
    ) -> DetectorFile:
        """Serialize a trained detector.

        Args:
            weights: The state dict of the head.
            settings: The entries `network`, `encoder_weights`, `kinds` and `thresholds`.
            training_digests: The hex digests of the audio that it was trained or tuned on.
        """
        text = json.dumps(settings | {"format": FORMAT, "checksum": _compute_checksum(weights)})
        digests = np.array([*map(_truncate_digest, training_digests)], dtype=np.uint64)
        tensors: dict[str, np.ndarray] = {
            SETTINGS_TENSOR: np.frombuffer(text.encode(), dtype=np.uint8),
            TRAINING_DIGESTS_TENSOR: np.unique(digests),
        }
        return cls(safetensors.numpy.save(weights | tensors))

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the file, by which checkpoints and notes identify the detector."""
        return hashlib.sha256(self.content).hexdigest()

    @cached_property
    def settings(self) -> dict[str, Any]:
        """`network` holds the `TaggerSettings`, and `encoder_weights` the encoder's digest."""
        return dict(json.loads(self._tensors[SETTINGS_TENSOR].tobytes()))

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """The state dict of the head."""
        metadata_names = SETTINGS_TENSOR, TRAINING_DIGESTS_TENSOR
        return {name: array for name, array in self._tensors.items() if name not in metadata_names}

    def was_trained_on(self, audio_digest: str) -> bool:
        """Return whether the audio with `audio_digest` trained the head or tuned the thresholds."""
        return _truncate_digest(audio_digest) in self._training_digests

    @cached_property
    def _training_digests(self) -> set[int]:
        return set(self._tensors[TRAINING_DIGESTS_TENSOR].tolist())

    @cached_property
    def _tensors(self) -> dict[str, np.ndarray]:
        return safetensors.numpy.load(self.content)


def _truncate_digest(digest: str) -> int:
    """Return the first 64 bits of the hex `digest`."""
    return int(digest[:16], 16)


def _compute_checksum(weights: dict[str, np.ndarray]) -> str:
    return hashlib.sha256(b"".join(weights[name].tobytes() for name in sorted(weights))).hexdigest()
