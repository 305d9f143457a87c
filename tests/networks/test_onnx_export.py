import warnings

import numpy as np
import pytest
import torch
from torch import nn

from parafuse.errors import InputError
from parafuse.networks.onnx_export import export_onnx
from parafuse.runtime.onnx_model import OnnxModel

EXAMPLES = [(torch.zeros(1, 10, 4), [1])]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, values):
        return self.function(values)


def test_graph_equals_module_and_export_keeps_its_modes_without_warnings():
    module = nn.Sequential(nn.Linear(4, 3), nn.Dropout(0.5), nn.LSTM(3, 2, batch_first=True))
    module.append(Function(lambda outputs: outputs[0])).train()[0].eval()
    with warnings.catch_warnings(action="error"):
        graph = OnnxModel(export_onnx(module, EXAMPLES))
    assert [module.training, module[0].training, module[1].training] == [True, False, True]
    values = torch.rand(1, 33, 4)
    np.testing.assert_allclose(graph(values.numpy())[0], module.eval()(values).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda values: values * 2 if values.any() else values + 0, "differs.*output 0 has"),
        (lambda values: values.sum(dim=1) / int(values.shape[1]), r"differs.*\(1, 7, 4\)"),
        (lambda values: values[:, : int(values.shape[1])], r"the shape \(1, 10, 4\), expected"),
        (lambda values: values.reshape(int(values.shape[1]), 4), "graph fails on inputs"),
    ],
)
def test_graph_with_a_traced_constant_is_rejected(function, message):
    with pytest.raises(InputError, match=message):
        export_onnx(Function(function), EXAMPLES)


def test_check_inputs_reach_a_branch_that_generated_inputs_do_not():
    module = Function(lambda values: values / 100 if values.max() > 50 else values + 1)
    export_onnx(module, EXAMPLES)
    with pytest.raises(InputError, match="has 101, expected 1"):
        export_onnx(module, EXAMPLES, check_inputs=[[torch.full((1, 3, 4), 100.0)]])


def test_module_warnings_are_not_suppressed():
    module = Function(lambda values: warnings.warn("custom", stacklevel=1) or values + 1)
    with pytest.warns(UserWarning, match="custom") as caught:
        export_onnx(module, EXAMPLES)
    assert len(caught) == 3  # the trace and two comparisons


@pytest.mark.gpu
def test_export_keeps_the_device():
    module = nn.Linear(4, 3).cuda()
    export_onnx(module, EXAMPLES)
    assert module.weight.is_cuda
