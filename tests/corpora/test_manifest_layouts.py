"""Column maps, audio paths, times, channels and labels of manifests."""

import json
import unicodedata

import numpy as np
import pytest

from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.registry import read_corpus
from parafuse.errors import ConfigError, ErrorCollector, InputError

from helpers import write_audio, write_text

HEADER = "path,emotion,speaker"
MELD = """Sr No.,Utterance,Speaker,Emotion,Dialogue_ID,Utterance_ID,Season,StartTime,EndTime
1,Hi,Ross,joy,0,0,4,"00:20:57,256","00:21:00,049"
2,No,Joey,anger,0,1,4,"00:21:01,927","00:21:03,261"
3,So,Ross,joy,2,0,4,"00:12:24,660","00:12:30,915"
"""


@pytest.fixture
def write_manifest(tmp_path):
    return lambda *lines, name="m.csv": write_text(tmp_path / name, "\n".join(lines))


def get_segments(samples):
    return [(sample.clips[0].start, sample.clips[0].end) for sample in samples]


def test_other_columns_are_metadata_and_group_needs_the_map(write_manifest, read_samples):
    manifest = write_manifest(f"{HEADER},Gender,group", "a,x,s,f,patient", name="pilot/labels.csv")
    (sample,) = read_samples(manifest)
    assert (sample.corpus, sample.group) == ("pilot", "")
    assert sample.metadata == {"Gender": "f", "group": "patient"}
    assert read_samples(manifest, columns={"group": "group"})[0].group == "patient"


def test_groups_that_share_a_speaker_are_merged(write_manifest, read_samples):
    rows = "a,x,ann,d3", "b,x,bo,d3", "c,x,bo,d2", "d,x,cy,d1", "e,x,cy,d2", "f,x,di,d4"
    samples = read_samples(write_manifest(f"{HEADER},call", *rows), columns={"group": "call"})
    assert [sample.group for sample in samples] == ["d1"] * 5 + ["d4"]


def test_the_column_map_takes_precedence_over_headings(write_manifest, read_samples):
    manifest = write_manifest("Title", "clip,emotion,vote,Session,Sex", "a,x,y,1,F")
    columns = {"path": "Clip", "emotion": "vote", "speaker": "{Session}{Sex}"}
    (sample,) = read_samples(manifest, columns=columns)
    assert (sample.id, sample.emotion, sample.speaker) == ("a", "y", "1F")
    assert sample.metadata["emotion"] == "x"


def test_an_invalid_column_map_is_rejected(write_manifest, read_samples):
    manifest = write_manifest(HEADER, "a,x,s")
    with pytest.raises(InputError, match="no column is headed 'emoton'"):
        read_samples(manifest, columns={"emotion": "emoton"})
    with pytest.raises(ConfigError, match="got file_id"):
        read_samples(manifest, columns={"file_id": "path"})


def test_suggestions_lead_through_unknown_headings(
    create_files, write_manifest, follow_suggestions
):
    create_files("wav/u1.wav", "wav/u2.wav")
    rows = "1,u1,anger,c7,500,1500", "2,u2,sad,c8,0,250"
    samples = follow_suggestions(write_manifest("n,file_id,gold,client_id,t0_ms,t1_ms", *rows))
    assert [(s.clips[0].path.name, s.emotion, s.speaker) for s in samples] == [
        ("u1.wav", "anger", "c7"),
        ("u2.wav", "sad", "c8"),
    ]
    assert get_segments(samples) == [(0.5, 1.5), (0, 0.25)]


def test_suggestions_lead_through_meld(create_files, write_manifest, follow_suggestions):
    names = "dia0_utt0.mp4", "dia0_utt1.mp4", "dia2_utt0.mp4"
    root = create_files(*(f"train_splits/{name}" for name in names), f"dev_splits/{names[0]}")
    samples = follow_suggestions(write_manifest(MELD))
    assert [s.clips[0].path for s in samples] == [root / "train_splits" / name for name in names]
    assert get_segments(samples) == [(0, None)] * 3


@pytest.mark.parametrize("prefix", ["", "C:\\corpus\\", "{data_root}/"])
def test_a_sibling_audio_root_is_suggested(
    create_files, write_manifest, follow_suggestions, prefix
):
    root = create_files("Audios/a.wav", "Audios/b.wav")
    rows = f"{prefix}a.wav,A,1", f"{prefix}b.wav,H,2"
    samples = follow_suggestions(write_manifest(HEADER, *rows, name="Labels/consensus.csv"))
    assert [s.clips[0].path for s in samples] == [root / "Audios/a.wav", root / "Audios/b.wav"]


def test_paths_may_start_from_an_ancestor(create_files, write_manifest):
    root = create_files("downloads/a.wav")
    manifest = write_manifest(HEADER, "downloads/a.wav,x,s", name="data/fold_1/m.csv")
    corpus = read_corpus(str(manifest), ErrorCollector())
    assert corpus.samples[0].clips[0].path == root / "downloads/a.wav"
    assert corpus.notes == [f"The manifest's audio paths are relative to {root}."]


def test_audio_root_is_stored_as_an_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert CorpusOptions(audio_root="wav").audio_root == str(tmp_path / "wav")


def test_a_missing_file_is_not_replaced_by_another_of_its_name(
    create_files, write_manifest, read_samples
):
    root = create_files("a.wav", "noisy/b.wav", "sad/1.wav")
    samples = read_samples(write_manifest(HEADER, "a.wav,x,s", "b.wav,x,s"))
    assert samples[1].clips[0].path == root / "b.wav"
    manifest = write_manifest(HEADER, "/old/sad/1.wav,x,s", "/old/joy/1.wav,y,s")
    paths = [sample.clips[0].path for sample in read_samples(manifest, audio_root=str(root))]
    assert paths == [root / "sad/1.wav", root / "joy/1.wav"]


@pytest.mark.parametrize("header", ["folder,file,emotion", "path,name,emotion"])
def test_a_directory_column_completes_the_paths(create_files, write_manifest, read_samples, header):
    create_files("day1/1.wav", "day1/2.wav", "day2/1.wav", "day2/2.wav")
    samples = read_samples(write_manifest(header, "day1,1.wav,x", "day2,2.wav,y"))
    assert [sample.id for sample in samples] == ["day1/1.wav", "day2/2.wav"]


def test_a_first_row_is_not_suggested_as_the_header(write_manifest, read_samples):
    with pytest.raises(InputError, match="Add a header row"):
        read_samples(write_manifest("a.wav|sad|ann", "b.wav|joy|bo"))


def test_an_ambiguous_stem_is_rejected(create_files, write_manifest, read_samples):
    create_files("a.wav", "a.mp3")
    with pytest.raises(InputError, match=r"row 2: a may be any of a\.mp3, a\.wav"):
        read_samples(write_manifest(HEADER, "a,x,s"))


def test_decomposed_names_are_found_in_directories_too(create_files, write_manifest, read_samples):
    root = create_files(name := unicodedata.normalize("NFD", "colère/été.wav"))
    (sample,) = read_samples(write_manifest(HEADER, "colère/été.wav,x,s"))
    assert sample.clips[0].path == root / name


@pytest.mark.parametrize(
    ("headings", "cells", "expected"),
    [
        ("offset,duration", "1,2", (1, 3)),
        ("onset,offset", "1,2", (1, 2)),
        ("onset,offset,duration", "1,2,9", (1, 2)),
        ("offset,end", "1,2", (1, 2)),
        ("end,duration", "3,1", (2, 3)),
        ("duration", "2", (0, None)),
        ("startMs,duration_ms", "500,250", (0.5, 0.75)),
        ("start,end", "0 days 00:00:01.500000,NaT", (1.5, None)),
        ("segment,timestamp", "3,1700000000", (0, None)),
        ("start_date,reaction_time,speech_only_from", "2024-01-05,0.4,2", (0, None)),
    ],
)
def test_time_columns(write_manifest, read_samples, headings, cells, expected):
    samples = read_samples(write_manifest(f"{HEADER},{headings}", f"a,x,s,{cells}"))
    assert get_segments(samples) == [expected]


@pytest.mark.parametrize(
    ("headings", "cells", "column"),
    [
        ("seg_start,seg_end", "1,2", "start"),
        ("offset", "1", "start"),
        ("timestamp", "0:01.5-0:02.5", "start"),
        ("start,tEnd", "1,2", "end"),
        ("start,clip_length", "1,2", "duration"),
        ("channel_selector", "1", "channel"),
        ("praat", "a.TextGrid", "events"),
    ],
)
def test_an_unused_column_with_meaning_is_rejected_unless_ignored(
    write_manifest, read_samples, headings, cells, column
):
    manifest = write_manifest(f"{HEADER},{headings}", f"a,x,s,{cells}")
    with pytest.raises(InputError, match=f"looks like the {column}"):
        read_samples(manifest)
    assert len(read_samples(manifest, columns=dict.fromkeys([column, "end"]))) == 1


@pytest.mark.parametrize(
    ("channel_count", "cells", "expected"),
    [
        (2, ("0", "1"), [0, 1]),
        (2, ("1", "2"), [0, 1]),
        (2, ("B", "left"), [1, 0]),
        (1, ("1", "1"), [0, 0]),
        (2, ("BBC", "CNN"), [None, None]),
        (2, ("1", "1"), None),
        (2, ("2", "2"), None),
        (4, ("1", "2"), None),
    ],
)
def test_channel_numbering(tmp_path, write_manifest, read_samples, channel_count, cells, expected):
    for name in "ab":
        write_audio(tmp_path / f"{name}.wav", np.zeros((160, channel_count)))
    manifest = write_manifest(f"{HEADER},channel", f"a.wav,x,s,{cells[0]}", f"b.wav,x,s,{cells[1]}")
    if expected is None:
        with pytest.raises(InputError, match="may count from 0 or from 1"):
            read_samples(manifest)
        assert read_samples(manifest, columns={"channel": None})[0].clips[0].channel is None
        assert read_samples(manifest, columns={"channel": "channel"})[0].clips[0].channel == 1
    else:
        assert [sample.clips[0].channel for sample in read_samples(manifest)] == expected


def test_the_channels_of_one_file_are_separate_samples(write_manifest, read_samples):
    samples = read_samples(write_manifest(f"{HEADER},channel", "a,x,s,0", "a,y,t,1"))
    assert [sample.id for sample in samples] == ["a", "a#1"]


def test_a_repeated_utterance_id_joins_no_rows(write_manifest, read_samples):
    samples = read_samples(write_manifest(f"{HEADER},Utterance_ID", "a,x,s,0", "b,x,s,0"))
    assert [sample.id for sample in samples] == ["a", "b"]


def test_an_id_that_restarts_joins_no_rows(write_manifest, read_samples):
    manifest = write_manifest(
        f"{HEADER},id", "a,x,s,0", "b,x,s,1", "c,x,s,2", "d,x,s,0", "e,y,s,1", "f,x,t,2"
    )
    with pytest.raises(InputError, match=r"columns=\{'id': None\}"):
        read_corpus(str(manifest), ErrorCollector())
    assert len(read_samples(manifest, columns={"id": None})) == 6
    with pytest.raises(InputError, match="differ in dialogue"):
        read_samples(write_manifest(f"{HEADER},id,dialogue", "a,x,s,0,1", "b,x,s,0,2"))


def test_a_path_pattern_supplies_missing_columns(write_manifest, read_samples):
    manifest = write_manifest("wav,emo", "wav/03a01Fa.wav,happy")
    assert read_samples(manifest)[0].speaker == ""
    assert read_samples(manifest, path_pattern="{speaker:2}*")[0].speaker == "03"


@pytest.mark.parametrize("cell", ["\"['sad', 'angry']\"", '"{""choices"": [1]}"', "[]"])
def test_a_serialized_value_is_not_an_emotion(write_manifest, read_samples, cell):
    with pytest.raises(InputError, match="JSON list or object"):
        read_samples(write_manifest(HEADER, f"a,{cell},s"))


def write_labels(write_manifest, labels, heading="label"):
    rows = (f"{index};{label};s" for index, label in enumerate(labels))
    return write_manifest(f"path;{heading};speaker", *rows)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["1.0", "1.5", "2.5", "3.5", "4.0", "5.0"], "low low medium medium high high"),
        (["-1", "0,1", "1"], "low medium high"),
        (range(0, 100), " ".join(["low"] * 33 + ["medium"] * 33 + ["high"] * 34)),
    ],
    ids=["halves", "negative", "slider"],
)
def test_ratings_are_rejected_until_binned(write_manifest, follow_suggestions, labels, expected):
    samples = follow_suggestions(write_labels(write_manifest, labels))
    assert [sample.emotion for sample in samples] == expected.split()


def test_integer_ratings_are_recognized_by_their_heading(write_manifest, read_samples):
    manifest = write_labels(write_manifest, "12345", heading="Arousal")
    with pytest.raises(InputError, match="ratings, not classes: 5 values from 1 to 5"):
        read_samples(manifest, columns={"emotion": "arousal"})
    levels = {level: level for level in "12345"}
    assert len(read_samples(manifest, columns={"emotion": "arousal"}, emotions=levels)) == 5


def test_class_codes_are_classes(write_manifest, read_samples):
    samples = read_samples(write_labels(write_manifest, [*"0123456", "1.0", "1.0"]))
    assert sorted({sample.emotion for sample in samples}) == ["0", "1.0", *"23456"]


def test_overlapping_ranges_are_rejected(write_manifest, read_samples):
    with pytest.raises(InputError, match="overlap"):
        read_samples(write_labels(write_manifest, "12"), emotions={"1..3": "a", "2..4": "b"})


@pytest.mark.parametrize("headings", ["In,Out", "start,Ende", "Beginn,Ende"])
def test_times_under_other_headings_are_not_ignored(write_manifest, follow_suggestions, headings):
    manifest = write_manifest(f"{HEADER},take,{headings}", "a,x,s,1,0.5,2", "b,x,s,1,3,4.5")
    assert get_segments(follow_suggestions(manifest)) == [(0.5, 2), (3, 4.5)]


def test_a_kind_column_with_another_meaning_can_be_ignored(write_manifest, follow_suggestions):
    (sample,) = follow_suggestions(write_manifest(f"{HEADER},kind", "a,x,s,acted"))
    assert sample.metadata == {"kind": "acted"}


def test_an_unknown_speaker_is_reported(write_manifest):
    manifest = write_manifest(HEADER, "a,x,Unknown", "b,x,Unknown", "c,x,12")
    (note,) = read_corpus(str(manifest), ErrorCollector(), CorpusOptions()).notes
    assert "'Unknown' (2 samples) counts as one person" in note


@pytest.mark.parametrize(
    "names", [("wav/a.wav", "wav/b.wav"), ("0a1b2c3d-a.wav", "4e5f6a7b-b.wav")]
)
def test_label_studio_export_gives_emotions_and_events(
    create_files, write_manifest, follow_suggestions, names
):
    root = create_files(*names)
    tasks = [
        {"audio": f"/data/upload/1/{name}", "emotion": "x", "speaker": "s", "annotation_id": 1}
        for name in ("0a1b2c3d-a.wav", "4e5f6a7b-b.wav")
    ]
    tasks[0]["label"] = [{"start": 1, "end": 2, "labels": ["Laughter"]}]
    samples = follow_suggestions(write_manifest(json.dumps(tasks), name="export.json"))
    assert [sample.clips[0].path for sample in samples] == [root / name for name in names]
    assert [[e.kind for e in sample.clips[0].events] for sample in samples] == [["laugh"], []]


def test_uploads_with_one_original_name_do_not_share_a_file(
    create_files, write_manifest, read_samples
):
    create_files("a.wav")
    rows = "/data/upload/1/0a1b2c3d-a.wav,x,s", "/data/upload/1/4e5f6a7b-a.wav,y,s"
    assert not any(s.clips[0].path.exists() for s in read_samples(write_manifest(HEADER, *rows)))


def test_other_json_in_the_events_column_is_rejected(write_manifest, read_samples):
    with pytest.raises(InputError, match="events must name an annotation file, got JSON"):
        read_samples(write_manifest(f"{HEADER},events", 'a,x,s,"[[0.5, 1.0]]"'))
