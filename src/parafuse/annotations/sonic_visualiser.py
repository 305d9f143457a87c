"""Sonic Visualiser's layer files (.svl). `table` and `headerless` read its CSV exports."""

from functools import partial
from xml.etree.ElementTree import Element

from parafuse.annotations.labels import Label, Tier
from parafuse.errors import InputError
from parafuse.io.timestamps import parse_seconds


def read_svl(root: Element) -> list[Tier]:
    """Return a tier for each layer below `root`. Times are stored as sample counts."""
    datasets = {dataset.get("id"): dataset for dataset in root.iterfind("data/dataset")}
    tiers = []
    for model in root.iterfind("data/model"):
        if (dataset := datasets.pop(model.get("dataset"), None)) is not None:
            labels = [
                Label(p.get("label", "").strip(), f"point {n}", partial(_parse_span, p, model))
                for n, p in enumerate(dataset.iterfind("point"), start=1)
            ]
            tiers.append(Tier(None, labels))
    if not tiers:
        raise InputError("it has no Sonic Visualiser annotation layer")
    return tiers


def _parse_span(point: Element, model: Element) -> tuple[float, float]:
    if not (sample_rate := parse_seconds(model.get("sampleRate", ""), "sampleRate")):
        raise InputError("sampleRate is 0")
    start = parse_seconds(point.get("frame", ""), "frame")
    duration = parse_seconds(point.get("duration", "0"), "duration")
    return start / sample_rate, (start + duration) / sample_rate
