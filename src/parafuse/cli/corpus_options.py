"""The flags that `check` and `compare` share. Each corresponds to a key of a config's `data`."""

import argparse
from typing import Any


def add_corpus_options(parser: argparse.ArgumentParser) -> None:
    """Add the flags to `parser`. An omitted flag is None, so that a config's value applies."""
    add_argument = parser.add_argument_group("reading the corpus").add_argument
    add_argument(
        "--column",
        dest="columns",
        action=_MappingAction,
        metavar="NAME=[HEADING]",
        help="the manifest's heading for a column such as path or emotion, or a template such as "
        "{dir}/{file}.wav; without HEADING, the manifest has no such column",
    )
    add_argument(
        "--audio-root",
        metavar="DIRECTORY",
        help="where a manifest's audio paths start (default: the manifest's directory)",
    )
    add_argument(
        "--path-pattern",
        metavar="PATTERN",
        help="reads labels from each file's name or path, as in '{speaker}_{emotion}_*.wav'",
    )
    add_argument(
        "--speaker-pattern", metavar="REGEX", help="finds the speaker in a file's name or path"
    )
    add_argument("--encoding", help="of text files without a byte-order mark (default: utf-8)")
    add_argument(
        "--tier",
        dest="tiers",
        action="append",
        metavar="NAME",
        help="a tier that holds events; * matches anything (default: detected)",
    )
    add_argument(
        "--kind",
        dest="kinds",
        action=_KindAction,
        metavar="KIND[=LABEL,...]",
        help="a custom event kind, or additional labels of a kind",
    )
    add_argument(
        "--emotion",
        dest="emotions",
        action=_MappingAction,
        metavar="OLD=[NEW]",
        help="rename or merge an emotion, or a range of ratings such as 1..3; without NEW, drop it",
    )
    for flag, help_text in {
        "--skip-bad-files": "leave out and list the samples that cannot be used",
        "--allow-speaker-overlap": "accept test speakers who are training speakers too",
    }.items():
        add_argument(flag, action="store_true", default=None, help=help_text)
    add_argument(
        "--jobs",
        type=parse_positive_integer,
        default=-1,
        metavar="N",
        help="worker processes (default: one for each core)",
    )


def parse_positive_integer(text: str) -> int:
    """Parse an argument that must be an integer > 0."""
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected an integer > 0, got {text!r}")
    return int(text)


class _KindAction(argparse.Action):
    """Collects repeated `KIND[=LABEL,...]` arguments into lists of labels by kind."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: Any = None) -> None:
        kind, _, labels = value.partition("=")
        namespace.kinds = namespace.kinds or {}
        namespace.kinds.setdefault(kind, []).extend(filter(None, labels.split(",")))


class _MappingAction(argparse.Action):
    """Collects repeated `KEY=[VALUE]` arguments into a dict. An empty VALUE is None."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: Any = None) -> None:
        key, separator, item = value.partition("=")
        if not separator:
            raise argparse.ArgumentError(self, f"expected {self.metavar}, got {value!r}")
        setattr(namespace, self.dest, (getattr(namespace, self.dest) or {}) | {key: item or None})
