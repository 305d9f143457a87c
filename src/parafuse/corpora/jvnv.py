"""JVNV: Japanese emotional speech with verbal content and nonverbal expressions."""

import re
from pathlib import Path

from parafuse.annotations import Vocabulary
from parafuse.annotations.formats import convert_labels_to_events, read_tiers
from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.published import find_clips, find_files
from parafuse.errors import ErrorCollector, prefix_errors
from parafuse.samples import UNKNOWN_KIND, Clip, Corpus, Event, Sample

FILE_NAME = re.compile(r"(?P<speaker>[FM]\d)_(?P<emotion>[a-z]+)_(regular|free)_\d+")
EMOTIONS = {"happy": "happiness", "sad": "sadness"}  # as the other corpora name them
UNKNOWN_KIND_NOTE = (
    "JVNV's events have no kind. They are cut out of the speech, and FPPC abstains; "
    "to count them as a kind of their own, define the kind nv."
)


def read_jvnv(directory: Path, errors: ErrorCollector, options: CorpusOptions) -> Corpus:
    """Return the clips below `directory`, with events of unknown kind.

    Inferring a kind from the clip's emotion would leak the label into the features.
    """
    clips = find_clips(directory, FILE_NAME, "F1_anger_regular_01.wav")
    vocabulary = options.build_vocabulary()
    annotations = {path.stem: path for path, _ in find_files(directory, FILE_NAME, [".txt"])}
    samples = []
    for path, name in clips:
        with errors.collect("jvnv"):
            annotation = annotations.get(path.stem)
            events = _read_events(annotation, vocabulary) if annotation else None
            clip, emotion = Clip(path, events=events, origin="jvnv"), name["emotion"]
            samples.append(
                Sample(path.stem, (clip,), EMOTIONS.get(emotion, emotion), name["speaker"])
            )
    return Corpus(
        samples, [UNKNOWN_KIND_NOTE] if annotations and not vocabulary.get_kind("NV") else []
    )


def _read_events(path: Path, vocabulary: Vocabulary) -> tuple[Event, ...]:
    with prefix_errors(str(path)):
        labels = [label for tier in read_tiers(path, None, "utf-8") for label in tier.labels]
        return convert_labels_to_events(
            [(label, vocabulary.get_kind(label.text) or UNKNOWN_KIND) for label in labels], path
        )
