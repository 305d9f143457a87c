"""Batch processing for `detect` and `recognize`: many input files, and one output for each."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from parafuse.errors import ErrorCollector, InputError, prefix_errors
from parafuse.io.filesystem import AUDIO_SUFFIXES, list_files, open_atomically
from parafuse.runtime.logging import get_logger
from parafuse.runtime.parallel import map_in_order

logger = get_logger(__name__)


@dataclass(frozen=True)
class AudioFile:
    """One input of a batch.

    Attributes:
        path: The path as the user gave it.
        relative_path: Its part below the directory that the user gave, or else its name.
        annotation_path: The file with its events, if any.
    """

    path: Path
    relative_path: Path
    annotation_path: Path | None = None


def add_batch_options(parser: argparse.ArgumentParser, formats: Sequence[str]) -> None:
    """Add the arguments that `AudioBatch` reads to `parser`, with `formats` for `--format`."""
    add = parser.add_argument
    add("audio", nargs="+", type=Path, metavar="AUDIO", help="audio or video files, or directories")
    add("--format", choices=formats, default="json", type=str.lower, help="default: json")
    add("--out", type=Path, metavar="DIR", help="write a file here for each, and print nothing")
    add("--overwrite", action="store_true", help="replace files that exist")


class AudioBatch:
    """The inputs of one command. An invalid input is logged at once, and raised by `finish`.

    Args:
        options: The parsed arguments of `add_batch_options`.
        suffix: The suffix of the files in `--out`.
        can_concatenate: Whether the format can hold several recordings on standard output.
    """

    def __init__(self, options: argparse.Namespace, suffix: str, can_concatenate: bool) -> None:
        self.output_directory: Path | None = options.out
        self.overwrite, self.suffix, self.failure_count = options.overwrite, suffix, 0
        self.files: list[AudioFile] = []
        for path in options.audio:
            try:
                self.files += _list_audio_files(path)
            except InputError as error:
                self._report_failure(error)
        if not self.files:
            raise InputError("no audio is left to read")
        self._input_count = len(self.files) + self.failure_count
        if len(self.files) > 1 and not (self.output_directory or can_concatenate):
            raise InputError(f"each recording needs a {options.format} file: give --out DIR")

    def prepare_outputs(
        self, other_inputs: Iterable[Path], other_outputs: Iterable[Path] = ()
    ) -> None:
        """Validate every output path before any work, and create the output directory.

        Args:
            other_inputs: The files that the command reads besides the audio and annotations.
            other_outputs: The files that it writes besides those in `--out`.

        Raises:
            InputError: An output is an input, exists without `--overwrite`, or has two recordings.
        """
        errors, outputs = ErrorCollector(), list(other_outputs)
        files_by_output = dict[str, AudioFile]()
        for file in self.files if self.output_directory else ():
            outputs.append(path := self._get_output_path(file))
            with errors.collect(str(path)):
                if (first := files_by_output.setdefault(str(path).casefold(), file)) != file:
                    raise InputError(f"both {first.path} and {file.path} would be written here")
        if existing_paths := [path for path in outputs if path.exists()]:
            inputs = [*other_inputs, *(file.path for file in self.files)]
            inputs += filter(None, (file.annotation_path for file in self.files))
            input_ids = {_get_file_id(path) for path in inputs if path.exists()}
            for path in existing_paths:
                with errors.collect(str(path)):
                    if _get_file_id(path) in input_ids:
                        raise InputError("the output would replace an input; choose another path")
                    if not path.is_file():
                        raise InputError("the output path exists, and is not a regular file")
                    if not self.overwrite:
                        raise InputError("the file exists; give --overwrite to replace it")
        errors.raise_if_any()
        for directory in {path.parent for path in outputs}:
            directory.mkdir(parents=True, exist_ok=True)

    def map[Result](
        self, function: Callable[[AudioFile], Result], process_count: int = 1
    ) -> Iterator[tuple[AudioFile, Result]]:
        """Yield each file with its result from `function`, in order, and log those that fail."""
        attempt = partial(_catch_input_error, function)
        with closing(map_in_order(attempt, self.files, process_count)) as outcomes:
            for file, outcome in zip(self.files, outcomes, strict=True):
                if isinstance(outcome, InputError):
                    self._report_failure(outcome)
                else:
                    yield file, outcome

    def write_output(self, file: AudioFile, text: str) -> None:
        """Write `text` as UTF-8: atomically to the output file of `file`, or to standard output."""
        content = text.encode(errors="backslashreplace")
        if self.output_directory:
            with open_atomically(self._get_output_path(file)) as output:
                output.write(content)
        else:
            sys.stdout.buffer.write(content)
            sys.stdout.flush()

    def finish(self) -> None:
        """Log how many files were written, and raise `InputError` if any input failed."""
        if self.output_directory:
            written_count = self._input_count - self.failure_count
            logger.info(f"Wrote {written_count} files to {self.output_directory}")
        if self.failure_count:
            raise InputError(
                f"{self.failure_count} of {self._input_count} inputs could not be used"
            )

    def _report_failure(self, error: InputError) -> None:
        self.failure_count += 1
        logger.error(f"error: {error}")

    def _get_output_path(self, file: AudioFile) -> Path:
        return Path(self.output_directory or "", file.relative_path).with_suffix(self.suffix)


def _get_file_id(path: Path) -> tuple[int, int]:
    """Return the device and the inode, which are equal for all links and spellings of `path`."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _catch_input_error[Result](
    function: Callable[[AudioFile], Result], file: AudioFile
) -> Result | InputError:
    try:
        with prefix_errors(str(file.path)):
            return function(file)
    except InputError as error:
        return error


def _list_audio_files(path: Path) -> list[AudioFile]:
    if not path.is_dir():
        return [AudioFile(path, Path(path.name))]
    audio_paths = [file for file in list_files(path) if file.suffix.lower() in AUDIO_SUFFIXES]
    if not audio_paths:
        raise InputError(f"{path}: the directory has no audio files")
    relative_paths = [file.relative_to(path.absolute()) for file in audio_paths]
    return [AudioFile(path / relative_path, relative_path) for relative_path in relative_paths]
