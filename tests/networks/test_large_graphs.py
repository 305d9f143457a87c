"""Graphs above the size limit of a protobuf, with that limit lowered."""

import pickle

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from parafuse.networks import onnx_export
from parafuse.runtime.onnx_model import CONTAINER_FOOTER, CONTAINER_MAGIC, OnnxModel

EXAMPLES = [(torch.zeros(2, 33), [0])]
INPUTS = np.random.default_rng(0).normal(size=(5, 33)).astype("f")


@pytest.fixture
def module():
    return nn.Sequential(nn.Linear(33, 301), nn.ReLU(), nn.Linear(301, 3)).requires_grad_(False)


def test_small_graph_is_plain_onnx(module):
    onnx.checker.check_model(onnx_export.export_onnx(module, EXAMPLES))


def test_large_graph_keeps_its_weights_outside_the_protobuf(module, monkeypatch):
    monkeypatch.setattr(onnx_export, "MAX_PROTOBUF_BYTES", 10_000)
    content = onnx_export.export_onnx(module, EXAMPLES)
    (graph_offset,) = CONTAINER_FOOTER.unpack(content[-CONTAINER_FOOTER.size :])
    assert len(content) - graph_offset < 2_000 < 40_000 < len(content)
    (actual,) = pickle.loads(pickle.dumps(OnnxModel(content)))(INPUTS)
    np.testing.assert_allclose(actual, module(torch.from_numpy(INPUTS)), atol=1e-5)


@pytest.mark.parametrize("is_container", [False, True])
@pytest.mark.parametrize("is_constant_node", [False, True])
@pytest.mark.parametrize("location", ["weights", "{directory}/weights", "../..{directory}/weights"])
def test_file_that_a_graph_names_is_not_read(
    tmp_path, monkeypatch, location, is_constant_node, is_container
):
    monkeypatch.chdir(tmp_path)
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 20]> '
        "add (float[5, 33] x) => (float[5, 33] y) { y = Add(x, w) }"
    )
    tensor = onnx.numpy_helper.from_array(INPUTS, "w")
    if is_constant_node:
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=tensor))
        tensor = model.graph.node[0].attribute[0].t
    else:
        model.graph.initializer.append(tensor)
        tensor = model.graph.initializer[0]

    def run_model():
        content = model.SerializeToString()
        if is_container:
            content = CONTAINER_MAGIC + content + CONTAINER_FOOTER.pack(len(CONTAINER_MAGIC))
        return OnnxModel(content)(INPUTS)[0]

    np.testing.assert_array_equal(run_model(), 2 * INPUTS)
    (tmp_path / "weights").write_bytes(tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location.format(directory=tmp_path))
    with pytest.raises(Exception, match=r"(?i)external"):
        run_model()
