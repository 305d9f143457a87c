"""A partition's network inputs as tensors, and their DataLoaders."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from lightning import Trainer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from parafuse.channels.pipeline import Partition
from parafuse.channels.predictions import encode_emotions, list_classes
from parafuse.channels.specification import ModelSpecification
from parafuse.networks.sequence_encoders import PaddedSequences
from parafuse.training.samplers import EvenBatchSampler, ShardedSampler

EVALUATION_BATCH_SIZE = 4096
FRAME_EVALUATION_BATCH_SIZE = 64


class Batch(NamedTuple):
    inputs: list[PaddedSequences]  # one for each channel
    targets: Tensor  # (batch,); an index beyond the labels marks an emotion that the model lacks
    indices: Tensor  # (batch,), into the dataset


class PackedSequences:
    """(step, feature) `sequences` in one tensor, so that a batch is one indexing operation.

    A batch is padded to at least `min_length` steps.
    """

    def __init__(self, sequences: Sequence[np.ndarray], min_length: int) -> None:
        padding = np.zeros((1, sequences[0].shape[1]), dtype=np.float32)
        self.values = torch.from_numpy(np.concatenate([*sequences, padding], dtype=np.float32))
        self.lengths = torch.tensor([len(sequence) for sequence in sequences])  # stays on the CPU
        self.starts, self.min_length = self.lengths.cumsum(dim=0) - self.lengths, min_length

    def to(self, device: torch.device) -> PackedSequences:
        """Return a shallow copy whose values are on `device`."""
        moved = copy.copy(self)
        moved.values = self.values.to(device)
        return moved

    def unbind(self) -> list[Tensor]:
        """Return each sequence as a (step, feature) view."""
        return list(self.values[:-1].split(self.lengths.tolist()))

    def __getitem__(self, indices: Tensor) -> PaddedSequences:
        lengths, device = self.lengths[indices], self.values.device
        steps = torch.arange(max(int(lengths.max()), self.min_length))
        rows = torch.where(steps < lengths[:, None], self.starts[indices, None] + steps, -1)
        return PaddedSequences(self.values[_copy_to(rows, device)], _copy_to(lengths, device))


class ChannelDataset(Dataset[Batch]):
    """The samples of `partition`, with an input for each trained channel of `specification`.

    A sequence is empty where its channel abstains.
    """

    def __init__(self, partition: Partition, specification: ModelSpecification) -> None:
        self.samples, self.notes = partition.samples, partition.notes
        self.has_frames = bool(specification.framewise)
        classes = list_classes(self.samples, specification.labels)
        self.targets = torch.from_numpy(encode_emotions(self.samples, classes))
        self.inputs = []
        for name in specification.learners:
            min_length, width = specification.get_input_shape(name)
            by_id, empty = partition.inputs[name], np.zeros((0, width), dtype=np.float32)
            sequences = [by_id.get(sample.id, empty) for sample in self.samples]
            self.inputs.append(PackedSequences(sequences, min_length))

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Batch:
        return self.__getitems__([index])

    def __getitems__(self, indices: Sequence[int]) -> Batch:
        """Return a whole batch, which is far faster than collating single samples."""
        on_cpu = torch.tensor(indices)
        on_device = _copy_to(on_cpu, self.targets.device)
        return Batch([packed[on_cpu] for packed in self.inputs], self.targets[on_device], on_device)

    def to(self, device: torch.device) -> ChannelDataset:
        """Return a shallow copy whose tensors are on `device`."""
        moved = copy.copy(self)
        moved.inputs = [packed.to(device) for packed in self.inputs]
        moved.targets = self.targets.to(device)
        return moved

    def create_loader(
        self, trainer: Trainer | None = None, batch_size: int | None = None, seed: int | None = None
    ) -> DataLoader[Batch]:
        """Return a DataLoader whose rows stay on the device of `trainer`.

        Args:
            trainer: Gives the device and this process's shard; None for all rows, on the CPU.
            batch_size: The maximum over all processes together; by default one for evaluation.
            seed: Shuffles each epoch; None keeps the order.
        """
        default_size = FRAME_EVALUATION_BATCH_SIZE if self.has_frames else EVALUATION_BATCH_SIZE
        batch_count = -(-len(self) // (batch_size or default_size))
        return DataLoader(
            self.to(trainer.strategy.root_device) if trainer else self,
            batch_sampler=EvenBatchSampler(ShardedSampler(self, trainer, seed), batch_count),
            collate_fn=pass_batch_through,
            generator=torch.Generator(),  # or each epoch would draw from dropout's generator
        )


def pass_batch_through(batch: object) -> object:
    """Return `batch`: the `collate_fn` of a dataset that gives whole batches."""
    return batch


def _copy_to(indices: Tensor, device: torch.device) -> Tensor:
    """A blocking copy would wait for a CUDA device to finish the previous step."""
    return indices.to(device, non_blocking=device.type == "cuda")
