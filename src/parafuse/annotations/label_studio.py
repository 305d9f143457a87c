"""Label Studio's exports of audio regions: JSON, JSON-MIN and CSV."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote

from parafuse.annotations.file_keys import has_file_suffix
from parafuse.annotations.labels import Annotations, Label, Tier
from parafuse.errors import InputError
from parafuse.io.timestamps import parse_seconds

EXPORT_KEY = re.compile(r'"(annotation_id|completed_by|from_name|file_upload|was_cancelled)"\s*:')
CSV_HEADER = re.compile(r"(?=[^\n]*\bannotation_id\b)(?=[^\n]*\blead_time\b)")
UPLOAD_PREFIX = re.compile(r"^(.*/)?upload/\d+/([0-9a-f]{8}-)?|^[0-9a-f]{8}-(?![0-9a-f]{4}-)")
LOCAL_FILES_PREFIX = re.compile(r"^.*/local-files/\?d=")
LABEL_KEYS = ("labels", "choices")


class _Region(NamedTuple):
    start: str
    end: str
    text: str
    channel: str


class _Annotation(NamedTuple):
    file_key: str
    task_id: object
    regions: list[_Region]
    is_ground_truth: bool = False


def is_label_studio(text: str) -> bool:
    """Return whether `text` starts like one of Label Studio's exports."""
    if text.lstrip().startswith(("[", "{")):
        return bool(EXPORT_KEY.search(text))
    return bool(CSV_HEADER.match(text[:10_000]))


def read_label_studio(text: str) -> Annotations:
    """Parse the export in `text`. Predictions and cancelled annotations are not read."""
    annotations_by_file = defaultdict(list)
    try:
        for task in _parse_tasks(text):
            for annotation in _iterate_annotations(task):
                annotations_by_file[annotation.file_key].append(annotation)
    except (json.JSONDecodeError, csv.Error, RecursionError) as error:
        raise InputError(f"the export is incomplete or damaged ({error})") from None
    except AttributeError, KeyError, TypeError, ValueError:
        raise InputError("not a Label Studio export of audio regions") from None
    if not annotations_by_file:
        raise InputError("it has no annotated Label Studio task")
    labels = [label for group in annotations_by_file.values() for label in _create_labels(group)]
    return Annotations(
        [Tier(None, labels)], [*annotations_by_file], first_channel=0, lists_all_annotated=True
    )


def parse_task_url(url: str) -> str:
    """Return the original path of the file at `url`, without Label Studio's storage prefixes."""
    return UPLOAD_PREFIX.sub("", unquote(LOCAL_FILES_PREFIX.sub("", url).partition("?")[0]))


def is_region_list(cell: str) -> bool:
    """Return whether `cell`, from a CSV or JSON-MIN export, is a list of labelled regions."""
    return cell.startswith("[{") and all(f'"{key}"' in cell for key in ("start", "end", "labels"))


def _parse_tasks(text: str) -> list[Any]:
    if text.lstrip().startswith(("[", "{")) or not CSV_HEADER.match(text[:10_000]):
        tasks = json.loads(text)
        return tasks if isinstance(tasks, list) else [tasks]
    return [
        {name: json.loads(cell) if cell.startswith("[{") else cell for name, cell in row.items()}
        for row in csv.DictReader(io.StringIO(text, newline=""))
    ]


def _iterate_annotations(task: dict[str, Any]) -> Iterator[_Annotation]:
    if "result" in task:  # cloud storage has one file for each annotation
        task = {**task["task"], "annotations": [task]}
    if isinstance(task.get("data"), dict):
        file_key = _find_file_key(task["data"])
        for annotation in task.get("annotations", task.get("completions", ())):
            if not annotation.get("was_cancelled"):
                regions = _find_regions([result.get("value") for result in annotation["result"]])
                is_ground_truth = bool(annotation.get("ground_truth"))
                yield _Annotation(file_key, task.get("id"), regions, is_ground_truth)
    else:  # JSON-MIN and CSV have one flat record for each annotation
        file_key = _find_file_key(task)
        values = [item for value in task.values() if isinstance(value, list) for item in value]
        if (regions := _find_regions(values)) or task.get("annotation_id"):
            yield _Annotation(file_key, task.get("id"), regions)


def _find_file_key(data: dict[str, Any]) -> str:
    """Return the audio's path from a task's `data`, without what Label Studio adds to it."""
    paths = {name: parse_task_url(url) for name, url in data.items() if isinstance(url, str)}
    path = paths.get("audio") or next(filter(has_file_suffix, paths.values()), None)
    if not path:
        raise ValueError
    return path


def _find_regions(values: list[Any]) -> list[_Region]:
    return [
        _Region(str(value["start"]), str(value["end"]), str(text), str(value.get("channel") or 0))
        for value in values
        if isinstance(value, dict) and "start" in value
        for text in _get_texts(value)
    ]


def _get_texts(value: dict[str, Any]) -> list[Any]:
    """Return a region's labels, and the most specific node of each of its taxonomy paths."""
    texts = [text for key in LABEL_KEYS for text in _convert_to_list(value.get(key, []))]
    return texts + [path[-1] for path in value.get("taxonomy", ()) if path]


def _convert_to_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _create_labels(annotations: list[_Annotation]) -> list[Label]:
    """Return the labels of one audio file, from all of its `annotations`."""
    annotations = [a for a in annotations if a.is_ground_truth] or annotations
    is_disputed = len({frozenset(annotation.regions) for annotation in annotations}) > 1
    # Every region is on channel 0 unless the project shows the channels separately.
    has_channels = any(region.channel != "0" for a in annotations for region in a.regions)
    return [
        Label(
            region.text,
            f"task {annotation.task_id}",
            _reject_disputed_span if is_disputed else partial(_parse_span, region),
            annotation.file_key,
            region.channel if has_channels else "",
        )
        for annotation in annotations
        for region in annotation.regions
    ]


def _parse_span(region: _Region) -> tuple[float, float]:
    return parse_seconds(region.start, "start"), parse_seconds(region.end, "end")


def _reject_disputed_span() -> tuple[float, float]:
    raise InputError(
        "its audio has several annotations that differ; mark one as the ground truth in "
        "Label Studio, or export one annotator's work"
    )
