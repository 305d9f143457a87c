"""The learning-rate schedule of the modules that train on a pretrained encoder."""

from typing import Any

from lightning import Trainer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR


def configure_linear_schedule(
    optimizer: Optimizer, trainer: Trainer, warmup_fraction: float
) -> Any:
    """Return `optimizer` with a schedule over all steps of `trainer`, for `configure_optimizers`.

    The rate rises linearly during `warmup_fraction` of the steps, and falls linearly to zero.
    """
    step_count = max(trainer.estimated_stepping_batches, 1)

    def compute_factor(step: int) -> float:
        warmup = (step + 1) / max(warmup_fraction * step_count, 1)
        return min(warmup, max(1 - step / step_count, 0))

    return [optimizer], [{"scheduler": LambdaLR(optimizer, compute_factor), "interval": "step"}]
