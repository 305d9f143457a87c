import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from parafuse.errors import InputError
from parafuse.features import Recording
from parafuse.features.base import load_extractor
from parafuse.features.layer_statistics import StoredLayerStatistics
from parafuse.networks.encoders import EncoderStatistics
from parafuse.networks.encoders.whisper import ACTIVATIONS
from parafuse.runtime.devices import using_device
from parafuse.runtime.onnx_model import OnnxModel
from parafuse.samples import Event

from helpers import create_spec, write_text
from tiny_encoders import write_wav2vec2, write_whisper


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    return write_whisper(tmp_path_factory.mktemp("whisper"))


def create_noise(seconds, seed=0):
    signal = np.random.default_rng(seed).normal(0, 0.1, round(16000 * seconds))
    return (signal * np.linspace(0.2, 1, len(signal))).astype("f")


def compute_statistics(states):
    frames = torch.cat(list(states), dim=-1)[0].detach().numpy()
    return np.concatenate([frames.mean(axis=0), frames.std(axis=0)])


def test_whisper_equals_transformers_on_thirty_seconds(whisper):
    signal = create_noise(30)
    signal[-400:] = 0  # transformers pads the end by reflection, and parafuse with zeros
    inputs = transformers.WhisperFeatureExtractor()(signal, sampling_rate=16000).input_features
    encoder = transformers.WhisperModel.from_pretrained(whisper).encoder
    states = encoder(torch.tensor(np.array(inputs)), output_hidden_states=True).hidden_states
    actual = EncoderStatistics(whisper, trim=False)(Recording(signal, None))
    np.testing.assert_allclose(actual, compute_statistics(states), atol=1e-4)


@pytest.mark.parametrize("stable", [False, True])
@pytest.mark.parametrize("family", ["wav2vec2", "hubert", "wavlm"])
def test_wav2vec2_family_equals_transformers(tmp_path, family, stable):
    directory, signals = (
        write_wav2vec2(tmp_path, family, stable),
        [create_noise(1), create_noise(1.05, 1)],
    )
    inputs = transformers.Wav2Vec2FeatureExtractor()(signals[0], sampling_rate=16000).input_values
    model = transformers.AutoModel.from_pretrained(directory)
    states = model(torch.tensor(np.array(inputs)), output_hidden_states=True).hidden_states
    actual, _ = EncoderStatistics(directory, [0, 2], trim=False).many(
        [Recording(s, None) for s in signals]
    )
    np.testing.assert_allclose(actual, compute_statistics([states[0], states[2]]), atol=1e-4)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_whisper_follows_its_activation_function(tmp_path, activation):
    write_whisper(tmp_path, activation_function=activation, max_source_positions=50)
    encoder = transformers.WhisperModel.from_pretrained(tmp_path).encoder
    features, signal = EncoderStatistics(tmp_path, trim=False), create_noise(1)
    mel, _ = features.network.encoder.mel(torch.from_numpy(signal)[None], None)
    expected = compute_statistics(encoder(mel, output_hidden_states=True).hidden_states)
    np.testing.assert_allclose(features(Recording(signal, None)), expected, atol=1e-5)
    assert ("activation_function" in features.network.encoder.settings) == (activation != "gelu")


def test_window_length_follows_max_source_positions(tmp_path):
    features = EncoderStatistics(write_whisper(tmp_path, max_source_positions=25), trim=False)
    windows = [create_noise(0.5, seed) for seed in range(3)]
    recording, entry = Recording(np.concatenate(windows), None), features.export()
    stored = StoredLayerStatistics(OnnxModel(entry["graph"]), **entry["settings"])
    means = np.mean([features(Recording(window, None))[:64] for window in windows], axis=0)
    np.testing.assert_allclose(features(recording)[:64], means, atol=1e-5)
    np.testing.assert_allclose(stored(recording), features(recording), atol=1e-4)
    assert stored.preprocessing == features.preprocessing
    assert stored.preprocessing["window_seconds"] == 0.5


def test_features_do_not_depend_on_the_batch(whisper):
    lengths = [1, 1.003, 1.011, 1.05, 1.09, 0.1, 0.105, 7]
    recordings = [
        Recording(create_noise(s, seed) * (seed + 1), None) for seed, s in enumerate(lengths)
    ]
    features = EncoderStatistics(whisper)
    unbatched = [features(recording) for recording in recordings]
    np.testing.assert_allclose(features.many(recordings), unbatched, atol=2e-5)


def test_long_audio_is_pooled_over_all_its_windows(whisper):
    features, parts = (
        EncoderStatistics(whisper, trim=False),
        [create_noise(25, n) * (n + 1) for n in range(3)],
    )
    means, deviations = np.split(np.stack([features(Recording(p, None)) for p in parts]), 2, axis=1)
    mean, deviation = np.split(features(Recording(np.concatenate(parts), None)), 2)
    np.testing.assert_allclose(mean, means.mean(axis=0), atol=1e-4)
    squares = (deviations**2 + means**2).mean(axis=0)
    np.testing.assert_allclose(deviation**2 + mean**2, squares, rtol=1e-3)


def test_events_and_outer_silence_are_removed(whisper):
    features, speech, margin = EncoderStatistics(whisper), create_noise(1), np.zeros(1600, "f")
    expected = features(Recording(np.concatenate([margin, speech, margin]), None))
    signal = np.concatenate([create_noise(1, 1), *[margin] * 9, speech, *[margin] * 5])
    np.testing.assert_array_equal(features(Recording(signal, (Event(0, 1, "sob"),))), expected)
    assert features(Recording(speech, (Event(0, 1, "sob"),))) is None


def test_later_layers_and_the_decoder_are_never_read(whisper, tmp_path):
    weights = safetensors.torch.load_file(whisper / "model.safetensors")
    encoder_weights = {
        k: v for k, v in weights.items() if "decoder" not in k and "layers.2" not in k
    }
    safetensors.torch.save_file(encoder_weights, tmp_path / "model.safetensors")
    shutil.copy(whisper / "config.json", tmp_path)
    recording = Recording(create_noise(1), None)
    all_layers = EncoderStatistics(whisper)(recording).reshape(2, 4, 16)
    actual = EncoderStatistics(tmp_path, [1, 2])(recording)
    np.testing.assert_array_equal(actual, all_layers[:, 1:3].ravel())


def test_load_errors_name_the_model_and_the_cause(whisper, tmp_path):
    write_text(tmp_path / "bert/config.json", '{"model_type": "bert"}')
    (write_wav2vec2(tmp_path / "empty", "hubert") / "model.safetensors").unlink()
    for model, layers, cause in [
        (whisper, [4], "layers 0 to 3"),
        (tmp_path / "bert", None, "model_type is bert"),
        (tmp_path / "empty", None, "none of the files model.safetensors"),
        (write_whisper(tmp_path / "tanh", activation_function="tanh"), None, "function is tanh"),
        (tmp_path / "missing", None, "no such directory"),
    ]:
        with pytest.raises(InputError, match=f"{model.name}.*{cause}"):
            EncoderStatistics(model, layers)(Recording(create_noise(1), None))


def test_network_is_loaded_once_until_its_files_change(tmp_path):
    first = EncoderStatistics(write_whisper(tmp_path))
    network, weights = first.network, first.weights
    first.export()
    assert EncoderStatistics(tmp_path, trim=False).network is network
    assert not any(module.training for module in network.modules())
    assert EncoderStatistics(write_whisper(tmp_path, seed=1)).weights != weights


def test_loading_does_not_consume_random_numbers(tmp_path):
    features, state = EncoderStatistics(write_wav2vec2(tmp_path, "hubert")), torch.get_rng_state()
    with torch.inference_mode():
        assert not any(parameter.is_inference() for parameter in features.network.parameters())
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("family", "key"), [("whisper", "encoder_attention_heads"), ("hubert", "num_attention_heads")]
)
def test_config_digest_covers_the_architecture_and_no_metadata(tmp_path, family, key):
    write_whisper(tmp_path) if family == "whisper" else write_wav2vec2(tmp_path, family)
    config = json.loads((tmp_path / "config.json").read_text())

    def get_digests(**changes):
        write_text(tmp_path / "config.json", json.dumps(config | changes))
        features = EncoderStatistics(tmp_path)
        return features.weights, features.config_digest

    original, changed = get_digests(), get_digests(**{key: 4})
    assert get_digests(transformers_version="5.0.0", _name_or_path="/other") == original
    assert changed[0] == original[0]
    assert changed[1] != original[1]


class Preset(EncoderStatistics):
    def __init__(self, model):
        super().__init__(model, layers=[1])


class Negated(EncoderStatistics):
    def many(self, recordings):
        return [-vector for vector in super().many(recordings)]


@pytest.mark.parametrize(("name", "kind"), [("Preset", "layer_statistics"), ("Negated", "class")])
def test_subclass_is_exported_as_a_graph_only_if_it_computes_the_same(whisper, name, kind):
    assert (
        load_extractor(create_spec(f"{__name__}.{name}", model=str(whisper))).export()["kind"]
        == kind
    )


@pytest.mark.gpu
def test_gpu_features_equal_cpu_features(whisper):
    on_gpu = EncoderStatistics(whisper)
    recordings = [Recording(create_noise(seconds), None) for seconds in (1, 1.05, 40)]
    with using_device("cpu"):
        expected = on_gpu.many(recordings)
    np.testing.assert_allclose(on_gpu.many(recordings), expected, atol=1e-4)
    on_gpu.export()
    assert next(on_gpu.network.parameters()).is_cuda
