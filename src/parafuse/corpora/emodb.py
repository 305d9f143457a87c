"""The Berlin database of emotional speech (Burkhardt et al. 2005)."""

import re
from pathlib import Path

from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.published import Archive, find_clips, get_size_notes
from parafuse.errors import ErrorCollector
from parafuse.samples import Clip, Corpus, Sample

ARCHIVE = Archive(
    "emodb",
    "https://zenodo.org/records/7447302/files/emodb.zip",
    "9d21362dbc5676ef3ab4745d83ced0db",
)
CLIP_COUNT = 535
FILE_NAME = re.compile(r"(?P<speaker>\d\d)[ab]\d\d(?P<emotion>[WLEAFTN])[a-z]")
EMOTIONS = {
    "W": "anger", "L": "boredom", "E": "disgust", "A": "fear",
    "F": "happiness", "T": "sadness", "N": "neutral",
}  # fmt: skip


def read_emodb(directory: Path, errors: ErrorCollector, options: CorpusOptions) -> Corpus:
    """Return the clips below `directory`. They have no events."""
    samples = [
        Sample(path.stem, (Clip(path, origin="emodb"),), EMOTIONS[name["emotion"]], name["speaker"])
        for path, name in find_clips(directory, FILE_NAME, "03a01Fa.wav")
    ]
    return Corpus(samples, get_size_notes("EmoDB", len(samples), CLIP_COUNT))
