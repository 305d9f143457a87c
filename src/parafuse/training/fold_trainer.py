"""Training a config's network on one fold of a study, without a run directory."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint, ProgressBar

from parafuse.channels.config import DEFAULT_MODEL, FUSED
from parafuse.channels.pipeline import FittedPipeline, Partition
from parafuse.channels.predictions import Predictions
from parafuse.channels.specification import ModelSpecification
from parafuse.config.parser import merge_configs
from parafuse.config.source_digest import compute_source_digest
from parafuse.errors import ConfigError
from parafuse.runtime.hashing import compute_digest
from parafuse.training.configuration import (
    TrainingCLI,
    filter_lightning_messages,
    get_training_versions,
    list_items,
)
from parafuse.training.emotion.datamodule import EmotionDataModule
from parafuse.training.emotion.module import EmotionModule
from parafuse.training.search import SearchResult, parse_search, run_search


class NetworkProperties(NamedTuple):
    """What a study needs to know to schedule and cache a network's fits."""

    cache_key: str  # of the settings, the code, the pretrained files and the device type
    is_trainable: bool
    is_small: bool
    device: str


class FoldCLI(TrainingCLI):
    """Instantiates `sections`, a config without its `data`, with a Trainer that writes nothing."""

    model: EmotionModule

    def __init__(self, sections: dict[str, Any], seed: int) -> None:
        model = sections.get("model") or {}
        default = {"model": {"class_path": DEFAULT_MODEL}} if isinstance(model, dict) else {}
        config = merge_configs(default, sections) | {"seed_everything": seed}
        super().__init__(EmotionModule, args=config, run=False, save_config_callback=None)
        if self.trainer.world_size > 1:
            raise ConfigError("compare and search train on one device: set trainer.devices to 1")

    def get_trainer_overrides(self, options: Any) -> dict[str, Any]:
        callbacks = list_items(options.callbacks)
        if any(isinstance(c, ModelCheckpoint) and c.monitor for c in callbacks):
            raise ConfigError("trainer.callbacks: compare and search save no checkpoint to choose")
        writers = ModelCheckpoint | ProgressBar | LearningRateMonitor
        disabled = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
        return disabled | {"callbacks": [c for c in callbacks if not isinstance(c, writers)]}


def inspect_network(
    sections: dict[str, Any], specifications: list[ModelSpecification]
) -> NetworkProperties:
    """Validate a config's `sections` by building its network for each of `specifications`."""
    with filter_lightning_messages(logging.WARNING):
        cli = FoldCLI(sections, seed=0)
    model, device, is_trainable = cli.model, cli.trainer.strategy.root_device, False
    for specification in {repr(item): item for item in specifications}.values():
        model.configure_network(specification)
        is_trainable |= model.is_trainable()
    if sections.get("search"):
        parse_search(sections["search"], model.hparams)
    classes = [type(item) for item in (model, *cli.trainer.callbacks)]  # type: ignore[attr-defined]
    own = [c for c in classes if not c.__module__.startswith(("parafuse.", "lightning."))]
    code = get_training_versions(), [*map(compute_source_digest, own)]
    key = compute_digest(sections, code, model.get_pretrained_signature(), device.type)
    return NetworkProperties(key, is_trainable, model.is_small, str(device))


def search_network(sections: dict[str, Any], datamodule: EmotionDataModule) -> SearchResult:
    """Run the `search` of `sections`: each trial is a fit, scored by its validation UAR."""
    if not datamodule.pipeline.val_ids:
        raise ConfigError("search needs validation samples, and the protocol all leaves none")

    def score_trial(settings: dict[str, Any]) -> float:
        cli = _create_cli(sections, settings, datamodule)
        cli.trainer.fit(cli.model, datamodule)
        if not cli.model.validation_scores:
            raise ConfigError("search needs validation scores, and the Trainer validates nothing")
        return float(cli.model.validation_scores[FUSED]["uar"])

    with filter_lightning_messages(logging.WARNING):
        hyperparameters = _create_cli(sections, {}, datamodule).model.hparams
        seed = datamodule.pipeline.config.seed
        return run_search(sections["search"], hyperparameters, score_trial, seed)


def train_and_predict(
    sections: dict[str, Any],
    pipeline: FittedPipeline,
    partitions: dict[str, Partition],
    batch_size: int,
) -> Predictions:
    """Run `Trainer.fit` and `Trainer.predict` on `partitions`, as the `fit` command would."""
    datamodule = EmotionDataModule.from_partitions(pipeline, partitions, batch_size)
    has_search = sections.get("search") and "train" in partitions
    settings = search_network(sections, datamodule)["chosen"] if has_search else {}
    with filter_lightning_messages(logging.WARNING):
        cli = _create_cli(sections, settings, datamodule)
        if "train" in partitions:
            cli.trainer.fit(cli.model, datamodule)
        else:
            cli.model.configure_network(pipeline.specification)
        cli.trainer.predict(cli.model, datamodule, return_predictions=False)
    return replace(
        cli.model.outcomes["predict"],
        attention=cli.model.get_attention_weights(),
        search_results={"model": settings} if settings else {},
    )


def _create_cli(
    sections: dict[str, Any], settings: dict[str, Any], datamodule: EmotionDataModule
) -> FoldCLI:
    if settings:
        model = sections.get("model") or {}
        model = {"class_path": model} if isinstance(model, str) else model
        sections = sections | {"model": merge_configs(model, {"init_args": settings})}
    return FoldCLI(sections, datamodule.pipeline.config.seed)
