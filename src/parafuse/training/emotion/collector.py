"""Accumulation of a network's outputs."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from parafuse.networks.fusion import FusionOutput


class OutputCollector(Metric):
    """Accumulates a network's outputs over an epoch, and across processes."""

    full_state_update = False
    indices: list[Tensor]

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name in ("indices", *FusionOutput._fields):
            self.add_state(name, default=[], dist_reduce_fx="cat")

    def update(self, indices: Tensor, output: FusionOutput) -> None:
        """Append the `output` for the dataset rows `indices`."""
        self.indices.append(indices)
        for name, values in output._asdict().items():
            getattr(self, name).append(values.detach().float())

    def compute(self) -> dict[str, np.ndarray]:
        """Return each state as one array. `Metric` would squeeze a tensor of one element."""
        return {
            name: dim_zero_cat(state).cpu().numpy() for name, state in self.metric_state.items()
        }

    def collect(self) -> tuple[Tensor, FusionOutput]:
        """Return the distinct row indices in ascending order, and their outputs, on the CPU."""
        arrays = self.compute()
        indices, positions = np.unique(arrays.pop("indices"), return_index=True)
        fields = {name: torch.from_numpy(array[positions]) for name, array in arrays.items()}
        return torch.from_numpy(indices), FusionOutput(
            **fields | {"active": fields["active"].bool()}
        )
