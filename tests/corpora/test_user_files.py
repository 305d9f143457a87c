"""Small corpora in the layouts of the field's tools, each with its expected samples."""

import json
import os
import unicodedata
from pathlib import Path

import pytest

from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.registry import read_corpus
from parafuse.data.validation import validate_corpus
from parafuse.errors import ErrorCollector, InputError

TOLERANCE_SECONDS = 0.06
CASES_DIRECTORY = Path(os.environ.get("PARAFUSE_TEST_DATA", ""), "fixtures/user_files")
CASES = sorted(path.parent.name for path in CASES_DIRECTORY.glob("*/expected.json"))


def normalize_text(text):
    return unicodedata.normalize("NFC", text).casefold()


def matches_sample(expected, sample, fingerprint):
    events = fingerprint.events and [(e.start, e.end, e.kind) for e in sorted(fingerprint.events)]
    expected_events = expected["events"] and [
        pytest.approx(tuple(event), abs=TOLERANCE_SECONDS) for event in sorted(expected["events"])
    ]
    return (
        normalize_text(expected["emotion"]) == normalize_text(sample.emotion)
        and expected["speaker"] in (None, sample.speaker)
        and expected["duration"] == pytest.approx(fingerprint.duration, abs=TOLERANCE_SECONDS)
        and (events is None) == (expected_events is None)
        and list(events or ()) == list(expected_events or ())
    )


@pytest.mark.parametrize("name", CASES or ["no cases"])
def test_a_corpus_is_read_correctly_or_rejected_with_its_cause(shared, name):
    directory = shared / "fixtures/user_files" / name
    case = json.loads((directory / "expected.json").read_text("utf-8"))
    errors, message = ErrorCollector(), ""
    try:
        corpus = read_corpus(str(directory / case["corpus"]), errors)
        validated = validate_corpus(corpus, errors, CorpusOptions(), jobs=1)
        errors.raise_if_any()
    except InputError as error:
        message = str(error).replace(str(directory), "").casefold()
    if message:
        assert case["may_reject"], message
        for words in case["reject_must_mention"]:
            assert any(word in message for word in words.casefold().split("|")), message
        return
    unmatched = list(validated.samples)
    for expected in case["samples"]:
        matches = [
            s for s in unmatched if matches_sample(expected, s, validated.fingerprints[s.id])
        ]
        assert matches, expected
        unmatched.remove(matches[0])
    assert unmatched == []
