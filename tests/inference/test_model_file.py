import json
import tracemalloc
import zipfile
import zlib

import numpy as np
import pytest

from parafuse import InputError, Recognizer
from parafuse.inference.model_file import read_model_file, write_model_file

from helpers import ROOT

FORMAT_1_MODELS = ROOT / "tests/fixtures/format_1/models"
IS09_MODEL = FORMAT_1_MODELS / "is09.parafuse"
MB = 1_000_000


def read_entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_entries(path, entries, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def assert_rejected_in_little_memory(path, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            Recognizer.load(path)
        assert tracemalloc.get_traced_memory()[1] < 50 * MB
    finally:
        tracemalloc.stop()


def test_damage_is_rejected_or_has_no_effect(tmp_path):
    content, expected = IS09_MODEL.read_bytes(), read_model_file(IS09_MODEL)
    path, rejected_count = tmp_path / "copy", 0
    for offset in [*np.random.default_rng(0).integers(len(content), size=60), *range(-300, 0)]:
        damaged = bytearray(content)
        damaged[offset] ^= 0x11
        path.write_bytes(damaged)
        try:
            assert read_model_file(path) == expected
        except InputError:
            rejected_count += 1
    assert rejected_count > 60
    path.write_bytes(content[:-100])
    with pytest.raises(InputError, match="damaged"):
        Recognizer.load(path)


def test_newer_format_and_checkpoint_are_identified(tmp_path):
    with pytest.raises(InputError, match="upgrade parafuse"):
        Recognizer.load(write_entries(tmp_path / "new", {"model.json": '{"format": 3}'}))
    with pytest.raises(InputError, match="parafuse export"):
        Recognizer.load(FORMAT_1_MODELS.parent / "paper/checkpoints/last.ckpt")


def test_model_recompressed_with_deflate_is_read(tmp_path):
    path = write_entries(tmp_path / "model", read_entries(IS09_MODEL))
    assert read_model_file(path) == read_model_file(IS09_MODEL)


@pytest.mark.parametrize(("name", "size"), [("graphs/7", 100 * MB), ("model.json", 20 * MB)])
def test_entry_that_decompresses_beyond_the_limit_is_rejected(tmp_path, name, size):
    entries = read_entries(IS09_MODEL)
    entries[name] += b" " * size
    assert_rejected_in_little_memory(write_entries(tmp_path / "model", entries), "too large")


def test_learners_that_together_decompress_beyond_the_limit_are_rejected(tmp_path):
    model, graph = read_model_file(IS09_MODEL), zlib.compress(bytes(40 * MB))
    model["channels"]["speech"] |= {"learners": [graph], "meta": graph}
    write_model_file(tmp_path / "model", model)
    assert_rejected_in_little_memory(tmp_path / "model", "too large")


def test_entry_referenced_repeatedly_is_rejected(tmp_path):
    entries = read_entries(IS09_MODEL) | {"large": bytes(MB)}
    index = json.loads(entries["model.json"]) | {"copies": [{"$entry": "large"}] * 100}
    path = write_entries(tmp_path / "model", entries | {"model.json": json.dumps(index)})
    assert_rejected_in_little_memory(path, "damaged")


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
def test_entry_larger_than_its_declared_size_is_rejected(tmp_path, compression):
    with zipfile.ZipFile(tmp_path / "model", "w", compression) as archive:
        archive.writestr("model.json", bytes(100 * MB))
        archive.getinfo("model.json").file_size = 10
    assert_rejected_in_little_memory(tmp_path / "model", "damaged|unsupported compression")


@pytest.mark.parametrize(
    ("name", "constant", "key"),
    [
        ("is09", "inference.recognizer.SAMPLE_RATE", "sample_rate"),
        ("is09", "features.is09.ALGORITHM_VERSION", "version"),
        ("is09", "features.fppc.DECIMALS", "decimals"),
        ("resnet", "features.segment_embeddings.WINDOW_SECONDS", "window_seconds"),
        ("detected", "features.layer_statistics.WINDOW_SECONDS", "window_seconds"),
        ("detected", "detection.sliding_window.WINDOW_SAMPLES", "window_samples"),
        ("detected", "detection.postprocessing.PEAK_RADIUS", "peak_radius"),
    ],
)
def test_format_1_model_is_rejected_if_a_constant_changes(monkeypatch, name, constant, key):
    Recognizer.load(path := FORMAT_1_MODELS / f"{name}.parafuse")
    monkeypatch.setattr(f"parafuse.{constant}", 7)
    with pytest.raises(InputError, match=f"the installed code has {key}=7"):
        Recognizer.load(path)
