"""ELAN's annotation format, EAF."""

import re
import unicodedata
from collections import Counter
from functools import partial
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from parafuse.annotations.labels import Label, Tier
from parafuse.errors import InputError, format_names

MAX_REFERENCE_DEPTH = 50
MILLISECONDS = re.compile(r"\s*-?[0-9]{1,15}\s*")


def read_eaf(root: Element, audio: Path | None) -> list[Tier]:
    """Return the tiers below `root`, shifted by the TIME_ORIGIN of the medium that is `audio`."""
    if root.tag != "ANNOTATION_DOCUMENT":
        raise InputError("not an ELAN file: it has no ANNOTATION_DOCUMENT")
    for header in root.iterfind("HEADER"):
        if (units := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
            raise InputError(f"its times are in {units}, and must be in milliseconds")
    times = _TimeResolver(root, _find_origin(root.findall("HEADER/MEDIA_DESCRIPTOR"), audio))
    return [_read_tier(tier, times) for tier in root.iterfind("TIER")]


def _read_tier(tier: Element, times: _TimeResolver) -> Tier:
    name, labels = tier.get("TIER_ID", ""), []
    for annotation in tier.iterfind("ANNOTATION/*"):
        location = f"tier {name[:40]!r}, annotation {annotation.get('ANNOTATION_ID')}"
        text = annotation.findtext("ANNOTATION_VALUE", "").strip()
        labels.append(Label(text, location, partial(times.get_span, annotation)))
    return Tier(name, labels)


def _find_origin(media: list[Element], audio: Path | None) -> int:
    """Return the position of the annotations' time 0 in `audio`, in milliseconds."""
    name = _normalize_file_name(audio.name if audio else "")
    same_name = [medium for medium in media if name in _get_file_names(medium)]
    same_stem = [m for m in media if name.stem in {other.stem for other in _get_file_names(m)}]
    audio_media = [medium for medium in media if medium.get("MIME_TYPE", "").startswith("audio")]
    candidates = (
        same_name or [m for m in same_stem if m in audio_media] or same_stem or audio_media or media
    )
    origins = {_parse_milliseconds(m.get("TIME_ORIGIN", "0"), "TIME_ORIGIN") for m in candidates}
    if len(origins) > 1:
        names = format_names(str(name) for medium in candidates for name in _get_file_names(medium))
        raise InputError(f"its media differ in TIME_ORIGIN, and the audio is not one of {names}")
    return origins.pop() if origins else 0


def _get_file_names(medium: Element) -> set[PureWindowsPath]:
    urls = filter(None, (medium.get("MEDIA_URL"), medium.get("RELATIVE_MEDIA_URL")))
    return {_normalize_file_name(unquote(url)) for url in urls}


def _normalize_file_name(path: str) -> PureWindowsPath:
    """Return the last component of `path` in lower case and NFC, for either separator."""
    return PureWindowsPath(PureWindowsPath(unicodedata.normalize("NFC", path).lower()).name)


def _parse_milliseconds(text: str, name: str) -> int:
    if not MILLISECONDS.fullmatch(text):
        raise InputError(f"{name} is {text[:40]!r}, which is not a time in milliseconds")
    return int(text)


class _TimeResolver:
    """Resolves annotations to times. `origin` is added to each, in milliseconds."""

    def __init__(self, root: Element, origin: int) -> None:
        self._origin = origin
        slots = root.iterfind("TIME_ORDER/TIME_SLOT")
        self._slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in slots}
        annotations = root.findall("TIER/ANNOTATION/*")
        self._by_id = {annotation.get("ANNOTATION_ID"): annotation for annotation in annotations}
        self._subdivisions: set[Element] = set()
        for tier in root.iterfind("TIER"):
            children = tier.findall("ANNOTATION/REF_ANNOTATION")
            child_counts = Counter(child.get("ANNOTATION_REF") for child in children)
            self._subdivisions.update(
                c for c in children if child_counts[c.get("ANNOTATION_REF")] > 1
            )

    def get_span(self, annotation: Element) -> tuple[float, float]:
        """Return (start, end) in seconds. A reference annotation has the times of its parent."""
        for _ in range(MAX_REFERENCE_DEPTH):
            if annotation in self._subdivisions:
                raise InputError("it is a subdivision of its parent, and has no times of its own")
            if annotation.tag != "REF_ANNOTATION":
                return self._get_time(annotation, 1), self._get_time(annotation, 2)
            if (parent := self._by_id.get(annotation.get("ANNOTATION_REF"))) is None:
                break
            annotation = parent
        raise InputError("its parents lead to no annotation with times")

    def _get_time(self, annotation: Element, side: int) -> float:
        slot = annotation.get(f"TIME_SLOT_REF{side}")
        if (value := self._slots.get(slot)) is None:
            raise InputError(f"its time slot {slot} has no time; align it in ELAN")
        return (_parse_milliseconds(value, f"the time slot {slot}") + self._origin) / 1000
