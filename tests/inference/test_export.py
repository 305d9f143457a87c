"""What a newly written model file stores: no local paths, and its preprocessing constants."""

import re
import shutil
import sys
import zipfile
import zlib

import pytest

from parafuse import InputError, Recognizer
from parafuse.inference.model_file import read_model_file

from helpers import CHANNELS, ROOT, create_spec, write_config, write_text

CUSTOM_FEATURE_SET = """
import pathlib

class Scaled:
    def __init__(self, path, separator):
        self.factors = [float(text) for text in pathlib.Path(path).read_text().split(separator)]

    def __call__(self, recording):
        return [factor * recording.signal.std() for factor in self.factors]
"""


def read_decompressed_bytes(path):
    with zipfile.ZipFile(path) as archive:
        contents = [archive.read(name) for name in archive.namelist()]
    for channel in read_model_file(path)["channels"].values():
        contents += map(zlib.decompress, channel["learners"])
    return b"".join(contents)


@pytest.fixture(scope="module")
def encoder_model(train, tiny_whisper, detector_run, tmp_path_factory):
    """A model whose encoder, detector and corpus were all given by absolute paths."""
    encoder = create_spec("parafuse.networks.encoders.EncoderStatistics", model=str(tiny_whisper))
    channels = CHANNELS | {"encoder": CHANNELS["speech"] | {"features": [encoder]}}
    config = write_config(tmp_path_factory.mktemp("config") / "config.yaml", channels)
    options = "--data.events", "detected", "--data.detector", detector_run / "detector.safetensors"
    return train(config, *options) / "model.parafuse"


def test_model_file_holds_no_local_path(encoder_model, tiny_whisper, tmp_path_factory):
    content = read_decompressed_bytes(encoder_model)
    for directory in (tmp_path_factory.getbasetemp(), ROOT, sys.prefix):
        assert str(directory).encode() not in content
    (features,) = Recognizer.load(encoder_model).record["channels"]["encoder"]["features"]
    assert features["init_args"]["model"] == tiny_whisper.name


@pytest.mark.parametrize(
    "constant",
    [
        "inference.recognizer.SAMPLE_RATE",
        "features.is09.FULL_SCALE",
        "features.fppc.DECIMALS",
        "features.layer_statistics.WINDOW_SECONDS",
        "detection.sliding_window.CONTEXT_FRAMES",
    ],
)
def test_model_is_rejected_if_a_constant_changes(encoder_model, monkeypatch, constant):
    monkeypatch.setattr(f"parafuse.{constant}", 7)
    with pytest.raises(InputError, match=r"the installed code has \w+=7"):
        Recognizer.load(encoder_model)


def test_file_of_a_custom_feature_set_is_linked(train, simulated, tmp_path, monkeypatch):
    write_text(tmp_path / "scaled_features.py", CUSTOM_FEATURE_SET)
    monkeypatch.syspath_prepend(tmp_path)
    factors = write_text(tmp_path / "private/factors.txt", "1/2")
    allow = ["scaled_features.Scaled"]
    features = [create_spec(allow[0], path=str(factors), separator="/")]
    channels = {"speech": CHANNELS["speech"] | {"features": features}}
    run_directory = train(write_config(tmp_path / "config.yaml", channels, heads={}))
    path, audio = run_directory / "model.parafuse", min(simulated.parent.rglob("*.wav"))
    assert b"private" not in read_decompressed_bytes(path)
    expected = Recognizer.load(path, allow).recognize(audio)

    monkeypatch.setenv("PARAFUSE_CACHE", str(tmp_path / "other_cache"))
    with pytest.raises(InputError, match=r"needs factors\.txt") as error:
        Recognizer.load(path, allow)
    shutil.move(factors, path.with_name(re.search(r"to (\S+) beside", str(error.value))[1]))
    assert Recognizer.load(path, allow).recognize(audio) == expected
