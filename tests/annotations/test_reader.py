import json
from pathlib import Path

import pytest

from parafuse.annotations import formats
from parafuse.annotations.reader import AnnotationReader
from parafuse.errors import InputError
from parafuse.samples import Event

from helpers import write_text


def write_table(directory, keys, heading="filename"):
    """Write a table in which the file at index n has a laugh from n to n + 1 seconds."""
    rows = "".join(f"{key},{n},{n + 1},laugh\n" for n, key in enumerate(keys))
    return write_text(directory / "events.csv", f"{heading},onset,offset,event_label\n{rows}")


def read_starts(reader, table, audio, **options):
    return [event.start for event in reader.read_events(table, Path(audio), **options)]


def test_shared_table_is_parsed_once(tmp_path, monkeypatch):
    calls, parse = [], formats.read_annotations
    monkeypatch.setattr(formats, "read_annotations", lambda *a: calls.append(a) or parse(*a))
    names = [f"clip{n}.wav" for n in range(300)]
    table, reader = write_table(tmp_path, names), AnnotationReader()
    assert [read_starts(reader, table, name) for name in names] == [[n] for n in range(300)]
    assert (len(calls), reader.get_notes()) == (1, [])


@pytest.mark.parametrize(
    ("keys", "audio"),
    [
        (["a", "b"], "/data/b.flac"),
        (["a.mp4", "b.mp4"], "/data/b.wav"),
        (["x.1", "x.2"], "/data/x.2.wav"),
        (["ann/1.wav", "bo/1.wav"], "/data/bo/1.wav"),
        (["C:\\old\\ann\\1.wav", "C:\\old\\bo\\1.wav"], "/data/bo/1.wav"),
        (["a.wav", "deep/" * 20_000 + "b.wav"], "/data/b.wav"),
        (["aB", "Ab"], "/data/Ab.wav"),
        (["a", "Glu\u0308ck"], "/data/Glück.wav"),
        (["a", "my_take_2"], "/data/my take (2).wav"),
        (["1", "2"], "/data/2.wav"),
    ],
)
def test_clip_gets_only_its_own_rows(tmp_path, keys, audio):
    assert read_starts(AnnotationReader(), write_table(tmp_path, keys, "file id"), audio) == [1]


def test_rows_and_clips_without_a_match_are_reported(tmp_path):
    table, reader = write_table(tmp_path, ["a.wav", "typo.wav"]), AnnotationReader()
    assert [read_starts(reader, table, name) for name in ("b.wav", "a.wav")] == [[], [0]]
    assert reader.get_notes() == [
        f"{table}: rows for 1 of its files match no clip: typo.",
        f"{table}: 1 of its clips are not named in it, and have no events: b.",
    ]


def test_table_with_one_file_does_not_annotate_the_others(tmp_path):
    table, reader = write_table(tmp_path, ["clip1.wav"]), AnnotationReader()
    assert [read_starts(reader, table, f"clip{n}.wav") for n in (10, 1)] == [[], [0]]


def test_file_of_one_clip_may_name_another_version_of_it(tmp_path):
    table = write_table(tmp_path, ["talk.wav"]).rename(tmp_path / "talk.csv")
    assert read_starts(AnnotationReader(), table, "talk_16k.wav") == [0]


def test_key_of_an_existing_file_does_not_match_its_namesake(tmp_path):
    paths = [tmp_path / name / "1.wav" for name in ("ann", "bo")]
    for path in paths:
        path.parent.mkdir()
        path.touch()
    table, reader = write_table(tmp_path, ["bo/1.wav"]), AnnotationReader()
    assert [read_starts(reader, table, path) for path in paths] == [[], [0]]


@pytest.mark.parametrize(
    ("keys", "heading", "clips", "cause"),
    [
        (["x", "y"], "file", ["a.wav", "b.wav"], "none of those is one of its clips"),
        (["1.wav"], "file", ["ann/1.wav", "bo/1.wav"], "1 may mean several audio files"),
        (["a", "b"], "track", ["a.wav", "b.wav"], "has no file column"),
        (["1", "2"], "id", ["1.wav", "2.wav"], "has no file column.*'id'"),
    ],
)
def test_rows_that_cannot_be_assigned_are_rejected(tmp_path, keys, heading, clips, cause):
    table, reader = write_table(tmp_path, keys, heading), AnnotationReader()
    for clip in clips:
        reader.read_events(table, Path(clip))
    with pytest.raises(InputError, match=cause):
        reader.get_notes()


def test_key_column_is_found_when_the_first_clip_has_no_rows(tmp_path):
    table, reader = write_table(tmp_path, ["b", "c"], "segment_id"), AnnotationReader()
    assert [read_starts(reader, table, f"{stem}.wav") for stem in "abc"] == [[], [0], [1]]


def test_clip_outside_a_label_studio_export_is_unannotated(tmp_path):
    tasks = [{"audio": "a.wav", "annotation_id": 1}, {"audio": "b.wav", "annotation_id": None}]
    export, reader = write_text(tmp_path / "e.json", json.dumps(tasks)), AnnotationReader()
    assert [reader.read_events(export, Path(f"{stem}.wav")) for stem in "abc"] == [(), None, None]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e.csv", "start,end,label,channel\n0,1,sob,0\n1,2,sob,1"),
        ("e.csv", "start,end,label,channel\n0,1,sob,left\n1,2,sob,B"),
        ("e.rttm", "NON-LEX a 1 0 1 <NA> laugh s <NA>\nNON-LEX a 2 1 1 <NA> laugh t <NA>"),
    ],
)
def test_clip_gets_the_events_of_its_channel(tmp_path, name, text):
    table, reader = write_text(tmp_path / name, text), AnnotationReader()
    starts = [read_starts(reader, table, "a.wav", channel=channel) for channel in (0, 1, None)]
    assert starts == [[0], [1], [0, 1]]


def test_channel_numbers_without_0_are_ambiguous(tmp_path):
    table = write_text(tmp_path / "e.csv", "start,end,label,channel\n0,1,sob,1\n1,2,sob,2")
    with pytest.raises(InputError, match="channel is '1', which is ambiguous"):
        AnnotationReader().read_events(table, Path("a.wav"), channel=1)


def test_segment_gets_its_events_and_the_last_of_the_file(tmp_path):
    table = write_table(tmp_path, ["a.wav"] * 9)
    events = AnnotationReader().read_events(table, Path("a.wav"), 2.5, 4)
    assert events == tuple(Event(n, n + 1, "laugh") for n in (2, 3, 8))


@pytest.mark.parametrize(
    ("rows", "clips", "note_count"),
    [("0,1,laugh", "ab", 1), ("0,1,laugh", "aa", 0), ("", "ab", 0)],
)
def test_events_that_apply_to_several_audio_files_are_reported(tmp_path, rows, clips, note_count):
    table, reader = write_text(tmp_path / "e.csv", f"start,end,label\n{rows}"), AnnotationReader()
    for stem in clips:
        reader.read_events(table, Path(f"{stem}.wav"))
    assert ["each of 2 audio files" in note for note in reader.get_notes()] == [True] * note_count


@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
def test_shared_table_may_be_json(tmp_path, suffix):
    rows = [{"file": f"{n}.wav", "onset": n, "offset": n + 1, "label": "sob"} for n in (1, 2)]
    text = json.dumps(rows) if suffix == ".json" else "\n".join(map(json.dumps, rows))
    table, reader = write_text(tmp_path / f"e{suffix}", text), AnnotationReader()
    assert [read_starts(reader, table, f"{n}.wav") for n in range(3)] == [[], [1], [2]]
