"""The scores that Sun, Zhou and Zhang (2024) report on NNIME, in their Tables 5-8."""

from collections.abc import Collection
from functools import cache
from pathlib import Path

from parafuse.channels.config import DEFAULT_MODEL
from parafuse.config.parser import Config
from parafuse.config.presets import PRESET_DIRECTORY
from parafuse.errors import InputError, format_names
from parafuse.evaluation.study_config import Entry, System, read_entries
from parafuse.io.tables import Columns, Row, read_table

TABLE_TITLES = {
    "5": "features and models",
    "6": "models on FPPC",
    "7": "models on IS09",
    "8": "fusion",
}


@cache
def read_reported_rows() -> list[Row]:
    """Read the rows of the paper's tables. Scores are in %, and its `recall` is the UAR."""
    path = Path(__file__).with_name("reported.csv")
    return read_table(path, Columns(("table", "model")), "utf-8")


def find_reported_row(
    system: System, trained_channels: Collection[str] | None = None
) -> list[str] | None:
    """Return the `[features, model]` of the paper's row that describes `system`, if any.

    The system's `reported` key applies only if all its channels were trained. Otherwise the row is
    that of the system in `studies/paper_tables` that equals the trained part of `system`.

    Args:
        system: A system of a study.
        trained_channels: The names of the channels that were trained; by default all.

    Raises:
        InputError: The system's `reported` key is not a row of the paper's tables.
    """
    entry = system.entry
    rows = [[row["features"], row["model"]] for row in read_reported_rows()]
    if entry.reported is not None and entry.reported not in rows:
        choices = format_names((f"[{features}, {model}]" for features, model in rows), len(rows))
        raise InputError(
            f"reported must be a row of the paper's tables, got {entry.reported}; "
            f"the rows are {choices}"
        )
    untrained = (
        set() if trained_channels is None else {*system.data_config.channels} - {*trained_channels}
    )
    if entry.reported is not None and not untrained:
        return entry.reported
    definition = _get_definition(entry, untrained)
    return next(
        (e.reported for e in _read_paper_entries() if _get_definition(e) == definition), None
    )


@cache
def _read_paper_entries() -> list[Entry]:
    return read_entries([str(PRESET_DIRECTORY / "studies/paper_tables.yaml")])


def _get_definition(entry: Entry, untrained: Collection[str] = ()) -> tuple[Config, Config | None]:
    """Return the channels and the model of `entry`, without the `untrained` channels.

    The model is None where it passes the output of a single channel through unchanged.
    """
    channels = entry.config["data"]["channels"]
    trained = {name: channel for name, channel in channels.items() if name not in untrained}
    section = entry.config.get("model") or {}
    model: Config = {"class_path": section} if isinstance(section, str) else section
    class_path, arguments = model.get("class_path", DEFAULT_MODEL), model.get("init_args") or model
    has_head = bool(trained.keys() & (arguments.get("heads") or {}))
    has_parameters = has_head or arguments.get("temperatures")
    if class_path == DEFAULT_MODEL and len(trained) == 1 and not has_parameters:
        return trained, None
    return trained, model
