"""Mel spectrograms. The STFT is computed as a convolution, which every ONNX runtime supports."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchaudio.functional import melscale_fbanks

from parafuse.io.audio import SAMPLE_RATE

WINDOW_LENGTH, HOP_LENGTH = 400, 160
DYNAMIC_RANGE = 8.0  # in log10 units, below the clip's maximum power


class MelPower(nn.Module):
    """Maps (clip, 1, sample) audio, padded by the caller, to (clip, band, frame) mel power.

    Args:
        band_count: The number of mel bands.
        fft_size: In samples.
        slaney: Use Slaney's mel scale and area normalization; otherwise HTK's, unnormalized.
    """

    basis: Tensor
    filters: Tensor

    def __init__(self, band_count: int, fft_size: int, slaney: bool) -> None:
        super().__init__()
        window = torch.hann_window(WINDOW_LENGTH, dtype=torch.float64)
        window = functional.pad(window, [(fft_size - WINDOW_LENGTH) // 2] * 2)
        dft_basis = torch.fft.rfft(window.diag()).T
        norm_and_scale = ("slaney", "slaney") if slaney else (None, "htk")
        filters = melscale_fbanks(
            len(dft_basis), 0, SAMPLE_RATE / 2, band_count, SAMPLE_RATE, *norm_and_scale
        )
        kernels = torch.cat([dft_basis.real, dft_basis.imag])[:, None].float()
        self.register_buffer("basis", kernels, persistent=False)
        self.register_buffer("filters", filters.T.repeat(1, 2), persistent=False)

    def forward(self, padded: Tensor) -> Tensor:
        return self.filters @ functional.conv1d(padded, self.basis, stride=HOP_LENGTH).square()


class LogMel(nn.Module):
    """Whisper's input: a log-mel spectrogram with `band_count` bands."""

    def __init__(self, band_count: int) -> None:
        super().__init__()
        self.power = MelPower(band_count, WINDOW_LENGTH, slaney=True)

    def forward(self, waveforms: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
        """Map (clip, sample) `waveforms` and their (clip,) `lengths`, or None if unpadded.

        Returns:
            The (clip, band, frame) spectrogram, which is 0 in the padding, and the (clip, frame)
            mask that is false in the padding.
        """
        padded = functional.pad(waveforms[:, None], (WINDOW_LENGTH // 2, 0), mode="reflect")
        # The end is padded with zeros, as it is next to a longer clip in a batch.
        power = self.power(functional.pad(padded, (0, WINDOW_LENGTH // 2 - HOP_LENGTH)))
        frame_mask = torch.ones_like(power[:, 0], dtype=torch.bool)
        if lengths is not None:
            frame_indices = torch.arange(power.shape[2], device=power.device)
            frame_mask = frame_indices < (lengths // HOP_LENGTH)[:, None]
        log_power = (power * frame_mask[:, None]).clamp(min=1e-10).log10()
        floor = log_power.amax(dim=(1, 2), keepdim=True) - DYNAMIC_RANGE
        return (torch.maximum(log_power, floor) + 4) / 4 * frame_mask[:, None], frame_mask
