"""Log messages and progress bars. Both go to standard error, so that results can be piped."""

import logging

from rich.console import Console

console = Console(stderr=True, markup=False, emoji=False, highlight=False)


class _ConsoleHandler(logging.Handler):
    """Writes through `console`, so that a message does not overwrite a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record), soft_wrap=True)


def get_logger(name: str) -> logging.Logger:
    """Return the logger of the module `name`, a child of the `parafuse` logger."""
    return logging.getLogger(name)


_package_logger = logging.getLogger("parafuse")
_package_logger.addHandler(_ConsoleHandler())
_package_logger.setLevel(logging.INFO)
_package_logger.propagate = False
