"""Reading the annotation files of a corpus, each of them once."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path

from parafuse.annotations.file_keys import split_audio_path
from parafuse.annotations.formats import XML_SUFFIXES, AnnotationFile, format_keys
from parafuse.annotations.tiers import IgnoredLabels
from parafuse.annotations.vocabulary import DEFAULT_VOCABULARY, Vocabulary
from parafuse.errors import ErrorCollector, InputError, format_names, prefix_errors
from parafuse.samples import Event

MAX_FILE_NOTES = 6


class AnnotationReader:
    """Reads the events of clips. Call `read_events` for every clip, and then `get_notes` once.

    Args:
        vocabulary: Maps labels to kinds. By default, the paper's four kinds.
        tiers: Patterns for the tiers that hold events. By default they are detected.
        encoding: The encoding of text files without a byte-order mark.
    """

    def __init__(
        self,
        vocabulary: Vocabulary | None = None,
        tiers: Sequence[str | int] = (),
        encoding: str = "utf-8",
    ) -> None:
        self.vocabulary = vocabulary or DEFAULT_VOCABULARY
        self.ignored_labels = IgnoredLabels()
        self._tiers, self._encoding = [*map(str, tiers)], encoding
        self._files: dict[tuple[Path, Path | None], AnnotationFile | InputError] = {}
        self._indexes: dict[tuple[Path, Path, int | None], _EventIndex | InputError | None] = {}
        self._usage: dict[Path, _Usage] = {}
        self.unlisted_audio: set[Path] = set()  # without events, as a shared table omits them

    def read_events(
        self,
        path: Path,
        audio: Path,
        start: float = 0,
        end: float | None = None,
        channel: int | None = None,
    ) -> tuple[Event, ...] | None:
        """Return the events of one clip, in seconds from the start of `audio`.

        A clip that a shared table does not name has no events. A clip that a Label Studio export
        does not name is unannotated, and gives None.

        The last event of `audio` is always included, even outside the segment: comparing it with
        the audio's duration detects times that are not in seconds.

        Args:
            path: An annotation file, for this audio file alone or for many.
            audio: The clip's audio file.
            start: The start of the clip's segment, in seconds.
            end: The end of the segment; None for the end of the file.
            channel: The clip's 0-based channel; None for the mix of all channels.

        Raises:
            InputError: The file is unreadable or ambiguous.
        """
        index = _get_or_create(
            self._indexes, (path, audio, channel), lambda: self._create_index(path, audio, channel)
        )
        return None if index is None else index.find_events(start, end)

    def get_notes(self) -> list[str]:
        """Return notes on the ignored labels and tiers, and on rows and clips without a match.

        Raises:
            InputError: The rows of a shared annotation file could not be assigned to its clips.
        """
        errors = ErrorCollector()
        for path, usage in self._usage.items():
            with errors.collect(str(path)):
                usage.validate()
        errors.raise_if_any()
        notes = [f"{path}: {n}" for path, usage in self._usage.items() for n in usage.get_notes()]
        if len(notes) > MAX_FILE_NOTES:
            notes[MAX_FILE_NOTES:] = [f"There are {len(notes) - MAX_FILE_NOTES} more such notes."]
        return self.ignored_labels.get_notes() + notes

    def _create_index(self, path: Path, audio: Path, channel: int | None) -> _EventIndex | None:
        options = self._tiers, self.vocabulary, self._encoding, self.ignored_labels
        # The times in an ELAN file depend on which of its media is the audio.
        cache_key = path, audio if path.suffix.lower() in XML_SUFFIXES else None
        with prefix_errors(str(path)):
            file = _get_or_create(
                self._files, cache_key, lambda: AnnotationFile(path, audio, *options)
            )
            key = file.find_key(audio)
            self._usage.setdefault(path, _Usage(file)).add_audio(audio, key)
            if key is None and file.annotations.lists_all_annotated:
                return None
            if key is None:
                self.unlisted_audio.add(audio)
                return _EventIndex(())
            return _EventIndex(file.get_events(key, channel))


def _get_or_create[K, V](cache: dict[K, V | InputError], key: K, create: Callable[[], V]) -> V:
    """Return `cache[key]`, calling `create` on first use. An `InputError` is cached too."""
    if key not in cache:
        try:
            cache[key] = create()
        except InputError as error:
            cache[key] = error
    if isinstance(value := cache[key], InputError):
        raise InputError(str(value))
    return value


class _Usage:
    """Records the audio files that received each key's events from `file`."""

    def __init__(self, file: AnnotationFile) -> None:
        self._file = file
        self._audio_by_key: dict[tuple[str, ...] | None, set[tuple[str, ...]]] = defaultdict(set)

    def add_audio(self, audio: Path, key: tuple[str, ...] | None) -> None:
        self._audio_by_key[key].add(split_audio_path(audio))

    def validate(self) -> None:
        """Raise an `InputError` if no key matched, or different audio files shared their rows."""
        if self._audio_by_key.keys() == {None}:
            raise InputError(
                f"it has the events of {format_keys(self._file.keys)}, and none of those is one "
                f"of its clips ({self._format_unmatched_audio()})"
            )
        for key, audio in self._audio_by_key.items():
            if key and len(audio) > 1:
                raise InputError(
                    f"{'/'.join(key)} may mean several audio files ({format_keys(audio)}); "
                    "include the directory in its file names"
                )
            if key == () and len(audio) > 1 and self._file.annotations.unused_columns:
                columns = format_names(map(repr, self._file.annotations.unused_columns))
                raise InputError(
                    f"it annotates {len(audio)} audio files, and has no file column; give the "
                    f"heading file to the column that names them, or remove the unused {columns}"
                )

    def get_notes(self) -> list[str]:
        notes = []
        shared_count = len(self._audio_by_key.get((), ()))
        if shared_count > 1 and self._file.has_events:
            notes.append(
                f"it names no audio file, so all its events apply to each of {shared_count} audio "
                "files. Unless those are simultaneous recordings, it needs a file column."
            )
        if keys := self._file.keys - self._audio_by_key.keys():
            notes.append(f"rows for {len(keys)} of its files match no clip: {format_keys(keys)}.")
        if audio := self._audio_by_key.get(None):
            is_unknown = self._file.annotations.lists_all_annotated
            notes.append(
                f"{len(audio)} of its clips are not named in it, and have "
                f"{'unknown' if is_unknown else 'no'} events: {self._format_unmatched_audio()}."
            )
        return notes

    def _format_unmatched_audio(self) -> str:
        return format_keys({parts[-1:] for parts in self._audio_by_key[None]})


class _EventIndex:
    """Finds the events of a segment by binary search. `events` must be sorted."""

    def __init__(self, events: tuple[Event, ...]) -> None:
        self._events, self._starts = events, [event.start for event in events]
        self._max_ends = list(accumulate((event.end for event in events), max))

    def find_events(self, start: float, end: float | None) -> tuple[Event, ...]:
        """Return the events that may overlap `start` to `end`, and the one that ends last."""
        if not self._events:
            return ()
        stop = len(self._events) if end is None else bisect_left(self._starts, end)
        candidates = range(bisect_right(self._max_ends, start), stop)
        last = bisect_left(self._max_ends, self._max_ends[-1])
        return tuple(self._events[index] for index in sorted({*candidates, last}))
