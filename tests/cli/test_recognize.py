import csv
import json
import shutil
import subprocess
import sys
from unittest.mock import patch

import av
import numpy as np
import pytest
import soundfile

from parafuse import Recognizer
from parafuse.annotations import read_events, write_events
from parafuse.io.audio import SAMPLE_RATE, load_audio
from parafuse.samples import Event

from file_limits import limit_file_size
from helpers import read_rows, write_audio, write_text

MARKUP = "<img src=x onerror=alert(1)>&amp;'\"<script>.wav"


@pytest.fixture
def clips(simulated):
    return [simulated.parent / row["path"] for row in read_rows(simulated)[:6]]


@pytest.fixture
def timeline_arguments(clips, tmp_path):
    """The arguments for the timeline of a long recording with events."""
    signal = np.concatenate([np.pad(load_audio(clip), (0, 4 * SAMPLE_RATE)) for clip in clips])
    events = [Event(s, s + 1.0, "laugh") for s in range(1, len(signal) // SAMPLE_RATE - 2, 9)]
    write_events(tmp_path / "events.csv", events, 0)
    return write_audio(tmp_path / MARKUP, signal), "--timeline", "--events", tmp_path / "events.csv"


def test_directory_with_annotations_and_an_invalid_file(parafuse, model, clips, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    for clip, name in zip(clips, ("a.wav", "deep/b.1.wav", "z.wav"), strict=False):
        shutil.copy(clip, tmp_path / "in" / name)
    write_text(tmp_path / "in/broken.mp3", "text")
    write_text(tmp_path / "in/deep/b.1.txt", "0.2\t0.6\t[LAUGHTER]\n")
    result = parafuse("recognize", model, "in", "--events", "in", fails=True)
    lines = [json.loads(line) for line in result.out.splitlines()]
    assert [line["path"] for line in lines] == ["in/a.wav", "in/deep/b.1.wav", "in/z.wav"]
    laugh = {"start": 0.2, "end": 0.6, "kind": "laugh"}
    assert [line["events"] for line in lines] == [None, [laugh], None]
    assert lines[0]["probabilities"] == Recognizer.load(model).recognize(clips[0]).probabilities
    assert "broken.mp3" in result.err
    assert "For 2 of 4 files: The paralanguage channel abstained" in result.err


def test_parallel_output_equals_sequential_output(parafuse, model, clips, tmp_path):
    (tmp_path / "many").mkdir()
    for number in range(100):
        shutil.copy(clips[number % len(clips)], tmp_path / f"many/{number}.wav")
    write_text(tmp_path / "many/40.mp3", "text")
    write_text(tmp_path / "many/7.txt", "0.2\t0.6\tlaugh\n")

    def run_recognize(core_count):
        with patch("parafuse.cli.recognize.get_thread_count", return_value=core_count):
            return parafuse("recognize", model, "many", "--events", "many", fails=True)

    with patch(
        "parafuse.cli.recognize._recognize_file", side_effect=AssertionError("in this process")
    ):
        parallel = run_recognize(2)
    sequential = run_recognize(1)
    assert len(parallel.out.splitlines()) == 100
    assert (parallel.out, parallel.err) == (sequential.out, sequential.err)


def test_video_gives_the_result_of_its_audio(parafuse, model, clips):
    with av.open("film.mkv", "w") as container:
        video_stream = container.add_stream("mpeg4", 5, width=32, height=32)
        audio_stream = container.add_stream("flac", SAMPLE_RATE, layout="mono")
        samples = soundfile.read(clips[0], dtype="int16")[0][None]
        frame = av.AudioFrame.from_ndarray(samples, "s16", "mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        container.mux(video_stream.encode(av.VideoFrame(32, 32)) + video_stream.encode(None))
        container.mux(audio_stream.encode(frame) + audio_stream.encode(None))
    video, audio = map(
        json.loads, parafuse("recognize", model, "film.mkv", clips[0]).out.splitlines()
    )
    assert video["probabilities"] == audio["probabilities"]


def test_neither_torch_nor_scikit_learn_is_imported(model, timeline_arguments):
    program = (
        "import sys; from parafuse.cli.main import main; main(); "
        "sys.exit(len({'torch', 'lightning', 'sklearn'} & sys.modules.keys()))"
    )
    command = [
        sys.executable,
        "-c",
        program,
        "recognize",
        model,
        *timeline_arguments,
        "--html",
        "page.html",
    ]
    assert b'"emotion"' in subprocess.check_output(command, cwd=timeline_arguments[0].parent)


def test_output_formats_agree(parafuse, model, timeline_arguments, tmp_path):
    spans = [
        json.loads(line)
        for line in parafuse("recognize", model, *timeline_arguments).out.splitlines()
    ]
    table = csv.DictReader(
        parafuse("recognize", model, *timeline_arguments, "--format", "csv").out.splitlines()
    )
    assert len(spans) > 2
    assert [(float(row["start"]), row["emotion"]) for row in table] == [
        (span["start"], span["emotion"]) for span in spans
    ]
    textgrid = parafuse("recognize", model, *timeline_arguments, "--format", "textgrid").out
    assert all(f"xmin = {span['start']}" in textgrid for span in spans)
    events = read_events(write_text(tmp_path / "a.TextGrid", textgrid))
    assert events == read_events(timeline_arguments[-1])
    assert [e.to_dict() for e in events] == [e for span in spans for e in span["events"]]


def test_export_gives_the_model_of_fit(parafuse, model, clips):
    parafuse("export", model.parent / "checkpoints/last.ckpt", "--out", "exported.parafuse")
    original, exported = Recognizer.load(model), Recognizer.load("exported.parafuse")
    assert original.recognize(clips[0], events=[]) == exported.recognize(clips[0], events=[])
    assert original.record == exported.record
    assert original.record["data"]["speakers"] == 6
    assert 0 < original.record["validation_scores"]["fused"]["uar"] <= 1


def test_invalid_output_path_does_not_overwrite_files(parafuse, model, clips):
    assert ".html file" in parafuse("recognize", model, "--html", *clips[:2], fails=True).err
    checkpoint = model.parent / "checkpoints/last.ckpt"
    assert "exists" in parafuse("export", checkpoint, "--out", checkpoint, fails=True).err
    assert (
        "a directory" in parafuse("recognize", model, *clips, "--events", "a.csv", fails=True).err
    )


def test_clicking_a_span_plays_it_and_markup_in_names_is_escaped(
    parafuse, model, timeline_arguments, tmp_path, browser
):
    lines = parafuse(
        "recognize", model, *timeline_arguments, "--html", "page.html"
    ).out.splitlines()
    span = json.loads(lines[2])
    page = browser.new_page()
    page.goto((tmp_path / "page.html").as_uri())
    assert (page.inner_text("h2"), page.locator("img").count()) == (str(timeline_arguments[0]), 0)
    assert page.locator(".event").count() >= len(read_events(timeline_arguments[-1]))
    page.locator(f".span[data-start='{span['start']:g}']").first.click()
    audio = page.locator("audio")
    assert audio.evaluate("a => a.currentTime") == pytest.approx(span["start"], abs=1)
    assert audio.evaluate("a => [a.paused, a.error]") == [False, None]
    assert f"{span['channels']['speech']['weight']:.0%}" in page.inner_text(".details")
    wait_for_pause = (
        "a => new Promise(done => { a.playbackRate = 4; a.onpause = () => done(a.currentTime) })"
    )
    assert audio.evaluate(wait_for_pause) == pytest.approx(span["end"], abs=1.5)


def test_existing_page_is_replaced_only_with_overwrite(parafuse, model, clips, tmp_path):
    page = write_text(tmp_path / "page.html", "earlier results")
    result = parafuse("recognize", model, clips[0], "--html", page, fails=True)
    assert "--overwrite" in result.err
    assert (result.out, page.read_text()) == ("", "earlier results")
    parafuse("recognize", model, clips[0], "--html", page, "--overwrite")
    assert "</html>" in page.read_text()


@pytest.mark.parametrize(
    ("name", "options"), [("page.html", ("--html", "page.html")), ("a.json", ("--out", "."))]
)
def test_failed_write_keeps_the_existing_file(parafuse, model, clips, tmp_path, name, options):
    shutil.copy(clips[0], "a.wav")
    path = write_text(tmp_path / name, "earlier results")
    paths_before = set(tmp_path.iterdir())
    with limit_file_size(100):
        result = parafuse("recognize", model, "a.wav", *options, "--overwrite", fails=True)
    assert "File too large" in result.err
    assert path.read_text() == "earlier results"
    assert set(tmp_path.iterdir()) == paths_before


@pytest.mark.parametrize("events", ["in", "in/a.csv"])
def test_output_never_replaces_an_annotation_file(parafuse, model, clips, tmp_path, events):
    annotation = write_text(tmp_path / "in/a.csv", text := "start,end,kind\n0.2,0.6,laugh\n")
    shutil.copy(clips[0], "in/a.wav")
    options = "--events", events, "--format", "csv", "--out", tmp_path / "in", "--overwrite"
    assert "replace an input" in parafuse("recognize", model, "in", *options, fails=True).err
    assert annotation.read_text() == text


def test_events_directory_is_searched_as_in_training(parafuse, model, clips, tmp_path):
    write_text(tmp_path / "in/a.txt", "The transcript, which is not an annotation file.\n")
    write_text(tmp_path / "in/a.wav.csv", "start,end,kind\n0.2,0.6,laugh\n")
    write_text(tmp_path / "in/b.csv", "start,end,kind\n")
    write_text(tmp_path / "in/b.tsv", "start\tend\tkind\n")
    for name in ("a", "b"):
        shutil.copy(clips[0], f"in/{name}.wav")
    result = parafuse("recognize", model, "in", "--events", "in", fails=True)
    assert json.loads(result.out)["events"] == [{"start": 0.2, "end": 0.6, "kind": "laugh"}]
    assert "b.wav: it has several annotation files" in result.err


def test_recordings_of_one_name_do_not_share_an_annotation_file(parafuse, model, clips, tmp_path):
    write_text(tmp_path / "events/x.csv", "start,end,kind\n0.2,0.6,laugh\n")
    paths = [write_audio(tmp_path / name / "x.wav", load_audio(clips[0])) for name in "ab"]
    result = parafuse("recognize", model, *paths, "--events", "events", fails=True)
    assert "named after both" in result.err
    assert not result.out
