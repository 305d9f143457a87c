"""The LightningModule that fine-tunes a pretrained speech encoder on waveforms."""

from typing import Any, get_args

import torch
from torch import Tensor, nn

from parafuse.channels.specification import ModelSpecification
from parafuse.config.instantiation import reject_unknown_keys
from parafuse.errors import ConfigError, prefix_errors
from parafuse.io.audio import SAMPLE_RATE
from parafuse.networks.encoder_classifier import EncoderClassifier, TuningMethod
from parafuse.networks.encoders.pretrained import EncoderSource, load_encoder
from parafuse.training.emotion.classifier_module import ClassifierModule
from parafuse.training.emotion.datasets import Batch, ChannelDataset
from parafuse.training.schedules import configure_linear_schedule

SCALER_CLIP_COUNT = 48
SCALER_CLIP_SAMPLES = 5 * SAMPLE_RATE
MIN_BFLOAT16_CAPABILITY = 8  # Ampere


class FinetuneModule(ClassifierModule):
    """Fine-tunes a speech encoder on one channel of `Waveform` features, and keeps the last epoch.

    Args:
        encoder: A Whisper, wav2vec2, HuBERT or WavLM model: a directory, or a name on the hub.
        revision: A branch, tag or commit on the hub.
        depth: The number of encoder layers that are run; by default all.
        method: What is trained beside the head: nothing, LoRA adapters, or the top layers.
        lora_rank: Of each adapter, with the method lora.
        top_layers: The number of trained layers, with the method top_layers.
        learning_rate: Of the head, at the end of the warm-up.
        encoder_learning_rate: Of the adapters or the top layers, at the end of the warm-up.
        warmup_fraction: The fraction of all steps in which the rates rise. They then fall to zero.
        weight_decay: Of AdamW.
        dropout: The rate before the output layer.
        label_smoothing: The fraction of each target that is spread over all emotions.
        mixed_precision: Run training steps in bfloat16 on a CUDA device that supports it.
    """

    network: EncoderClassifier
    is_small = False

    def __init__(
        self,
        encoder: str = "openai/whisper-base",
        revision: str | None = None,
        depth: int | None = None,
        method: TuningMethod = "top_layers",
        lora_rank: int = 16,
        top_layers: int = 6,
        learning_rate: float = 0.002,
        encoder_learning_rate: float = 0.0001,
        warmup_fraction: float = 0.1,
        weight_decay: float = 0.05,
        dropout: float = 0.2,
        label_smoothing: float = 0.1,
        mixed_precision: bool = True,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.validate_ranges(
            fractions=("warmup_fraction", "dropout", "label_smoothing"),
            non_negative=("weight_decay",),
            positive=(
                "lora_rank", "top_layers", "learning_rate", "encoder_learning_rate",
                *["depth"] * (depth is not None),
            ),
        )  # fmt: skip
        with prefix_errors("model.method", ConfigError):
            reject_unknown_keys([method], get_args(TuningMethod))

    def verify_specification(self, specification: ModelSpecification) -> None:
        super().verify_specification(specification)
        if not (specification.framewise and list(specification.widths.values()) == [1]):
            raise ConfigError("FinetuneModule needs the feature set parafuse.features.Waveform")

    def build_network(self, specification: ModelSpecification) -> None:
        super().build_network(specification)
        settings = self.hparams
        with torch.random.fork_rng(devices=[]):  # loading may draw numbers, or not
            source = EncoderSource(settings["encoder"], settings["revision"])
            encoder = load_encoder(source, settings["depth"])
        self.network = EncoderClassifier(encoder, len(specification.labels), settings["dropout"])
        if settings["method"] == "lora":
            self.network.add_lora(settings["lora_rank"])
        elif settings["method"] == "top_layers":
            self.network.unfreeze_top_layers(settings["top_layers"])
        self.network.train()

    def get_pretrained_signature(self) -> str:
        return EncoderSource(self.hparams["encoder"], self.hparams["revision"]).get_signature()

    def fit_statistics(self, dataset: ChannelDataset) -> None:
        super().fit_statistics(dataset)
        waveforms = [values for values in dataset.inputs[0].unbind() if len(values)]
        self.network.fit_scaler(w[:SCALER_CLIP_SAMPLES, 0] for w in waveforms[:SCALER_CLIP_COUNT])

    def group_parameters(self, parameters: list[nn.Parameter]) -> list[dict[str, Any]]:
        """The encoder keeps its own rate with any optimizer: the head's would destroy it."""
        in_encoder = set(self.network.encoder.parameters())
        tuned = [parameter for parameter in parameters if parameter in in_encoder]
        return [
            {"params": [parameter for parameter in parameters if parameter not in in_encoder]},
            {"params": tuned, "lr": self.hparams["encoder_learning_rate"]},
        ]

    def create_optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        settings = self.hparams
        return torch.optim.AdamW(
            self.group_parameters(parameters),
            settings["learning_rate"],
            weight_decay=settings["weight_decay"],
            fused=self.trainer.precision == "32-true",  # otherwise Lightning cannot clip gradients
        )

    def configure_lr_schedule(self, optimizer: torch.optim.Optimizer) -> Any:
        return configure_linear_schedule(optimizer, self.trainer, self.hparams["warmup_fraction"])

    def training_step(self, batch: Batch) -> Tensor | None:
        """Evaluation stays in the Trainer's precision, by default the model file's float32."""
        if not (self.hparams["mixed_precision"] and self._supports_bfloat16()):
            return super().training_step(batch)
        with torch.autocast("cuda", torch.bfloat16):
            return super().training_step(batch)

    def on_train_epoch_end(self) -> None:
        super().on_train_epoch_end()
        weights = self.network.layer_logits.softmax(dim=0).tolist()
        self.log_dict({f"layer_weight/{index}": weight for index, weight in enumerate(weights)})

    def _supports_bfloat16(self) -> bool:
        """Return False also if the Trainer has its own mixed precision."""
        if self.device.type != "cuda" or torch.is_autocast_enabled("cuda"):
            return False
        return torch.cuda.get_device_capability(self.device)[0] >= MIN_BFLOAT16_CAPABILITY
