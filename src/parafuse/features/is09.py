"""The INTERSPEECH 2009 Emotion Challenge features, computed by openSMILE."""

from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from parafuse.data.recording import Recording, is_audible
from parafuse.features.silence import check_trim, extract_trimmed_speech, get_trim_settings
from parafuse.io.audio import SAMPLE_RATE

ALGORITHM_VERSION = 1  # increment when the features change; the golden-value tests detect that
FULL_SCALE = 32767 / 32768


class IS09:
    """384 statistics of a recording's speech, which is its signal without the events.

    Args:
        trim: Remove leading and trailing silence first.
    """

    abstention_reason = "no speech is left once events are cut out"
    trim = True  # for a subclass that does not call `__init__`

    def __init__(self, trim: bool = True) -> None:
        check_trim(trim)
        self.trim = trim

    @property
    def version(self) -> str:
        return version("opensmile")

    @property
    def preprocessing(self) -> dict[str, Any]:
        return {
            "version": ALGORITHM_VERSION,
            "sample_rate": SAMPLE_RATE,
            "full_scale": FULL_SCALE,
            "trim": get_trim_settings(self.trim),
        }

    def __call__(self, recording: Recording) -> np.ndarray | None:
        speech = extract_trimmed_speech(recording) if self.trim else recording.speech()
        if not is_audible(speech):
            return None
        # openSMILE converts to 16 bits, where +1.0 wraps to -32768. It truncates, so a scaled
        # peak that is rounded slightly above full scale does not wrap.
        speech = speech * np.float32(min(1.0, FULL_SCALE / np.abs(speech).max()))
        return self._compute_features(speech)

    def _compute_features(self, speech: np.ndarray) -> np.ndarray:
        return np.ravel(_load_opensmile("func")(speech, SAMPLE_RATE))


class IS09Frames(IS09):
    """IS09's 16 low-level descriptors and their deltas, as (frame, 32) with a hop of 10 ms."""

    def _compute_features(self, speech: np.ndarray) -> np.ndarray:
        return np.asarray(_load_opensmile("lld;lld_de")(speech, SAMPLE_RATE)[0]).T


@cache
def _load_opensmile(feature_level: str) -> Any:
    import opensmile  # imported late, so that its licence applies only to systems that use IS09

    class Smile(opensmile.Smile):  # type: ignore[misc]
        def to_dict(self, **_: Any) -> dict[str, Any]:
            """Skip the serialization at start-up, which lists every installed package's files."""
            return {}

    return Smile(opensmile.FeatureSet.IS09, feature_level)
