"""The LightningCLI that turns a config into a module and a Trainer, for `fit` and `compare`."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lightning
import torch
from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, LRSchedulerTypeTuple
from lightning.pytorch.strategies import DDPStrategy
from torch.optim import Optimizer

from parafuse.config.parser import ConciseParser
from parafuse.errors import ConfigError
from parafuse.training.module import BaseModule

# Part of the cache key of trained networks. Increment it when training gives other results.
TRAINING_VERSION = 2
TRAINER_DEFAULTS = {
    "max_epochs": 40,
    "devices": 1,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 1,
    "enable_model_summary": False,
    "enable_autolog_hparams": False,  # they are logged at the end, beside the scores
}
# Lightning's warnings about intended behaviour.
IGNORED_WARNINGS = (
    ".*does not have many workers",  # the rows are in memory
    "You defined a `validation_step` but have no `val_dataloader`",  # all rows may train
    ".*configure_optimizers` returned `None`",  # a system may have no parameters
    ".*training_step` returned `None`",
    "It is recommended to use `self.log.*sync_dist",  # every process computes the same scores
    r"`isinstance\(treespec, LeafSpec\)`",  # Lightning's own use of a deprecated torch class
    r"\s*``instantiate_classes`` was deprecated",  # and of a deprecated jsonargparse method
    r"\s*By default only one JsonargparseDeprecationWarning",
)


class Parser(ConciseParser, LightningArgumentParser):
    """Lightning's parser, which raises `ConfigError`."""


class TrainingCLI(LightningCLI):
    """A `LightningCLI` with parafuse's defaults. `options` are passed on to it.

    Lightning would create the configured optimizer before the network exists, so its spec is
    handed to the module instead.
    """

    model: BaseModule

    def __init__(self, model_class: type[BaseModule], **options: Any) -> None:
        super().__init__(
            model_class,
            subclass_mode_model=True,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,  # the modules store their own class path
            parser_class=Parser,
            **options,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_optimizer_args((Optimizer,))
        parser.add_lr_scheduler_args(LRSchedulerTypeTuple)
        parser.add_argument(
            "--search",
            type=dict[str, Any] | None,
            help="The trials and space of a search for model options, scored on validation rows.",
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        """Parse `args` without Lightning's warning that `sys.argv` has arguments too."""
        self.config = (
            parser.parse_object(args) if isinstance(args, dict) else parser.parse_args(args)
        )

    def instantiate_classes(self) -> None:
        try:
            super().instantiate_classes()
        except ValueError as error:  # jsonargparse wraps the errors of constructors
            self.parser.error(str(error))

    def get_trainer_overrides(self, options: Any) -> dict[str, Any]:
        """Return the Trainer's arguments that replace those in `options`, its config section."""
        raise NotImplementedError

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        config = self.config_init.get(str(self.subcommand), self.config_init)
        for key in ("optimizer", "lr_scheduler"):
            setattr(self.model, f"{key}_spec", config.get(key) and config[key].as_dict())
        try:
            trainer = super().instantiate_trainer(**self.get_trainer_overrides(config.trainer))
        except (ValueError, MisconfigurationException) as error:
            raise ConfigError(f"trainer: {error}") from None
        self.model.verify_precision(trainer.precision)
        spawns = "spawn" in str(config.trainer.strategy) or "fork" in str(config.trainer.strategy)
        if trainer.world_size > 1 and (spawns or not isinstance(trainer.strategy, DDPStrategy)):
            raise ConfigError("several devices need trainer.strategy ddp")
        return trainer


def get_training_versions() -> tuple[int, str, str]:
    """Return the versions that belong in the cache key of a trained network."""
    return TRAINING_VERSION, torch.__version__, lightning.__version__


def list_items[Item](value: Item | list[Item] | None) -> list[Item]:
    """Return a Trainer argument that takes one item, a list or None, as a list."""
    return list(value) if isinstance(value, list) else [] if value is None else [value]


@contextmanager
def filter_lightning_messages(min_level: int = logging.INFO) -> Iterator[None]:
    """Suppress `IGNORED_WARNINGS`, Lightning's advertisements, and its logs below `min_level`."""

    def is_shown(record: logging.LogRecord) -> bool:
        return record.levelno >= min_level and "Tip: For seamless" not in record.getMessage()

    names = "lightning.pytorch.utilities.rank_zero", "lightning.fabric.utilities.seed"
    for name in names:
        logging.getLogger(name).addFilter(is_shown)
    try:
        with warnings.catch_warnings():
            for message in IGNORED_WARNINGS:
                warnings.filterwarnings("ignore", message)
            yield
    finally:
        for name in names:
            logging.getLogger(name).removeFilter(is_shown)
