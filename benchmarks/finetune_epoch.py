"""Print the seconds of a fine-tuning epoch, and how busy it keeps a GPU.

Usage: finetune_epoch.py FIT_OPTION..., such as --config finetune --data.corpus ravdess. The first
epoch is excluded. On a GPU it needs nvidia-ml-py.
"""

import statistics
import sys
import tempfile
import time

import torch
from lightning import Callback

from parafuse.cli.main import main

SAMPLING_INTERVAL_STEPS = 10


class EpochTimer(Callback):
    def __init__(self):
        self.seconds, self.utilizations = [], []

    def on_train_epoch_start(self, trainer, pl_module):
        self.start = time.perf_counter()

    def on_train_batch_end(self, trainer, pl_module, outputs, batch, batch_idx):
        is_sampled = trainer.current_epoch and batch_idx % SAMPLING_INTERVAL_STEPS == 5
        if is_sampled and pl_module.device.type == "cuda":
            self.utilizations.append(torch.cuda.utilization(pl_module.device))

    def on_train_epoch_end(self, trainer, pl_module):
        self.seconds.append(time.perf_counter() - self.start)

    def on_train_end(self, trainer, pl_module):
        print(f"An epoch with its validation takes {statistics.median(self.seconds[1:]):.2f} s.")
        if self.utilizations:
            percentage = statistics.mean(self.utilizations)
            print(f"Its steps keep the {torch.cuda.get_device_name()} {percentage:.0f}% busy.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        options = (
            "--trainer.default_root_dir",
            directory,
            "--trainer.callbacks+=__main__.EpochTimer",
        )
        main(["fit", *sys.argv[1:], *options])
