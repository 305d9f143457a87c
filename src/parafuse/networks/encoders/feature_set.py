"""Layer statistics of a frozen encoder, as a feature set."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from parafuse.features.base import GraphFeatureSet
from parafuse.features.layer_statistics import (
    WINDOW_SECONDS,
    LayerStatistics,
    compute_layer_statistics,
)
from parafuse.features.silence import TRIM_VERSION
from parafuse.io.audio import SAMPLE_RATE
from parafuse.networks.encoders.pretrained import (
    Encoder,
    EncoderSource,
    compute_weights_digest,
    load_encoder,
)
from parafuse.networks.encoders.wav2vec2 import Wav2Vec2
from parafuse.networks.encoders.whisper import Whisper
from parafuse.networks.frozen import run_frozen, select_device
from parafuse.networks.onnx_export import export_onnx
from parafuse.runtime.hashing import compute_digest

NETWORK_VERSION = 1  # increment when an encoder's output changes; golden-value tests detect that
# The padded audio in a batch, on a CPU and on a GPU. wav2vec2's convolutions need more memory.
BATCH_SECONDS = {Whisper: (30, 300), Wav2Vec2: (0, 60)}
MAX_CACHED_NETWORKS = 4


class EncoderStatistics(LayerStatistics, GraphFeatureSet):
    """The mean and standard deviation over time of each unit of an encoder's layers.

    Instances with the same `model`, `revision` and `layers` share one network in a process.

    Args:
        model: A directory, or a repository name on the Hugging Face hub.
        layers: The indices of the layers to pool, where 0 is the first layer's input; default all.
        speech_only: Remove the events from the signal.
        trim: Remove leading and trailing silence.
        revision: A branch, tag or commit on the hub.
        trim_version: The trimming algorithm; 1 is that of format-1 checkpoints and model files.
    """

    def __init__(
        self,
        model: str,
        layers: list[int] | None = None,
        speech_only: bool = True,
        trim: bool = True,
        revision: str | None = None,
        trim_version: int = TRIM_VERSION,
    ) -> None:
        are_indices = isinstance(layers, list) and all(type(n) is int and n >= 0 for n in layers)
        if layers is not None and not (layers and are_indices):
            raise ValueError(f"layers must be a non-empty list of integers >= 0, got {layers!r}")
        super().__init__(speech_only, trim, trim_version)
        self.source, self.layers = EncoderSource(str(model), revision), layers

    @cached_property
    def network(self) -> LayerMoments:
        return _load_network(self.source, tuple(self.layers or ()), self.source.get_signature())

    @property
    def window_samples(self) -> int:
        return self.network.encoder.max_samples

    @property
    def weights(self) -> str:
        return self.network.weights_digest

    @property
    def config_digest(self) -> str:
        return compute_digest(self.network.encoder.settings)

    @property
    def version(self) -> object:
        # Without the build suffix: a cluster's workers may run a CUDA build of the same release.
        releases = [version(name).partition("+")[0] for name in self.network.encoder.libraries]
        return [NETWORK_VERSION, *releases]

    def pool_layers(self, signals: Sequence[np.ndarray]) -> list[np.ndarray]:
        cpu_seconds, gpu_seconds = BATCH_SECONDS[type(self.network.encoder)]
        batch_seconds = cpu_seconds if select_device().type == "cpu" else gpu_seconds
        return compute_layer_statistics(
            signals, self._compute_moments, batch_seconds, self.window_samples
        )

    def export(self) -> dict[str, Any]:
        example_length = min(SAMPLE_RATE, self.window_samples // 2)  # longer ones are checked too
        graph = export_onnx(self.network, [(torch.zeros(1, example_length), [1])])
        settings = {name: getattr(self, name) for name in ("speech_only", "trim", "trim_version")}
        if self.window_samples != WINDOW_SECONDS * SAMPLE_RATE:
            settings["window_samples"] = self.window_samples
        return {"kind": "layer_statistics", "graph": graph, "settings": settings}

    def _compute_moments(self, waveforms: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        if len(waveforms) == 1:  # unpadded, so no mask is needed
            return run_frozen(self.network, waveforms)
        return run_frozen(self.network, waveforms, lengths)


class LayerMoments(nn.Module):
    """The moments over time of the `layers` of `encoder`; of all its layers if that is empty."""

    def __init__(self, encoder: Encoder, layers: Sequence[int]) -> None:
        super().__init__()
        self.encoder, self.layers = encoder, layers
        self.weights_digest = compute_weights_digest(self)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Map padded (clip, sample) `waveforms` to (clip, 2, unit) means and variances."""
        states, frame_mask = self.encoder(waveforms, lengths)
        frame_weights = (frame_mask / frame_mask.sum(dim=1, keepdim=True))[:, None]
        moments = []
        for state in [states[layer] for layer in self.layers] if self.layers else states:
            mean = frame_weights @ state
            moments.append(torch.cat([mean, frame_weights @ (state - mean).square()], dim=1))
        return torch.cat(moments, dim=2)


@lru_cache(MAX_CACHED_NETWORKS)
@torch.inference_mode(False)
def _load_network(source: EncoderSource, layers: tuple[int, ...], signature: str) -> LayerMoments:
    """Load the network once for each `signature` of the files of `source`."""
    with torch.random.fork_rng(devices=[]):  # a run must not depend on whether this was cached
        return LayerMoments(load_encoder(source, max(layers, default=None)), layers).eval()
