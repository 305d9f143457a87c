"""The encoders as trainable modules: padding, gradients, autocast and export."""

import numpy as np
import peft
import pytest
import torch
import transformers
from torch import nn
from torch._subclasses import FakeTensorMode

from parafuse.networks.encoders.pretrained import EncoderSource, load_encoder
from parafuse.networks.onnx_export import export_onnx
from parafuse.runtime.onnx_model import OnnxModel

from tiny_encoders import write_wav2vec2, write_whisper

LAYER_NORM = {"stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
VARIANTS = {
    "whisper": None,
    "wav2vec2": {"family": "wav2vec2"},
    "wav2vec2_layer_norm": {"family": "wav2vec2", **LAYER_NORM},
    "hubert": {"family": "hubert"},
    "hubert_batch_norm": {"family": "hubert", "conv_pos_batch_norm": True},
    "wavlm": {"family": "wavlm"},
    "wavlm_layer_norm": {"family": "wavlm", **LAYER_NORM},
}
DROPOUTS = ("hidden_dropout", "attention_dropout", "activation_dropout", "feat_proj_dropout")
OPTIONS = dict.fromkeys(DROPOUTS, 0.0) | {"layerdrop": 0.9, "initializer_range": 0.2}


@pytest.fixture(scope="module", params=VARIANTS)
def directory(request, tmp_path_factory):
    path, variant = tmp_path_factory.mktemp(request.param), VARIANTS[request.param]
    return write_wav2vec2(path, **variant, **OPTIONS) if variant else write_whisper(path)


@pytest.fixture
def encoder(directory):
    return load_encoder(EncoderSource(str(directory)))


def create_batch(*lengths):
    generator = torch.Generator().manual_seed(0)
    clips = [0.1 * torch.randn(length, generator=generator) + 0.05 for length in lengths]
    return nn.utils.rnn.pad_sequence(clips, batch_first=True), torch.tensor(lengths)


def compute_loss(encoder):
    states, frame_mask = encoder(*create_batch(4000, 2500))
    return states[-1][frame_mask][:, 0].square().mean()


@pytest.mark.parametrize("is_training", [False, True])
def test_states_do_not_depend_on_padding(encoder, is_training):
    waveforms, lengths = create_batch(8000, 5555, 1039, encoder.min_samples)
    with torch.no_grad():
        for name, value in encoder.named_parameters():
            if "norm" in name:
                value += torch.rand_like(value)
    states, frame_mask = encoder.train(is_training)(waveforms, lengths)
    assert len(states) == len(encoder.layers) + 1 == 4
    assert states[0].shape == (*frame_mask.shape, encoder.width)
    for index, length in enumerate(lengths):
        expected, _ = encoder.eval()(waveforms[index, None, :length])
        actual = torch.stack(states)[:, index, frame_mask[index]]
        torch.testing.assert_close(actual, torch.cat(expected), atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("directory", list(VARIANTS)[1:], indirect=True)
def test_states_equal_those_of_transformers(directory, encoder):
    waveforms, _ = create_batch(17 * 16000)  # beyond WavLM's largest relative position
    inputs = (waveforms - waveforms.mean()) / (waveforms.var(correction=0) + 1e-7).sqrt()
    model = transformers.AutoModel.from_pretrained(directory)
    expected = model(inputs, output_hidden_states=True).hidden_states
    torch.testing.assert_close(encoder(waveforms)[0], list(expected), atol=1e-4, rtol=1e-4)


def test_length_limits_are_exact(encoder):
    assert encoder.max_samples == 30 * 16000
    assert encoder(torch.ones(1, encoder.min_samples))[1].tolist() == [[True]]
    with pytest.raises(RuntimeError):
        encoder(torch.ones(1, encoder.min_samples - 1))


def test_every_parameter_receives_a_finite_gradient(encoder):
    compute_loss(encoder.train().requires_grad_(True)).backward()
    assert all(parameter.grad.isfinite().all() for parameter in encoder.parameters())


@pytest.mark.parametrize("suffix", ["v_proj.weight", "v_proj.bias"])
def test_gradient_does_not_depend_on_which_parameters_are_frozen(encoder, suffix):
    *_, parameter = (value for name, value in encoder.named_parameters() if name.endswith(suffix))
    parameter.requires_grad_(True)
    actual = torch.autograd.grad(compute_loss(encoder.train()), parameter)
    expected = torch.autograd.grad(compute_loss(encoder.requires_grad_(True)), parameter)
    torch.testing.assert_close(actual, expected)


def test_lora_adapters_receive_gradients(encoder):
    config = peft.LoraConfig(r=2, target_modules=["q_proj", "k_proj", "v_proj", "out_proj"])
    compute_loss(peft.inject_adapter_in_model(config, encoder).train()).backward()
    gradients = [value.grad for name, value in encoder.named_parameters() if "lora_B" in name]
    assert len(gradients) == 12
    assert all(gradient.any() for gradient in gradients)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_states_are_float32_under_autocast(encoder, dtype):
    batch = create_batch(2000, 1200)
    expected, frame_mask = encoder.train()(*batch)
    with torch.autocast("cpu", dtype):
        states, _ = encoder(*batch)
    assert {state.dtype for state in states} == {torch.float32}
    assert (states[-1] - expected[-1])[frame_mask].abs().mean() < 0.1


def test_forward_reads_no_tensor_value_on_the_host(encoder):
    batch = create_batch(2000, 1200)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:  # raises where a GPU would synchronize
        states, _ = encoder.train().requires_grad_(True)(*map(mode.from_tensor, batch))
    assert len(states) == 4


class LastState(nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, waveforms, lengths=None):
        states, frame_mask = self.encoder(waveforms, lengths)
        return states[-1] * frame_mask[..., None]


@pytest.mark.parametrize("has_lengths", [False, True])
def test_exported_graph_equals_the_encoder(encoder, has_lengths):
    module, (waveforms, lengths) = LastState(encoder), create_batch(4000, 2000)
    examples = [(waveforms, [0, 1]), (lengths, [0])][: 1 + has_lengths]
    inputs = create_batch(3000, 7001, 900)[: 1 + has_lengths]
    (actual,) = OnnxModel(export_onnx(module, examples))(*(value.numpy() for value in inputs))
    np.testing.assert_allclose(actual, module(*inputs), atol=1e-3)
