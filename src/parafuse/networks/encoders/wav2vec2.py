"""The wav2vec2, HuBERT and WavLM encoders: transformers' modules, run with padding masks."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from parafuse.io.audio import SAMPLE_RATE

MAX_SECONDS = 30  # the memory of attention grows with the square of the length
NORMALIZATION_EPSILON = 1e-7  # as in transformers' feature extractor
# Keys of config.json that describe how it was saved, and do not affect the output.
METADATA_KEYS = ("_name_or_path", "architectures", "dtype", "torch_dtype", "transformers_version")


class Wav2Vec2(nn.Module):
    """The first `depth` layers of `model`, a transformers model that was loaded with `config`.

    A clip's states do not depend on its batch, whereas the forward pass of `model` includes the
    padding in its group normalization. Training mode applies the configured dropout, but neither
    LayerDrop nor SpecAugment. `width`, `min_samples` and `max_samples` are as in `Whisper`.

    Attributes:
        do_normalize: Whether each waveform is standardized first.
        settings: The configuration that determines the output.
    """

    libraries = ("torch", "transformers")
    max_samples = MAX_SECONDS * SAMPLE_RATE

    def __init__(self, model: Any, config: dict[str, Any], depth: int, do_normalize: bool) -> None:
        super().__init__()
        self.model, self.do_normalize = model, do_normalize
        self.settings = {key: value for key, value in config.items() if key not in METADATA_KEYS}
        self.settings["do_normalize"] = do_normalize
        self.width: int = model.config.hidden_size
        self.min_samples = 1
        for block in reversed(model.feature_extractor.conv_layers):
            (kernel_size,), (stride,) = block.conv.kernel_size, block.conv.stride
            self.min_samples = (self.min_samples - 1) * stride + kernel_size
        del model.encoder.layers[depth:]
        if model.config.do_stable_layer_norm:
            # It follows the last layer, and would make a state depend on `depth`.
            model.encoder.layer_norm = nn.Identity()
        self.is_wavlm = model.config.model_type == "wavlm"
        if self.is_wavlm:
            for layer in model.encoder.layers:
                layer.attention = _WavLMAttention(layer.attention)

    @property
    def layers(self) -> nn.ModuleList:
        """The transformer layers."""
        layers: nn.ModuleList = self.model.encoder.layers
        return layers

    def forward(
        self, waveforms: Tensor, lengths: Tensor | None = None
    ) -> tuple[list[Tensor], Tensor]:
        """Encode (clip, sample) `waveforms` with their (clip,) `lengths`; see `Whisper.forward`."""
        features, frame_counts = self._extract_features(waveforms, lengths)
        frame_mask = _create_mask(features, frame_counts)
        hidden = self.model.feature_projection(features.transpose(1, 2))
        hidden = (hidden[0] if isinstance(hidden, tuple) else hidden).float()  # HuBERT has no tuple
        hidden = hidden + self._embed_positions(hidden, frame_mask)
        states = [self.model.encoder.dropout(self.model.encoder.layer_norm(hidden))]
        mask = None if lengths is None else torch.where(frame_mask, 0.0, -math.inf)[:, None, None]
        position_bias = None
        for layer in self.layers:
            if self.is_wavlm:
                hidden, position_bias = layer(states[-1], mask, position_bias)
            else:
                hidden = layer(states[-1], mask)
            states.append(hidden)
        return states, frame_mask

    def _extract_features(
        self, waveforms: Tensor, lengths: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """Return the convolutions' (clip, channel, frame) output, and `lengths` in its frames."""
        hidden = waveforms[:, None]
        if self.do_normalize:
            hidden = _standardize(hidden, lengths, NORMALIZATION_EPSILON)
        for block in self.model.feature_extractor.conv_layers:
            if lengths is not None:
                lengths = (lengths - block.conv.kernel_size[0]) // block.conv.stride[0] + 1
            norm = getattr(block, "layer_norm", None)
            if lengths is not None and isinstance(norm, nn.GroupNorm):  # one group per channel
                hidden = _standardize(block.conv(hidden), lengths, norm.eps)
                hidden = block.activation(hidden * norm.weight[:, None] + norm.bias[:, None])
            else:
                hidden = block(hidden)
        return hidden, lengths

    def _embed_positions(self, hidden: Tensor, frame_mask: Tensor) -> Tensor:
        """Return the convolutional position embedding of (clip, frame, unit) `hidden`."""
        embedding, hidden = self.model.encoder.pos_conv_embed, hidden.transpose(1, 2)
        if (norm := getattr(embedding, "batch_norm", None)) is not None:  # some HuBERT models
            statistics = norm.running_mean, norm.running_var  # in training mode too
            hidden = functional.batch_norm(
                hidden, *statistics, norm.weight, norm.bias, eps=norm.eps
            )
        hidden = embedding.padding(embedding.conv(hidden * frame_mask[:, None]))
        positions: Tensor = embedding.activation(hidden)
        return positions.transpose(1, 2)


class _WavLMAttention(nn.Module):
    """Attention with a gated relative position bias, with the parameters of transformers' `source`.

    `source` reads the weights of its projections without calling them, which bypasses LoRA.
    """

    def __init__(self, source: Any) -> None:
        super().__init__()
        self.head_shape, self.dropout = (source.num_heads, source.head_dim), source.dropout
        self.bucket_count, self.max_distance = source.num_buckets, source.max_distance
        self.q_proj, self.k_proj, self.v_proj = source.q_proj, source.k_proj, source.v_proj
        self.out_proj = source.out_proj
        self.gru_rel_pos_const = source.gru_rel_pos_const
        self.gru_rel_pos_linear = source.gru_rel_pos_linear
        if hasattr(source, "rel_attn_embed"):  # only the first layer
            self.rel_attn_embed = source.rel_attn_embed

    def forward(
        self, hidden: Tensor, attention_mask: Tensor | None, position_bias: Tensor | None, **_: Any
    ) -> tuple[Tensor, None, Tensor]:
        """Return the output, None, and the (head, frame, frame) bias that all layers share."""
        if position_bias is None:
            position_bias = self._compute_position_bias(hidden)
        heads, query, key, value = (
            values.unflatten(2, self.head_shape).transpose(1, 2)
            for values in (hidden, self.q_proj(hidden), self.k_proj(hidden), self.v_proj(hidden))
        )
        gates = self.gru_rel_pos_linear(heads).unflatten(3, (2, 4)).sum(dim=4).sigmoid()
        gate = gates[..., :1] * (gates[..., 1:] * self.gru_rel_pos_const - 1) + 2
        bias = gate * position_bias
        if attention_mask is not None:
            bias = bias + attention_mask
        dropout = self.dropout if self.training else 0.0
        attended = functional.scaled_dot_product_attention(query, key, value, bias, dropout)
        return self.out_proj(attended.transpose(1, 2).flatten(2)), None, position_bias

    def _compute_position_bias(self, hidden: Tensor) -> Tensor:
        """Embed the offset between each two frames: short ones exactly, others on a log scale."""
        frames = torch.arange(hidden.shape[1], device=hidden.device)
        offsets = frames - frames[:, None]
        distances, side_count = offsets.abs(), self.bucket_count // 2
        exact_count = side_count // 2
        log_ratios = (distances.clamp(min=exact_count).float() / exact_count).log()
        steps = log_ratios / math.log(self.max_distance / exact_count) * (side_count - exact_count)
        buckets = (distances.clamp(max=exact_count) + steps).long().clamp(max=side_count - 1)
        bias: Tensor = self.rel_attn_embed(buckets + (offsets > 0).long() * side_count)
        return bias.permute(2, 0, 1)


def _create_mask(values: Tensor, lengths: Tensor | None) -> Tensor:
    """Return the (clip, step) mask of (clip, channel, step) `values`; false beyond `lengths`."""
    if lengths is None:
        return torch.ones_like(values[:, 0], dtype=torch.bool)
    return torch.arange(values.shape[2], device=values.device) < lengths[:, None]


def _standardize(values: Tensor, lengths: Tensor | None, epsilon: float) -> Tensor:
    """Standardize each channel of (clip, channel, step) `values` over its first `lengths` steps."""
    if lengths is None:
        variance, mean = torch.var_mean(values, dim=2, correction=0, keepdim=True)
        return (values - mean) / (variance + epsilon).sqrt()
    mask, counts = _create_mask(values, lengths)[:, None].float(), lengths[:, None, None].float()
    centered = (values - (values * mask).sum(dim=2, keepdim=True) / counts) * mask
    return centered / (centered.square().sum(dim=2, keepdim=True) / counts + epsilon).sqrt()
