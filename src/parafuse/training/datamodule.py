"""The base class of parafuse's DataModules: options that a checkpoint can supply."""

import os
from dataclasses import replace
from typing import Any

from lightning import LightningDataModule

from parafuse.channels.config import DataConfig, validate_data_config
from parafuse.corpora.labels import normalize_fold_name
from parafuse.corpora.options import LAYOUT_OPTIONS
from parafuse.corpora.registry import convert_to_source, resolve_source
from parafuse.errors import ConfigError


class BaseDataModule(LightningDataModule):
    """Holds the `data` options.

    Args:
        options: The fields of `DataConfig` by name. One that is None gets a restored checkpoint's
            value, or else its default; `seed` gets that of `seed_everything`.
        batch_size: The maximum size of a training batch, over all devices together.
        jobs: The number of worker processes; -1 is one for each core.
    """

    def __init__(self, options: dict[str, Any], batch_size: int, jobs: int) -> None:
        super().__init__()
        if jobs == 0:
            raise ConfigError("data.jobs must not be 0")
        corpus = options["corpus"]
        options = options | {
            "corpus": None if corpus is None else convert_to_source(corpus) or None,
            "fold": normalize_fold_name(options["fold"]),
        }
        self._unset_options = [name for name, value in options.items() if value is None]
        self.config, self.batch_size, self.jobs = DataConfig.from_dict(options), batch_size, jobs
        validate_data_config(self.config, batch_size)

    def prepare_stage(self, stage: str) -> bool:
        """Load and validate what the Trainer's method `stage` needs, so that errors come early.

        Returns:
            Whether the data is exactly what the fit set aside for `stage`.
        """
        raise NotImplementedError

    def _apply_global_seed(self) -> None:
        if "seed" in self._unset_options:
            self.config = replace(self.config, seed=int(os.environ.get("PL_GLOBAL_SEED", 0)))

    def _inherit_options(self, stored: DataConfig) -> None:
        is_same_corpus = "corpus" in self._unset_options or (
            resolve_source(self.config.corpus) == stored.corpus
        )
        # The layout options describe the files of one corpus.
        names = [n for n in self._unset_options if is_same_corpus or n not in LAYOUT_OPTIONS]
        self.config = replace(self.config, **{name: getattr(stored, name) for name in names})
