"""The detector's LightningModule."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from parafuse.data.leakage import SampleProvenance
from parafuse.detection.detector_file import DetectorFile
from parafuse.detection.metrics import ScoredRecording, evaluate_thresholds, select_thresholds
from parafuse.detection.postprocessing import ACTIVITY, FIRST_KIND, OFFSET, ONSET, Thresholds
from parafuse.detection.sliding_window import compute_frame_scores
from parafuse.errors import ConfigError, InputError
from parafuse.migrations import HEADER_KEY, upgrade_detector_data
from parafuse.networks.encoders.pretrained import EncoderSource, compute_weights_digest
from parafuse.networks.encoders.whisper import Whisper
from parafuse.networks.frame_tagger import (
    TaggerHead,
    build_tagger,
    convert_to_scores,
    resolve_encoder_revision,
)
from parafuse.training.callbacks.outputs import Report
from parafuse.training.detector.datasets import WindowBatch
from parafuse.training.module import BaseModule
from parafuse.training.runs import DETECTOR_FILE_NAME
from parafuse.training.schedules import configure_linear_schedule

BOUNDARY_WEIGHT = 4.0  # few frames are boundaries
KIND_LABEL_SMOOTHING = 0.1  # annotators often disagree on the kind
LOG_INTERVAL_STEPS = 20  # reading a loss synchronizes with the device
WARMUP_FRACTION = 0.05
TUNED_NOTE = "The thresholds were chosen on these recordings, so these scores are a little high."


class DetectorModule(BaseModule):
    """Trains a frame tagger's head, and selects its thresholds on the validation recordings.

    Args:
        encoder: A Whisper model: a directory, or a name on the Hugging Face hub.
        depth: The number of encoder layers that are run.
        hidden: The width of the head.
        dropout: The fraction of the encoder's units that is zeroed in each training window.
        learning_rate: Of AdamW, at the end of the warm-up.
        weight_decay: Of AdamW.
    """

    header_key = "detector"
    model_file_name = DETECTOR_FILE_NAME
    head: TaggerHead

    def __init__(
        self,
        encoder: str = "openai/whisper-base",
        depth: int = 3,
        hidden: int = 120,
        dropout: float = 0.2,
        learning_rate: float = 0.002,
        weight_decay: float = 0.1,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.validate_ranges(("dropout",), ("depth", "weight_decay"), ("hidden", "learning_rate"))
        directory = EncoderSource(encoder).directory
        self.architecture: dict[str, Any] = {"depth": depth, "hidden": hidden}
        self.architecture["encoder"] = str(directory.resolve()) if directory else encoder
        self.kinds, self.thresholds = list[str](), Thresholds()
        self.test_scores: dict[str, float] = {}
        self._encoders: list[Whisper] = []  # in a list, so that no checkpoint stores its weights
        self._encoder_digest = self._data_digest = ""
        self._recordings: list[tuple[int, ScoredRecording]] = []

    def configure_network(self, kinds: list[str], data_digest: str = "") -> None:
        """Load the encoder and build a new head for `kinds`, unless it was built for this data."""
        if (kinds, data_digest) == (self.kinds, self._data_digest):
            return
        dropout = self.hparams["dropout"]
        encoder, self.head = build_tagger(**self.architecture, kinds=len(kinds), dropout=dropout)
        self.kinds, self._encoders, self._data_digest = kinds, [encoder], data_digest
        self._encoder_digest = compute_weights_digest(encoder)
        self.architecture["revision"] = resolve_encoder_revision(self.architecture["encoder"])

    def describe_network(self) -> dict[str, Any]:
        return {
            "network": self.architecture,
            "encoder_weights": self._encoder_digest,
            "kinds": self.kinds,
            "thresholds": self.thresholds.to_dict(),
        }

    def restore_network(self, checkpoint: dict[str, Any]) -> None:
        stored = checkpoint[HEADER_KEY][self.header_key]
        datamodule = self._trainer and self._trainer.datamodule  # type: ignore[attr-defined]
        if datamodule and datamodule.kinds != stored["kinds"]:
            raise InputError(
                f"data.kinds differ from the checkpoint's {', '.join(stored['kinds'])}"
            )
        self.configure_network(stored["kinds"], self._data_digest)
        if self._encoder_digest != stored["encoder_weights"]:
            raise InputError("the encoder's weights are not those that it was trained on")
        self.thresholds = Thresholds.from_dict(stored["thresholds"])

    def create_optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        rate, decay = self.hparams["learning_rate"], self.hparams["weight_decay"]
        return torch.optim.AdamW(parameters, rate, weight_decay=decay)

    def configure_lr_schedule(self, optimizer: torch.optim.Optimizer) -> Any:
        """Return a linear warm-up, followed by a linear decay to zero."""
        return configure_linear_schedule(optimizer, self.trainer, WARMUP_FRACTION)

    def prepare_data(self) -> None:
        super().prepare_data()
        if self.trainer.overfit_batches:  # type: ignore[attr-defined]
            raise ConfigError(
                "trainer.overfit_batches does not apply to a detector's random windows"
            )

    def create_report(self, stage: str) -> Report | None:
        datamodule = self.trainer.datamodule  # type: ignore[attr-defined]
        is_test = stage == "test"
        if not (scores := self.test_scores if is_test else self.validation_scores):
            return None
        notes = datamodule.corpus.notes + (datamodule.test_notes if is_test else [TUNED_NOTE])
        rows = [[name, f"{value:.3f}"] for name, value in scores.items()]
        return Report(scores, ["events", "score"], rows, notes)

    def export_model(self, path: Path) -> None:
        self._write_detector(path, self.trainer.datamodule.provenance)  # type: ignore[attr-defined]

    def export_checkpoint(self, path: Path, checkpoint: dict[str, Any]) -> None:
        self._write_detector(
            path, upgrade_detector_data(checkpoint["DetectorDataModule"])["provenance"]
        )

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return (window, frame, score) logits for (window, sample) `waveforms`, and a mask."""
        with torch.no_grad():
            states, mask = self._encoders[0].to(self.device)(waveforms, lengths)
        return self.head(states, mask).float(), mask

    def training_step(self, batch: WindowBatch) -> Tensor:
        logits, mask = self(batch.waveforms, batch.lengths)
        loss = compute_tagging_loss(logits, batch.targets[:, : logits.shape[1]], mask)
        if self.global_step % LOG_INTERVAL_STEPS == 0:
            self.log("train/loss", loss, prog_bar=True, batch_size=len(logits))
        return loss

    def validation_step(self, batch: tuple[int, Tensor]) -> None:
        self._score_recording(*batch, self.trainer.val_dataloaders)

    def test_step(self, batch: tuple[int, Tensor]) -> None:
        self._score_recording(*batch, self.trainer.test_dataloaders)

    def on_validation_epoch_end(self) -> None:
        recordings = self._gather_recordings()
        if self.trainer.state.fn == "fit":
            self.thresholds = select_thresholds(recordings, self.kinds)
        self.validation_scores = self._log_scores("val", recordings)

    def on_test_epoch_end(self) -> None:
        self.test_scores = self._log_scores("test", self._gather_recordings())

    def _write_detector(self, path: Path, provenance: dict[str, SampleProvenance]) -> None:
        weights = {name: tensor.cpu().numpy() for name, tensor in self.head.state_dict().items()}
        # A clip has the digest of its file, and then that of its decoded audio.
        digests = [digest for sample in provenance.values() for digest in sample["clips"][1::2]]
        path.write_bytes(
            DetectorFile.from_weights(weights, self.describe_network(), digests).content
        )

    def _score_recording(self, index: int, signal: Tensor, loader: Any) -> None:
        """Score `signal` as the exported detector does: in float32, one window at a time."""

        def score_window(window: np.ndarray) -> np.ndarray:
            with torch.autocast(self.device.type, enabled=False):
                logits, _ = self(torch.tensor(window, device=self.device)[None])
            return convert_to_scores(logits)[0].cpu().numpy()

        scores, duration = compute_frame_scores([signal.cpu().numpy()], score_window)
        self._recordings.append((index, (scores, duration, loader.dataset.events[index])))

    def _gather_recordings(self) -> list[ScoredRecording]:
        """Return each recording that any process has scored, once."""
        by_process, self._recordings = [self._recordings] * self.trainer.world_size, []
        if len(by_process) > 1:
            with torch.inference_mode(False):  # another thread writes into the receive buffers
                torch.distributed.all_gather_object(by_process, by_process[0])
        return list(dict(item for items in by_process for item in items).values())

    def _log_scores(self, stage: str, recordings: list[ScoredRecording]) -> dict[str, float]:
        scores = evaluate_thresholds(self.thresholds, recordings, self.kinds)
        self.log_dict({f"{stage}/{name}": value for name, value in scores.items()})
        return scores


def compute_tagging_loss(logits: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """Return the mean loss of (window, frame, score) `logits` over the frames in `mask`.

    The kind's cross-entropy counts only where `targets` mark a kind.
    """
    binary = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    losses = binary[..., ACTIVITY] + BOUNDARY_WEIGHT * (binary[..., ONSET] + binary[..., OFFSET])
    kinds = targets[..., FIRST_KIND:]
    smoothed = kinds.lerp(kinds.mean(dim=-1, keepdim=True), KIND_LABEL_SMOOTHING)
    losses = losses - (smoothed * logits[..., FIRST_KIND:].log_softmax(dim=-1)).sum(dim=-1)
    return (losses * mask).sum() / mask.sum()
