"""Selecting the labels that are events. The spoken word "laugh" on a transcript is not one."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from fnmatch import fnmatchcase

from parafuse.annotations.labels import Label, Tier
from parafuse.annotations.vocabulary import (
    Vocabulary,
    generate_inflections,
    is_marked,
    strip_markers,
)
from parafuse.errors import InputError, format_names, format_option
from parafuse.samples import normalize_name

EVENT_NAMES = re.compile(
    r"event|vocali[sz]ation|non.?(verbal|speech)|paraling|paralang|burst|\bnvv?s?\b|事件|副[语語]言"
)
TRANSCRIPT_NAMES = re.compile(
    r"word|phon|syll|transcri|translat|text|ortho|utter|sentence|phrase|gloss|lemma|token|\bnotes?\b"
    r"|comment|\b(ort|tx|ft|mau|wort)\b|文本|[转轉][写寫录錄]|[词詞字句]"
)
# Other labels that are common on event tiers, and so do not indicate a transcript.
OTHER_SOUNDS = (
    "sil silence silent sp spn pause speech noise other breath inhale exhale cough sniff sniffle "
    "gasp groan moan grunt yawn sneeze hum click smack filler music applause 咳嗽 呼吸 静音 其他"
)
NON_WORDS = {form for word in OTHER_SOUNDS.split() for form in (word, *generate_inflections(word))}
MAX_LISTED_LABELS = 20


class _Role(Enum):
    NAMED_EVENTS = auto()
    EVENTS = auto()
    TRANSCRIPT = auto()
    AMBIGUOUS = auto()


@dataclass
class IgnoredLabels:
    """The labels that were not selected as events.

    Attributes:
        unmapped: Counts of the labels on event tiers that name no kind.
        on_other_tiers: Counts of the labels on other tiers that name a kind.
        tiers: The names of those other tiers.
    """

    unmapped: Counter[str] = field(default_factory=Counter)
    on_other_tiers: Counter[str] = field(default_factory=Counter)
    tiers: set[str] = field(default_factory=set)

    def get_notes(self) -> list[str]:
        """Return one sentence for each attribute that is not empty."""
        lists = {
            "Event labels that name no kind, and are left out": _format_counts(self.unmapped),
            "Tiers that are not read for events": format_names(map(repr, self.tiers)),
            "Labels on those tiers that name a kind, and are left out": _format_counts(
                self.on_other_tiers
            ),
        }
        return [f"{title}: {items}." for title, items in lists.items() if items]


def select_event_labels(
    tiers: Sequence[Tier], patterns: Sequence[str], vocabulary: Vocabulary, ignored: IgnoredLabels
) -> list[tuple[Label, str]]:
    """Return the labels that are events, each with its kind.

    Args:
        tiers: All tiers of one annotation file.
        patterns: Patterns for the names of the event tiers; empty to detect those tiers.
        vocabulary: Maps labels to kinds.
        ignored: Receives the counts of the other labels.
    """
    used = (
        _match_tier_names(tiers, patterns) if patterns else _detect_event_tiers(tiers, vocabulary)
    )
    # A transcript's [laughter] is an event only if there is no event tier.
    use_marked_labels = not (patterns or any(used))
    events = []
    for tier, is_used in zip(tiers, used, strict=True):
        for label in tier.labels:
            kind = vocabulary.get_kind(label.text)
            if is_used or (use_marked_labels and is_marked(label.text)):
                if kind:
                    events.append((label, kind))
                else:
                    ignored.unmapped[label.text] += 1
                continue
            ignored.tiers.add(tier.name or "")
            if kind:
                ignored.on_other_tiers[label.text] += 1
    return events


def _match_tier_names(tiers: Sequence[Tier], patterns: Sequence[str]) -> list[bool]:
    """Return, for each of `tiers`, whether it is unnamed or matches a pattern in `patterns`."""
    normalized = [normalize_name(str(pattern)) for pattern in patterns]

    def matches_pattern(name: str) -> bool:
        return any(name == pattern or fnmatchcase(name, pattern) for pattern in normalized)

    used = [tier.name is None or matches_pattern(normalize_name(tier.name)) for tier in tiers]
    if not any(used):
        names = format_names(repr(tier.name) for tier in tiers) or "none"
        raise InputError(f"no tier is named {format_names(map(repr, patterns))}; it has {names}")
    return used


def _detect_event_tiers(tiers: Sequence[Tier], vocabulary: Vocabulary) -> list[bool]:
    """Return, for each of `tiers`, whether it holds events. Ambiguity is an `InputError`."""
    roles = [_classify_tier(tier, vocabulary) for tier in tiers]
    if _Role.AMBIGUOUS in roles and _Role.NAMED_EVENTS not in roles:
        tier = tiers[roles.index(_Role.AMBIGUOUS)]
        label = next(label for label in tier.labels if vocabulary.get_kind(label.text))
        cause = "is a point, with no duration" if tier.has_points else "may be a spoken word"
        raise InputError(
            f"{label.location}: {label.text!r} {cause}; name the tiers that hold events, as in "
            f"{format_option('data.tiers', [tier.name])}"
        )
    return [role in (_Role.NAMED_EVENTS, _Role.EVENTS) for role in roles]


def _classify_tier(tier: Tier, vocabulary: Vocabulary) -> _Role:
    if tier.name is None:
        return _Role.NAMED_EVENTS
    name = normalize_name(tier.name).replace("_", " ")
    sounds = [label.text for label in tier.labels if vocabulary.get_kind(label.text)]
    if tier.has_points:
        return _Role.AMBIGUOUS if sounds else _Role.TRANSCRIPT
    has_transcript_name = TRANSCRIPT_NAMES.search(name)
    if not has_transcript_name and _is_named_for_events(name, vocabulary):
        return _Role.NAMED_EVENTS
    word_count = sum(_is_word(label.text, vocabulary) for label in tier.labels)
    may_be_spoken = not all(map(is_marked, sounds))
    if has_transcript_name:
        return _Role.AMBIGUOUS if may_be_spoken and not word_count else _Role.TRANSCRIPT
    if tier.labels and 2 * word_count < len(tier.labels) and (sounds or not word_count):
        return _Role.EVENTS
    return _Role.AMBIGUOUS if may_be_spoken else _Role.TRANSCRIPT


def is_tier_name(name: str) -> bool:
    """Return whether `name` is a usual name for an event tier or a transcript tier."""
    normalized = normalize_name(name).replace("_", " ")
    return bool(EVENT_NAMES.search(normalized) or TRANSCRIPT_NAMES.search(normalized))


def _is_named_for_events(name: str, vocabulary: Vocabulary) -> bool:
    return bool(EVENT_NAMES.search(name)) or any(map(vocabulary.get_kind, re.split(r"\W+", name)))


def _is_word(text: str, vocabulary: Vocabulary) -> bool:
    return not (vocabulary.get_kind(text) or strip_markers(text) in NON_WORDS or is_marked(text))


def _format_counts(counts: Counter[str]) -> str:
    listed = [f"{text[:40]!r} ({count})" for text, count in counts.most_common(MAX_LISTED_LABELS)]
    remainder = len(counts) - len(listed)
    return ", ".join(listed) + (f" and {remainder} more" if remainder else "")
