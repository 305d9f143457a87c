import os

import pytest

from parafuse.annotations import read_events, write_events
from parafuse.annotations.tiers import IgnoredLabels
from parafuse.errors import InputError
from parafuse.io import text
from parafuse.samples import Event

from annotation_files import THREE_EVENTS, THREE_SPANS, format_eaf, format_short_textgrid
from helpers import write_text, write_workbook

ENCODINGS = {"latin1.TextGrid": "latin1", "chinese_gbk.csv": "gbk"}
GRID, EAF = format_short_textgrid({"events": THREE_SPANS}), format_eaf({"events": THREE_SPANS})


def test_each_fixture_holds_three_events(shared):
    directory = shared / "fixtures/events"
    events_by_name = {
        path.name: read_events(
            path, directory / "clip.wav", encoding=ENCODINGS.get(path.name, "utf8")
        )
        for path in directory.iterdir()
        if path.suffix != ".wav"
    }
    assert len(events_by_name) >= 23
    assert events_by_name == dict.fromkeys(events_by_name, THREE_EVENTS)


@pytest.mark.parametrize("name", ENCODINGS)
def test_an_encoding_is_required(shared, name):
    with pytest.raises(InputError, match=f"{name}.*encoding"):
        read_events(shared / "fixtures/events" / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e.TextGrid", GRID.replace("\n", "\r")),
        ("e.TextGrid", GRID.replace("0.55\n", '0.55 ! a comment with 1 and "quotes"\n')),
        ("grid.txt", GRID),
        ("e.EAF", "\ufeff" + EAF),
        ("e.txt", "\uff10\uff0e\uff12\t.55\tlaugh\n0,8 1,1 sigh\n\t\t\n1.3\t\t1.6\tlaugh"),
        ("e.lab", "1.3 1.6 laugh\n\n0.2 0.55 laugh\n0.8 1.1 sigh\n"),
        ("e.txt", "start\tend\tlabel\n.2\t.55\tlaugh\n.8\t1.1\tsigh\n1.3\t1.6\tlaugh"),
        ("e.csv", "Onset (s),Duration,Type\n.2,.35,laugh\n.8,.3,sigh\n1.3,.3,laugh"),
        ("e.csv", "label,from,to\nlaugh,0:00.2,0:00.55\nsigh,0.8s,1.1s\nlaugh,0:00:01.3,1.6"),
        ("e.csv", "start,end,label\n\uff10\uff0e\uff12,.55,笑声\n.8,1.1,Sighs\n1.3,1.6,<laugh>"),
    ],
)
def test_variants_of_a_file_give_the_same_events(tmp_path, name, text):
    assert read_events(write_text(tmp_path / name, text)) == THREE_EVENTS


def test_a_workbook_of_events(tmp_path):
    path = write_workbook(tmp_path / "e.xlsx", [("Start", "End", "Label"), *THREE_SPANS])
    assert read_events(path) == THREE_EVENTS


def test_a_repeat_counts_once_and_other_labels_are_counted(tmp_path):
    text, ignored = "start,end,label\n0,1,Sighs\n0,1,sigh\n1,2,cough\n2,3,cough", IgnoredLabels()
    events = read_events(write_text(tmp_path / "e.csv", text), ignored=ignored)
    assert (events, ignored.unmapped) == ((Event(0, 1, "sigh"),), {"cough": 2})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e.csv", "start,end,label\n"),
        ("e.txt", ""),
        ("e.TextGrid", format_short_textgrid({"a": [(0, 2, "")]})),
    ],
)
def test_a_file_without_labels_means_no_events(tmp_path, name, text):
    assert read_events(write_text(tmp_path / name, text)) == ()


def test_the_time_origin_is_that_of_the_audio(tmp_path):
    media = [("file:///C:/a.mp4", 4000), ("file:///C:/My%20Clip.wav", 500)]
    path = write_text(tmp_path / "e.eaf", format_eaf({"events": [(1, 2, "sob")]}, media))
    assert read_events(path, "my clip.flac") == (Event(1.5, 2.5, "sob"),)
    with pytest.raises(InputError, match="differ in TIME_ORIGIN"):
        read_events(path, "other.wav")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("e.csv", "start,end,label\n1,2,\n", "none of its spans has a label"),
        ("e.csv", "start_ms,end_ms,label\n1,2,sob\n", "times must be seconds"),
        ("e.csv", "start,end,label\n0,2,0,55,sob\n", "more cells"),
        ("e.csv", "file,start,end,label\na,1,2,sob\nb,1,2,sob", "several files"),
        ("e.txt", "1\t2\tsob\n3", "line 2: a label needs"),
        ("e.txt", "1\t1\tsob", "no duration"),
        ("e.TextGrid", GRID[:-4], "ends early"),
        ("e.TextGrid", GRID + '1.6\n2\n"sob"', "after the last interval"),
        ("e.TextGrid", GRID.replace("\n3\n", "\n999999999\n"), "ends early"),
        ("e.TextGrid", "ooBinaryFile\x08TextGrid", "binary"),
        ("e.eaf", EAF.replace(' TIME_VALUE="550"', ""), "has no time"),
        ("e.eaf", "<html/>", "not an ELAN file"),
        ("e.eaf", '<!DOCTYPE a [<!ENTITY e "sob">]>' + EAF.replace("sigh", "&e;"), "entities"),
        ("e.eaf", "<a>" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_error_names_the_file_and_the_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_events(write_text(tmp_path / name, text))


def test_every_bad_row_is_listed(tmp_path):
    path = write_text(tmp_path / "e.csv", "start,end,label\n1.1,0.8,sigh\n0,1,sob\nx,1,sob")
    with pytest.raises(InputError) as error:
        read_events(path)
    assert str(error.value).splitlines() == [
        f"{path}: row 2: the event ends (0.8 s) before it starts (1.1 s)",
        f"{path}: row 4: start is 'x', which is not a time in seconds",
    ]


def test_a_file_past_the_limit_and_a_pipe_are_not_read(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(text.MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="the limit is 200 MB"):
        read_events(tmp_path / "big.csv")
    os.mkfifo(tmp_path / "pipe.csv")
    with pytest.raises(InputError, match="not a file"):
        read_events(tmp_path / "pipe.csv")


def test_a_written_textgrid_covers_its_whole_duration(tmp_path):
    write_events(tmp_path / "e.TextGrid", [Event(0.5, 1.0, "sob")], 2.0)
    lines = [line.strip() for line in (tmp_path / "e.TextGrid").read_text().splitlines()]
    assert lines[lines.index("intervals: size = 3") + 1 :] == [
        *("intervals [1]:", "xmin = 0.0", "xmax = 0.5", 'text = ""'),
        *("intervals [2]:", "xmin = 0.5", "xmax = 1.0", 'text = "sob"'),
        *("intervals [3]:", "xmin = 1.0", "xmax = 2.0", 'text = ""'),
    ]
