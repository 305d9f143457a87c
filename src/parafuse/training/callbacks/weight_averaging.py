"""Lightning's weight averaging, with its decay given in epochs."""

from collections.abc import Sequence

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import WeightAveraging
from torch import Tensor


class EpochSpanAveraging(WeightAveraging):
    """An exponential moving average of the weights, whose time constant is `epoch_count` epochs.

    Until that many epochs have passed it is the plain mean, so the initial weights do not linger.
    """

    def __init__(self, epoch_count: float, device: torch.device) -> None:
        super().__init__(device, use_buffers=False, multi_avg_fn=self._update_averages)
        self.epoch_count, self._step_weight = epoch_count, 1.0

    def on_before_optimizer_step(
        self, trainer: Trainer, pl_module: LightningModule, optimizer: torch.optim.Optimizer
    ) -> None:
        steps_per_epoch = trainer.num_training_batches / trainer.accumulate_grad_batches
        span = min(self.epoch_count * steps_per_epoch, trainer.global_step + 1)
        self._step_weight = 1 / max(span, 1)

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit":  # afterwards, the module holds the weights that were kept
            super().on_validation_epoch_start(trainer, pl_module)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit":
            super().on_validation_epoch_end(trainer, pl_module)

    @torch.no_grad()
    def _update_averages(
        self, averages: Sequence[Tensor], parameters: Sequence[Tensor], _count: Tensor
    ) -> None:
        for average, parameter in zip(averages, parameters, strict=True):
            average.lerp_(parameter, self._step_weight)
