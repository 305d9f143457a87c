"""Presets: the configs that are shipped with the package and can be selected by name."""

from pathlib import Path

from parafuse.errors import InputError

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# In a wheel the directory is inside the package; in a checkout it is next to `src`.
PRESET_DIRECTORY = (
    PACKAGE_DIRECTORY / "configs"
    if (PACKAGE_DIRECTORY / "configs").is_dir()
    else PACKAGE_DIRECTORY.parents[1] / "configs"
)
CONFIG_FLAGS = ("--config", "-c")


def list_presets() -> list[str]:
    """Return the sorted names of the presets, such as `baselines/lstm`."""
    paths = PRESET_DIRECTORY.rglob("*.yaml")
    return sorted(path.relative_to(PRESET_DIRECTORY).with_suffix("").as_posix() for path in paths)


def expand_config_names(arguments: list[str]) -> list[str]:
    """Return `arguments` with each config resolved to a path, and `--config=X` split in two."""
    expanded: list[str] = []
    for argument in arguments:
        flag, separator, value = argument.partition("=")
        if separator and flag in CONFIG_FLAGS:
            expanded += [flag, str(resolve_config_path(value))]
        elif expanded and expanded[-1] in CONFIG_FLAGS:
            expanded.append(str(resolve_config_path(argument)))
        else:
            expanded.append(argument)
    return expanded


def resolve_config_path(config: str, directory: Path = Path()) -> Path:
    """Return the file `config`, relative to `directory`, or else the preset of that name.

    Raises:
        InputError: Neither exists.
    """
    if (directory / config).exists() and not (directory / config).is_dir():
        return directory / config
    if config in list_presets():
        return PRESET_DIRECTORY / f"{config}.yaml"
    raise InputError(
        f"{config}: no such config file; those shipped are {', '.join(list_presets())}"
    )
