"""`parafuse export`."""

import argparse
from pathlib import Path

from parafuse.config.instantiation import instantiate
from parafuse.errors import InputError, format_names, prefix_errors
from parafuse.runtime.logging import get_logger

logger = get_logger(__name__)


def run(arguments: list[str]) -> None:
    """Write the model file of the checkpoint that `arguments` name."""
    options = _create_parser().parse_args(arguments)
    # Imported after parsing, so that --help does not wait for Lightning.
    from parafuse.channels.config import BUILT_IN_FEATURE_SETS
    from parafuse.cli.stored_config import TRUSTED_CLASS
    from parafuse.config.instantiation import find_class_paths
    from parafuse.training import DetectorModule
    from parafuse.training.callbacks.outputs import write_model_output
    from parafuse.training.checkpoints import get_model_spec, read_checkpoint
    from parafuse.training.emotion.datamodule import read_pipeline
    from parafuse.training.runs import describe_unfinished_fit

    checkpoint = read_checkpoint(options.checkpoint)
    is_detector = DetectorModule.header_key in checkpoint["parafuse"]
    suffix = ".safetensors" if is_detector else ".parafuse"
    output_path = options.out or options.checkpoint.with_suffix(suffix)
    if output_path.exists() and output_path.suffix != suffix:
        raise InputError(f"{output_path} exists, and only a {suffix} file is replaced")
    with prefix_errors(str(options.checkpoint)):
        spec = get_model_spec(checkpoint)
        class_paths = set(find_class_paths(spec))
        if not is_detector:
            class_paths |= read_pipeline(checkpoint).config.feature_classes - BUILT_IN_FEATURE_SETS
        if untrusted := [
            p for p in class_paths - {*options.allow} if not TRUSTED_CLASS.fullmatch(p)
        ]:
            raise InputError(
                f"it needs {format_names(untrusted)}; to have that imported, name it with --allow"
            )
        for note in describe_unfinished_fit(options.checkpoint, checkpoint):
            logger.warning(note)
        module = instantiate(spec)
        module.load_weights(checkpoint)
        write_model_output(output_path, lambda path: module.export_checkpoint(path, checkpoint))


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "parafuse export", description="Write the model file of a checkpoint, as fit does."
    )
    add = parser.add_argument
    add("checkpoint", type=Path)
    add("--out", type=Path, metavar="FILE", help="default: the checkpoint's name with .parafuse")
    add("--allow", action="append", default=[], metavar="CLASS", help="import this class of yours")
    return parser
