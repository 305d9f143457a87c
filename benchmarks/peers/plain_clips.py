"""Decode each clip, and optionally extract IS09. Usage: plain_clips.py decode|is09 DIRECTORY."""

import sys
from pathlib import Path

from parafuse.io.audio import SAMPLE_RATE, load_audio
from parafuse.io.filesystem import AUDIO_SUFFIXES

if __name__ == "__main__":
    paths = [path for path in Path(sys.argv[2]).rglob("*") if path.suffix in AUDIO_SUFFIXES]
    if sys.argv[1] == "is09":
        import opensmile

        smile = opensmile.Smile(opensmile.FeatureSet.IS09)
    for signal in map(load_audio, paths):
        if sys.argv[1] == "is09":
            smile(signal, SAMPLE_RATE)
