"""The NTHU-NTUA Chinese interactive multimodal emotion corpus, NNIME (Chou et al. 2017)."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.published import find_clips
from parafuse.errors import ErrorCollector, InputError, format_names, prefix_errors
from parafuse.io.filesystem import list_files
from parafuse.io.tables import Columns, Row, read_table
from parafuse.samples import Clip, Corpus, Sample, normalize_name

SCENES = {
    "angry": "anger", "frustration": "frustration", "happy": "happiness",
    "neutral": "neutral", "sad": "sadness", "surprise": "surprise",
}  # fmt: skip
FILE_NAME = re.compile(
    rf"(?P<scene>{'|'.join(SCENES)})_(?P<team>\d\d)_(?P<side>[AB])_(?P<index>\d{{1,6}})", re.I
)
SHEET_NAME = "emotion.xlsx"
# The paper counts 114 shouts, and the sheet has 116 of Others. Its other totals match by name.
KINDS = {"speech": None, "laugh": "laugh", "sigh": "sigh", "sobbing": "sob", "others": "shout"}
AUDIENCE = "audien_laugh"
GROUPS = {"04": "04+22", "22": "04+22"}  # 04B and 22A are one person
RATERS = [f"e{number}" for number in range(1, 7)]
RATINGS = {
    "anger": "angry 生氣 生气 憤怒 愤怒", "frustration": "frustrated 挫折 沮喪 沮丧",
    "happiness": "happy joy 快樂 快乐 喜樂 喜乐 開心 开心 高興 高兴", "neutral": "中性",
    "sadness": "sad 傷心 伤心 難過 难过 悲傷 悲伤", "surprise": "surprised 驚訝 惊讶",
}  # fmt: skip
EMOTION_BY_RATING = {word: emotion for emotion, words in RATINGS.items() for word in words.split()}
NO_AGREEMENT = "no agreement"
SHOUT_NOTE = "NNIME's type Others is read as shout, and its audience's laughter is left out."


@dataclass(frozen=True)
class _Turn:
    """One clip of a dialogue. Both sides share one sequence of `index` values."""

    name: str
    dialogue: str
    side: str
    index: int
    clip: Clip
    row: Row

    def build_sample(self, sample_id: str, turns: list[_Turn], emotion: str) -> Sample:
        team = self.dialogue.partition("_")[2]
        clips = tuple(turn.clip for turn in sorted(turns, key=lambda t: (t.index, t.side)))
        return Sample(sample_id, clips, emotion, speaker=GROUPS.get(team, team))


def read_nnime_dialogues(directory: Path, errors: ErrorCollector, options: CorpusOptions) -> Corpus:
    """Return one sample a dialogue, labelled by its scene as in the paper. Teams are speakers."""
    dialogues, notes = _read_dialogues(directory, errors)
    samples = [
        turns[0].build_sample(name, turns, SCENES[name.partition("_")[0]])
        for name, turns in dialogues.items()
    ]
    return Corpus(samples, notes)


def read_nnime_utterances(
    directory: Path, errors: ErrorCollector, options: CorpusOptions
) -> Corpus:
    """Return each speech clip with its side's nearest vocalisations, labelled by the raters."""
    dialogues, notes = _read_dialogues(directory, errors)
    samples = []
    for turns in dialogues.values():
        speech = [turn for turn in turns if not turn.clip.kind]
        members = {turn.name: [turn] for turn in speech}
        for vocalisation in (turn for turn in turns if turn.clip.kind):
            if same_side := [turn for turn in speech if turn.side == vocalisation.side]:
                nearest = min(same_side, key=lambda t: (abs(t.index - vocalisation.index), t.index))
                members[nearest.name].append(vocalisation)
        samples += [
            t.build_sample(t.name, members[t.name], _select_majority_emotion(t.row)) for t in speech
        ]
    return Corpus(samples, notes, {s.emotion: None for s in samples if s.emotion not in RATINGS})


def _read_dialogues(
    directory: Path, errors: ErrorCollector
) -> tuple[dict[str, list[_Turn]], list[str]]:
    """Return the turns of each dialogue, and notes.

    A dialogue with an invalid row is left out, since its event proportions would be wrong.
    """
    audio = {p.stem.lower(): p for p, _ in find_clips(directory, FILE_NAME, "angry_01_A_002.wav")}
    sheet, rows = _read_sheet(directory)
    dialogues, invalid_dialogues, listed_names = defaultdict(list), set(), set()
    for row in rows:
        origin, stem = f"{sheet}: row {row.number}", re.sub(r"(?i)\.wav$", "", row["name"])
        with errors.collect(origin):
            if not (name := FILE_NAME.fullmatch(stem)):
                raise InputError(f"{stem!r} is not a name like angry_01_A_002")
            dialogue = f"{name['scene'].lower()}_{name['team']}"
            clip_type = normalize_name(row["type"])
            if stem.lower() in listed_names or clip_type not in (*KINDS, AUDIENCE):
                invalid_dialogues.add(dialogue)
                raise InputError(f"{stem} is listed twice, or has an unknown Type: {row['type']!r}")
            listed_names.add(stem.lower())
            if clip_type != AUDIENCE:
                path = audio.get(stem.lower(), directory / f"{stem}.wav")
                clip = Clip(path, events=(), kind=KINDS[clip_type], origin=origin)
                turn = _Turn(stem, dialogue, name["side"].upper(), int(name["index"]), clip, row)
                dialogues[dialogue].append(turn)
    notes = [SHOUT_NOTE]
    if unlisted := [path.name for stem, path in audio.items() if stem not in listed_names]:
        notes.append(
            f"Clips that {sheet.name} does not list are left out: {format_names(unlisted)}."
        )
    return {name: dialogues[name] for name in sorted(dialogues.keys() - invalid_dialogues)}, notes


def _read_sheet(directory: Path) -> tuple[Path, list[Row]]:
    """Return the path and rows of Emotion.xlsx, preferring the original to its translation."""
    if not (sheets := [path for path in list_files(directory) if path.name.lower() == SHEET_NAME]):
        raise InputError(f"{directory}: no Emotion.xlsx below it, which gives each clip's type")
    sheet = min(sheets, key=lambda path: "chinese" not in path.parent.name.lower())
    with prefix_errors(str(sheet)):
        return sheet, read_table(sheet, Columns(("name", "type")), "utf-8")


def _select_majority_emotion(row: Row) -> str:
    """Return the emotion with the most votes in `row`. A rater may vote for several emotions."""
    votes: Counter[str] = Counter()
    for rater in RATERS:
        words = filter(None, map(str.strip, re.split(r"[:;,、/]", normalize_name(row[rater]))))
        votes.update({EMOTION_BY_RATING.get(word, word) for word in words})
    winners = [emotion for emotion, count in votes.items() if count == max(votes.values())]
    return winners[0] if len(winners) == 1 else NO_AGREEMENT
