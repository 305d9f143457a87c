"""Whisper's encoder for unpadded audio. The implementation in transformers requires 30 s of input.

Attributes are named as in the published weights, so that these load without renaming.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from parafuse.errors import InputError
from parafuse.networks.mel import HOP_LENGTH, WINDOW_LENGTH, LogMel

CONFIG_KEYS = (
    "d_model", "num_mel_bins", "max_source_positions", "encoder_attention_heads", "encoder_ffn_dim",
    "encoder_layers",
)  # fmt: skip
DEFAULT_ACTIVATION = "gelu"

Activation = Callable[[Tensor], Tensor]
ACTIVATIONS: dict[str, Activation] = {  # by transformers' names
    "gelu": functional.gelu,
    "gelu_new": partial(functional.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
    "silu": functional.silu,
    "swish": functional.silu,
}


class Whisper(nn.Module):
    """The first `depth` layers of the encoder. A clip's states do not depend on its batch.

    Attributes:
        settings: The entries of `config` that determine the output.
        width: The number of units in a state.
        layers: The transformer layers.
        min_samples: The length of the shortest valid clip.
        max_samples: The length of the longest valid input, with its padding.
    """

    libraries = ("torch", "torchaudio")
    min_samples = WINDOW_LENGTH // 2 + 1  # the start is padded by reflection

    def __init__(self, config: Mapping[str, Any], depth: int) -> None:
        super().__init__()
        self.settings = {key: config[key] for key in CONFIG_KEYS}
        if (activation := config.get("activation_function", DEFAULT_ACTIVATION)) not in ACTIVATIONS:
            raise InputError(
                f"its activation_function is {activation}, and not one of {', '.join(ACTIVATIONS)}"
            )
        if activation != DEFAULT_ACTIVATION:  # stored digests of the settings omit the default
            self.settings["activation_function"] = activation
        self.width, band_count = config["d_model"], config["num_mel_bins"]
        self.max_samples: int = config["max_source_positions"] * 2 * HOP_LENGTH
        self.mel = LogMel(band_count)
        with torch.device("meta"):  # the weights are about to be replaced
            self.conv1 = nn.Conv1d(band_count, self.width, 3, padding=1)
            self.conv2 = nn.Conv1d(self.width, self.width, 3, stride=2, padding=1)
            self.embed_positions = nn.Embedding(config["max_source_positions"], self.width)
            sizes = self.width, config["encoder_attention_heads"], config["encoder_ffn_dim"]
            self.layers = nn.ModuleList(
                _Layer(*sizes, ACTIVATIONS[activation]) for _ in range(depth)
            )
            has_all_layers = depth == config["encoder_layers"]
            self.layer_norm = nn.LayerNorm(self.width) if has_all_layers else nn.Identity()

    def forward(
        self, waveforms: Tensor, lengths: Tensor | None = None
    ) -> tuple[list[Tensor], Tensor]:
        """Encode (clip, sample) `waveforms`, with their (clip,) `lengths` if they are zero-padded.

        Returns:
            The first layer's input and each layer's output, as (clip, frame, unit) at 50 frames a
            second, and the (clip, frame) mask of the frames that are not padding. The states
            are float32 under autocast too.
        """
        # Half precision would lose the low-power bands.
        with torch.autocast(waveforms.device.type, enabled=False):
            mel, frame_mask = self.mel(waveforms, lengths)
        hidden = functional.gelu(self.conv1(mel)) * frame_mask[:, None]
        hidden, frame_mask = functional.gelu(self.conv2(hidden)).transpose(1, 2), frame_mask[:, ::2]
        states = [hidden + self.embed_positions(torch.arange(hidden.shape[1], device=mel.device))]
        mask = None if lengths is None else frame_mask[:, None, None]
        for layer in self.layers:
            states.append(layer(states[-1], mask))
        return [*states[:-1], self.layer_norm(states[-1])], frame_mask


class _Layer(nn.Module):
    def __init__(self, width: int, head_count: int, ffn_width: int, activation: Activation) -> None:
        super().__init__()
        self.activation = activation
        self.self_attn_layer_norm = nn.LayerNorm(width)
        self.self_attn = _Attention(width, head_count)
        self.final_layer_norm = nn.LayerNorm(width)
        self.fc1, self.fc2 = _Linear(width, ffn_width), _Linear(ffn_width, width)

    def forward(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        hidden = hidden + self.self_attn(self.self_attn_layer_norm(hidden), mask)
        update: Tensor = self.fc2(self.activation(self.fc1(self.final_layer_norm(hidden))))
        # The sum has the contiguous layout of `update`, and under autocast the dtype of `hidden`.
        output: Tensor = update + hidden
        return output


class _Attention(nn.Module):
    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_shape = head_count, width // head_count
        self.q_proj, self.k_proj = _Linear(width, width), _Linear(width, width, bias=False)
        self.v_proj, self.out_proj = _Linear(width, width), _Linear(width, width)

    def forward(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        query, key, value = (
            project(hidden).unflatten(2, self.head_shape).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        attended = functional.scaled_dot_product_attention(query, key, value, mask)
        output: Tensor = self.out_proj(attended.transpose(1, 2).flatten(2))
        return output


class _Linear(nn.Linear):
    """Uses oneDNN on a CPU: torch's default matrix product is half as fast on AMD processors."""

    def forward(self, hidden: Tensor) -> Tensor:
        needs_default_kernel = (
            torch.onnx.is_in_onnx_export()
            or torch.is_autocast_enabled("cpu")
            or hidden.dtype != torch.float32
            or (
                torch.is_grad_enabled()
                and any(t.requires_grad for t in (hidden, *self.parameters()))
            )
        )
        if needs_default_kernel or not (hidden.is_cpu and torch.backends.mkldnn.is_available()):
            return super().forward(hidden)
        return functional.linear(hidden.to_mkldnn(), self.weight, self.bias).to_dense()
