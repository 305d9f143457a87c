"""The systems that `compare` runs, from single configs and from studies that list many."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from parafuse.channels.config import (
    DEFAULT_BATCH_SIZE,
    DEFAULT_MODEL,
    NETWORK_SECTIONS,
    DataConfig,
    validate_data_config,
)
from parafuse.config.instantiation import reject_unknown_keys
from parafuse.config.parser import ConciseParser, Config, merge_configs, read_config
from parafuse.config.presets import resolve_config_path
from parafuse.errors import ConfigError, InputError, format_names, format_option, prefix_errors

CONFIG_KEYS = ("seed_everything", "data", "ckpt_path", *NETWORK_SECTIONS)
ENTRY_KEYS = ("name", "config", "reported")
STUDY_KEYS = ("systems", "reference", "definitions", *CONFIG_KEYS)
DATA_DEFAULTS = asdict(DataConfig())
# The `data` keys in which the systems of a study may differ. The others select the samples.
PER_SYSTEM_KEYS = (
    "channels", "inner_folds", "seed", "fold", "events", "detector", "augmentation",
    "augmented_copies",
)  # fmt: skip
SHARED_KEYS = [key for key in DATA_DEFAULTS if key not in PER_SYSTEM_KEYS]
# These only say where and how the files are stored, so one system may give them for all.
LOCATION_KEYS = ("corpus", "encoding", "speaker_pattern", "columns", "audio_root", "path_pattern")


@dataclass(frozen=True)
class Entry:
    """A system as its file defines it.

    Attributes:
        origin: The file, for messages.
        reported: The [features, model] of the row in the paper's tables that it claims.
    """

    name: str
    origin: str
    config: Config
    reported: list[str] | None = None
    is_reference: bool = False


@dataclass(frozen=True)
class System:
    """An `entry` with its parsed `data` section."""

    entry: Entry
    data_config: DataConfig
    batch_size: int

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def network_sections(self) -> Config:
        """The sections of the config that the LightningModule and the Trainer are built from."""
        return {key: value for key in NETWORK_SECTIONS if (value := self.entry.config.get(key))}

    @property
    def device(self) -> str | None:
        """The torch device that the `trainer` section names; None if it leaves the choice open."""
        trainer = self.network_sections.get("trainer") or {}
        accelerator, devices = trainer.get("accelerator"), trainer.get("devices")
        if accelerator in ("cpu", "mps"):
            return str(accelerator)
        return f"cuda:{devices[0]}" if devices and isinstance(devices, list) else None

    @property
    def has_default_model(self) -> bool:
        """Whether the model is known, without importing torch, to have no parameters."""
        model = self.network_sections.get("model")
        return model in (None, DEFAULT_MODEL, {"class_path": DEFAULT_MODEL})


def read_entries(configs: Sequence[str]) -> list[Entry]:
    """Return the systems in `configs`, which are paths or preset names of configs and studies."""
    entries: dict[str, Entry] = {}
    for path in map(resolve_config_path, configs):
        with prefix_errors(str(path)):
            file_entries = _read_file_entries(path)
        for entry in file_entries:
            if (first := entries.setdefault(entry.name, entry)) is not entry:
                raise InputError(
                    f"two systems are named {entry.name}, in {first.origin} and in {entry.origin}"
                )
    return list(entries.values())


def resolve_systems(entries: Sequence[Entry], overrides: Mapping[str, Any]) -> list[System]:
    """Parse the `data` section of `entries`. Keys in `overrides` that are not None apply to all."""
    common = {key: overrides[key] for key in DATA_DEFAULTS if overrides.get(key) is not None}
    common |= {key: _get_shared_value(key, entries) for key in SHARED_KEYS if key not in common}
    systems = []
    for entry in entries:
        with prefix_errors(entry.origin):
            systems.append(_parse_system(entry, common))
    return systems


def _read_file_entries(path: Path) -> list[Entry]:
    config = read_config(path)
    if "systems" not in config:
        reject_unknown_keys(config, CONFIG_KEYS)
        return [Entry(path.stem, str(path), config)]
    reject_unknown_keys(config, STUDY_KEYS)
    items = config["systems"]
    if not (items and isinstance(items, list) and all(isinstance(i, dict) for i in items)):
        raise InputError("systems must be a list, each with a name or a config")
    entries = []
    for number, item in enumerate(items, start=1):
        with prefix_errors(f"system {item.get('name', number)}"):
            entries.append(_create_entry(item, config, path))
    if "reference" in config and not any(entry.is_reference for entry in entries):
        raise InputError(f"the reference {config['reference']} is none of the systems")
    return entries


def _create_entry(item: Config, study: Config, study_path: Path) -> Entry:
    reject_unknown_keys(item, (*ENTRY_KEYS, *CONFIG_KEYS))
    name, config = item.get("name"), {}
    if "config" in item:
        base_path = resolve_config_path(str(item["config"]), study_path.parent)
        with prefix_errors(str(base_path)):
            name, config = name or base_path.stem, read_config(base_path)
            reject_unknown_keys(config, CONFIG_KEYS)
    if not isinstance(name, str) or not name.strip():
        raise InputError("it needs a name, as text")
    for layer in (study, item):
        config = merge_configs(config, {key: layer[key] for key in CONFIG_KEYS if key in layer})
    origin = f"{study_path}: system {name}"
    return Entry(name, origin, config, item.get("reported"), name == study.get("reference"))


def _get_data_section(entry: Entry) -> Config:
    data = entry.config.get("data") or {}
    if not isinstance(data, dict):
        raise InputError(f"{entry.origin}: data must map names to values")
    return data


def _get_shared_value(key: str, entries: Sequence[Entry]) -> Any:
    """Return the value of `data.<key>` on which all `entries` agree."""
    values = {entry.name: _get_data_section(entry).get(key) for entry in entries}
    default = DATA_DEFAULTS[key]
    values = {n: v or default for n, v in values.items() if v or key not in LOCATION_KEYS}
    first = next(iter(values.values()), default)
    if any(value != first for value in values.values()):
        described = format_names(f"{name} has {value!r}" for name, value in values.items())
        raise InputError(
            f"the systems differ in data.{key} ({described}), and must be scored on the same "
            f"samples; set it for all with {format_option(f'data.{key}')}, or in the study's own "
            "data section"
        )
    return first


def _parse_system(entry: Entry, common: Config) -> System:
    if entry.config.get("ckpt_path"):
        raise ConfigError("compare trains every system anew, and takes no ckpt_path")
    data = _get_data_section(entry) | common | {"seed": entry.config.get("seed_everything")}
    if data.get("fold") not in (None, "") and data["protocol"] == "speakers":
        data["fold"] = str(data["fold"])  # it requests folds, and compare runs all of them
    else:
        data.pop("fold", None)
    given = {key: value for key, value in data.items() if value is not None and key != "jobs"}
    parsed = _create_parser().parse_object({"data": given}).data.as_dict()
    batch_size = parsed.pop("batch_size")
    settings = DataConfig.from_dict(parsed)
    validate_data_config(settings, batch_size)
    return System(entry, settings, batch_size)


@cache
def _create_parser() -> ConciseParser:
    parser = ConciseParser()
    parser.add_class_arguments(DataConfig, "data")
    parser.add_argument("--data.batch_size", type=int, default=DEFAULT_BATCH_SIZE)
    return parser
