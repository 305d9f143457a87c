"""Normalizing emotions, speakers, groups, folds and splits, and applying the emotion map."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from parafuse.errors import InputError, format_names, format_option
from parafuse.io.tables.columns import split_heading
from parafuse.samples import Corpus, Sample, normalize_name

SPLIT_NAMES = {
    "train": "train", "training": "train", "test": "test", "testing": "test", "val": "val",
    "valid": "val", "validation": "val", "dev": "val", "devel": "val", "development": "val",
}  # fmt: skip
SPLIT_VALUE = re.compile(r"([a-z]+?)[ _-]?(?:set|data)?[ _-]?\d{0,2}")  # Test1, train_set

# Used only to tell emotions from speakers in a path. Any text is valid as an emotion.
EMOTION_WORD = re.compile(
    r"(ang|hap|neu|fea|dis|sur|exc|fru|bor|oth|pos|neg|sad|mad|joy|shy|love|awe|pain|cry|other"
    r"|none|normal|pride|proud|shame|relief|interest|guilt|glad|upset|tired|sleepy|sleepiness)s?"
    r"|(anger|angry|happ[iy]|sadn|joyf|neutr|fear|afraid|scare|disgus|surpri|calm|bored|excit|frustr"
    r"|contempt|amus|anxi|annoy|confus|stress|depress|disappoint|sarcas|irritat|pleas|relax|panic"
    r"|despair|elat|nervous|worr|satisf|cheer|positiv|negativ|unhapp|arous|valence|laugh"
    r"|wut|ärger|freude|trauer|traurig|angst|ekel|langeweile|colère|joie|triste|peur|dégoût|alegr"
    r"|miedo|enojo|sorpres|rabbia|gioia|paura|felice|felicidad|feliz|raiva)\w*"
    r"|\w*(怒|喜|悲|哀|恐|惊|驚|厌|厭|生气|生氣|高兴|高興|开心|開心|快乐|快樂|伤心|傷心|难过|難過|害怕"
    r"|中性|中立|平静|平靜)\w*"
)
NUMBER = r"[-+]?(?:\d{1,15}(?:[.,]\d+)?|[.,]\d+)(?:e[-+]?\d{1,2})?"
RATING_RANGE = re.compile(rf"({NUMBER})\.\.({NUMBER})")
RATING_HEADING = re.compile(
    r"arous|valen|domina|activation|intensity|rating|score|\bemo ?(act|val|dom)\b"
)
MAX_RATING_LEVELS = 3  # integers under a RATING_HEADING that count as classes: low, medium, high
MAX_CLASS_CODES = 50  # integers under any other heading that count as classes


def normalize_spellings(samples: Sequence[Sample]) -> list[Sample]:
    """Give the emotions, speakers and groups of `samples` their most frequent spellings."""
    emotions = _select_spellings((sample.emotion for sample in samples), _normalize_emotion)
    speakers = _select_spellings((sample.speaker for sample in samples), normalize_name)
    groups = _select_spellings((sample.group for sample in samples), normalize_name)
    return [
        replace(s, emotion=emotions[s.emotion], speaker=speakers[s.speaker], group=groups[s.group])
        for s in samples
    ]


def merge_linked_groups(corpus: Corpus) -> Corpus:
    """Merge groups that share a speaker, so that a split by group also separates speakers."""
    parents = {sample.group: sample.group for sample in corpus.samples}

    def find_root(group: str) -> str:
        while parents[group] != group:
            parents[group] = group = parents[parents[group]]
        return group

    first_groups: dict[str, str] = {}
    for sample in corpus.samples:
        if sample.group and sample.speaker:
            first_group = first_groups.setdefault(sample.speaker, sample.group)
            root, other_root = sorted(map(find_root, (first_group, sample.group)))
            parents[other_root] = root
    merged = [f"{group} into {root}" for group in parents if (root := find_root(group)) != group]
    if not merged:
        return corpus
    samples = [replace(sample, group=find_root(sample.group)) for sample in corpus.samples]
    note = f"Groups that share a speaker are merged: {format_names(merged)}."
    return replace(corpus, samples=samples, notes=[*corpus.notes, note])


def map_emotions(corpus: Corpus, emotion_map: Mapping[str, str | int | None]) -> Corpus:
    """Rename and drop the emotions of `corpus`.

    `emotion_map` overrides `corpus.default_emotion_map`, and None drops an emotion's samples.
    A key `LOW..HIGH` matches the ratings with LOW <= rating < HIGH, and also HIGH unless another
    range starts there.

    Raises:
        InputError: Two ranges overlap.
    """
    new_names = {
        _normalize_emotion(str(old)): "" if new is None else str(new).strip()
        for old, new in [*corpus.default_emotion_map.items(), *emotion_map.items()]
    }
    bins = _assign_bins({sample.emotion for sample in corpus.samples}, map(str, emotion_map))
    counts = Counter(bins[sample.emotion] for sample in corpus.samples if sample.emotion)
    mapped = {old: new_names.get(_normalize_emotion(old), old) for old in counts} | {"": ""}
    samples = [
        replace(sample, emotion=new)
        for sample in corpus.samples
        if (new := mapped[bins[sample.emotion]]) or not sample.emotion
    ]
    changes = {
        "renamed": [f"{old} to {new}" for old, new in mapped.items() if new not in ("", old)],
        "dropped": [f"{old} ({count})" for old, count in counts.items() if not mapped[old]],
    }
    notes = [
        f"Emotions {verb}: {format_names(items, 30)}." for verb, items in changes.items() if items
    ]
    return replace(
        corpus,
        samples=normalize_spellings(samples),
        notes=corpus.notes + notes,
        original_emotions=list(counts),
    )


def check_categorical(
    emotions: Iterable[str], emotion_map: Mapping[str, str | int | None], heading: str
) -> None:
    """Raise `InputError` if the `emotions` that `emotion_map` does not name are numeric ratings.

    Args:
        emotions: The corpus's emotions before the map.
        emotion_map: A number that it names is a class by the user's decision.
        heading: The manifest's heading of the emotion column, if the column map gives it.
    """
    keys = {_normalize_emotion(str(key)) for key in emotion_map}
    numbers = {_parse_number(name) for name in emotions if _normalize_emotion(name) not in keys}
    ratings = sorted(number for number in numbers if number is not None)
    is_rating_heading = RATING_HEADING.search(split_heading(heading)[0])
    max_count = MAX_RATING_LEVELS if is_rating_heading else MAX_CLASS_CODES
    if len(ratings) <= max_count and all(rating.is_integer() for rating in ratings):
        return
    low, high = math.floor(ratings[0]), math.ceil(ratings[-1])
    bounds = [f"{round(low + (high - low) * step / 3, 2):g}" for step in range(4)]
    ranges = map("..".join, pairwise(bounds))
    example = dict(zip(ranges, ("low", "medium", "high"), strict=True))
    raise InputError(
        f"the emotions are ratings, not classes: {len(ratings)} values from {ratings[0]:g} to "
        f"{ratings[-1]:g}. Bin them, as in {format_option('data.emotions', example)}, or map "
        "each value that is a class to a name"
    )


def find_emotion_words(text: str) -> list[str]:
    """Return the words in `text` that commonly name an emotion, in lower case."""
    return [word for word in split_words(text) if EMOTION_WORD.fullmatch(word)]


def are_emotion_names(names: Iterable[str]) -> bool:
    """Return whether more than half of the distinct `names` contain a common emotion word."""
    distinct = set(map(normalize_name, names))
    return 2 * sum(bool(find_emotion_words(name)) for name in distinct) > len(distinct)


def split_words(text: str) -> list[str]:
    """Return the runs of letters and the runs of digits in `text`, in lower case."""
    return re.findall(r"[^\W\d_]+|\d+", normalize_name(text))


def normalize_fold_name(value: str | int | None) -> str:
    """Return one name for `01`, `1` and `1.0`, which spreadsheets and YAML do not keep apart."""
    text = "" if value is None else str(value)
    digits = text.removesuffix(".0")
    return str(int(digits)) if digits.isdecimal() and len(digits) < 20 else text.casefold()


def find_split_name(value: str) -> str:
    """Return `train`, `val` or `test` for a `value` such as `Development` or `Test1`, else ''."""
    match = SPLIT_VALUE.fullmatch(normalize_name(value[:30]))
    return SPLIT_NAMES.get(match[1], "") if match else ""


def normalize_split_name(value: str) -> str:
    """Return `find_split_name(value)`, or raise `InputError` if `value` names no split."""
    if not (split := find_split_name(value)):
        raise InputError(f"split is {value!r}, not one of train, val, test")
    return split


def _select_spellings(names: Iterable[str], normalize: Callable[[str], str]) -> dict[str, str]:
    """Map each of `names` to the most frequent name with the same normalized form."""
    counts = Counter(names)
    spellings = {normalize(name): name for name in sorted(counts, key=lambda n: (counts[n], n))}
    return {name: spellings[normalize(name)] for name in counts}


def _normalize_emotion(emotion: str) -> str:
    """Return `normalize_name(emotion)`, with a class code such as `1.0` as `1`."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", normalize_name(emotion))


def _parse_number(text: str) -> float | None:
    normalized = normalize_name(text)
    return float(normalized.replace(",", ".")) if re.fullmatch(NUMBER, normalized) else None


def _assign_bins(emotions: Iterable[str], keys: Iterable[str]) -> dict[str, str]:
    """Map each of `emotions` to the `LOW..HIGH` key that contains it, or to itself."""
    ranges = sorted(
        (float(match[1].replace(",", ".")), float(match[2].replace(",", ".")), key)
        for key in keys
        if (match := RATING_RANGE.fullmatch(key))
    )
    for (_, high, key), (low, _, next_key) in pairwise(ranges):
        if low < high:
            raise InputError(f"the ranges {key} and {next_key} of the emotion map overlap")
    bins = {}
    for emotion in emotions:
        rating = _parse_number(emotion)
        matches = [key for low, high, key in ranges if rating is not None and low <= rating <= high]
        bins[emotion] = matches[-1] if matches else emotion
    return bins
