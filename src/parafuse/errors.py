"""Errors that are reported to the user, and helpers for their messages."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

OptionFormatter = Callable[[str, object], str]


class InputError(Exception):
    """A file or an option is invalid. The message names its location and the cause."""


class ConfigError(InputError):
    """An option is invalid. The command line adds the names of the config files that it read."""


@contextmanager
def prefix_errors(location: str, error_type: type[InputError] = InputError) -> Iterator[None]:
    """Re-raise an `InputError` from the block as `error_type`, with `location` before each line."""
    try:
        yield
    except InputError as error:
        lines = str(error).split("\n")
        raise error_type("\n".join(f"{location}: {line}" for line in lines)) from None


class ErrorCollector:
    """Accumulates the messages of input errors, so that one run reports all of them."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    @contextmanager
    def collect(self, location: str) -> Iterator[None]:
        """Catch an `InputError` from the block, and store its message prefixed with `location`."""
        try:
            with prefix_errors(location):
                yield
        except InputError as error:
            self.messages.append(str(error))

    def raise_if_any(self, error_type: type[InputError] = InputError) -> None:
        """Raise `error_type` with one line for each stored message, if there is any."""
        if self.messages:
            raise error_type("\n".join(self.messages))


def format_names(names: Iterable[str], max_count: int = 12) -> str:
    """Join the distinct `names` in sorted order, truncated after `max_count`."""
    distinct = sorted(set(names))
    remainder = f" and {len(distinct) - max_count} more" if len(distinct) > max_count else ""
    return ", ".join(distinct[:max_count]) + remainder


def _format_keyword_argument(key: str, value: object) -> str:
    name = key.rpartition(".")[2]
    return name if value is None else f"{name}={value!r}"


option_formatter = ContextVar[OptionFormatter]("option_formatter", default=_format_keyword_argument)


def format_option(key: str, value: object = None) -> str:
    """Spell an option for a message, as the user would pass it to the interface in use.

    `format_option("data.events", "detected")` is `events='detected'` in Python. The command line
    sets `option_formatter`, which makes it `--data.events detected` or `--events detected`.

    Args:
        key: A config key such as `data.encoding`, or an argument's name such as `timeline`.
        value: The suggested value; None to name the option alone.
    """
    return option_formatter.get()(key, value)
