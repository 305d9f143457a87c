"""Simulated exports of annotation tools: examples, seeded round trips, mutations and limits."""

import csv
import io
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parafuse.annotations import read_events, write_events
from parafuse.errors import InputError
from parafuse.io.text import MAX_TEXT_BYTES
from parafuse.samples import KINDS, Event

from annotation_files import THREE_EVENTS, THREE_SPANS, format_eaf, format_short_textgrid
from file_mutations import MUTATIONS, SEEDED, mutate_file
from helpers import write_text, write_workbook

EVENTS = st.builds(
    lambda start, length, kind: Event(start / 1000, (start + length) / 1000, kind),
    st.integers(0, 20_000) | st.integers(0, 14_000_000),
    st.integers(20, 5_000),
    st.sampled_from(KINDS),
)
EVENT_LISTS = st.lists(EVENTS, min_size=1, max_size=6, unique=True)
WORDS = st.text(st.sampled_from('ab ü笑"!<>&[]=,;\n\t01.'), max_size=12)
AUDITION_HEADER = "Name\tStart\tDuration\tTime Format\tType\tDescription\n"
# A file's name, its header, the template of an event's line, and optionally its last line.
TEMPLATES = {
    "score.txt": ("", "{start}\t{end}\t{kind}\t0.93"),
    "score.lab": ("", "{start} {end} {kind} 0.93"),
    "plain.csv": ("", "{start},{end},{kind}"),
    "label_first.csv": ("", "{kind};{start};{end}"),
    "duration.txt": ("", "{start}\t{end}\t{duration}\t{kind}"),
    "sed_eval.txt": ("other.wav\n", "audio/clip.wav\t{start}\t{end}\t{kind}"),
    "scene.txt": ("other.wav\thome\t0\t1\tsob\n", "clip.wav\thome\t{start}\t{end}\t{kind}\tm"),
    "stem.txt": ("other 0.0 1.0 sob\n", "clip {start} {end} {kind}"),
    "switchboard.text": (
        "sw2001A-ms98-a-0001 0.000000 0.100000 laugh\nsw2001A-ms98-a-0001 0.1 0.2 at\n",
        "sw2001A-ms98-a-0002 {start:.6f} {end:.6f} [{kind}]",
    ),
    "dcase.tsv": (
        "filename\tonset\toffset\tevent_label\nother.wav\t0\t1\tsob\nempty.wav\t\t\t\n",
        "clip.wav\t{start}\t{end}\t{kind}",
    ),
    "unknown_heading.csv": ("take,start,end,label\nother,0,1,sob\n", "clip,{start},{end},{kind}"),
    "elan.txt": ("words\t\t0.0\t0.4\t0.4\tlaugh at\n", "NV\t\t{start}\t{end}\t{duration}\t{kind}"),
    "elan_tier_named_as_audio.txt": ("clip\t\t0.0\t0.4\tso\n", "NV\t\t{start}\t{end}\t{kind}"),
    "elan_no_participant.txt": ("words\t0.0\t0.4\tso\n", "events\t{start}\t{end}\t{kind}"),
    "elan_msec.txt": ("", "NV\tAnn\t{start_ms}\t{end_ms}\t{duration_ms}\t{kind}"),
    "elan_formats.txt": (
        '"#file:///a.wav -- offset: 0"\n\n',
        "NV\tAnn\t{start_clock}\t{start}\t{start_ms}\t{end_clock}\t{end}\t{end_ms}\t"
        "{duration_clock}\t{duration}\t{duration_ms}\t{kind}",
    ),
    "elan_files.txt": (
        "NV\t\t0.0\t1.0\t1.0\tsob\tother.eaf\tC:\\data\\other.eaf\n",
        "NV\t\t{start}\t{end}\t{duration}\t{kind}\tclip.eaf\tC:\\data\\clip.eaf",
    ),
    "elan_columns.txt": (
        'Begin Time - msec\tEnd Time - msec\ttext\tevents\n0\t400\t"we laugh\t\n',
        "{start_ms}\t{end_ms}\t\t{kind}",
    ),
    "audition.csv": (AUDITION_HEADER, "{kind} 01\t{start_clock}\t{duration_clock}\tdecimal\tCue\t"),
    "audition_samples.csv": (
        AUDITION_HEADER,
        "Marker 01\t{start_ms}0\t{duration_ms}0\t10000 Hz\tCue\t{kind}",
    ),
    "sonic.csv": ("", "{start:.9f},3,{duration:.9f},{kind}"),
    "sonic_header.csv": ("TIME,VALUE,DURATION,LABEL\n", "{start:.9f},0,{duration:.9f},{kind}"),
    "sonic.svl": (
        "<!DOCTYPE sonic-visualiser>"
        '<sv><data><model sampleRate="1000" dataset="0"/><dataset id="0">',
        '<point frame="{start_ms}" value="0" duration="{duration_ms}" label="{kind}"/>',
        "</dataset></data></sv>",
    ),
    "sounds.rttm": (
        ";; comment\nSPKR-INFO clip 1 <NA> <NA> <NA> unknown s1 <NA>\n"
        "LEXEME clip 1 0 1 laugh lex s1 <NA>\nSPEAKER other 1 0 1 <NA> <NA> sob <NA> <NA>\n",
        "NON-LEX clip 1 {start} {duration} <NA> {kind} s1 <NA> <NA>",
    ),
    "speakers.rttm": ("", "SPEAKER <NA> 1 {start} {duration} <NA> <NA> {kind} <NA> <NA>"),
    "words.ctm": ("clip 1 0 1 laugh\nclip 1 1 1 at\n", "clip 1 {start} {duration} <{kind}> 0.9"),
}
LABEL_STUDIO_FILES = ["studio.json", "studio_min.json", "studio.csv"]
ALL_EXPORTS = [*TEMPLATES, *LABEL_STUDIO_FILES]


def format_line(template, event):
    times = {"start": event.start, "end": event.end, "duration": round(event.end - event.start, 3)}
    for name, seconds in list(times.items()):
        times[f"{name}_ms"] = round(1000 * seconds)
        times[f"{name}_clock"] = (
            f"{seconds // 3600:02.0f}:{seconds // 60 % 60:02.0f}:{seconds % 60:06.3f}"
        )
    return template.format(kind=event.kind, **times) + "\n"


def create_regions(events):
    return [{"start": e.start, "end": e.end, "channel": 0, "labels": [e.kind]} for e in events]


def create_annotation(events, **fields):
    return {"result": [{"value": region} for region in create_regions(events)], **fields}


def format_label_studio(name, events):
    uploads = {"/data/upload/1/0a1b2c3d-clip.wav": events, "s3://bucket/other.wav": THREE_EVENTS}
    if name == "studio.json":
        tasks = [
            {"data": {"audio": audio}, "annotations": [create_annotation(events)]}
            for audio, events in uploads.items()
        ]
        return json.dumps(tasks)
    if name == "studio_min.json":
        return json.dumps([{"url": a, "label": create_regions(e)} for a, e in uploads.items()])
    rows = [
        (1, audio, json.dumps(create_regions(events)), 7.5) for audio, events in uploads.items()
    ]
    csv.writer(text := io.StringIO()).writerows(
        [("annotation_id", "audio", "label", "lead_time"), *rows]
    )
    return text.getvalue()


def write_export(path, events):
    if path.name in LABEL_STUDIO_FILES:
        return write_text(path, format_label_studio(path.name, events))
    if path.name in TEMPLATES:
        header, template, *footer = TEMPLATES[path.name]
        return write_text(
            path, "".join([header, *(format_line(template, e) for e in events), *footer])
        )
    spans = [(event.start, event.end, event.kind) for event in events]
    if path.suffix == ".eaf":
        return write_text(
            path, format_eaf({"words": [(0, 1, "a")], "events": spans}, [("a.wav", 0)])
        )
    if path.suffix == ".xlsx":
        return write_workbook(path, [("start", "end", "label"), *spans])
    write_events(path, events, 2.0)
    return path


@pytest.mark.parametrize("name", [*ALL_EXPORTS, "e.TextGrid", "e.txt", "e.csv"])
@SEEDED
@given(EVENT_LISTS)
def test_exported_events_are_read_back(tmp_path, name, events):
    assert read_events(write_export(tmp_path / name, events), "clip.wav") == tuple(sorted(events))


@pytest.mark.parametrize("name", [*ALL_EXPORTS, "e.TextGrid", "e.eaf", "e.txt", "e.csv", "e.xlsx"])
@SEEDED
@given(MUTATIONS)
def test_mutated_export_gives_valid_events_or_an_input_error(tmp_path, name, mutations):
    path = mutate_file(write_export(tmp_path / name, THREE_EVENTS), mutations)
    try:
        events = read_events(path, "clip.wav")
    except InputError:
        return
    assert all(0 <= event.start < event.end < float("inf") for event in events)


@pytest.mark.parametrize(
    ("suffix", "format_file"), [("TextGrid", format_short_textgrid), ("eaf", format_eaf)]
)
@SEEDED
@given(EVENT_LISTS, st.lists(WORDS, max_size=4))
def test_transcript_text_does_not_change_the_events(tmp_path, suffix, format_file, events, texts):
    tiers = {"words": [(0, 1, text) for text in ["so", *texts]]}
    tiers["events"] = [(event.start, event.end, event.kind) for event in events]
    path = write_text(tmp_path / f"e.{suffix}", format_file(tiers))
    assert read_events(path) == tuple(sorted(events))


@pytest.mark.parametrize("name", ["e.TextGrid", "e.eaf", "sonic.svl", "studio.json"])
def test_every_truncation_is_rejected(tmp_path, name):
    path = write_export(tmp_path / name, THREE_EVENTS)
    content = path.read_bytes().rstrip()
    for size in reversed(range(len(content))):
        os.truncate(path, size)
        with pytest.raises(InputError):
            read_events(path, "clip.wav")


@pytest.mark.parametrize("suffix", ["txt", "json", "rttm", "ctm", "svl"])
def test_file_over_the_size_limit_is_rejected(tmp_path, suffix):
    with (tmp_path / f"e.{suffix}").open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="the limit is 200 MB"):
        read_events(tmp_path / f"e.{suffix}")


@pytest.mark.parametrize("name", ["score.txt", "elan_columns.txt", "sounds.rttm", "studio.csv"])
def test_file_over_the_row_limit_is_rejected(tmp_path, name):
    path = write_export(tmp_path / name, THREE_EVENTS)
    write_text(path, path.read_text() + "\n" * 1_200_000)
    with pytest.raises(InputError, match="too many rows"):
        read_events(path, "clip.wav")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("e.txt", "0.1\t0.4\t0.93\tlaugh", "add a header"),
        ("e.txt", "clip 1 0.1 0.25 laugh", "add a header"),
        ("e.csv", "0.100000000,1,laugh", "points with no duration"),
        ("e.csv", "clip_start,start,end,label\n30,0,1,sob", "'clip_start' holds times"),
        ("e.csv", "start,end,offset,label\n0,1,30,sob", "'offset' holds times"),
        ("e.csv", "start,end,label,mic\n0,1,sob,1\n1,2,sob,2", "rename it to channel"),
        ("e.csv", "start,end,type,detail\n0,1,Cue,sob", "unused column 'detail'"),
        ("e.csv", "file,start,end,label\nother.wav,0,1,sob", "none is clip.wav"),
        ("e.csv", "file,start,end,label\nclip.wav,0,1,sob\n,1,2,sob", "row 3: it names no audio"),
        ("e.csv", AUDITION_HEADER + "sob\t0;00;01;02\t0;00;01;00\t29.97 fps drop\tCue", "Decimal"),
        ("e.txt", "Begin Time - PAL\tEnd Time - PAL\tNV\n0:0:1:02\t0:0:2:00\tsob", "ss.msec"),
        ("e.txt", "0\t1\tsob\n#REF!\t2\tsob\n3\t4\tsob", "line 2: start is '#REF!'"),
        ("e.txt", "0\t1\tsob" + "\tx" * 300, "too many columns"),
        ("e.tsv", "", "the file is empty"),
        ("e.rttm", "SPEAKER clip 1 0.1 0.2", "line 1: it has 5 fields"),
        ("e.json", "[]", "no annotated Label Studio task"),
        ("e.json", '[{"start": 0, "label": "sob"}]', "not a Label Studio export"),
        ("e.json", "[" * 1_000_000, "nested too deeply"),
        ("e.json", '[{"annotation_id": 1, ', "damaged"),
        ("e.svl", "<sv><data/></sv>", "no Sonic Visualiser annotation layer"),
    ],
    ids=lambda value: value[:20],
)
def test_ambiguous_export_is_rejected(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_events(write_text(tmp_path / name, text), "clip.wav")


def test_redundant_time_columns_are_accepted(tmp_path):
    rows = "".join(f"{s},{e},{s},{s * 16000:.0f},{kind}\n" for s, e, kind in THREE_SPANS)
    text = "start,end,file offset,start_sample,label\n" + rows
    assert read_events(write_text(tmp_path / "e.csv", text)) == THREE_EVENTS


def test_audition_frame_times(tmp_path):
    text = AUDITION_HEADER + "sob\t00:01:02:15\t00:00:00:06\t30 fps\tCue\t"
    assert read_events(write_text(tmp_path / "e.csv", text)) == (Event(62.5, 62.7, "sob"),)


def test_label_studio_annotators_must_agree_or_have_a_ground_truth(tmp_path):
    def read_task(*annotations):
        task = {"id": 7, "data": {"audio": "clip.wav"}, "annotations": annotations}
        return read_events(write_text(tmp_path / "e.json", json.dumps(task)), "clip.wav")

    complete, partial = create_annotation(THREE_EVENTS), create_annotation(THREE_EVENTS[:1])
    assert read_task(complete, complete) == THREE_EVENTS
    assert read_task(complete, partial | {"was_cancelled": True}) == THREE_EVENTS
    assert read_task(complete, partial | {"ground_truth": True}) == THREE_EVENTS[:1]
    with pytest.raises(InputError, match="task 7: its audio has several annotations that differ"):
        read_task(complete, partial)
