"""Batches of waveforms of similar length, augmented and padded in worker processes."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from joblib import cpu_count
from lightning import Trainer
from torch.utils.data import DataLoader

from parafuse.augmentation import Augmentation
from parafuse.channels.pipeline import Partition
from parafuse.channels.specification import ModelSpecification
from parafuse.data.recording import Recording
from parafuse.io.audio import SAMPLE_RATE
from parafuse.networks.sequence_encoders import PaddedSequences
from parafuse.training.emotion.datasets import Batch, ChannelDataset, pass_batch_through
from parafuse.training.samplers import ShardedSampler

MAX_TRAINING_SAMPLES = 10 * SAMPLE_RATE  # a longer waveform is cropped at random
EVALUATION_BATCH_SAMPLES = 60 * SAMPLE_RATE
# Length correlates with the emotion, so batches are formed by a length that is this noisy.
LOG_LENGTH_JITTER = 0.15
PADDING_MULTIPLE = SAMPLE_RATE // 4  # few distinct shapes, each of which a GPU plans once
CORES_PER_CPU_WORKER = 4  # on a CPU, the network needs most cores
MAX_WORKER_COUNT = 12

BatchKey = tuple[list[int], int | None]  # row indices, and a seed for training or None


class WaveformDataset(ChannelDataset):
    """One channel of (sample, 1) waveforms, which stay in CPU memory.

    Args:
        partition: The samples and their waveforms.
        specification: The labels and the channel's name.
        augmentation: Applied anew in each epoch, by a loader that shuffles.
        jobs: The maximum number of worker processes; -1 is one for each core.
    """

    def __init__(
        self,
        partition: Partition,
        specification: ModelSpecification,
        augmentation: Augmentation,
        jobs: int,
    ) -> None:
        super().__init__(partition, specification)
        self.augmentation, self.jobs = augmentation, jobs
        self.waveforms = [values[:, 0].numpy() for values in self.inputs[0].unbind()]

    def __getitem__(self, key: BatchKey | int) -> Batch:
        indices, seed = ([key], None) if isinstance(key, int) else key
        signals = [self._load_signal(index, seed) for index in indices]
        lengths = torch.tensor([len(signal) for signal in signals])
        size = PADDING_MULTIPLE * max(-(-int(lengths.max()) // PADDING_MULTIPLE), 1)
        values = np.zeros((len(signals), size, 1), dtype=np.float32)
        for row, signal in zip(values, signals, strict=True):
            row[: len(signal), 0] = signal
        inputs = [PaddedSequences(torch.from_numpy(values), lengths)]
        return Batch(inputs, self.targets[indices], torch.tensor(indices))

    def create_loader(
        self, trainer: Trainer | None = None, batch_size: int | None = None, seed: int | None = None
    ) -> DataLoader[Batch]:
        lengths = [len(waveform) for waveform in self.waveforms]
        device_type = trainer.strategy.root_device.type if trainer else "cpu"
        worker_count = self._count_workers(trainer, device_type) if batch_size else 0
        return DataLoader(
            self,
            batch_size=None,
            sampler=LengthBucketSampler(lengths, batch_size, trainer, seed),
            collate_fn=pass_batch_through,
            num_workers=worker_count,
            persistent_workers=worker_count > 0,
            # Forked workers share the waveforms, where others would each get a copy.
            multiprocessing_context="fork" if worker_count and sys.platform == "linux" else None,
            pin_memory=device_type == "cuda",
            generator=torch.Generator(),
        )

    def _count_workers(self, trainer: Trainer | None, device_type: str) -> int:
        core_count = (self.jobs if self.jobs > 0 else cpu_count()) // (
            trainer.num_devices if trainer else 1
        )
        count = core_count // CORES_PER_CPU_WORKER if device_type == "cpu" else core_count - 1
        return int(np.clip(count, 0, MAX_WORKER_COUNT))

    def _load_signal(self, index: int, seed: int | None) -> np.ndarray:
        signal = self.waveforms[index]
        if seed is None or not len(signal):
            return signal
        generator = np.random.default_rng([seed, index])
        start = generator.integers(max(len(signal) - MAX_TRAINING_SAMPLES, 0) + 1)
        cropped = Recording(signal[start : start + MAX_TRAINING_SAMPLES], None)
        return self.augmentation.apply(cropped, generator).signal


class LengthBucketSampler(ShardedSampler):
    """Yields this process's shard of each batch of rows with similar `lengths`.

    Args:
        lengths: The number of audio samples in each row.
        batch_size: For training, over all processes together. None, for evaluation, limits a batch
            to `EVALUATION_BATCH_SAMPLES` instead.
        trainer: Gives the shard.
        seed: With the epoch, it determines the training batches and their augmentation.
    """

    def __init__(
        self,
        lengths: Sequence[int],
        batch_size: int | None,
        trainer: Trainer | None,
        seed: int | None,
    ) -> None:
        super().__init__(lengths, trainer, seed)
        self.lengths, self.batch_size = np.maximum(lengths, 1), batch_size

    def __len__(self) -> int:
        return len(self._create_batches(self.create_generator()))

    def __iter__(self) -> Iterator[Any]:
        batches = self._create_batches(generator := self.create_generator())
        seed = int(generator.integers(2**32)) if self.batch_size else None
        for batch in batches:
            yield batch[self.get_shard(len(batch))].tolist(), seed

    def _create_batches(self, generator: np.random.Generator) -> list[np.ndarray]:
        if not self.batch_size:
            order = np.argsort(self.lengths, kind="stable")
            numbers = np.cumsum(self.lengths[order]) // EVALUATION_BATCH_SAMPLES
            return np.split(order, np.flatnonzero(np.diff(numbers)) + 1)
        cropped = np.minimum(self.lengths, MAX_TRAINING_SAMPLES)
        order = np.argsort(np.log(cropped) + generator.normal(0, LOG_LENGTH_JITTER, len(cropped)))
        batches = np.array_split(order, -(-len(order) // self.batch_size))
        return [batches[index] for index in generator.permutation(len(batches))]
