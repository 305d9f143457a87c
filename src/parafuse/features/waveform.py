"""The audio itself, for a network that is trained on waveforms."""

from typing import Any

import numpy as np

from parafuse.data.recording import Recording, is_audible
from parafuse.features.silence import check_trim, get_encoder_trim_settings, trim_for_encoder
from parafuse.io.audio import SAMPLE_RATE


class Waveform:
    """A recording's speech, which is its signal without the events, as (sample, 1) at 16 kHz.

    Args:
        trim: Remove leading and trailing silence first.
    """

    abstention_reason = "no speech is left once events are cut out"

    def __init__(self, trim: bool = True) -> None:
        check_trim(trim)
        self.trim = trim

    @property
    def preprocessing(self) -> dict[str, Any]:
        return {"sample_rate": SAMPLE_RATE, "trim": get_encoder_trim_settings(self.trim)}

    def __call__(self, recording: Recording) -> np.ndarray | None:
        speech = trim_for_encoder(recording) if self.trim else recording.speech()
        return speech[:, None] if speech is not None and is_audible(speech) else None
