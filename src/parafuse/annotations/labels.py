"""The result of every format's parser: labels on tiers, before any is selected as an event."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple


class Label(NamedTuple):
    """An annotated time span.

    Attributes:
        text: The annotator's text.
        location: Its position in the annotation file, for messages.
        get_span: Returns (start, end) in seconds, or raises an `InputError`. It is called only for
            events, so invalid times on a transcript are no error.
        file_key: The name or path of the audio file that it belongs to; empty if none is given.
        channel: The channel that it belongs to, as written; empty for all channels.
    """

    text: str
    location: str
    get_span: Callable[[], tuple[float, float]]
    file_key: str = ""
    channel: str = ""


@dataclass(frozen=True)
class Tier:
    """A list of labels. `name` is None in a format without tiers. Points have no duration."""

    name: str | None
    labels: list[Label]
    has_points: bool = False


@dataclass(frozen=True)
class Annotations:
    """The content of an annotation file.

    Attributes:
        tiers: Its labels.
        file_keys: The audio files that it names, including those without labels.
        unused_columns: Table columns whose values vary, and that might be file keys.
        first_channel: The number of the first channel, if the format defines it.
        lists_all_annotated: Whether a file that it does not name is unannotated. Otherwise such a
            file has no events.
    """

    tiers: list[Tier]
    file_keys: Collection[str] = ()
    unused_columns: Collection[str] = ()
    first_channel: int | None = None
    lists_all_annotated: bool = False
