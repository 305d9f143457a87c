"""Reading, merging and parsing configs."""

import re
from pathlib import Path
from typing import Any, NoReturn

import yaml
from jsonargparse import ArgumentParser, get_loader

from parafuse.errors import ConfigError, InputError

# jsonargparse reports each alternative of an optional type, which buries the cause.
OMITTED_LINE = re.compile(
    r"Does not validate against|Subtypes:|Errors:|Given value|<class 'NoneType'>"
)
MAX_LINE_LENGTH = 200

Config = dict[str, Any]


class ConciseParser(ArgumentParser):
    """A jsonargparse parser that raises a short `ConfigError`, without the usage text."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        lines = (line.strip(" -") for line in message.splitlines() if not OMITTED_LINE.search(line))
        raise ConfigError("\n".join(line[:MAX_LINE_LENGTH] for line in lines))


def parse_yaml(text: str) -> Any:
    """Parse `text` as jsonargparse does. PyYAML's own loader reads `1e-3` as a string."""
    try:
        return get_loader("yaml")(text)
    except yaml.YAMLError as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from None


def read_config(path: Path) -> Config:
    """Return the mapping in the YAML file at `path`, without validating its keys."""
    try:
        config = parse_yaml(path.read_text(encoding="utf-8"))
    except UnicodeDecodeError:
        raise InputError("a config must be saved as UTF-8 text") from None
    if not isinstance(config, dict):
        raise InputError("not a config: it needs a data section, or a list of systems")
    return config


def merge_configs(base: Config, overrides: Config) -> Config:
    """Merge `overrides` into `base` recursively. `channels` is replaced whole, as in `fit`."""
    merged = base | overrides
    for key in base.keys() & overrides.keys() - {"channels"}:
        if isinstance(base[key], dict) and isinstance(overrides[key], dict):
            merged[key] = merge_configs(base[key], overrides[key])
    return merged
