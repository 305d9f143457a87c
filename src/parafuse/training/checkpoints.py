"""Reading a checkpoint without running code from it."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from parafuse.config.instantiation import Spec
from parafuse.errors import InputError, prefix_errors
from parafuse.migrations import BEST_EPOCH_KEY, HEADER_KEY, upgrade_checkpoint


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Return the checkpoint at `path`, upgraded to the current format.

    Raises:
        InputError: It is missing, damaged, not a parafuse checkpoint, or from a newer release.
    """
    with prefix_errors(str(path)):
        if not path.is_file():
            raise InputError("no such checkpoint file")
        try:
            with zipfile.ZipFile(path) as archive:  # torch.load skips the checksums
                if archive.testzip():
                    raise zipfile.BadZipFile
            checkpoint: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        except zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError:
            raise InputError("the file is damaged, or is not a parafuse checkpoint") from None
        upgrade_checkpoint(checkpoint)
    return checkpoint


def get_model_spec(checkpoint: dict[str, Any]) -> Spec:
    """Return the `class_path` and `init_args` of the module that saved `checkpoint`."""
    stored = checkpoint.get("hyper_parameters", {})
    init_args = {key: value for key, value in stored.items() if not key.startswith("_")}
    return {"class_path": checkpoint[HEADER_KEY]["class_path"], "init_args": init_args}


def select_evaluation_weights(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Return the `state_dict`, `epoch` and validation `scores` that `checkpoint` is scored with.

    They are those of the best epoch if the checkpoint records one, and otherwise of its own.
    """
    own = {key: checkpoint[key] for key in ("state_dict", "epoch")}
    best = checkpoint.get("callbacks", {}).get(BEST_EPOCH_KEY)
    return dict(best or own | {"scores": checkpoint[HEADER_KEY]["scores"]})
