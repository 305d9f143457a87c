"""The feature set of the comparison system in the paper's Table 8. Requires the `resnet` extra."""

from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from parafuse.errors import InputError
from parafuse.features.base import GraphFeatureSet
from parafuse.features.segment_embeddings import SegmentEmbeddings
from parafuse.io.audio import SAMPLE_RATE
from parafuse.networks.frozen import run_frozen
from parafuse.networks.mel import MelPower
from parafuse.networks.onnx_export import export_onnx

NETWORK_VERSION = 1  # increment when the output changes; the golden-value tests detect that
MODEL_NAME = "resnet18.a1_in1k"
BAND_COUNT, FFT_SIZE = 64, 512


class ResNet18(SegmentEmbeddings, GraphFeatureSet):
    """ImageNet features of the spectrograms of each window's speech and vocalisations.

    Args:
        trim: Remove leading and trailing silence first.
    """

    def __init__(self, trim: bool = True) -> None:
        super().__init__(trim)
        try:
            releases = [version(name).partition("+")[0] for name in ("timm", "torch", "torchaudio")]
        except PackageNotFoundError:
            raise InputError(
                "ResNet18 needs parafuse's resnet extra: pip install '.[resnet]'"
            ) from None
        self.version = [NETWORK_VERSION, MODEL_NAME, *releases]

    def embed_signal(self, signal: np.ndarray) -> np.ndarray:
        return run_frozen(_load_network(), signal)

    def export(self) -> dict[str, Any]:
        graph = export_onnx(_load_network(), [(torch.zeros(SAMPLE_RATE), [0])])
        return {"kind": "segment_embeddings", "graph": graph, "settings": {"trim": self.trim}}


class _SpectrogramResNet(nn.Module):
    def __init__(self) -> None:
        import timm

        super().__init__()
        self.power = MelPower(BAND_COUNT, FFT_SIZE, slaney=False)
        self.resnet = timm.create_model(MODEL_NAME, pretrained=True, num_classes=0, in_chans=1)

    def forward(self, signal: Tensor) -> Tensor:
        """Map a (sample,) signal to the (512,) embedding of its log-mel spectrogram."""
        padded = nn.functional.pad(signal[None, None], [FFT_SIZE // 2] * 2, mode="reflect")
        log_mel = (self.power(padded) + 1e-6).log()
        features: Tensor = self.resnet((log_mel - log_mel.mean())[None] / (log_mel.std() + 1e-6))
        return features[0]


@cache
@torch.inference_mode(False)  # inference tensors cannot be exported
def _load_network() -> nn.Module:
    with torch.random.fork_rng(devices=[]):  # a run must not depend on whether this was cached
        return _SpectrogramResNet().eval()
