"""`parafuse COMMAND`. Only the command that runs is imported, so `--help` is immediate."""

import argparse
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from importlib.metadata import version

import parafuse
from parafuse.cli.flags import format_flag
from parafuse.config.presets import expand_config_names, list_presets
from parafuse.errors import InputError, option_formatter

COMMANDS = {
    "check": "validate a corpus, and print its errors and statistics",
    "fit": "train a system on a corpus",
    "validate": "score a trained system on its validation speakers",
    "test": "score a trained system on its test speakers, or on another corpus",
    "predict": "write a trained system's probabilities, for its test samples or a new manifest",
    "compare": "cross-validate systems on a corpus, and write a report",
    "detect": "find laughs, shouts, sighs and sobs in audio",
    "recognize": "predict the emotion of new recordings with a trained model",
    "export": "write the model file of a checkpoint",
    "cache": "show the cache's size, or clear it",
}
LIGHTNING_COMMANDS = ("fit", "validate", "test", "predict")
CLUSTER_HELP = "With --cluster ADDRESS, a command sends its parallel jobs to that Dask scheduler."


class _Interrupt(BaseException):
    """Unwinds the stack after a signal. Lightning would turn a KeyboardInterrupt into status 1."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command in `arguments`, which default to the process's.

    Invalid input prints a message and exits with status 1. SIGINT and SIGTERM print one line and
    exit with 128 plus the signal's number.
    """
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # A label that the terminal's encoding lacks must not fail a finished run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    _build_parser().parse_args(arguments[:1])
    try:
        with _exit_on_signal():
            _run_command(arguments)
    except (InputError, OSError) as error:
        print(f"error: {error}".replace("\n", "\n       "), file=sys.stderr)
        sys.exit(1)


@contextmanager
def _exit_on_signal() -> Iterator[None]:
    """On SIGINT or SIGTERM, unwind the block and exit. A second signal kills the process."""
    received: list[signal.Signals] = []
    previous_handlers = {
        number: handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if (handler := signal.getsignal(number)) != signal.SIG_IGN
        and threading.current_thread() is threading.main_thread()
    }

    def raise_interrupt(number: int, _frame: object) -> None:
        received.append(signal.Signals(number))
        signal.signal(number, signal.SIG_DFL)
        raise _Interrupt

    try:
        for number in previous_handlers:
            signal.signal(number, raise_interrupt)
        yield
    except BaseException:  # a library may have replaced `_Interrupt` with its own exception
        if not received:
            raise
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    if received:
        print(f"Interrupted by {received[0].name}.", file=sys.stderr)
        sys.exit(128 + received[0])


def _run_command(arguments: list[str]) -> None:
    # --cluster is not a config key, because it does not affect a run's results.
    common_parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    common_parser.add_argument("--cluster")
    options, (command, *command_arguments) = common_parser.parse_known_args(arguments)
    with option_formatter.set(partial(format_flag, command)), ExitStack() as stack:
        if options.cluster:
            stack.enter_context(import_module("parafuse.cluster").using_cluster(options.cluster))
        if command in LIGHTNING_COMMANDS:
            arguments = expand_config_names([command, *command_arguments])
            import_module("parafuse.cli.train").run(arguments)
        else:
            import_module(f"parafuse.cli.{command}").run(command_arguments)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=parafuse.__doc__,
        epilog=f"Try: %(prog)s fit --config quickstart. Configs: {', '.join(list_presets())}. "
        + CLUSTER_HELP,
    )
    parser.add_argument("--version", action="version", version=version("parafuse"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
