"""The crowd-sourced emotional multimodal actors dataset, CREMA-D (Cao et al. 2014)."""

import re
from pathlib import Path

from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.published import find_clips, get_size_notes
from parafuse.errors import ErrorCollector
from parafuse.samples import Clip, Corpus, Sample

CLIP_COUNT = 7442
SILENT_CLIP = "1076_MTI_SAD_XX"
EMOTIONS = {
    "ANG": "anger", "DIS": "disgust", "FEA": "fear",
    "HAP": "happiness", "NEU": "neutral", "SAD": "sadness",
}  # fmt: skip
FILE_NAME = re.compile(
    rf"(?P<actor>\d{{4}})_[A-Z]{{3}}_(?P<emotion>{'|'.join(EMOTIONS)})_[A-Z]{{1,2}}"
)


def read_cremad(directory: Path, errors: ErrorCollector, options: CorpusOptions) -> Corpus:
    """Return the clips below `directory`, labelled by the acted emotion. They have no events."""
    clips = find_clips(directory, FILE_NAME, "1001_DFA_ANG_XX.wav")
    samples = [
        Sample(path.stem, (Clip(path, origin="cremad"),), EMOTIONS[name["emotion"]], name["actor"])
        for path, name in clips
        if path.stem != SILENT_CLIP
    ]
    notes = get_size_notes("CREMA-D", len(clips), CLIP_COUNT)
    if len(samples) < len(clips):
        notes.append(f"{SILENT_CLIP} is left out: the published file is silent.")
    return Corpus(samples, notes)
