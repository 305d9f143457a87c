"""`parafuse detect`."""

import argparse
import json
from pathlib import Path

from parafuse.annotations.formats import WRITERS
from parafuse.cli.audio_batch import AudioBatch, add_batch_options
from parafuse.detection.detector import Detection, Detector
from parafuse.io.tables import format_csv

SUFFIXES = {"json": ".json", "csv": ".csv", "textgrid": ".TextGrid", "audacity": ".txt"}


def run(arguments: list[str]) -> None:
    """Detect the events of each input, and write them in the chosen format."""
    options = _build_parser().parse_intermixed_args(arguments)
    batch = AudioBatch(options, SUFFIXES[options.format], options.format in ("json", "csv"))
    batch.prepare_outputs([options.detector] if options.detector else [])
    detector = Detector.load(options.detector)
    for index, (file, detection) in enumerate(batch.map(lambda file: detector.detect(file.path))):
        with_header = index == 0 or bool(options.out)
        batch.write_output(
            file, _format_detection(file.path, detection, options.format, with_header)
        )
    batch.finish()


def _format_detection(path: Path, detection: Detection, format_name: str, with_header: bool) -> str:
    events = [event.to_dict() for event in detection.events]
    if format_name == "json":
        return json.dumps({"path": str(path), "events": events}) + "\n"
    if format_name == "csv":
        rows = [(str(path), *event.values()) for event in events]
        return format_csv([("path", "start", "end", "kind")] * with_header + rows)
    return WRITERS[SUFFIXES[format_name].lower()](detection.events, detection.duration)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "parafuse detect", description="Find laughs, shouts, sighs and sobs, with their times."
    )
    add_batch_options(parser, list(SUFFIXES))
    parser.add_argument(
        "--detector", type=Path, metavar="FILE", help="a detector.safetensors of your own"
    )
    return parser
