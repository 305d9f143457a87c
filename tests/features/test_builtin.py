"""Properties that every built-in feature set has."""

import json

import numpy as np
import pytest
import timm
from torch import nn

from parafuse.features import Recording
from parafuse.features.base import FORMAT_1_ARGUMENTS, load_extractor, migrate_format_1_spec
from parafuse.features.layer_statistics import StoredLayerStatistics
from parafuse.features.segment_embeddings import StoredSegmentEmbeddings
from parafuse.networks import resnet
from parafuse.runtime.onnx_model import OnnxModel
from parafuse.samples import Event

from helpers import ROOT, create_spec, create_tone

ENCODER = "parafuse.networks.encoders.EncoderStatistics"
FIXTURES = ROOT / "tests/fixtures/format_1"
SPECS = {
    "is09": create_spec("parafuse.features.IS09"),
    "frames": create_spec("parafuse.features.IS09Frames"),
    "fppc": create_spec("parafuse.features.FPPC"),
    "whisper": create_spec(ENCODER, model=str(FIXTURES / "encoder")),
    "wav2vec2": create_spec(ENCODER, model=str(FIXTURES / "wav2vec2"), speech_only=False),
    "resnet": create_spec("parafuse.networks.resnet.ResNet18"),
}
# Checksums of the features: in format 1 (from release 0.1.0, never to change), and at present.
# If a present value changes, increment the version constant of the module that changed it.
GOLDEN_CHECKSUMS = {
    "is09": (2.03879, 1.22367),
    "frames": (0.16707, -0.04449),
    "fppc": (-0.30817, -0.30095),
    "whisper": (0.03637, 0.02931),
    "wav2vec2": (0.08795, -0.03658),
    "resnet": (-0.08987, 0.0161),
}


class SpectrogramSampler(nn.Module):
    """Replaces the pretrained ResNet with 512 values of its input."""

    def forward(self, spectrogram):
        return nn.functional.interpolate(spectrogram, (32, 16), mode="bilinear").flatten(1)


@pytest.fixture(autouse=True)
def replace_resnet(monkeypatch):
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: SpectrogramSampler())
    resnet._load_network.cache_clear()
    yield
    resnet._load_network.cache_clear()


def create_recording(before=(), after=()):
    """Return 4 s of modulated tones with two events, between the signals `before` and `after`."""
    sound = sum(create_tone(4, hertz) for hertz in (130, 410, 2200)) * (
        0.2 + np.abs(create_tone(4, 1.3))
    )
    sound += np.random.RandomState(0).normal(0, 0.003, len(sound))
    offset = len(before) / 16000
    events = Event(offset + 0.5, offset + 1, "laugh"), Event(offset + 2, offset + 2.3, "sigh")
    return Recording(np.concatenate([before, sound, after]).astype("f"), events)


def extract(feature_spec, recording):
    return load_extractor(feature_spec).many([recording])[0]


def compute_checksum(features):
    values = np.arcsinh(np.ravel(features).astype(float))
    return values @ np.cos(np.arange(len(values))) / np.sqrt(len(values))


@pytest.mark.parametrize("name", SPECS)
def test_golden_values(name):
    recording = create_recording(np.zeros(5000), np.zeros(9000))
    specs = migrate_format_1_spec(SPECS[name]), SPECS[name]
    checksums = [compute_checksum(extract(feature_spec, recording)) for feature_spec in specs]
    assert checksums == pytest.approx(GOLDEN_CHECKSUMS[name], abs=2e-4)


@pytest.mark.parametrize("name", SPECS)
def test_silence_and_faint_noise_do_not_change_features(name):
    expected = extract(SPECS[name], create_recording())
    noise = np.random.default_rng(0).normal(0, 3e-4, 16007)
    for padding in [(np.zeros(12345), np.zeros(77)), ((), np.zeros(48001)), (noise, noise[::2])]:
        np.testing.assert_array_equal(extract(SPECS[name], create_recording(*padding)), expected)


@pytest.mark.parametrize("name", SPECS)
def test_preprocessing_is_json_and_distinguishes_format_1(name):
    current = load_extractor(SPECS[name]).preprocessing
    assert json.loads(json.dumps(current)) == current
    assert load_extractor(migrate_format_1_spec(SPECS[name])).preprocessing != current


@pytest.mark.parametrize("name", ["whisper", "resnet"])
def test_exported_entry_gives_the_same_features(name):
    entry, recording = load_extractor(SPECS[name]).export(), create_recording(np.zeros(5000))
    cls = StoredLayerStatistics if name == "whisper" else StoredSegmentEmbeddings
    format_1 = migrate_format_1_spec(SPECS[name]), FORMAT_1_ARGUMENTS[entry["kind"]]
    for feature_spec, overrides in [(SPECS[name], {}), format_1]:
        stored = cls(OnnxModel(entry["graph"]), **entry["settings"] | overrides)
        np.testing.assert_allclose(stored(recording), extract(feature_spec, recording), atol=1e-3)
        assert stored.preprocessing == load_extractor(feature_spec).preprocessing
