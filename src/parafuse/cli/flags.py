"""How the messages of the library spell an option as a command-line flag."""

import json
import shlex

# Commands that take a config's `data` keys as flags of their own.
COMMANDS_WITH_DATA_FLAGS = ("check", "compare")
# Flags that are repeated, with one item of the key's list or mapping each.
REPEATED_FLAGS = {"tiers": "tier", "kinds": "kind", "emotions": "emotion", "columns": "column"}


def format_flag(command: str, key: str, value: object) -> str:
    """Spell the option `key` with `value` as arguments of `command`. See `format_option`."""
    name = key.removeprefix("data.") if command in COMMANDS_WITH_DATA_FLAGS else key
    if "." in name or name == "ckpt_path":
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return f"--{name}" if value is None else f"--{name} {shlex.quote(text)}"
    flag = "--" + REPEATED_FLAGS.get(name, name).replace("_", "-")
    if value is None or value is True:
        return flag
    if isinstance(value, dict):
        value = [f"{item}={_join_values(values)}" for item, values in value.items()]
    items = value if isinstance(value, list) else [value]
    return " ".join(f"{flag} {shlex.quote(str(item))}" for item in items)


def _join_values(values: object) -> str:
    return ",".join(map(str, values)) if isinstance(values, list) else str(values or "")
