"""The detector's training windows are augmented, reproducibly, and its other data is not."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from parafuse.augmentation import Augmentation
from parafuse.detection.postprocessing import ACTIVITY, OFFSET, ONSET
from parafuse.detection.sliding_window import FRAME_RATE, FRAME_SAMPLES, WINDOW_SAMPLES
from parafuse.samples import KINDS, Event
from parafuse.training import DetectorDataModule
from parafuse.training.detector.datasets import WindowDataset

from helpers import create_tone

AUGMENTATION = {"noise": 1, "speed": 1}


@pytest.mark.parametrize("factor", [0.8, 1.25])
def test_targets_follow_the_speed(factor):
    signal = np.zeros(20 * 16000, np.float32)
    signal[:48000], signal[96000:128000] = create_tone(3), create_tone(2)
    events = Event(0, 3, "laugh"), Event(6, 8, "sigh")
    recordings = SimpleNamespace(signals=[signal], events=[events], kinds=KINDS)
    batch = WindowDataset(recordings, Augmentation(speed=1, speed_factor=factor))[[(0, 16000, 0)]]
    assert batch.lengths.tolist() == [min(WINDOW_SAMPLES / factor, WINDOW_SAMPLES)]
    is_loud = batch.waveforms[0].view(-1, FRAME_SAMPLES).std(dim=1) > 0.1
    assert (is_loud != batch.targets[0, :, ACTIVITY].bool()).sum() <= 2
    assert batch.targets[0, :, ONSET].argmax() == pytest.approx(5 / factor * FRAME_RATE, abs=0.5)
    assert batch.targets[0, 0, [ONSET, OFFSET]].max() < 1e-6  # the window starts inside an event


def read_first_batch(datamodule, epoch):
    loader = datamodule.train_dataloader()
    loader.sampler.set_epoch(epoch)
    return next(iter(loader)).waveforms


def test_only_training_windows_are_augmented(simulated):
    plain = DetectorDataModule(str(simulated), jobs=1)
    augmented = DetectorDataModule(str(simulated), jobs=1, augmentation=AUGMENTATION)
    assert not torch.equal(read_first_batch(plain, 0), read_first_batch(augmented, 0))
    for name in ("val_dataloader", "test_dataloader"):
        expected, actual = (list(getattr(data, name)()) for data in (plain, augmented))
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_restored_datamodule_repeats_an_epoch_and_each_epoch_has_new_seeds(simulated):
    first = DetectorDataModule(str(simulated), jobs=1, seed=5, augmentation=AUGMENTATION)
    restored = DetectorDataModule(jobs=1)
    restored.load_state_dict(first.state_dict())
    read_first_batch(first, 0)
    assert torch.equal(read_first_batch(restored, 1), read_first_batch(first, 1))
    sampler, seeds = first.train_dataloader().sampler, []
    for epoch in range(2):
        sampler.set_epoch(epoch)
        seeds += [seed for batch in sampler for _, _, seed in batch]
    assert len(set(seeds)) == len(seeds)
