"""Callbacks that make a fit's result independent of interruptions and of the core count."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer


class RandomStateCheckpoint(Callback):
    """Stores torch's random state in checkpoints, so that a resumed fit equals an unbroken one."""

    def __init__(self) -> None:
        self._restored: dict[str, Any] = {}

    def state_dict(self) -> dict[str, Any]:
        cuda_state = torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None
        return {"cpu": torch.get_rng_state(), "cuda": cuda_state}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._restored = state_dict

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        state, self._restored = self._restored, {}
        if state:
            torch.set_rng_state(state["cpu"].cpu())
        if state.get("cuda") is not None and pl_module.device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda"].cpu())


class SingleThreadedTraining(Callback):
    """Trains on one CPU thread.

    The thread count changes the order of floating-point sums, and training amplifies the
    difference. The small networks that use this callback gain little from more threads.
    """

    def __init__(self) -> None:
        self._thread_count = torch.get_num_threads()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._thread_count = torch.get_num_threads()
        torch.set_num_threads(1)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        torch.set_num_threads(self._thread_count)

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        torch.set_num_threads(self._thread_count)
