"""The interactive emotional dyadic motion capture database, IEMOCAP (Busso et al. 2008)."""

import re
from collections.abc import Iterator
from pathlib import Path

from parafuse.annotations.reader import AnnotationReader
from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.published import find_clips, find_files, get_size_notes
from parafuse.errors import ErrorCollector, InputError, prefix_errors
from parafuse.io.filesystem import list_files
from parafuse.io.text import read_text
from parafuse.samples import Clip, Corpus, Event, Sample

DIALOGUE_NAME = re.compile(r"Ses\d\d[FM]_(impro|script)\d\d[a-z]?(_\d[a-z]?)?")
UTTERANCE_NAME = re.compile(r"Ses(?P<session>\d\d)[FM]_\w+_(?P<side>[FM])\d{3}")
RATING_LINE = re.compile(
    rf"\[[\d. -]+\]\s+(?P<id>{UTTERANCE_NAME.pattern})\s+(?P<emotion>[a-z]{{3}})\s"
)
ALIGNED_WORD = re.compile(r"\s*(\d{1,9})\s+(\d{1,9})\s+\S+\s+(\S+)\s*")
FRAMES_PER_SECOND = 100
EMOTIONS = {
    "ang": "anger", "hap": "happiness", "exc": "excitement", "neu": "neutral", "sad": "sadness",
    "fru": "frustration", "sur": "surprise", "fea": "fear", "dis": "disgust", "oth": "other",
    "xxx": "no agreement",
}  # fmt: skip
USUAL_CODES, USUAL_CLIP_COUNT = ("ang", "hap", "exc", "neu", "sad"), 5531
USUAL_MAP: dict[str, str | None] = {"excitement": "happiness"} | {
    emotion: None for code, emotion in EMOTIONS.items() if code not in USUAL_CODES
}


def read_iemocap(directory: Path, errors: ErrorCollector, options: CorpusOptions) -> Corpus:
    """Return the rated utterances below `directory`, with the events of their forced alignments.

    Each session is one fold and one group, since a microphone records both dialogue partners.
    """
    audio = {p.stem: p for p, _ in find_clips(directory, UTTERANCE_NAME, "Ses01F_impro01_F000.wav")}
    alignments = {path.stem: path for path, _ in find_files(directory, UTTERANCE_NAME, [".wdseg"])}
    ratings = {line["id"]: (origin, line) for origin, line in _iterate_ratings(directory)}
    if not ratings:
        raise InputError(f"{directory}: no ratings, as in dialog/EmoEvaluation/Ses01F_impro01.txt")
    samples, reader = [], options.build_annotation_reader()
    for name, (origin, line) in ratings.items():
        with errors.collect(origin):
            events = _read_events(alignments[name], reader) if name in alignments else None
            clip = Clip(audio.get(name, directory / f"{name}.wav"), events=events, origin=origin)
            emotion, session = EMOTIONS.get(line["emotion"], line["emotion"]), line["session"]
            group, fold = f"Ses{session}", str(int(session))
            samples.append(Sample(name, (clip,), emotion, group + line["side"], fold, group=group))
    usual_count = sum(line["emotion"] in USUAL_CODES for _, line in ratings.values())
    notes = get_size_notes("IEMOCAP, in its usual four classes,", usual_count, USUAL_CLIP_COUNT)
    return Corpus(samples, notes + reader.get_notes(), USUAL_MAP)


def _iterate_ratings(directory: Path) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield each rating line and its origin. Transcripts have the same names, and no such lines."""
    for path in list_files(directory):
        if path.suffix == ".txt" and DIALOGUE_NAME.fullmatch(path.stem):
            for number, text in enumerate(_read_lines(path), start=1):
                if line := RATING_LINE.match(text):
                    yield f"{path}: line {number}", line


def _read_events(path: Path, reader: AnnotationReader) -> tuple[Event, ...]:
    """Return the events of a forced alignment: ++LAUGHTER++ is an event, and LAUGH is a word."""
    events, lines = [], _read_lines(path)
    if not any(line.strip().startswith("Total score") for line in lines):
        raise InputError(f"{path}: the file ends early, before its total score")
    for number, text in enumerate(lines, start=1):
        if (word := ALIGNED_WORD.fullmatch(text)) and word[3].startswith("++"):
            start, end = int(word[1]) / FRAMES_PER_SECOND, (int(word[2]) + 1) / FRAMES_PER_SECOND
            if end <= start:
                raise InputError(f"{path}: line {number}: the event ends before it starts")
            if kind := reader.vocabulary.get_kind(word[3]):
                events.append(Event(start, end, kind, origin=f"{path}: line {number}"))
            else:
                reader.ignored_labels.unmapped[word[3]] += 1
    return tuple(events)


def _read_lines(path: Path) -> list[str]:
    with prefix_errors(str(path)):
        return read_text(path, "latin1").splitlines()  # the parsed fields are ASCII
