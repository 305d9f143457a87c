"""`parafuse recognize`."""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from uuid import UUID, uuid4

from parafuse.annotations.discovery import AnnotationFinder
from parafuse.cli.audio_batch import AudioBatch, AudioFile, add_batch_options
from parafuse.errors import InputError
from parafuse.inference import writers
from parafuse.inference.recognizer import DETECTED, Recognizer
from parafuse.inference.results import Timeline
from parafuse.runtime.logging import get_logger
from parafuse.runtime.onnx_model import get_thread_count

logger = get_logger(__name__)

SUFFIXES = {"json": ".json", "csv": ".csv", "textgrid": ".TextGrid"}
MIN_FILES_PER_PROCESS = 50  # this many short clips take as long as starting a process


def run(arguments: list[str]) -> None:
    """Recognize the emotion of each input, and write the results in the chosen format."""
    options = _build_parser().parse_intermixed_args(arguments)
    if options.html and options.html.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html takes the name of an .html file to write, got {options.html}")
    recognizer = Recognizer.load(options.model, options.allow)
    batch = AudioBatch(options, SUFFIXES[options.format], options.format != "textgrid")
    if options.events == DETECTED:
        recognizer.require_detector()
    elif options.events:
        _attach_annotations(batch, Path(options.events), recognizer.annotation_options.encoding)
    batch.prepare_outputs([options.model], [options.html] if options.html else [])
    file_count, note_counts, page_results = len(batch.files), Counter[str](), []
    for index, (file, timeline) in enumerate(_recognize_batch(recognizer, batch, options)):
        with_header = index == 0 or bool(options.out)
        text = _format_timeline(file.path, timeline, recognizer, options.format, with_header)
        batch.write_output(file, text)
        note_counts.update(timeline.notes)
        if options.html:
            page_results.append((file.path, timeline))
    for note, count in note_counts.items():
        logger.info(note if file_count == 1 else f"For {count} of {file_count} files: {note}")
    if page_results:
        from parafuse.inference.html_report import write_page

        write_page(options.html, page_results, recognizer.labels)
        logger.info(f"The page is {options.html}")
    batch.finish()


def _attach_annotations(batch: AudioBatch, events_path: Path, encoding: str) -> None:
    """Set the `annotation_path` of the files of `batch`, from a file or a directory."""
    if not events_path.is_dir():
        if len(batch.files) > 1:
            raise InputError(f"{events_path}: for several recordings, --events must be a directory")
        batch.files = [replace(file, annotation_path=events_path) for file in batch.files]
        return
    finder = AnnotationFinder(encoding)

    def find_annotation(file: AudioFile) -> Path | None:
        return finder.find_annotation(file.path, events_path / file.relative_path.parent)

    batch.files = [replace(file, annotation_path=path) for file, path in batch.map(find_annotation)]
    first_audio_paths = dict[Path, Path]()
    for file in batch.files:
        if file.annotation_path:
            first = first_audio_paths.setdefault(file.annotation_path, file.path)
            if first.parent.resolve() != file.path.parent.resolve():
                raise InputError(
                    f"{file.annotation_path} is named after both {first} and {file.path}; give "
                    "their common parent directory, and the same subdirectories in --events"
                )


def _recognize_batch(
    recognizer: Recognizer, batch: AudioBatch, options: argparse.Namespace
) -> Iterator[tuple[AudioFile, Timeline]]:
    """Yield each file's timeline. Large batches use processes, as openSMILE is not thread-safe."""
    max_process_count = (
        1 if recognizer.is_multithreaded else len(batch.files) // MIN_FILES_PER_PROCESS
    )
    if max_process_count < 2 or get_thread_count() < 2:
        return batch.map(partial(_recognize_file, recognizer, options.timeline))
    function = partial(
        _recognize_in_worker, options.model, tuple(options.allow), uuid4(), options.timeline
    )
    return batch.map(function, min(max_process_count, get_thread_count()))


def _recognize_file(recognizer: Recognizer, as_timeline: bool, file: AudioFile) -> Timeline:
    if as_timeline:
        return recognizer.timeline(file.path, events=file.annotation_path)
    result = recognizer.recognize(file.path, events=file.annotation_path)
    return Timeline([result], result.events, result.end)


@lru_cache(1)
def _load_cached_recognizer(path: Path, allow: tuple[str, ...], run_id: UUID) -> Recognizer:
    """Load the model once for each `run_id`: a worker may outlive a run, and the file change."""
    return Recognizer.load(path, allow)


def _recognize_in_worker(
    path: Path, allow: tuple[str, ...], run_id: UUID, as_timeline: bool, file: AudioFile
) -> Timeline:
    return _recognize_file(_load_cached_recognizer(path, allow, run_id), as_timeline, file)


def _format_timeline(
    path: Path, timeline: Timeline, recognizer: Recognizer, format_name: str, with_header: bool
) -> str:
    if format_name == "json":
        return writers.format_json_lines(path, timeline)
    if format_name == "csv":
        header = writers.format_csv_header(recognizer.labels, recognizer.channels)
        return header * with_header + writers.format_csv_rows(path, timeline, recognizer.labels)
    return writers.format_textgrid(timeline)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "parafuse recognize", description="Predict the emotion of recordings with a trained model."
    )
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a model.parafuse, from fit or export")
    add_batch_options(parser, list(SUFFIXES))
    add(
        "--events",
        metavar="PATH",
        help="the recording's annotation file, or a directory with one named after each recording",
    )
    add("--timeline", action="store_true", help="split at pauses, and give each span an emotion")
    add("--html", type=Path, metavar="FILE", help="also write a page that plays the results")
    add("--allow", action="append", default=[], metavar="CLASS", help="import this class of yours")
    return parser
