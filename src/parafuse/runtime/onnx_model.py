"""Inference with ONNX models, which contain no executable code.

A protobuf holds at most 2 GiB, so a larger model is serialized as a container: `CONTAINER_MAGIC`,
the weights, the ONNX graph, and the graph's offset as `CONTAINER_FOOTER`. The graph refers to its
weights as external data, by offsets into the container and the location `CONTAINER_LOCATION`.
"""

import os
import struct
from functools import cached_property
from typing import Any

import numpy as np

MAX_THREAD_COUNT = 8  # inference on one audio window does not scale beyond this
CONTAINER_MAGIC = b"\0parafuse-onnx-1"  # no protobuf starts with a zero byte
CONTAINER_FOOTER = struct.Struct("<Q")
CONTAINER_LOCATION = "container"


class OnnxModel:
    """An ONNX model whose session is created on first use. It can be pickled at any time.

    Args:
        content: A serialized ONNX model, or a container. No file that it names is read.
        threaded: Use `get_thread_count()` threads. The default is one thread, so that the trees
            of an ensemble are summed in a fixed order.
    """

    def __init__(self, content: bytes, threaded: bool = False) -> None:
        self.content, self.threaded = content, threaded

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Return all outputs for `inputs`, which are in the order of the graph's inputs."""
        names = [argument.name for argument in self.session.get_inputs()]
        return list(self.session.run(None, dict(zip(names, inputs, strict=True))))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "session"}

    @cached_property
    def session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = get_thread_count() if self.threaded else 1
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # it stores an allocation plan for each input length
        # Spinning idle threads would take a core from the decoder and from other sessions.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # External data is resolved within this path, by default the working directory.
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", os.devnull
        )
        graph = content = self.content
        if content.startswith(CONTAINER_MAGIC):
            (graph_offset,) = CONTAINER_FOOTER.unpack(content[-CONTAINER_FOOTER.size :])
            graph = content[graph_offset : -CONTAINER_FOOTER.size]
            options.add_external_initializers_from_files_in_memory(
                [CONTAINER_LOCATION], [content], [len(content)]
            )
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def get_thread_count() -> int:
    """Return `OMP_NUM_THREADS` if it is set, else the usable cores up to `MAX_THREAD_COUNT`.

    onnxruntime's default ignores a container's CPU quota and a cluster worker's thread limit.
    """
    from joblib import cpu_count

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit if limit.isdecimal() else min(cpu_count(), MAX_THREAD_COUNT))


def add_metadata(content: bytes, key: str, value: str) -> bytes:
    """Return `content`, a serialized model or a container, with a further metadata entry."""
    from onnx import ModelProto  # inference does not import onnx

    # Parsing concatenated protobuf messages merges them.
    entry: bytes = ModelProto(metadata_props=[{"key": key, "value": value}]).SerializeToString()
    end = len(content) - CONTAINER_FOOTER.size * content.startswith(CONTAINER_MAGIC)
    return b"".join([memoryview(content)[:end], entry, content[end:]])
