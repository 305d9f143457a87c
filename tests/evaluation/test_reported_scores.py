import pytest

from parafuse.evaluation.reported_scores import find_reported_row
from parafuse.evaluation.study_config import read_entries, resolve_systems

FUSION = ["IS09 and FPPC", "entropy fusion"]


def load_systems(config):
    return {system.name: system for system in resolve_systems(read_entries([config]), {})}


@pytest.mark.parametrize("config", ["paper", "studies/paper_tables"], ids=["matched", "claimed"])
def test_row_describes_the_trained_channels(config):
    system = load_systems(config)["paper"]
    assert find_reported_row(system) == FUSION
    assert find_reported_row(system, {"speech", "paralanguage"}) == FUSION
    assert find_reported_row(system, {"speech"}) == ["IS09", "XGBoost"]
    assert find_reported_row(system, {"paralanguage"}) != FUSION


def test_trained_channel_with_other_features_has_no_row():
    assert find_reported_row(load_systems("best")["best"], {"speech"}) is None
