import numpy as np
import pytest
import torch

from parafuse.networks.frozen import run_frozen, select_device
from parafuse.runtime.devices import get_device, using_device


@pytest.mark.parametrize(
    ("has_cuda", "has_mps", "expected"),
    [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")],
)
def test_device_is_automatic_outside_using_device(monkeypatch, has_cuda, has_mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    with using_device("cuda:1"):
        with pytest.raises(KeyError), using_device("cpu"):
            raise KeyError(get_device())
        assert select_device() == torch.device("cuda", 1)
    assert get_device() is None
    assert select_device() == torch.device(expected)


def test_network_runs_on_the_selected_device_without_autocast(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    network, inputs = torch.nn.Linear(3, 2), np.ones((1, 3), "f")
    expected = network(torch.from_numpy(inputs)).detach().numpy()
    with using_device("cpu"), torch.autocast("cpu"):
        np.testing.assert_array_equal(run_frozen(network, inputs), expected)
