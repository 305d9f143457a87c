"""Writing a trained system as a model file."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from parafuse.channels.extraction import ChannelFeatures
from parafuse.channels.pipeline import FittedPipeline
from parafuse.config.instantiation import Spec
from parafuse.detection.detector import get_detector_graph, get_detector_preprocessing
from parafuse.detection.detector_file import DetectorFile
from parafuse.errors import InputError
from parafuse.features.base import load_extractor
from parafuse.inference.model_file import write_model_file
from parafuse.io.audio import SAMPLE_RATE
from parafuse.networks.onnx_export import export_onnx
from parafuse.runtime.versions import get_library_versions

if TYPE_CHECKING:
    from parafuse.training.emotion.module import EmotionModule

EXAMPLE_FRAME_COUNT = 50
MAX_CHECKED_ROWS = 32


def write_model(
    path: Path, module: EmotionModule, pipeline: FittedPipeline, val_inputs: ChannelFeatures
) -> None:
    """Write `module` and `pipeline` as a model file at `path`.

    The exported network is compared with `module` on generated inputs, and on `val_inputs`, the
    inputs of validation samples by channel and id.

    Raises:
        InputError: The module cannot be exported, or its graph gives other outputs.
    """
    config, specification, detector = pipeline.config, module.specification, pipeline.detector
    model = {
        "labels": specification.labels,
        "preprocessing": {"sample_rate": SAMPLE_RATE},
        "channels": {name: _export_channel(name, pipeline) for name in specification.learners},
        "untrained": specification.untrained,
        "network": _export_network(module, val_inputs),
        "detector": detector and _export_detector(detector),
        "reading": {key: getattr(config, key) for key in ("encoding", "tiers", "kinds")},
        "durations": pipeline.durations,
        "record": _map_strings(_describe_training(module, pipeline), _strip_directory),
    }
    write_model_file(path, model)


def _export_channel(name: str, pipeline: FittedPipeline) -> dict[str, Any]:
    channel, specs = pipeline.channels[name], pipeline.channel_configs[name]["features"]
    return {
        "features": [_export_feature_set(spec) for spec in specs],
        "learners": [learner.compressed_graph for learner in channel.learners],
        "meta": channel.meta and channel.meta.compressed_graph,
    }


def _export_feature_set(spec: Spec) -> dict[str, Any]:
    extractor = load_extractor(spec)
    entry = extractor.export() | {"preprocessing": extractor.preprocessing}
    if entry["kind"] == "class":  # instantiated again on loading, so its files must be found
        entry["spec"] = _map_strings(entry["spec"], _convert_absolute_path)
        entry["config_digest"] = extractor.config_digest
    return entry


def _export_detector(detector: DetectorFile) -> dict[str, Any]:
    network = _map_strings(detector.settings["network"], _strip_directory)
    return {
        "graph": get_detector_graph(detector),
        "settings": detector.settings | {"network": network},
        "preprocessing": get_detector_preprocessing(),
    }


def _export_network(module: EmotionModule, val_inputs: ChannelFeatures) -> bytes:
    specification, examples = module.specification, []
    for name in specification.learners:
        step_count, width = specification.get_input_shape(name)
        has_frames = name in specification.framewise
        shape = 1, EXAMPLE_FRAME_COUNT if has_frames else step_count, width
        examples.append((torch.full(shape, 1 / width), [1] * has_frames))
    channels = [val_inputs.get(name, {}) for name in specification.learners]
    sample_ids = list(dict.fromkeys(key for channel in channels for key in channel))
    rows = [
        [
            torch.tensor(channel[key])[None] if key in channel else torch.zeros_like(example)
            for channel, (example, _) in zip(channels, examples, strict=True)
        ]
        for key in sample_ids[:MAX_CHECKED_ROWS]
    ]
    was_training = module.training
    try:
        return export_onnx(_PositionalInputs(module.eval().deployed()), examples, rows)
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{type(module).__name__} cannot be stored as an ONNX graph: {cause}"
        ) from None
    finally:
        module.train(was_training)


def _describe_training(module: EmotionModule, pipeline: FittedPipeline) -> dict[str, Any]:
    """Return the model's `record`, without sample ids or speakers' names: models are shared."""
    config, samples = pipeline.config, pipeline.provenance.values()
    data = {key: getattr(config, key) for key in ("protocol", "fold", "seed", "events")}
    return {
        "data": data
        | {
            "corpus": Path(config.corpus).name,
            "samples": len(samples),
            "speakers": len({sample["speaker"] for sample in samples}),
            "detector": pipeline.detector and pipeline.detector.digest,
        },
        "channels": config.channels,
        "model": {key: value for key, value in module.hparams.items() if not key.startswith("_")}
        | {"class": type(module).__name__},
        "versions": get_library_versions(),
        "epoch": module.weights_epoch,
        "validation_scores": module.validation_scores,
    }


def _map_strings(value: Any, function: Callable[[str], Any]) -> Any:
    """Apply `function` to each string and path in the nested mappings and sequences of `value`."""
    if isinstance(value, Mapping):
        return {key: _map_strings(item, function) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(item, function) for item in value]
    return function(os.fspath(value)) if isinstance(value, str | os.PathLike) else value


def _strip_directory(text: str) -> str:
    """Return the last component of `text` if it is a local path. A hub name is unchanged."""
    path = Path(text)
    is_local = path.is_absolute() or text.startswith(("~", ".")) or os.path.lexists(text)
    return path.name if is_local and len(path.parts) > 1 else text


def _convert_absolute_path(text: str) -> Path | str:
    """Convert an existing absolute path in `text` to a `Path`, which `write_model_file` links."""
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (the method raises for an unknown user)
    return path if path.is_absolute() and path.name and os.path.lexists(path) else text


class _PositionalInputs(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network(inputs))
