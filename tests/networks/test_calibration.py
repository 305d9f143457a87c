import pytest
import torch

from parafuse.networks.calibration import CalibratedMean, Temperatures, apply_temperature


def test_temperature_applies_only_where_several_channels_are_active():
    temperatures = Temperatures(2)
    temperatures.log_temperatures.data = torch.tensor([2.0, 0.5]).log()
    logits = torch.tensor([[[0.8, 0.2], [0.75, 0.25]]] * 2).log()
    actual = temperatures(logits, torch.tensor([[True, True], [True, False]])).softmax(dim=-1)
    expected = torch.tensor([[[2 / 3, 1 / 3], [0.9, 0.1]], [[0.8, 0.2], [0.75, 0.25]]])
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)


def test_calibration_recovers_a_known_temperature():
    torch.manual_seed(0)
    truth, channel = torch.randn(4000, 4).mul(2).softmax(dim=1), CalibratedMean()
    flattened = apply_temperature(truth, 1 / 8).softmax(dim=1)
    channel.calibrate(flattened[:, None], truth.multinomial(1)[:, 0])
    assert channel.power.item() == pytest.approx(8, rel=0.1)


def test_few_correct_rows_give_no_certainty():
    rows, channel = torch.tensor([[[0.6, 0.4]]] * 9), CalibratedMean()
    channel.calibrate(rows, torch.zeros(9, dtype=int))
    assert channel(rows, None).logits.softmax(dim=1)[0, 0].item() == pytest.approx(0.95, abs=0.01)
