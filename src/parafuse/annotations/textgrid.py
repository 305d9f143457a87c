"""Praat's TextGrid, in its long and short text formats.

Praat reads only free-standing numbers, quoted strings and <flags>, and treats the rest as comments,
so one parser handles both formats.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from parafuse.annotations.labels import Label, Tier
from parafuse.errors import InputError
from parafuse.io.timestamps import parse_seconds
from parafuse.samples import Event

TOKEN = re.compile(
    r"""(?P<text>"(?:[^"]++|"")*+")|(?P<unclosed>")|![^\r\n]*+|\[[ \d]{0,20}\]"""
    r"""|(?P<flag><\w++>)|(?P<number>[-+.\d][^\s"!]*+)|[^\s"=!]++"""
)
TIER_NAME = "events"


def is_textgrid(text: str) -> bool:
    """Return whether `text` starts like one of Praat's text files."""
    return '"ooTextFile' in text[:100]


def read_textgrid(text: str) -> list[Tier]:
    """Return the tiers of `text`, without their empty intervals."""
    tokens = _Tokenizer(text)
    if not text.strip():
        raise InputError("the file is empty")
    if not (
        re.match(r'\s*(File type\s*=\s*)?"ooTextFile', text)
        and tokens.read_object_class() == "TextGrid"
    ):
        raise InputError('not a TextGrid as Praat writes one with "Save as text file"')
    tokens.skip_times()
    tiers = [
        _read_tier(tokens)
        for _ in range(tokens.read_count() if tokens.read_flag() == "<exists>" else 0)
    ]
    tokens.expect_end()
    return tiers


def format_textgrid(events: Sequence[Event], duration: float) -> str:
    """Return a TextGrid of `duration` seconds with `events` on the tier `TIER_NAME`."""
    return format_tiers({TIER_NAME: events}, duration)


def format_tiers(tiers: Mapping[str, Sequence[Event]], duration: float) -> str:
    """Return `tiers` as a long-format TextGrid of position least `duration` seconds.

    The intervals of a tier cannot overlap, so overlapping events go to additional, numbered tiers.
    """
    duration = max([duration, *(event.end for events in tiers.values() for event in events)])
    layers = {
        f"{name} {number}" if number > 1 else name: layer
        for name, events in tiers.items()
        for number, layer in enumerate(_split_overlaps(events), start=1)
    }
    domain = ["xmin = 0", f"xmax = {duration}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *domain]
    lines += ["tiers? <exists>", f"size = {len(layers)}", "item []:"]
    for number, (name, layer) in enumerate(layers.items(), start=1):
        intervals = list(_fill_gaps(layer, duration))
        tier = ['class = "IntervalTier"', f'name = "{name}"', *domain]
        tier.append(f"intervals: size = {len(intervals)}")
        for index, event in enumerate(intervals, start=1):
            text = event.kind.replace('"', '""')
            fields = f"xmin = {event.start}", f"xmax = {event.end}", f'text = "{text}"'
            tier += [f"intervals [{index}]:", *_indent_lines(fields)]
        lines += _indent_lines([f"item [{number}]:", *_indent_lines(tier)])
    return "\n".join(lines) + "\n"


class _Tokenizer:
    """Reads the values of a TextGrid in sequence."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = (token for token in TOKEN.finditer(text) if token.lastgroup)

    def read_object_class(self) -> str:
        self.read_text()
        return self.read_text()

    def read_text(self) -> str:
        return self._read_token("text")[0][1:-1].replace('""', '"')

    def read_number(self) -> str:
        return self._read_token("number")[0]

    def read_flag(self) -> str:
        return self._read_token("flag")[0]

    def skip_times(self) -> None:
        self.read_number()
        self.read_number()

    def read_count(self) -> int:
        token = self._read_token("number")
        if not re.fullmatch(r"[0-9]{1,9}", token[0]):
            raise self._create_error(token, "is not a count")
        return int(token[0])

    def expect_end(self) -> None:
        if token := next(self._tokens, None):
            raise self._create_error(token, "comes after the last interval that the file declares")

    def _read_token(self, expected: str) -> re.Match[str]:
        token = next(self._tokens, None)
        if token is None or token.lastgroup == "unclosed":
            raise InputError("the file ends early: it declares more than it holds")
        if token.lastgroup != expected:
            raise self._create_error(
                token, f"is not the expected {expected}; check sizes and quotes"
            )
        return token

    def _create_error(self, token: re.Match[str], cause: str) -> InputError:
        line = len(self._text[: token.start() + 1].splitlines())
        return InputError(f"line {line}: {token[0][:40]!r} {cause}")


def _read_tier(tokens: _Tokenizer) -> Tier:
    tier_class, name = tokens.read_text(), tokens.read_text()
    if tier_class not in ("IntervalTier", "TextTier"):
        raise InputError(f"tier {name[:40]!r} has the unknown class {tier_class[:40]!r}")
    has_points, labels = tier_class == "TextTier", []
    tokens.skip_times()
    for number in range(1, tokens.read_count() + 1):
        start = tokens.read_number()
        end = start if has_points else tokens.read_number()
        if text := tokens.read_text().strip():
            location = f"tier {name[:40]!r}, {'point' if has_points else 'interval'} {number}"
            labels.append(Label(text, location, partial(_parse_span, start, end)))
    return Tier(name, labels, has_points)


def _parse_span(start: str, end: str) -> tuple[float, float]:
    return parse_seconds(start, "xmin"), parse_seconds(end, "xmax")


def _split_overlaps(events: Sequence[Event]) -> list[list[Event]]:
    """Partition `events` into as few sorted lists without overlaps as possible."""
    layers: list[list[Event]] = [[]]
    for event in sorted(events):
        free = next((layer for layer in layers if not layer or layer[-1].end <= event.start), None)
        if free is None:
            layers.append(free := [])
        free.append(event)
    return layers


def _fill_gaps(layer: list[Event], duration: float) -> Iterator[Event]:
    """Yield the events of `layer`, and empty intervals so that they cover 0 to `duration`."""
    position = 0.0
    for event in layer:
        if event.start > position:
            yield Event(position, event.start, "")
        yield event
        position = event.end
    if position < duration:
        yield Event(position, duration, "")


def _indent_lines(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]
