"""Callbacks that print a stage's scores and write its files."""

import json
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from parafuse.io.outputs import BACKUP_DIRECTORY, create_numbered_directory, write_outputs
from parafuse.io.text_tables import TextTable, print_tables
from parafuse.runtime.logging import get_logger

logger = get_logger(__name__)

TITLES = {"val": "Validation scores", "test": "Test scores"}
PREDICTION_FILE_NAMES = {"test": "test_predictions.csv", "predict": "predictions.csv"}


@dataclass(frozen=True)
class Report:
    """The results of one stage.

    Attributes:
        scores: As written to JSON.
        header: Of the printed table.
        rows: Of the printed table.
        notes: Printed and stored with the scores.
        predictions: CSV text with a row for each sample, if the module has it.
        unit: Appended to the table's title.
    """

    scores: dict[str, Any]
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    predictions: str = ""
    unit: str = ""


class ScoreReport(Callback):
    """Prints the scores after `fit`, `validate` and `test`, and writes scores and predictions.

    Args:
        notes: Added to the notes of each report.
        always: Report even if the Trainer has neither a logger nor checkpoints.
    """

    def __init__(self, notes: tuple[str, ...] = (), always: bool = False) -> None:
        self.notes, self.always = notes, always

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        directory = get_output_directory(trainer)
        if not (trainer.is_global_zero and (directory or self.always)):
            return
        stage = {"fit": "val", "validate": "val"}.get(stage, str(getattr(stage, "value", stage)))
        if not (report := pl_module.create_report(stage)):
            return
        notes, files = [*report.notes, *self.notes], {}
        if stage in TITLES:
            print_tables(
                [TextTable(TITLES[stage] + report.unit, report.header, report.rows)], notes
            )
            content = {"scores": report.scores, "epoch": pl_module.weights_epoch, "notes": notes}
            files[f"{stage}_scores.json"] = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
        else:
            logger.info("\n".join(notes))
        if directory and report.predictions and stage in PREDICTION_FILE_NAMES:
            files[PREDICTION_FILE_NAMES[stage]] = report.predictions
            logger.info(f"Predictions are in {directory / PREDICTION_FILE_NAMES[stage]}")
        if directory:
            write_run_files(directory, files)


class ModelExport(Callback):
    """Writes the model file into the run's directory when a fit ends."""

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        directory = get_output_directory(trainer)
        if stage != "fit" or not (directory and trainer.is_global_zero and pl_module.can_export()):
            return
        write_model_output(directory / pl_module.model_file_name, pl_module.export_model)


def write_model_output(path: Path, write: Callable[[Path], None]) -> None:
    """Create `path` by calling `write`. A file that is already there moves to `earlier/N`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as staging_directory:
        write(staged_path := Path(staging_directory, path.name))
        if path.exists():
            backup = create_numbered_directory(path.parent / BACKUP_DIRECTORY, start=1)
            logger.info(f"The earlier model moved to {path.rename(backup / path.name)}")
        staged_path.replace(path)
    logger.info(f"Saved the model {path}")


def get_output_directory(trainer: Trainer) -> Path | None:
    """Return the directory for the files of a run of `trainer`, or None if it should write none.

    A Trainer without a logger and checkpoints writes none, unless its `ScoreReport` has `always`.
    `Trainer.log_dir` is not used, because it waits for all processes.
    """
    callbacks, is_dry_run = trainer.callbacks, trainer.fast_dev_run  # type: ignore[attr-defined]
    is_forced = any(isinstance(c, ScoreReport) and c.always for c in callbacks)
    if is_dry_run or not (trainer.logger or trainer.checkpoint_callback or is_forced):
        return None
    first = trainer.logger
    return Path((first and (first.log_dir or first.save_dir)) or trainer.default_root_dir)


def write_run_files(directory: Path, contents: Mapping[str, str]) -> None:
    """Write `contents` by file name into `directory`, and log where replaced files have moved."""
    if backup_directory := write_outputs(directory, contents):
        logger.info(f"The earlier {', '.join(contents)} moved to {backup_directory}")
