"""Inference with a frozen network on the selected device."""

import numpy as np
import torch
from torch import nn

from parafuse.runtime.devices import get_device


def select_device() -> torch.device:
    """Return the device set by `using_device`, or else the first available of CUDA, MPS and CPU."""
    if name := get_device():
        return torch.device(name)
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def run_frozen(network: nn.Module, *inputs: np.ndarray) -> np.ndarray:
    """Move `network` to `select_device()`, and return its output for `inputs` in full float32."""
    device = select_device()
    with torch.inference_mode(False):  # inference tensors cannot be exported
        network.to(device)
    # TF32 rounds convolutions to 10 bits, and autocast to fewer; the cache key covers neither.
    with (
        torch.inference_mode(),
        torch.autocast(device.type, enabled=False),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        tensors = (torch.from_numpy(array).to(device) for array in inputs)
        output: np.ndarray = network(*tensors).cpu().numpy()
    return output
