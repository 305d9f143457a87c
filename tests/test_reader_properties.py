"""Seeded property tests of the manifest readers."""

import csv
import io
import json
from contextlib import suppress

import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.path_patterns import PathPattern, infer_path_pattern
from parafuse.corpora.registry import convert_to_source, read_corpus
from parafuse.errors import ErrorCollector, InputError

from file_mutations import SEEDED
from helpers import write_text, write_workbook

seeded = settings(SEEDED, max_examples=60)
cells = st.builds(
    lambda *parts: " ".join("".join(parts).split()),
    st.sampled_from("0az高"),
    st.text('0az高,;|" ', max_size=6),
    st.sampled_from("z高"),
)
INSERTIONS = [
    *(b"", b'"', b"\n", b"\0", b"<", b"&", b",", b"-", b"[", b"{", b"|", b" ", b"\xff"),
    *(b"1e999", b"9" * 5000, b"nan", b"null", b"\\ud800"),
]
insertions = st.sampled_from(INSERTIONS) | st.binary(max_size=4)
edits = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), insertions), min_size=1, max_size=4)
json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["", "a", "[{", "1"]),
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(
            st.sampled_from(["path", "label", "id", "start", "end", "labels", "channel", "0"]),
            children,
        )
    ),
    max_leaves=12,
)
MANIFEST = [
    ("id", "path", "emotion", "speaker", "start", "end", "fold", "split", "events"),
    ("1", "a.wav", "joy", "03", "0", "1.5", "1", "train", "e.csv"),
    ("2", "b.wav", "sad", "NA", "0.5", "1", "2", "test", ""),
]
FORMATS = ["csv", "tsv", "xlsx", "json", "jsonl", "parquet", "scp"]


def write_manifest(directory, file_format, table):
    """Write `table`, whose first two columns are the id and the path, and return its path."""
    path, (header, *rows) = directory / f"m.{file_format}", table
    records = [dict(zip(header, row, strict=True)) for row in rows]
    if file_format == "xlsx":
        return write_workbook(path, [("Title",), (), *table])
    if file_format == "parquet":
        pandas.DataFrame(records).to_parquet(path)
        return path
    if file_format == "scp":
        for index, name in enumerate(["wav.scp", *(f"utt2{name}" for name in header[2:])], 1):
            write_text(directory / name, "".join(f"{row[0]} {row[index]}\n" for row in rows))
        return directory / "wav.scp"
    if file_format == "json":
        return write_text(path, json.dumps({row.pop("id"): row for row in records}, indent=1))
    if file_format == "jsonl":
        return write_text(path, "\n".join(map(json.dumps, records)))
    text = io.StringIO()
    csv.writer(text, delimiter={"csv": ";", "tsv": "\t"}[file_format]).writerows(table)
    return write_text(path, text.getvalue(), {"csv": "utf-8", "tsv": "utf-16"}[file_format])


def mutate_file(path, changes):
    content = path.read_bytes()
    for position, removed_count, insertion in changes:
        index = int(position * len(content))
        content = content[:index] + insertion + content[index + removed_count :]
    path.write_bytes(content)


def check_valid_or_rejected(path):
    with suppress(InputError):
        samples = read_corpus(str(path), ErrorCollector()).samples
        assert len({sample.id for sample in samples}) == len(samples)
        for sample in samples:
            assert sample.emotion
            assert all(0 <= clip.start < (clip.end or float("inf")) for clip in sample.clips)


@pytest.mark.parametrize("file_format", [*FORMATS, "frame"])
@seeded
@given(st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=4))
def test_cells_round_trip_as_text(tmp_path, file_format, rows):
    header = ("id", "File", "Label", "Speaker", "note")
    body = [(f"u{index}", f"{index}.wav", *row) for index, row in enumerate(rows)]
    if file_format == "frame":
        corpus = pandas.DataFrame(body, columns=header)
    else:
        corpus = write_manifest(tmp_path, file_format, [header, *body])
    samples = read_corpus(convert_to_source(corpus), ErrorCollector()).samples
    assert [(s.emotion, s.speaker, s.metadata["note"]) for s in samples] == rows


@pytest.mark.parametrize("file_format", FORMATS)
@seeded
@given(edits, st.sampled_from(["wav.scp", "utt2emotion", "segments"]))
def test_a_mutated_manifest_is_valid_or_rejected(tmp_path, file_format, changes, kaldi_file):
    write_text(tmp_path / "e.csv", "start,end,label\n0,1,laugh\n")
    write_text(tmp_path / "segments", "1 1 0 1.5\n2 2 0.5 1\n")
    path = write_manifest(tmp_path, file_format, MANIFEST)
    mutate_file(tmp_path / kaldi_file if file_format == "scp" else path, changes)
    check_valid_or_rejected(path)


@settings(seeded, max_examples=200)
@given(json_values)
def test_any_json_is_valid_or_rejected(tmp_path, value):
    check_valid_or_rejected(write_text(tmp_path / "m.json", json.dumps(value)))
    row = {"path": "a.wav", "label": value}
    check_valid_or_rejected(write_text(tmp_path / "m.json", json.dumps([row])))


@settings(seeded, max_examples=200)
@given(st.text("{}[]*?/:-_a2\\.(", max_size=12))
def test_any_path_pattern_is_valid_or_rejected(pattern):
    with suppress(InputError):
        CorpusOptions(path_pattern=pattern).validate()
        assert "/" not in "".join((PathPattern(pattern).match("a/a_2.wav") or {}).values())


@settings(seeded, max_examples=200)
@given(
    st.permutations(["{speaker}", "{emotion}", "x{take}"]),
    st.lists(st.sampled_from("/_-"), min_size=2, max_size=2),
)
def test_an_inferred_pattern_recovers_the_emotions(fields, separators):
    template = "{0}{3}{1}{4}{2}.wav".format(*fields, *separators)
    labels = [(emotion, speaker) for emotion in ("sad", "angry") for speaker in ("s1", "s2")]
    paths = [template.format(emotion=e, speaker=s, take=i) for i, (e, s) in enumerate(labels)]
    pattern = PathPattern(infer_path_pattern(paths))
    assert [(m["emotion"], m["speaker"]) for m in map(pattern.match, paths)] == labels
