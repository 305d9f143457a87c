"""A fine-tuned encoder as a base learner, so that it can be a channel of a fusion."""

import logging
from typing import Any

import numpy as np
import torch
from lightning import Trainer
from torch import Tensor, nn

from parafuse.augmentation import Augmentation
from parafuse.channels.config import FUSED
from parafuse.channels.pipeline import Partition
from parafuse.channels.specification import ModelSpecification
from parafuse.config.instantiation import instantiate
from parafuse.io.audio import SAMPLE_RATE
from parafuse.learners.sequence_estimator import SequenceEstimator
from parafuse.networks.frozen import select_device
from parafuse.networks.onnx_export import export_onnx
from parafuse.samples import Sample
from parafuse.training.configuration import filter_lightning_messages, get_training_versions
from parafuse.training.emotion.finetune_module import FinetuneModule
from parafuse.training.emotion.waveform_dataset import WaveformDataset

CHANNEL = "speech"
CHECKED_ROW_COUNT = 4


class FinetuneLearner(SequenceEstimator):
    """Trains a `FinetuneModule` alone, on the rows of each inner fold and then on all rows.

    The fusion therefore gets probabilities for speakers whom the encoder was not trained on. If it
    were trained through the fusion, its confidence on its own rows would silence other channels.

    Args:
        model: The arguments of `FinetuneModule`.
        augmentation: Replaces `data.augmentation` for this learner.
        max_epochs: The number of epochs.
        batch_size: The number of waveforms in a step.
        gradient_clip_val: The maximum norm of the gradient.
        random_state: The seed; by default that of the run.
    """

    def __init__(
        self,
        model: dict[str, Any] | None = None,
        augmentation: dict[str, Any] | None = None,
        max_epochs: int = 10,
        batch_size: int = 16,
        gradient_clip_val: float = 1.0,
        random_state: int | None = None,
    ) -> None:
        self.model, self.augmentation, self.random_state = model, augmentation, random_state
        self.max_epochs, self.batch_size = max_epochs, batch_size
        self.gradient_clip_val = gradient_clip_val
        if min(max_epochs, batch_size) < 1:
            raise ValueError(
                f"max_epochs and batch_size must be >= 1, got {max_epochs} and {batch_size}"
            )
        Augmentation.from_dict(augmentation or {})
        self._create_module()

    def get_cache_key(self) -> object:
        module = self._create_module()
        return get_training_versions(), module.get_pretrained_signature(), select_device().type

    def fit(self, waveforms: np.ndarray, targets: np.ndarray) -> FinetuneLearner:
        """Train on `waveforms`, which are (sample, 1) arrays, and class indices `targets`."""
        seed, labels = self.random_state or 0, [str(index) for index in range(targets.max() + 1)]
        self.specification_ = ModelSpecification(labels, {CHANNEL: []}, {}, {CHANNEL: 1}, [CHANNEL])
        self.module_, dataset = self._create_module(), self._create_dataset(waveforms, targets)
        global_seed = torch.initial_seed()
        try:
            torch.manual_seed(seed)
            self.module_.configure_network(self.specification_, dataset)
            with filter_lightning_messages(logging.WARNING):
                trainer = self._create_trainer()
                trainer.fit(self.module_, dataset.create_loader(trainer, self.batch_size, seed))
        finally:
            torch.manual_seed(global_seed)  # the fusion's network is initialized from it
        return self

    def predict_proba(self, waveforms: np.ndarray) -> np.ndarray:
        """Return the (sample, class) probabilities of `waveforms`."""
        dataset = self._create_dataset(waveforms, np.zeros(len(waveforms), dtype=int))
        with filter_lightning_messages(logging.WARNING):
            trainer = self._create_trainer()
            trainer.predict(self.module_, dataset.create_loader(trainer), return_predictions=False)
        return self.module_.outcomes["predict"].probabilities[FUSED]

    def export_onnx(self, waveforms: np.ndarray) -> bytes:
        reversed_rows = [
            [torch.tensor(w[::-1].copy())[None]] for w in waveforms[:CHECKED_ROW_COUNT]
        ]
        example = torch.zeros(1, SAMPLE_RATE, 1), [1]
        return export_onnx(
            _LabelAndScores(self.module_.eval().deployed()), [example], reversed_rows
        )

    def _create_module(self) -> FinetuneModule:
        spec = {"class_path": "parafuse.training.FinetuneModule", "init_args": self.model}
        module: FinetuneModule = instantiate(spec)
        return module

    def _create_dataset(self, waveforms: np.ndarray, targets: np.ndarray) -> WaveformDataset:
        samples = [Sample(str(index), (), str(target)) for index, target in enumerate(targets)]
        by_id = {sample.id: row for sample, row in zip(samples, waveforms, strict=True)}
        augmentation = Augmentation.from_dict(self.augmentation or {})
        return WaveformDataset(
            Partition(samples, {CHANNEL: by_id}), self.specification_, augmentation, -1
        )

    def _create_trainer(self) -> Trainer:
        device = select_device()
        return Trainer(
            accelerator=device.type,
            devices=1 if device.type != "cuda" else [device.index or 0],
            max_epochs=self.max_epochs,
            gradient_clip_val=self.gradient_clip_val,
            limit_val_batches=0,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )


class _LabelAndScores(nn.Module):
    """Gives the two outputs of a converted scikit-learn classifier."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, waveform: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = self.network([waveform])[0]
        return probabilities.argmax(dim=1), probabilities
