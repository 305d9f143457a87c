"""Feature sets: each maps a `Recording` to a vector or to frames, or to None to abstain."""

from parafuse.data.recording import Recording
from parafuse.features.fppc import FPPC
from parafuse.features.is09 import IS09, IS09Frames
from parafuse.features.waveform import Waveform

__all__ = ["FPPC", "IS09", "IS09Frames", "Recording", "Waveform"]
