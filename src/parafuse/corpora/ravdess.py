"""The speech part of RAVDESS (Livingstone and Russo 2018)."""

import re
from pathlib import Path

from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.published import Archive, find_clips, get_size_notes
from parafuse.errors import ErrorCollector
from parafuse.samples import Clip, Corpus, Sample

ARCHIVE = Archive(
    "ravdess",
    "https://zenodo.org/records/1188976/files/Audio_Speech_Actors_01-24.zip",
    "bc696df654c87fed845eb13823edef8a",
)
CLIP_COUNT = 1440
# 03-01 is audio-only speech; other prefixes are video or song.
FILE_NAME = re.compile(r"03-01-0(?P<emotion>[1-8])(-\d\d){3}-(?P<actor>0[1-9]|1\d|2[0-4])")
EMOTIONS = ("neutral", "calm", "happiness", "sadness", "anger", "fear", "disgust", "surprise")
# The test actors of the EmoBox benchmark (Ma et al. 2024), for comparable scores.
FOLDS = ("01 11 20 21", "04 10 12 14", "08 09 19 23", "03 05 07 24", "02 15 16 18", "06 13 17 22")
FOLD_BY_ACTOR = {actor: str(n) for n, fold in enumerate(FOLDS, start=1) for actor in fold.split()}


def read_ravdess(directory: Path, errors: ErrorCollector, options: CorpusOptions) -> Corpus:
    """Return the speech clips below `directory`, in EmoBox's folds. They have no events."""
    samples = [
        Sample(
            id=path.stem,
            clips=(Clip(path, origin="ravdess"),),
            emotion=EMOTIONS[int(name["emotion"]) - 1],
            speaker=name["actor"],
            fold=FOLD_BY_ACTOR[name["actor"]],
        )
        for path, name in find_clips(directory, FILE_NAME, "03-01-05-01-02-01-12.wav")
    ]
    return Corpus(samples, get_size_notes("RAVDESS speech", len(samples), CLIP_COUNT))
