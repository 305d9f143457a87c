"""JSON, Parquet, Kaldi and audiofolder manifests, DataFrames and Hugging Face datasets."""

import json
from pathlib import Path

import numpy as np
import pandas
import pyarrow
import pytest
from pyarrow import parquet

from parafuse.corpora import datasets as dataset_readers
from parafuse.corpora.registry import convert_to_source
from parafuse.errors import InputError
from parafuse.io.audio import load_audio
from parafuse.io.tables import reading, records, workbook

from helpers import create_tone, write_audio, write_text

ROWS = [
    {"wav": "a.wav", "emo": "sad", "speaker": "03"},
    {"wav": "b.wav", "emo": "joy", "speaker": 3},
]
LABELS = [("a.wav", "sad", "03"), ("b.wav", "joy", "3")]


def get_labels(samples):
    return [(sample.clips[0].path.name, sample.emotion, sample.speaker) for sample in samples]


def write_parquet(path, rows, features=None):
    table = pyarrow.Table.from_pylist(rows)
    metadata = {"huggingface": json.dumps({"info": {"features": features or {}}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table.replace_schema_metadata(metadata), path)
    return path


def write_kaldi(directory, **files):
    for name, text in files.items():
        write_text(directory / name.replace("wav_scp", "wav.scp"), text)
    return directory


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        "\n\n".join(map(json.dumps, ROWS)),
        json.dumps({"u1": ROWS[0], "u2": ROWS[1]}),
        json.dumps({"version": 1, "data": ROWS}),
        json.dumps({"train": ROWS[:1], "test": ROWS[1:]}),
        json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}),
        pandas.DataFrame(ROWS).to_json(),
        pandas.DataFrame(ROWS).to_json(orient="split"),
    ],
)
def test_json_shapes(tmp_path, read_samples, text):
    assert get_labels(read_samples(write_text(tmp_path / "m.json", text))) == LABELS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"wav": "a"}\n{"wav": ', "line 2: not JSON"),
        ("[1]", "row 1: expected an object"),
        ("[" * 10**6, "nested too deeply"),
        ("[]", "no rows"),
        ('[{"data": {"audio": "a.wav"}, "annotations": []}]', "Label Studio as JSON-MIN"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_json_is_rejected(tmp_path, read_samples, text, cause):
    with pytest.raises(InputError, match=cause):
        read_samples(write_text(tmp_path / "m.json", text))


def test_label_studio_regions_are_samples(tmp_path, read_samples):
    regions = [{"start": 0, "end": 1, "labels": ["sad"]}, {"start": 1, "end": 2, "labels": ["joy"]}]
    text = json.dumps([{"id": 7, "audio": "a.wav", "label": regions}])
    samples = read_samples(write_text(tmp_path / "m.json", text))
    assert [(s.emotion, s.clips[0].end) for s in samples] == [("sad", 1), ("joy", 2)]


@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [
        (reading, "MAX_ROWS", "too many rows"),
        (workbook, "MAX_CELLS", "cells a table"),
        (records, "MAX_TEXT_BYTES", "too large"),
    ],
)
@pytest.mark.parametrize("form", ["json", "parquet", "kaldi", "frame"])
def test_size_limits_apply_to_each_format(
    tmp_path, monkeypatch, read_samples, module, limit, cause, form
):
    rows = [{"path": f"{index}.wav", "emotion": "sad"} for index in range(4)]
    corpus = {
        "json": write_text(tmp_path / "m.json", json.dumps(rows)),
        "parquet": write_parquet(tmp_path / "m.parquet", rows),
        "kaldi": write_kaldi(tmp_path / "data", wav_scp="a a\nb b\nc c\nd d", utt2emo="a sad"),
        "frame": pandas.DataFrame(rows),
    }[form]
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(InputError, match=cause):
        read_samples(convert_to_source(corpus))


def test_parquet_is_rejected_by_its_decoded_size(tmp_path, monkeypatch, read_samples):
    path = write_parquet(tmp_path / "m.parquet", [{"path": "a", "zeros": [0] * 100_000}])
    monkeypatch.setattr(dataset_readers, "MAX_ROW_GROUP_BYTES", 10 * path.stat().st_size)
    with pytest.raises(InputError, match="too large"):
        read_samples(path)


def test_parquet_shards_with_embedded_audio_and_class_names(tmp_path, empty_cache, read_samples):
    features = {"label": {"_type": "ClassLabel", "names": ["sad", "joy"]}}
    contents = {}
    for label, split in enumerate(("train", "validation")):
        contents[split] = write_audio(tmp_path / "a.flac", create_tone(0.1 + label)).read_bytes()
        audio = {"bytes": contents[split], "path": "../../a.flac"}
        row = {"path": "/gone/a.flac", "audio": audio, "label": label, "speaker_id": label}
        write_parquet(tmp_path / f"hub/data/{split}-00000-of-00001.parquet", [row], features)
    samples = read_samples(tmp_path / "hub")
    assert [(s.emotion, s.split) for s in samples] == [("sad", "train"), ("joy", "val")]
    assert [s.clips[0].path.read_bytes() for s in samples] == list(contents.values())
    assert all(s.clips[0].path.resolve().is_relative_to(empty_cache) for s in samples)
    assert not any(str(empty_cache) in sample.id for sample in samples)


def test_audformat_tables_take_speakers_from_the_files_table(tmp_path, read_samples):
    times = {"start": pandas.to_timedelta([0.5], "s"), "end": pandas.to_timedelta([None])}
    frame = pandas.DataFrame({"file": ["a.wav"], **times, "emotion": ["sad"]})
    frame.to_parquet(tmp_path / "db.emotion.parquet")
    write_parquet(tmp_path / "db.files.parquet", [{"file": "a.wav", "speaker": 3}])
    (sample,) = read_samples(tmp_path / "db.emotion.parquet")
    assert (sample.speaker, sample.clips[0].start, sample.clips[0].end) == ("3", 0.5, None)


def test_audiofolder_with_splits(create_files, read_samples):
    root = create_files("train/1.wav", "test/1.wav")
    write_text(root / "train/metadata.csv", "file_name,label\n1.wav,sad\n")
    write_text(root / "test/metadata.jsonl", '{"file_name": "1.wav", "label": "joy"}')
    samples = read_samples(root)
    assert [(s.emotion, s.split) for s in samples] == [("joy", "test"), ("sad", "train")]
    assert len({sample.id for sample in samples}) == 2
    with pytest.raises(InputError, match=r"no row lists .*2\.wav"):
        read_samples(create_files("train/2.wav"))


def test_metadata_without_paths_is_not_a_manifest(create_files, read_samples):
    root = create_files("sad/1.wav")
    write_text(root / "metadata.csv", "speaker,age\nann,30\n")
    assert read_samples(root)[0].emotion == "sad"


def test_kaldi_segments_and_attributes(tmp_path, read_samples):
    directory = write_kaldi(
        tmp_path,
        wav_scp="r1 my audio/a.wav\n",
        segments="u1 r1 0.5 1.5\nu2 r1 2 -1\n",
        utt2spk="u1 ann\nu2 ann\n",
        utt2emotion="u2 very sad\nu1 joy\n",
        spk2gender="ann f\n",
        spk2utt="ann u1 u2\n",
    )
    samples = read_samples(directory)
    assert [(s.id, s.emotion, s.clips[0].start, s.clips[0].end) for s in samples] == [
        ("u1", "joy", 0.5, 1.5),
        ("u2", "very sad", 2, None),
    ]
    assert (samples[0].speaker, samples[0].metadata) == ("ann", {"gender": "f"})
    assert samples[0].clips[0].path == tmp_path / "my audio/a.wav"


def test_kaldi_utterances_as_their_own_speakers_are_unknown_speakers(tmp_path, read_samples):
    directory = write_kaldi(tmp_path, wav_scp="u a.wav", utt2spk="u u", utt2emo="u sad")
    assert read_samples(directory)[0].speaker == ""


@pytest.mark.parametrize(
    ("command", "channel"),
    [
        ("/kaldi/tools/sph2pipe -f wav -p -c 2 'a b.wav' |", 1),
        ("flac -c -d -s 'a b.wav' |", None),
        ("sox 'a b.wav' -t wav -r 16000 -c 1 - remix 1|", 0),
        ("ffmpeg -i 'a b.wav' -f wav -ar 16000 -ac 1 - |", None),
    ],
)
def test_kaldi_decoding_commands_name_their_file(tmp_path, read_samples, command, channel):
    (sample,) = read_samples(write_kaldi(tmp_path, wav_scp=f"u {command}", utt2emo="u sad"))
    assert (sample.clips[0].path.name, sample.clips[0].channel) == ("a b.wav", channel)


@pytest.mark.parametrize(
    "command",
    ["touch marker |", "sox a.wav -t wav - speed 0.9 |", "ffmpeg -ss 3 -i a.wav - |", "|"],
)
def test_other_kaldi_commands_are_rejected(tmp_path, monkeypatch, read_samples, command):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"row 1: commands in wav\.scp are never executed"):
        read_samples(write_kaldi(tmp_path, wav_scp=f"u {command}", utt2emo="u sad"))
    assert not (tmp_path / "marker").exists()


def test_a_dataframe_becomes_a_manifest_named_by_its_content(tmp_path, monkeypatch, read_samples):
    monkeypatch.chdir(tmp_path)
    frame = pandas.DataFrame(
        {
            "file": [Path("a.wav"), Path("b.wav")],
            "start": pandas.to_timedelta([0, 1.5], "s"),
            "end": pandas.to_timedelta([1, None], "s"),
            "emotion": pandas.Categorical(["sad", "joy"]),
            "speaker": [1.0, 2.0],
            "age": [30, None],
        }
    ).set_index(["file", "start", "end"])
    source = convert_to_source(frame)
    assert source == convert_to_source(frame.copy()) != convert_to_source(frame[:1])
    monkeypatch.chdir(tmp_path.parent)
    samples = read_samples(source)
    assert [(s.clips[0].path, s.clips[0].end, s.speaker, s.metadata) for s in samples] == [
        (tmp_path / "a.wav", 1, "1", {"age": "30"}),
        (tmp_path / "b.wav", None, "2", {"age": ""}),
    ]


def test_audio_arrays_in_a_dataframe(read_samples):
    audio = {"array": create_tone(0.2), "sampling_rate": 16000}
    (sample,) = read_samples(convert_to_source(pandas.DataFrame([{"audio": audio, "label": "x"}])))
    np.testing.assert_allclose(load_audio(sample.clips[0].path), audio["array"], atol=1e-6)


def test_a_hugging_face_dataset(tmp_path, read_samples):
    datasets = pytest.importorskip("datasets")
    path = write_audio(tmp_path / "a.wav")
    audio = [{"path": str(path), "bytes": None}, {"path": "b.wav", "bytes": path.read_bytes()}]
    dataset = datasets.Dataset.from_dict({"audio": audio, "label": [0, 1], "speaker": ["03", "3"]})
    dataset = dataset.cast_column("audio", datasets.Audio())
    dataset = dataset.cast_column("label", datasets.ClassLabel(names=["sad", "joy"]))
    assert get_labels(read_samples(convert_to_source(dataset.select([1, 0])))) == LABELS[::-1]
    splits = datasets.DatasetDict(train=dataset.select([0]), validation=dataset.select([1]))
    assert [sample.split for sample in read_samples(convert_to_source(splits))] == ["train", "val"]


def test_other_objects_are_not_a_corpus():
    assert convert_to_source(Path("a/m.csv")) == "a/m.csv"
    with pytest.raises(InputError, match="got list"):
        convert_to_source(ROWS)
