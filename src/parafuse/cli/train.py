"""`fit`, `validate`, `test` and `predict`, through LightningCLI."""

import json
import shlex
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar, RichProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, SaveConfigCallback
from lightning.pytorch.loggers import TensorBoardLogger

from parafuse.channels.config import NETWORK_SECTIONS, validate_seed
from parafuse.cli.train_arguments import Invocation, resolve_invocation, verify_resumed_options
from parafuse.config.instantiation import instantiate
from parafuse.config.parser import parse_yaml
from parafuse.errors import ConfigError, InputError
from parafuse.migrations import HEADER_KEY
from parafuse.runtime.devices import using_device
from parafuse.runtime.logging import get_logger
from parafuse.training import DetectorDataModule, DetectorModule, EmotionDataModule, FusionModule
from parafuse.training.callbacks.outputs import ScoreReport, get_output_directory, write_run_files
from parafuse.training.checkpoints import read_checkpoint
from parafuse.training.configuration import TrainingCLI, filter_lightning_messages, list_items
from parafuse.training.datamodule import BaseDataModule
from parafuse.training.emotion.module import EmotionModule
from parafuse.training.fold_trainer import search_network
from parafuse.training.runs import (
    CONFIG_FILE_NAME,
    LOG_DIRECTORY_NAME,
    SEARCH_FILE_NAME,
    FileLogger,
    reserve_log_directory,
)
from parafuse.training.search import SearchResult

logger = get_logger(__name__)


def run(arguments: list[str]) -> None:
    """Run the command that is the first of `arguments`."""
    invocation = resolve_invocation(arguments)
    try:
        with filter_lightning_messages():
            RunCLI(invocation)
    except (ConfigError, MisconfigurationException) as error:
        sources = " or ".join([*map(str, invocation.config_paths), "the command line"])
        raise InputError(f"a bad setting in {sources}:\n{error}") from None


class RunCLI(TrainingCLI):
    """Runs `invocation`. All input is validated before the run gets a directory."""

    datamodule: BaseDataModule

    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        super().__init__(
            DetectorModule if invocation.is_detector else EmotionModule,
            datamodule_class=DetectorDataModule if invocation.is_detector else EmotionDataModule,
            args=[invocation.command, *invocation.arguments],
            save_config_callback=SaveRunConfig if invocation.command == "fit" else None,
        )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        command, fixed = self.invocation.command, {"weights_only", "verbose", "return_predictions"}
        return {command: LightningCLI.subcommands()[command] | fixed}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.link_arguments("seed_everything", "data.seed", compute_fn=int)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        super().parse_arguments(parser, args)
        config = self.config[self.invocation.command]
        validate_seed(config.seed_everything)
        config.ckpt_path = None  # or Lightning would replace the model options with the stored ones
        if self.invocation.command != "fit":  # the config of a fit may name several devices
            devices = config.trainer.devices
            config.trainer.devices = devices[:1] if isinstance(devices, list) else 1
            config.trainer.strategy, config.trainer.num_nodes = "auto", 1
        elif self.invocation.stored_config:
            verify_resumed_options(self.invocation.stored_config, config.as_dict())

    def before_instantiate_classes(self) -> None:
        config, path = self.config[self.subcommand], self.invocation.checkpoint_path
        config.data.seed = int(config.seed_everything)  # `true` has become a number by now
        config.ckpt_path = path and str(path)

    def after_instantiate_classes(self) -> None:
        """Load the data, and then give the Trainer its run directory."""
        command, path = self.invocation.command, self.invocation.checkpoint_path
        if self.trainer.world_size > 1 and isinstance(self.model, FusionModule):
            raise ConfigError(
                "a fusion system trains on one device: set trainer.devices to 1. Several serve "
                "the fit of a baseline or a detector"
            )
        if path:
            self.model.verify_checkpoint(read_checkpoint(path))
            options = self.config[command].data.as_dict()
            self.datamodule = type(self.datamodule).load_from_checkpoint(
                path, map_location="cpu", weights_only=True, **options
            )
        with using_device(str(self.trainer.strategy.root_device)):
            is_original = self.datamodule.prepare_stage(command)
        if isinstance(self.model, EmotionModule) and isinstance(self.datamodule, EmotionDataModule):
            self.model.verify_specification(self.datamodule.pipeline.specification)
        search = self._search_model_options() if command == "fit" and not path else None
        if self.trainer.is_global_zero and get_output_directory(self.trainer):
            self._assign_run_directory(is_original)
        if search and (directory := get_output_directory(self.trainer)):
            write_run_files(directory, {SEARCH_FILE_NAME: json.dumps(search, indent=2)})

    def _search_model_options(self) -> SearchResult | None:
        """Replace the config's `search` with its result, in the config and in the model."""
        config = self.config[self.subcommand]
        if not config.search:
            return None
        if not isinstance(self.datamodule, EmotionDataModule):
            raise ConfigError("search applies to emotion models, and not to a detector")
        values = parse_yaml(self._parser(self.subcommand).dump(config, skip_unset=False))
        sections = {key: values[key] for key in NETWORK_SECTIONS if values.get(key)}
        result = search_network(sections, self.datamodule)
        config.search = None
        for name, value in result["chosen"].items():
            config.model.init_args[name] = value
        previous, self.model = self.model, instantiate(config.model.as_dict())
        self.model.optimizer_spec = previous.optimizer_spec
        self.model.lr_scheduler_spec = previous.lr_scheduler_spec
        logger.info(f"The search chose {result['chosen']}.")
        return result

    def _assign_run_directory(self, is_original: bool) -> None:
        """Results on the fit's own data join its run. Any other results get a new directory."""
        trainer, invocation = self.trainer, self.invocation
        is_fit, run = invocation.command == "fit", invocation.run_directory
        if isinstance(first := trainer.logger, FileLogger):
            if run and is_original and not is_fit:
                first = _create_logger(run.parent, run.name)
            else:
                first = reserve_log_directory(first)
            trainer.loggers = [first, *trainer.loggers[1:]]
        directory, path = get_output_directory(trainer) or Path(), invocation.checkpoint_path
        resumes_in_place = path and path.resolve().is_relative_to(directory.resolve())
        if is_fit and (directory / CONFIG_FILE_NAME).exists() and not resumes_in_place:
            raise ConfigError(
                f"{directory} has the {CONFIG_FILE_NAME} of another run; change the logger's "
                "version or trainer.default_root_dir, or resume that run with --ckpt_path"
            )

    def get_trainer_overrides(self, options: Any) -> dict[str, Any]:
        is_fit, callbacks = self.invocation.command == "fit", list_items(options.callbacks)
        saver = ModelCheckpoint(
            filename="last", save_on_train_epoch_end=True, enable_version_counter=False
        )
        saves_latest = any(
            isinstance(c, ModelCheckpoint) and (c.save_last or not c.monitor) for c in callbacks
        )
        if options.enable_checkpointing is not False and not saves_latest:
            callbacks.append(saver)
        has_progress_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
        if options.enable_progress_bar is not False and not has_progress_bar:
            callbacks.append(RichProgressBar(console_kwargs={"stderr": True}))
        callbacks.append(ScoreReport(self.invocation.notes, always=True))
        if options.logger is False:
            return {"callbacks": callbacks}
        loggers = [item for item in list_items(options.logger) if item is not True]
        if not is_fit:  # a CSVLogger would delete the fit's metrics
            loggers = [item for item in loggers if not isinstance(item, FileLogger)]
        if not (loggers and isinstance(loggers[0], FileLogger)):
            loggers.insert(
                0, _create_logger(Path(options.default_root_dir or "", LOG_DIRECTORY_NAME))
            )
        return {"callbacks": callbacks, "logger": loggers}

    def fit(self, **arguments: Any) -> None:
        self.trainer.fit(weights_only=True, **arguments)
        self._log_tensorboard_command()

    def validate(self, **arguments: Any) -> None:
        self.trainer.validate(weights_only=True, verbose=False, **arguments)

    def test(self, **arguments: Any) -> None:
        self.trainer.test(weights_only=True, verbose=False, **arguments)
        self._log_tensorboard_command()

    def predict(self, **arguments: Any) -> None:
        self.trainer.predict(weights_only=True, return_predictions=False, **arguments)

    def _log_tensorboard_command(self) -> None:
        if isinstance(self.trainer.logger, TensorBoardLogger) and self.trainer.is_global_zero:
            installed = Path(sys.executable).with_name("tensorboard")
            program = str(installed) if installed.exists() else "tensorboard"
            command = shlex.join([program, "--logdir", self.trainer.logger.root_dir])
            logger.info(f"To open TensorBoard: {command}")


class SaveRunConfig(SaveConfigCallback):
    """Saves the resolved config as `config.yaml`, and in each checkpoint for resuming."""

    def __init__(self, parser: LightningArgumentParser, config: Any) -> None:
        super().__init__(parser, config, save_to_log_dir=False)

    @cached_property
    def text(self) -> str:
        """The config as YAML. It is first read after a search has changed the config."""
        return str(self.parser.dump(self.config, skip_unset=False))

    def save_config(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if directory := get_output_directory(trainer):
            write_run_files(directory, {CONFIG_FILE_NAME: self.text})

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint.setdefault(HEADER_KEY, {})["config"] = parse_yaml(self.text)


def _create_logger(log_directory: Path, version: str | None = None) -> TensorBoardLogger:
    parent, name = log_directory.parent, log_directory.name
    return TensorBoardLogger(parent, name, version, default_hp_metric=False)
