"""Annotated recordings as batches of windows, with a target for each frame."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from lightning import Trainer
from rich.progress import track
from torch import Tensor
from torch.utils.data import Dataset

from parafuse.augmentation import Augmentation
from parafuse.data.fingerprints import Fingerprint
from parafuse.data.recording import Recording, create_cached_reader, group_by_file, load_recording
from parafuse.detection.postprocessing import ACTIVITY, FIRST_KIND, OFFSET, ONSET
from parafuse.detection.sliding_window import FRAME_RATE, FRAME_SAMPLES, WINDOW_SAMPLES
from parafuse.io.audio import SAMPLE_RATE
from parafuse.io.filesystem import open_atomically
from parafuse.runtime import cache
from parafuse.runtime.hashing import compute_digest
from parafuse.runtime.logging import console
from parafuse.samples import Event, Sample
from parafuse.training.samplers import ShardedSampler

BOUNDARY_STD_FRAMES = 2.0  # annotated boundaries are no more precise
LENGTH_JITTER_SAMPLES = SAMPLE_RATE / 2  # varies which windows share a batch

# A recording's index, the sample at which the window starts, and the seed of its augmentation.
Window = tuple[int, int, int]


class WindowBatch(NamedTuple):
    waveforms: Tensor  # (window, sample), padded with zeros
    lengths: Tensor  # (window,)
    targets: Tensor  # (window, frame, score); the kind scores are all 0 where the kind is unknown


class RecordingDataset(Dataset[tuple[int, Tensor]]):
    """The audio of `samples`, decoded once into a memory-mapped file in the cache."""

    def __init__(
        self,
        samples: Sequence[Sample],
        fingerprints: Mapping[str, Fingerprint],
        kinds: Sequence[str],
    ) -> None:
        ordered = [sample for group in group_by_file(samples).values() for sample in group]
        self.kinds, self.events = kinds, [fingerprints[s.id].events or () for s in ordered]
        self.lengths = [round(fingerprints[s.id].duration * SAMPLE_RATE) for s in ordered]
        key = compute_digest([fingerprints[sample.id].clips for sample in ordered])
        path, byte_count = cache.get_entry_path("recordings", key, ".f32"), 4 * sum(self.lengths)
        with cache.acquire_lock(key):
            if not (path.is_file() and path.stat().st_size == byte_count):
                _decode_to_file(path, ordered)
        self.signals = np.split(np.memmap(path, np.float32, "r"), np.cumsum(self.lengths))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> tuple[int, Tensor]:
        return index, torch.tensor(self.signals[index])


class WindowDataset(Dataset[WindowBatch]):
    """Windows of `recordings`, indexed by a whole batch from `WindowSampler`.

    `augmentation` is applied to each window, whose targets follow a change of speed.
    """

    def __init__(self, recordings: RecordingDataset, augmentation: Augmentation) -> None:
        self.recordings, self.augmentation = recordings, augmentation

    def __getitem__(self, windows: Sequence[Window]) -> WindowBatch:
        excerpts, kinds = [self._load_window(*window) for window in windows], self.recordings.kinds
        # A window that was slowed down is longer than the network's input.
        signals = [torch.tensor(excerpt.signal[:WINDOW_SAMPLES]) for excerpt in excerpts]
        waveforms = torch.nn.utils.rnn.pad_sequence(signals, batch_first=True)
        frame_count = -(-waveforms.shape[1] // FRAME_SAMPLES)
        targets = [compute_frame_targets(e.events or (), 0, frame_count, kinds) for e in excerpts]
        lengths = torch.tensor([len(signal) for signal in signals])
        return WindowBatch(waveforms, lengths, torch.from_numpy(np.stack(targets)))

    def _load_window(self, index: int, start: int, seed: int) -> Recording:
        """Events are not cropped, because the edge of a window is not an onset or an offset."""
        signal = self.recordings.signals[index][start : start + WINDOW_SAMPLES]
        offset = start / SAMPLE_RATE
        events = tuple(
            Event(event.start - offset, event.end - offset, event.kind)
            for event in self.recordings.events[index]
        )
        return self.augmentation.apply(Recording(signal, events), np.random.default_rng(seed))


class WindowSampler(ShardedSampler):
    """Yields batches of windows of similar length, at new offsets in each epoch.

    Args:
        lengths: The number of audio samples in each recording.
        batch_size: The maximum number of windows, over all processes together.
        trainer: Gives this process's shard of each batch.
        seed: With the epoch, it determines the windows, their order and their seeds.
    """

    def __init__(
        self, lengths: Sequence[int], batch_size: int, trainer: Trainer | None, seed: int
    ) -> None:
        super().__init__(lengths, trainer, seed)
        window_counts = [-(-length // WINDOW_SAMPLES) for length in lengths]
        self.recording_indices = np.repeat(np.arange(len(lengths)), window_counts)
        self.lengths = np.array(lengths)[self.recording_indices]
        self.batch_count = -(-len(self.lengths) // batch_size)

    def __len__(self) -> int:
        return self.batch_count

    def __iter__(self) -> Iterator[list[Window]]:
        generator = self.create_generator()
        starts = generator.integers(np.maximum(self.lengths - WINDOW_SAMPLES, 0) + 1)
        jitter = generator.random(len(starts)) * LENGTH_JITTER_SAMPLES
        order = np.argsort(np.minimum(self.lengths, WINDOW_SAMPLES) + jitter)
        batch_order = generator.permutation(self.batch_count)
        seeds = generator.integers(np.iinfo(np.int64).max, size=len(starts))
        windows = np.column_stack([self.recording_indices, starts, seeds])[order]
        batches = np.array_split(windows, self.batch_count)
        for batch in (batches[index] for index in batch_order):
            yield list(map(tuple, batch[self.get_shard(len(batch))].tolist()))


def compute_frame_targets(
    events: Sequence[Event], start: float, frame_count: int, kinds: Sequence[str]
) -> np.ndarray:
    """Return the (frame, score) targets of `events` in a window that begins at `start` seconds."""
    targets = np.zeros((frame_count, FIRST_KIND + len(kinds)), np.float32)
    frames = np.arange(frame_count)
    for event in events:
        onset, offset = ((time - start) * FRAME_RATE for time in (event.start, event.end))
        if offset < 0 or onset > frame_count:
            continue
        inside = (frames >= round(onset)) & (frames < round(offset))
        targets[inside, ACTIVITY] = 1
        if event.kind in kinds:
            targets[inside, FIRST_KIND + kinds.index(event.kind)] = 1
        for column, boundary in ((ONSET, onset), (OFFSET, offset)):
            gaussian = np.exp(-0.5 * ((frames - boundary) / BOUNDARY_STD_FRAMES) ** 2)
            targets[:, column] = np.maximum(targets[:, column], gaussian)
    return targets


def _decode_to_file(path: Path, samples: Sequence[Sample]) -> None:
    read_audio = create_cached_reader()
    with open_atomically(path) as file:
        for sample in track(samples, "Decoding", console=console):
            file.write(load_recording(sample, read_audio).signal.tobytes())
        file.flush()
        os.fsync(file.fileno())  # the file has no checksum that would reveal a power failure
