import json
import re
import shlex
from argparse import ArgumentParser
from dataclasses import fields

import pytest

from parafuse.cli.corpus_options import add_corpus_options
from parafuse.cli.flags import format_flag
from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.registry import read_corpus
from parafuse.errors import ErrorCollector, InputError, option_formatter

from helpers import write_text


@pytest.fixture
def create_files(tmp_path):
    """Create empty files below `tmp_path`: the readers do not decode audio."""

    def create(*names):
        for name in names:
            write_text(tmp_path / name, "")
        return tmp_path

    return create


@pytest.fixture
def read_samples():
    """Read a corpus, and raise its row errors too."""

    def read(source, **options):
        corpus = read_corpus(str(source), errors := ErrorCollector(), CorpusOptions(**options))
        errors.raise_if_any()
        return corpus.samples

    return read


@pytest.fixture
def follow_suggestions(read_samples):
    """Read a corpus that is rejected at first, adding the flags that each error suggests first."""

    def read(source, *arguments):
        add_corpus_options(parser := ArgumentParser())
        arguments = list(arguments)
        token = option_formatter.set(
            lambda *option: f"<{json.dumps(format_flag('check', *option))}>"
        )
        try:
            for error_count in range(4):
                given = vars(parser.parse_args(arguments))
                options = {
                    f.name: given[f.name] for f in fields(CorpusOptions) if given.get(f.name)
                }
                try:
                    samples = read_samples(source, **options)
                except InputError as error:
                    suggestion = re.search(r'<(".*?")>', str(error))
                    if not suggestion:
                        raise
                    arguments += shlex.split(json.loads(suggestion[1]))
                else:
                    assert error_count, "the corpus was not rejected"
                    return samples
        finally:
            option_formatter.reset(token)
        pytest.fail(f"still rejected with {arguments}")

    return read
