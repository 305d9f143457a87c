"""`parafuse compare`."""

import argparse
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from parafuse.cli.corpus_options import add_corpus_options, parse_positive_integer
from parafuse.errors import InputError, format_names
from parafuse.runtime.logging import get_logger

logger = get_logger(__name__)

DEFAULT_REPEATS = 10


def run(arguments: list[str]) -> None:
    """Run the study that `arguments` describe, and write its reports."""
    options = _create_parser().parse_intermixed_args(arguments)
    # After the parser, so that --help does not wait for scikit-learn and SciPy.
    from parafuse.evaluation.comparison import compare_systems
    from parafuse.evaluation.reports.result_tables import get_caveats
    from parafuse.evaluation.reports.writers import build_headline_tables, write_reports
    from parafuse.evaluation.study_config import read_entries, resolve_systems
    from parafuse.evaluation.study_data import StudyOptions
    from parafuse.io.text_tables import print_tables

    entries = read_entries(options.configs)
    names = _select_names([entry.name for entry in entries], options.only, options.skip)
    systems = resolve_systems([entry for entry in entries if entry.name in names], vars(options))
    if not systems[0].data_config.corpus:
        raise InputError("no corpus: give --corpus a manifest, or the name of a known corpus")
    if options.repeats and systems[0].data_config.protocol != "random":
        raise InputError("--repeats applies to --protocol random; --seeds repeats the training")
    _check_writable(options.out)
    repeats = options.repeats or DEFAULT_REPEATS
    study_options = StudyOptions(
        options.test_corpus, repeats, options.seeds, options.normalise_speakers
    )
    comparison = compare_systems(systems, study_options, options.reference, options.jobs)
    options.out.mkdir(parents=True, exist_ok=True)
    write_reports(comparison, options.out)
    print_tables(build_headline_tables(comparison.results), get_caveats(comparison.results))
    logger.info(f"The report is {options.out / 'report.html'}")


def _select_names(names: list[str], only: list[str], skip: list[str]) -> set[str]:
    matches = {p: {n for n in names if n == p or fnmatchcase(n, p)} for p in [*only, *skip]}
    if unmatched := [pattern for pattern, found in matches.items() if not found]:
        raise InputError(
            f"no system is named {format_names(unmatched)}; there are {format_names(names, 40)}"
        )
    selected = set().union(*(matches[pattern] for pattern in only)) or set(names)
    if not (selected := selected.difference(*(matches[pattern] for pattern in skip))):
        raise InputError("--skip leaves no system")
    return selected


def _check_writable(directory: Path) -> None:
    """Raise `InputError` if `directory` cannot be written, before any training."""
    nearest = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"{directory}: cannot write results there ({error.strerror})") from None


class _StoreOnce(argparse.Action):
    """Rejects a repeated flag, of which argparse would silently keep the last value."""

    def __call__(self, parser: Any, options: Any, value: Any, flag: Any = None) -> None:
        if (previous := getattr(options, self.dest)) not in (None, value):
            raise InputError(
                f"{flag} takes one corpus, got {previous} and {value}; join their manifests, or "
                "train on one and score the other with --test-corpus"
            )
        setattr(options, self.dest, value)


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "parafuse compare", description="Cross-validate systems on a corpus, and write a report."
    )
    add = parser.add_argument
    add("configs", nargs="+", metavar="CONFIG", help="a config or a study, by path or by name")
    add(
        "--corpus",
        action=_StoreOnce,
        help="a manifest, a directory, or a known corpus as NAME[:DIRECTORY]",
    )
    add("--out", type=Path, default="comparison", metavar="DIR", help="default: %(default)s")
    add(
        "--protocol",
        choices=("speakers", "folds", "random"),
        help="default: speakers; folds ignores a split column; random is the paper's 7:3",
    )
    add(
        "--repeats",
        type=parse_positive_integer,
        metavar="N",
        help=f"random splits (default: {DEFAULT_REPEATS})",
    )
    add(
        "--test-corpus",
        action=_StoreOnce,
        metavar="CORPUS",
        help="train on all of --corpus, and test on this",
    )
    add(
        "--seeds",
        type=parse_positive_integer,
        default=1,
        metavar="N",
        help="trainings a fold (default: 1)",
    )
    add(
        "--reference",
        metavar="SYSTEM",
        help="what the others are tested against (default: the study's, or the first)",
    )
    for flag, verb in (("--only", "run only"), ("--skip", "leave out")):
        add(
            flag,
            nargs="+",
            action="extend",
            default=[],
            metavar="SYSTEM",
            help=f"{verb} these; * matches anything",
        )
    add(
        "--normalise-speakers",
        "--normalize-speakers",
        action="store_true",
        help="standardise each speaker's features; this uses test speakers' audio",
    )
    add(
        "--events",
        choices=("annotations", "detected"),
        help="the source of events for every system (default: annotations)",
    )
    add("--detector", metavar="FILE", help="a detector.safetensors of your own")
    add("--annotated-only", action="store_true", default=None, help="use only annotated samples")
    add_corpus_options(parser)
    return parser
