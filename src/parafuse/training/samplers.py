"""Samplers that are reproducible by epoch, and give each row to exactly one process."""

from collections.abc import Iterator, Sized
from typing import Any, cast

import numpy as np
from lightning import Trainer
from torch.utils.data import BatchSampler, DistributedSampler


class ShardedSampler(DistributedSampler[Any]):
    """A `DistributedSampler` for any number of processes, which does not pad with repeated rows.

    Lightning injects no sampler of its own beside a `DistributedSampler`.

    Args:
        dataset: Only its length is used.
        trainer: Gives the rank and the world size; None for a single process.
        seed: With the epoch, it determines the order. None keeps the dataset's order.
    """

    def __init__(self, dataset: Sized, trainer: Trainer | None, seed: int | None = None) -> None:
        world_size, rank = (trainer.world_size, trainer.global_rank) if trainer else (1, 0)
        super().__init__(cast(Any, dataset), world_size, rank, seed is not None, seed or 0)
        self.row_count = len(dataset)

    def create_generator(self) -> np.random.Generator:
        """Return the random generator of this epoch, which is the same in every process."""
        return np.random.default_rng([self.seed, self.epoch])

    def get_shard(self, count: int) -> slice:
        """Return this process's part of `count` items.

        If there are fewer items than processes, one is repeated: an idle process would block all.
        """
        return slice(self.rank % count, None, self.num_replicas)

    def __len__(self) -> int:
        return len(range(self.row_count)[self.get_shard(self.row_count)])

    def __iter__(self) -> Iterator[Any]:
        order = np.arange(self.row_count)
        if self.shuffle:
            self.create_generator().shuffle(order)
        yield from order[self.get_shard(self.row_count)].tolist()


class EvenBatchSampler(BatchSampler):
    """Divides the indices of `sampler` into `batch_count` batches of nearly equal size.

    Every process then takes as many steps, and no step rests on a small remainder.
    """

    def __init__(self, sampler: Any, batch_count: int, drop_last: bool = False) -> None:
        """No row is ever dropped; Lightning passes `drop_last` when it predicts."""
        super().__init__(sampler, -(-len(sampler) // batch_count), drop_last)
        self.batch_count = batch_count

    def __len__(self) -> int:
        return self.batch_count

    def __iter__(self) -> Iterator[list[int]]:
        indices = list(self.sampler)
        for batch in np.array_split(indices, self.batch_count):
            yield batch.tolist() or indices[:1]  # an idle process would block all
