"""`parafuse check`."""

import argparse
import json
import sys
from dataclasses import fields, replace
from typing import Any, get_args

from parafuse.cli.corpus_options import add_corpus_options
from parafuse.corpora.options import EventSource
from parafuse.data.leakage import find_column_leaks
from parafuse.data.loading import load_corpora
from parafuse.data.options import DataOptions
from parafuse.data.summary import build_summary_tables
from parafuse.data.validation import ValidatedCorpus, describe_unknown_speakers
from parafuse.errors import InputError
from parafuse.io.text_tables import print_tables
from parafuse.runtime.logging import get_logger
from parafuse.samples import Sample

logger = get_logger(__name__)


def run(arguments: list[str]) -> None:
    """Validate the corpus that `arguments` name, and print its summary or its samples."""
    options = _create_parser().parse_args(arguments)
    corpus = _inspect_corpus(*_resolve_options(options), options.jobs)
    for error in corpus.errors:
        logger.info(error)
    if options.json:
        for sample in corpus.samples:
            print(json.dumps(_describe_sample(sample, corpus)))
        for note in corpus.notes:
            logger.info(note)
    elif corpus.samples:
        print_tables(build_summary_tables(corpus), corpus.notes)
    sys.stdout.flush()
    if corpus.errors:
        lines = "\n".join(corpus.errors).split("\n")  # the tables may have scrolled them away
        raise InputError(f"{lines[0]} (problem 1 of the {len(lines)} above)")
    logger.info(f"No problems in {len(corpus.samples)} samples.")


def _resolve_options(options: argparse.Namespace) -> tuple[DataOptions, bool]:
    """Return the data options, and whether a feature set would depend on the annotations."""
    if options.config:
        from parafuse.evaluation.study_config import read_entries, resolve_systems  # a slow import

        config = resolve_systems(read_entries([options.config]), vars(options))[0].data_config
        return config, config.uses_annotations or not config.channels
    given = {field.name: getattr(options, field.name, None) for field in fields(DataOptions)}
    return DataOptions(**{key: value for key, value in given.items() if value is not None}), True


def _inspect_corpus(options: DataOptions, uses_events: bool, jobs: int) -> ValidatedCorpus:
    if not options.corpus:
        raise InputError("no corpus: give a manifest, a directory, or the name of a known corpus")
    (corpus,) = load_corpora(
        [options.corpus], options, jobs, uses_events=uses_events, needs_speakers=False
    )
    samples, notes, errors = corpus.samples, list(corpus.notes), list(corpus.errors)
    if options.select_split_column(samples) == "split":  # a fit may request the folds instead
        allow_overlap = options.permits_speaker_overlap
        errors += find_column_leaks(samples, corpus.fingerprints, ["fold"], allow_overlap)
    speakers = {sample.speaker for sample in samples}
    if "" in speakers:
        notes.append(f"For fit and compare, {describe_unknown_speakers()}.")
    elif len(speakers) < 3 or len({sample.emotion for sample in samples}) < 2:
        notes.append("To be trained and tested on, a corpus needs three speakers and two emotions.")
    return replace(corpus, notes=notes, errors=errors)


def _describe_sample(sample: Sample, corpus: ValidatedCorpus) -> dict[str, Any]:
    fingerprint = corpus.fingerprints[sample.id]
    events = fingerprint.events and [event.to_dict() for event in fingerprint.events]
    labels = {"id": sample.id, "emotion": sample.emotion, "speaker": sample.speaker}
    return labels | {"duration": fingerprint.duration, "events": events}


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "parafuse check", description="List every problem of a corpus, and count what it holds."
    )
    add = parser.add_argument
    add(
        "corpus",
        nargs="?",
        help="a manifest, a directory, or a known corpus as NAME:DIRECTORY",
    )
    add("--json", action="store_true", help="print each usable sample as a line of JSON")
    add("--config", help="read the corpus as this config's data section says")
    add("--events", choices=get_args(EventSource), help="detected ignores the annotations")
    add("--annotated-only", action="store_true", default=None, help="use only annotated samples")
    add_corpus_options(parser)
    return parser
