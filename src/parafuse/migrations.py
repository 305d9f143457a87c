"""Upgrades of stored dicts from each released format to the current one.

`from_dict` methods and readers pass what they load through this module, so no other code knows
an earlier format. It imports no torch: tensors are moved between keys, and not inspected.
"""

from collections.abc import Mapping
from typing import Any

from parafuse.errors import InputError
from parafuse.features.base import FORMAT_1_ARGUMENTS, migrate_format_1_spec

CHECKPOINT_FORMAT = 2
MODEL_FORMAT = 2
HEADER_KEY = "parafuse"
BEST_EPOCH_KEY = "BestEpochWeights"  # that callback's entry in a checkpoint

# The preprocessing constants of release 0.1.0, which format-1 model files do not state.
_IS09_1 = {"version": 1, "sample_rate": 16_000, "full_scale": 32767 / 32768, "trim": None}
_TRIM_1 = {"version": 1, "frame": 320, "power_ratio": 1e-4, "margin": 1600}
FORMAT_1_PREPROCESSING: dict[str, dict[str, Any]] = {
    "audio": {"sample_rate": 16_000},
    "detector": {
        "version": 1, "frame_rate": 50, "window_samples": 192_000, "min_window_samples": 1600,
        "context_frames": 40, "peak_radius": 8,
    },
    "parafuse.features.IS09": _IS09_1,
    "parafuse.features.IS09Frames": _IS09_1,
    "parafuse.features.FPPC": {"version": 1, "decimals": 10, "trim": None},
    "layer_statistics": {"version": 1, "sample_rate": 16_000, "window_seconds": 30},
    "segment_embeddings": {
        "version": 1, "sample_rate": 16_000, "window_seconds": 3, "min_seconds": 0.1, "trim": None,
    },
}  # fmt: skip


def upgrade_checkpoint(checkpoint: dict[str, Any]) -> None:
    """Upgrade the header, weights and callback states of `checkpoint` in place.

    Raises:
        InputError: It is not a parafuse checkpoint, or its format is newer than this release.
    """
    if not (isinstance(checkpoint, dict) and isinstance(checkpoint.get(HEADER_KEY), dict)):
        raise InputError("not a parafuse checkpoint")
    header = checkpoint[HEADER_KEY]
    verify_format("checkpoint", header["format"], CHECKPOINT_FORMAT)
    if header["format"] > 1:
        return
    header.setdefault("scores", {})
    if "layout" in header:
        header["specification"] = header.pop("layout")
    if "best_loss" in checkpoint["state_dict"]:
        _upgrade_baseline_weights(checkpoint)
    header["class_path"] = _infer_class_path(checkpoint)
    header["format"] = CHECKPOINT_FORMAT


def upgrade_pipeline(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return `stored`, an `EmotionDataModule` state, as `FittedPipeline.to_dict` writes it."""
    if "format" in stored:
        verify_format("checkpoint", stored["format"], CHECKPOINT_FORMAT)
        return stored
    config = stored["settings"]
    empty: dict[str, Any] = {"graphs": [], "meta_graph": None, "ids": [], "probabilities": []}
    channels = {}
    for name in stored["layout"]["learners"]:
        prefix = f"data.channels.{name}."
        searched = {k: v for k, v in stored["searched"].items() if k.startswith(prefix)}
        extras = {"search_results": searched, "diagnostics": {}}
        channels[name] = stored["channels"].get(name, empty) | extras
    split = f"fold {config['fold']}" if config["fold"] else f"the protocol {config['protocol']}"
    return {
        "config": config,
        "specification": stored["layout"],
        "channels": channels,
        "train_ids": stored["train_ids"],
        "val_ids": stored["val_ids"],
        "provenance": stored["seen"],
        "split_description": split,
        "training_notes": [f"Split: {split}."],
        "pretrained_digests": stored["pretrained"],
        "durations": stored["durations"],
        "detector": stored.get("detector"),
        "feature_format": 1,
    }


def upgrade_channels(channels: Mapping[str, Any], feature_format: int) -> dict[str, Any]:
    """Return `channels` with the feature-set arguments that were implicit in `feature_format`."""
    if feature_format > 1:
        return dict(channels)
    return {
        name: channel | {"features": [migrate_format_1_spec(s) for s in channel["features"]]}
        for name, channel in channels.items()
    }


def upgrade_detector_data(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return `stored`, the state of a `DetectorDataModule`, as its `state_dict` writes it."""
    if "format" in stored:
        verify_format("checkpoint", stored["format"], CHECKPOINT_FORMAT)
        return stored
    config = {"corpus": stored["corpus"], "fold": stored["fold"]}
    return {"config": config, "provenance": stored["seen"], "parts": None}


def upgrade_model(model: dict[str, Any]) -> dict[str, Any]:
    """Return `model`, the contents of a model file, in the current format."""
    if model["format"] > 1:
        return model
    channels = {
        name: channel | {"features": [*map(_upgrade_feature_entry, channel["features"])]}
        for name, channel in model["channels"].items()
    }
    detector = model["detector"]
    return model | {
        "format": MODEL_FORMAT,
        "preprocessing": FORMAT_1_PREPROCESSING["audio"],
        "channels": channels,
        "detector": detector and detector | {"preprocessing": FORMAT_1_PREPROCESSING["detector"]},
    }


def verify_format(subject: str, version: int, max_version: int) -> None:
    """Raise `InputError` if the format `version` of the stored `subject` is over `max_version`."""
    if version > max_version:
        raise InputError(
            f"the {subject} has format {version}, and this version reads up to {max_version}; "
            "upgrade parafuse"
        )


def _upgrade_feature_entry(entry: dict[str, Any]) -> dict[str, Any]:
    """Add the arguments and constants that were implicit. Those of a user's class are unknown."""
    if (kind := entry["kind"]) == "class":
        return entry | {
            "spec": migrate_format_1_spec(entry["spec"]),
            "config_digest": None,
            "preprocessing": FORMAT_1_PREPROCESSING.get(entry["spec"]["class_path"], {}),
        }
    settings = entry["settings"] | FORMAT_1_ARGUMENTS[kind]
    trim = {"trim": _TRIM_1 if settings["trim"] else None}
    return entry | {"settings": settings, "preprocessing": FORMAT_1_PREPROCESSING[kind] | trim}


def _upgrade_baseline_weights(checkpoint: dict[str, Any]) -> None:
    """Format 1 held the trained, averaged and best networks as three submodules."""
    stored, step_count = checkpoint["state_dict"], checkpoint["global_step"]

    def select_weights(prefix: str) -> dict[str, Any]:
        return {"class_weights": stored["class_weights"]} | {
            f"network.{key.removeprefix(prefix)}": value
            for key, value in stored.items()
            if key.startswith(prefix)
        }

    wait_count = int(stored["stale_epochs"])
    checkpoint["state_dict"] = select_weights("averaged.")
    checkpoint["current_model_state"] = select_weights("network.")
    checkpoint["averaging_state"] = {"n_averaged": stored["stale_epochs"].new_tensor(step_count)}
    callbacks = checkpoint.setdefault("callbacks", {})
    callbacks["EarlyStopping{'monitor': 'val/loss', 'mode': 'min'}"] = {
        "wait_count": wait_count,
        "stopped_epoch": 0,
        "best_score": stored["best_loss"],
        "patience": checkpoint["hyper_parameters"].get("patience", 15),
    }
    callbacks[BEST_EPOCH_KEY] = {
        "state_dict": select_weights("best."),
        "epoch": checkpoint["epoch"] - wait_count,
        "loss": float(stored["best_loss"]),
        "scores": checkpoint[HEADER_KEY]["scores"],
    }


def _infer_class_path(checkpoint: Mapping[str, Any]) -> str:
    """Format 1 named the module's class only in checkpoints from the command line."""
    if class_path := checkpoint.get("hyper_parameters", {}).get("_class_path"):
        return str(class_path)
    weights = checkpoint["state_dict"]
    if "detector" in checkpoint[HEADER_KEY]:
        name = "DetectorModule"
    elif "class_weights" not in weights:
        name = "FusionModule"
    elif "network.encoder.norms.0.weight" in weights:
        name = "CNN1D"
    else:
        name = "BLSTM" if "network.encoder.layers.0.1.weight_ih_l0" in weights else "LSTM"
    return f"parafuse.training.{name}"
