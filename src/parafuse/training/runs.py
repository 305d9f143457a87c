"""Run directories: creating one, and finding its checkpoint."""

import copy
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

from parafuse.errors import InputError, format_names, format_option

LOG_DIRECTORY_NAME = "lightning_logs"
CONFIG_FILE_NAME = "config.yaml"
SEARCH_FILE_NAME = "search.json"
SUMMARY_FILE_NAME = "run.json"
MODEL_FILE_NAME = "model.parafuse"
DETECTOR_FILE_NAME = "detector.safetensors"
VERSION_PATTERN = re.compile(r"version_(\d+)")

FileLogger = TensorBoardLogger | CSVLogger


def reserve_log_directory(logger: FileLogger) -> FileLogger:
    """Create the next `version_N` directory, and return a copy of `logger` that writes to it.

    Lightning picks N without creating the directory, so concurrent runs would share one. If
    `logger` has a fixed version, its directory is used whether or not it exists.
    """
    previous_directory = None
    while True:
        candidate = copy.copy(logger)  # a logger keeps the first version that it picks
        directory = Path(candidate.log_dir)
        try:
            directory.mkdir(parents=True, exist_ok=directory == previous_directory)
        except FileExistsError:
            if directory == previous_directory:
                raise
            previous_directory = directory
        else:
            return candidate


def find_latest_run(log_directory: Path) -> Path:
    """Return the directory of the most recently started fit below `log_directory`."""
    runs = [path.parent for path in log_directory.glob(f"*/{CONFIG_FILE_NAME}")]  # only fits
    if not runs:
        option = format_option("ckpt_path")
        raise InputError(f"no trained run in {log_directory}: run fit first, or give {option}")
    versions = {int(m[1]): run for run in runs if (m := VERSION_PATTERN.fullmatch(run.name))}
    if len(versions) == len(runs):
        return versions[max(versions)]
    return max(runs, key=lambda run: (run / CONFIG_FILE_NAME).stat().st_mtime_ns)


def find_run_of_checkpoint(checkpoint_path: Path) -> Path | None:
    """Return the run directory that contains `checkpoint_path`, if there is one."""
    for directory in checkpoint_path.resolve().parents:
        if directory.name == "checkpoints" and (directory.parent / CONFIG_FILE_NAME).is_file():
            return directory.parent
    return None


def is_finished(run_directory: Path) -> bool:
    """Return whether the fit in `run_directory` wrote one of the files that end a fit."""
    names = SUMMARY_FILE_NAME, MODEL_FILE_NAME, DETECTOR_FILE_NAME
    return any((run_directory / name).is_file() for name in names)


def list_kept_checkpoints(run_directory: Path) -> list[Path]:
    """Return the checkpoint that the fit in `run_directory` kept or, without a summary, all."""
    paths: Iterable[Path] = (run_directory / "checkpoints").rglob("*.ckpt")
    if (summary_path := run_directory / SUMMARY_FILE_NAME).is_file():
        name = json.loads(summary_path.read_bytes())["checkpoint"]
        paths = [run_directory / name] if name else []
    return sorted(path for path in paths if path.is_file())


def find_kept_checkpoint(run_directory: Path) -> Path:
    """Return the checkpoint that the finished fit in `run_directory` kept.

    Raises:
        InputError: The fit is unfinished, or has no such checkpoint.
    """
    paths, option = list_kept_checkpoints(run_directory), format_option("ckpt_path")
    if paths and not is_finished(run_directory):
        raise InputError(
            f"the fit in {run_directory} did not finish: it was stopped, or is still running. "
            f"Resume it with fit {format_option('ckpt_path', str(paths[-1]))}"
        )
    if len(paths) != 1:
        found = format_names(path.name for path in paths) or "no checkpoint"
        raise InputError(f"the run {run_directory} has {found}; choose one with {option}")
    return paths[0]


def describe_unfinished_fit(checkpoint_path: Path, checkpoint: dict[str, Any]) -> list[str]:
    """Return a note if the run that contains `checkpoint_path` did not finish."""
    run_directory = find_run_of_checkpoint(checkpoint_path)
    if not run_directory or is_finished(run_directory):
        return []
    return [f"The fit did not finish: this checkpoint is of its epoch {checkpoint['epoch']}."]
