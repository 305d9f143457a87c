"""A pretrained encoder with a weighted sum of its layers, attentive pooling and a linear head."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from parafuse.errors import InputError
from parafuse.networks.encoders.pretrained import Encoder, compute_weights_digest
from parafuse.networks.fusion import LOG_ZERO, ChannelOutput
from parafuse.networks.sequence_encoders import PaddedSequences

TuningMethod = Literal["head", "lora", "top_layers"]
ATTENTION_SIZE = 128
VARIANCE_EPSILON = 1e-5
FEED_FORWARD_NAMES = ["fc1", "fc2", "intermediate_dense", "output_dense"]
ATTENTION_NAMES = ["q_proj", "k_proj", "v_proj", "out_proj"]


class AttentiveStatisticsPooling(nn.Module):
    """The mean and standard deviation of `width` units, under learned weights for each frame."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, ATTENTION_SIZE)
        self.scores = nn.Linear(ATTENTION_SIZE, width, bias=False)
        nn.init.zeros_(self.scores.weight)  # untrained, it gives the plain statistics

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        """Pool (batch, frame, width) `frames` where `mask` is true, to (batch, 2 * width)."""
        scores = self.scores(torch.tanh(self.hidden(frames))).float()
        weights = scores.masked_fill(~mask[..., None], LOG_ZERO).softmax(dim=1)
        mean = (weights * frames).sum(dim=1)
        variance = (weights * (frames - mean[:, None]).square()).sum(dim=1)
        return torch.cat([mean, (variance + VARIANCE_EPSILON).sqrt()], dim=1)


class EncoderClassifier(nn.Module):
    """Classifies waveforms of any length with `encoder`, which must be frozen when it is passed.

    The `state_dict` omits the encoder's frozen weights, and has their digest instead.

    Args:
        encoder: The pretrained encoder.
        class_count: The number of emotions.
        dropout: The rate before the output layer.
    """

    mean: Tensor
    std: Tensor
    encoder_digest: Tensor

    def __init__(self, encoder: Encoder, class_count: int, dropout: float) -> None:
        super().__init__()
        self.encoder = encoder
        state_count, width = len(encoder.layers) + 1, encoder.width
        digest = bytes.fromhex(compute_weights_digest(encoder))
        self.register_buffer("encoder_digest", torch.tensor(list(digest), dtype=torch.uint8))
        self.register_buffer("mean", torch.zeros(state_count, width))
        self.register_buffer("std", torch.ones(state_count, width))
        self.layer_logits = nn.Parameter(torch.zeros(state_count))
        self.pooling = AttentiveStatisticsPooling(width)
        self.output = nn.Sequential(nn.Dropout(dropout), nn.Linear(2 * width, class_count))
        self.register_state_dict_post_hook(_remove_frozen_weights)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_insert_frozen_weights)  # type: ignore[no-untyped-call]

    def unfreeze_top_layers(self, layer_count: int) -> None:
        """Make the encoder's last `layer_count` transformer layers trainable."""
        self.encoder.layers[-layer_count:].requires_grad_(True)

    def add_lora(self, rank: int) -> None:
        """Add a trainable adapter of `rank` to each linear map in the transformer layers."""
        try:
            from peft import LoraConfig, inject_adapter_in_model
        except ImportError:
            raise InputError("LoRA needs parafuse's lora extra: pip install '.[lora]'") from None
        # WavLM passes its attention weights to a fused function, which would bypass an adapter.
        is_wavlm = self.encoder.settings.get("model_type") == "wavlm"
        targets = FEED_FORWARD_NAMES + ([] if is_wavlm else ATTENTION_NAMES)
        config = LoraConfig(r=rank, lora_alpha=rank, target_modules=targets)
        inject_adapter_in_model(config, self.encoder.layers)

    @torch.no_grad()
    def fit_scaler(self, waveforms: Iterable[Tensor]) -> None:
        """Store the mean and standard deviation of each layer's units over training `waveforms`."""
        was_training, frames = self.encoder.training, []
        self.encoder.eval()
        for waveform in waveforms:
            states, _ = self.encoder(waveform[None, : self.encoder.max_samples])
            frames.append(torch.cat(states))
        self.encoder.train(was_training)
        std, mean = torch.std_mean(torch.cat(frames, dim=1), dim=1, correction=0)
        self.mean.copy_(mean)
        self.std.copy_(torch.where(std > 0, std, 1))

    def forward(self, waveforms: PaddedSequences) -> ChannelOutput:
        """Classify `waveforms`, whose values are (batch, sample, 1). An empty one is inactive."""
        windows, lengths = self._split_into_windows(waveforms)
        states, mask = self.encoder(windows, lengths.clamp(min=self.encoder.min_samples))
        frames, mask = self._mix_layers(states), mask & (lengths > 0)[:, None]
        batch_size = waveforms.values.shape[0]
        frames = frames.reshape(batch_size, -1, self.encoder.width)
        embedding = self.pooling(frames, mask.reshape(batch_size, -1))
        return ChannelOutput(self.output(embedding).float(), waveforms.lengths > 0, embedding)

    def _split_into_windows(self, waveforms: PaddedSequences) -> tuple[Tensor, Tensor]:
        """Return (batch * window, sample) audio within the encoder's limit, and its lengths.

        The sizes use arithmetic only, because tracing would record a condition as a constant.
        """
        signals, limit = waveforms.values[..., 0], self.encoder.max_samples
        size = (
            signals.shape[1]
            + (signals.shape[1] < self.encoder.min_samples) * self.encoder.min_samples
        )
        window_count = (size + limit - 1) // limit
        window_size = size - (size - limit) * (size > limit)
        padded = functional.pad(signals, (0, window_count * window_size - signals.shape[1]))
        starts = limit * torch.arange(window_count, device=signals.device)
        lengths = (waveforms.lengths[:, None] - starts).clamp(0, limit)
        return padded.reshape(-1, window_size), lengths.flatten()

    def _mix_layers(self, states: Sequence[Tensor]) -> Tensor:
        scales = self.layer_logits.softmax(dim=0)[:, None] / self.std
        weighted = torch.stack(list(states), dim=2).float() * scales
        return weighted.sum(dim=2) - (self.mean * scales).sum(dim=0)


def _get_frozen_weights(network: EncoderClassifier, prefix: str) -> dict[str, Tensor]:
    parameters = network.encoder.named_parameters(f"{prefix}encoder", remove_duplicate=False)
    return {name: parameter for name, parameter in parameters if not parameter.requires_grad}


def _remove_frozen_weights(network: Any, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for name in _get_frozen_weights(network, prefix):
        del state[name]


def _insert_frozen_weights(network: Any, state: dict[str, Any], prefix: str, *_: Any) -> None:
    if not torch.equal(state[f"{prefix}encoder_digest"].cpu(), network.encoder_digest.cpu()):
        raise InputError("the encoder's weights are not those that the checkpoint was trained on")
    state.update(_get_frozen_weights(network, prefix))
