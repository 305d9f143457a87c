"""Export of a torch module to an ONNX graph that is verified against the module."""

import copy
import io
import math
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from parafuse.errors import InputError
from parafuse.runtime.onnx_model import (
    CONTAINER_FOOTER,
    CONTAINER_LOCATION,
    CONTAINER_MAGIC,
    OnnxModel,
)

OPSET = 20
TOLERANCE = 1e-3
MAX_PROTOBUF_BYTES = 2**31 - 1
MAX_INLINE_ELEMENTS = 256  # in a container's graph; shape inference reads small initializers
WEIGHT_ALIGNMENT_BYTES = 64
CHECK_SIZE_RATIOS = (0.63, 1.37)  # of a generated input's dynamic axes to the example's
IGNORED_WARNINGS = (
    "You are using the legacy TorchScript-based ONNX export",
    "The feature will be removed. Please remove usage of this function",
    "Constant folding - Only steps=1 can be constant folded",
    # The comparison with the module tests what these warn of.
    "Converting a tensor to a Python (boolean|integer|float|number)",
    "Using len to get tensor shape",
    "Exporting a model to ONNX with a batch_size other than 1",
)

Example = tuple[Tensor, Sequence[int]]


def export_onnx(
    module: nn.Module, examples: Sequence[Example], check_inputs: Sequence[Sequence[Tensor]] = ()
) -> bytes:
    """Trace `module` in evaluation mode, and return its serialized ONNX graph.

    Tracing records Python conditions and sizes as constants, so the graph is compared with `module`
    on generated inputs of other values and sizes. `module` keeps its device and mode.
    A graph above `MAX_PROTOBUF_BYTES` is returned as a container, which `OnnxModel` reads.

    Args:
        module: Returns a tensor or a sequence of tensors.
        examples: For each input, the tensor to trace with and the indices of its dynamic axes.
        check_inputs: More argument lists on which to compare, such as real rows.

    Raises:
        InputError: The graph cannot be run, or an output differs by more than `TOLERANCE`.
    """
    dynamic_axes = {
        f"input_{index}": {axis: f"input_{index}_axis_{axis}" for axis in axes}
        for index, (_, axes) in enumerate(examples)
    }
    with _evaluate_on_cpu(module):
        with warnings.catch_warnings(), tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "graph.onnx")
            for message in IGNORED_WARNINGS:
                warnings.filterwarnings("ignore", message)
            # The tracing exporter takes seconds where torch.export takes a minute.
            torch.onnx.export(
                module,
                tuple(value for value, _ in examples),
                str(path),  # above 2 GiB, the weights are written to files beside it
                input_names=list(dynamic_axes),
                dynamic_axes=dynamic_axes,
                opset_version=OPSET,
                dynamo=False,
            )
            has_external_data = len(list(path.parent.iterdir())) > 1
            is_large = has_external_data or path.stat().st_size > MAX_PROTOBUF_BYTES
            content = _pack_container(path) if is_large else path.read_bytes()
        graph = OnnxModel(content, threaded=True)
        for inputs in chain(_generate_inputs(examples), check_inputs):
            _compare_outputs(graph, module, [value.detach().cpu() for value in inputs])
    return content


def _pack_container(path: Path) -> bytes:
    """Return the ONNX model at `path` and its external data as a container; see `onnx_model`."""
    model, directory = onnx.load(path, load_external_data=False), str(path.parent)
    container, references = io.BytesIO(), []
    container.write(CONTAINER_MAGIC)
    for index, tensor in reversed(list(enumerate(model.graph.initializer))):
        if math.prod(tensor.dims) <= MAX_INLINE_ELEMENTS:
            continue
        container.write(bytes(-container.tell() % WEIGHT_ALIGNMENT_BYTES))
        offset = container.tell()
        # Data that is loaded into `tensor` itself would stay allocated as long as `model`.
        length = container.write(onnx.numpy_helper.to_array(copy.deepcopy(tensor), directory).data)
        reference = onnx.TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
        reference.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {
            "location": CONTAINER_LOCATION,
            "offset": offset,
            "length": length,
        }.items():
            reference.external_data.add(key=key, value=str(value))
        references.append(reference)
        del model.graph.initializer[index]
    onnx.load_external_data_for_model(model, directory)  # the remaining tensors become inline
    model.graph.initializer.extend(references)
    footer = CONTAINER_FOOTER.pack(container.tell())
    container.write(model.SerializeToString() + footer)
    return container.getvalue()


@contextmanager
def _evaluate_on_cpu(module: nn.Module) -> Iterator[None]:
    """Put `module` in evaluation mode on the CPU, and restore its device and modes afterwards."""
    modes = [(submodule, submodule.training) for submodule in module.modules()]
    device = next((t.device for t in chain(module.parameters(), module.buffers())), "cpu")
    try:
        module.eval().cpu()
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        module.to(device)
        for submodule, is_training in modes:
            submodule.training = is_training


def _generate_inputs(examples: Sequence[Example]) -> Iterator[list[Tensor]]:
    generator = torch.Generator().manual_seed(0)
    for ratio in CHECK_SIZE_RATIOS:
        yield [_perturb(_resize(value, axes, ratio), generator) for value, axes in examples]


def _resize(value: Tensor, axes: Sequence[int], ratio: float) -> Tensor:
    """Truncate or tile `value` along `axes`, to about `ratio` times its size."""
    for axis in axes:
        size = value.shape[axis]
        value = value.index_select(axis, torch.arange(int(size * ratio) + 1) % size)
    return value


def _perturb(value: Tensor, generator: torch.Generator) -> Tensor:
    """Return random values like `value`. Probabilities remain such, and integers are unchanged."""
    if not value.is_floating_point():
        return value
    noise = torch.randn(value.shape, generator=generator, dtype=value.dtype)
    if (value >= 0).all() and torch.allclose(value.sum(dim=-1), value.new_ones(())):
        return (2 * noise).softmax(dim=-1)
    return value + 0.3 * noise


def _compare_outputs(graph: OnnxModel, module: nn.Module, inputs: Sequence[Tensor]) -> None:
    location = f"on inputs of shape {', '.join(str(tuple(value.shape)) for value in inputs)}"
    outputs = module(*inputs)
    outputs = [outputs] if isinstance(outputs, Tensor) else outputs
    try:
        graph_outputs = graph(*(value.numpy() for value in inputs))
    except Exception as error:  # onnxruntime's exceptions have no common base class
        cause = str(error).partition("\n")[0]
        raise InputError(f"the exported ONNX graph fails {location}: {cause}") from None
    for index, (output, actual) in enumerate(zip(outputs, graph_outputs, strict=True)):
        if difference := _describe_difference(actual, output.double().numpy()):
            raise InputError(
                f"the exported ONNX graph differs from its module {location}: output {index} "
                f"{difference}. Tracing records Python conditions on tensors as constants."
            )


def _describe_difference(actual: np.ndarray, expected: np.ndarray) -> str | None:
    if actual.shape != expected.shape:
        return f"has the shape {actual.shape}, expected {expected.shape}"
    is_close = np.isclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True)
    if is_close.all():
        return None
    return f"has {actual[~is_close][0]:.4g}, expected {expected[~is_close][0]:.4g}"
