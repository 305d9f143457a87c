"""Finding the annotation file that is named after an audio file."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path

import webencodings

from parafuse.annotations.audacity import is_audacity
from parafuse.annotations.audition import is_audition
from parafuse.annotations.elan_text import is_elan_text
from parafuse.annotations.formats import find_table_header
from parafuse.annotations.headerless import find_separator
from parafuse.annotations.label_studio import is_label_studio
from parafuse.annotations.nist import is_rttm
from parafuse.annotations.textgrid import is_textgrid
from parafuse.errors import InputError, format_names
from parafuse.io.text import read_bytes

ANNOTATION_SUFFIXES = (
    ".textgrid", ".eaf", ".csv", ".tsv", ".xlsx", ".xlsm", ".svl", ".txt", ".json", ".rttm", ".lab",
)  # fmt: skip
# Transcripts and metadata have these suffixes too, so the content decides.
AMBIGUOUS_SUFFIXES = (".txt", ".json", ".lab")
# These usually hold speaker turns or phones, so any other annotation file takes precedence.
FALLBACK_SUFFIXES = (".rttm", ".lab")
DETECTION_BYTES = 100_000
DECIMAL_TIMES = re.compile(r"\s*+(\S+[ ,;|]+)?[\d:]*\.\d+[ ,;|]+[\d:]*\.?\d+[ ,;|]")


class AnnotationFinder:
    """Finds annotation files by name, and lists each directory once.

    Args:
        encoding: The encoding of text files without a byte-order mark.
    """

    def __init__(self, encoding: str = "utf-8") -> None:
        self._encoding = encoding
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def find_annotation(self, audio: Path, directory: Path | None = None) -> Path | None:
        """Return the annotation file of `audio`, or None if it has none.

        For `a.wav`, that is `a.SUFFIX` or `a.wav.SUFFIX`. A transcript is not an annotation file.

        Args:
            audio: The audio file. Only its name is used if `directory` is given.
            directory: The directory to search; by default, that of `audio`. It need not exist.

        Raises:
            InputError: There is more than one annotation file.
        """
        directory = directory or audio.parent
        if directory not in self._listings:
            self._listings[directory] = _group_by_stem(directory)
        stems = {unicodedata.normalize("NFC", name) for name in (audio.stem, audio.name)}
        candidates = [path for stem in stems for path in self._listings[directory].get(stem, ())]
        paths = [path for path in candidates if self._is_annotation(path)]
        paths = [path for path in paths if path.suffix.lower() not in FALLBACK_SUFFIXES] or paths
        if len(paths) > 1:
            names = format_names(path.name for path in paths)
            raise InputError(f"it has several annotation files: {names}")
        return paths[0] if paths else None

    def _is_annotation(self, path: Path) -> bool:
        if (suffix := path.suffix.lower()) not in AMBIGUOUS_SUFFIXES:
            return True
        # Undecodable bytes are replaced, since a transcript may have any encoding.
        text = webencodings.decode(read_bytes(path)[:DETECTION_BYTES], self._encoding)[0]
        text = text.replace("\0", "")  # UTF-16 without a byte-order mark
        if suffix == ".json":
            return is_label_studio(text)
        if not text.strip():  # Audacity's export of an empty track
            return suffix == ".txt"
        checks = is_textgrid, is_rttm, is_audition, is_elan_text, find_table_header, _is_event_list
        return any(check(text) for check in checks)


def _is_event_list(text: str) -> bool:
    """Return whether `text` is a headerless list, and not a sentence with two numbers in it."""
    if (separator := find_separator(text)) in (None, "\t"):
        return separator is not None
    first_line = text.lstrip().splitlines()[0][:1000]
    has_one_word = is_audacity(first_line) and len(first_line.split()) <= 3
    return has_one_word or bool(DECIMAL_TIMES.match(first_line))


def _group_by_stem(directory: Path) -> dict[str, list[Path]]:
    paths_by_stem = defaultdict(list)
    for path in directory.glob("*"):
        if path.suffix.lower() in ANNOTATION_SUFFIXES:
            paths_by_stem[unicodedata.normalize("NFC", path.stem)].append(path)
    return paths_by_stem
