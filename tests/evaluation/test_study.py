import pytest

from parafuse.channels.config import validate_channels
from parafuse.config.presets import list_presets
from parafuse.errors import InputError
from parafuse.evaluation.reported_scores import find_reported_row, read_reported_rows
from parafuse.evaluation.study_config import read_entries, resolve_systems

from helpers import PAPER, write_config, write_text


def read_systems(*configs, **overrides):
    entries = read_entries([str(config) for config in configs])
    return {system.name: system for system in resolve_systems(entries, overrides)}


def test_preset_study_has_one_system_for_each_reported_row():
    claimed = [find_reported_row(s) for s in read_systems("studies/paper_tables").values()]
    rows = {(row["features"], row["model"]) for row in read_reported_rows()}
    assert sorted(map(tuple, filter(None, claimed))) == sorted(rows)


def test_preset_study_has_the_learners_of_the_papers_config():
    systems, paper = read_systems("studies/paper_tables"), PAPER["data"]["channels"]
    for name, channel in (("fppc_att_stacking", "paralanguage"), ("is09_xgboost", "speech")):
        assert systems[name].data_config.channels == {channel: paper[channel]}
    joined = systems["joined_xgboost"].data_config.channels["joined"]
    assert joined["learners"] == paper["speech"]["learners"]


def test_reported_figures_are_the_papers(shared):
    lines = (shared / "paper/reported.csv").read_text().splitlines()[1:]
    assert [",".join(row.cells.values()) for row in read_reported_rows()] == lines


def test_config_gets_a_reported_row_by_its_content_and_not_its_name(tmp_path):
    assert find_reported_row(read_systems("baselines/xgboost")["xgboost"]) == ["IS09", "XGBoost"]
    assert find_reported_row(read_systems(write_config(tmp_path / "paper.yaml"))["paper"]) is None


@pytest.mark.parametrize("name", [name for name in list_presets() if name != "detector"])
def test_every_preset_config_is_valid(name):
    for system in read_systems(name).values():
        validate_channels(system.data_config.channels)
        assert system.data_config.channels


def test_entry_changes_its_base_config(tmp_path):
    write_config(tmp_path / "base.yaml")
    text = """
data: {inner_folds: 3}
systems:
  - config: base.yaml
  - {name: slow, config: base.yaml, seed_everything: 4, model: {init_args: {learning_rate: 1e-3}}}
"""
    base, slow = read_systems(write_text(tmp_path / "study.yaml", text)).values()
    assert (base.name, base.data_config.inner_folds, base.batch_size) == ("base", 3, 16)
    assert (base.data_config.seed, slow.data_config.seed) == (0, 4)
    changed = base.network_sections["model"]["init_args"] | {"learning_rate": 0.001}
    assert slow.network_sections["model"]["init_args"] == changed


def test_systems_must_have_the_same_samples(tmp_path):
    other = write_text(tmp_path / "other.yaml", "data: {corpus: mine.csv}")
    assert read_systems("paper", "quickstart")["paper"].data_config.corpus == "simulated"
    with pytest.raises(InputError, match=r"differ in data\.corpus"):
        read_systems("quickstart", other)
    assert read_systems("quickstart", other, corpus="x.csv")["other"].data_config.corpus == "x.csv"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a config"),
        ("data: [", "not valid YAML"),
        ("dat: {}", "did you mean 'data'"),
        ("data: 3", "must map names"),
        ("data: {batchsize: 3}", "batchsize"),
        ("data: {inner_folds: 1}", "inner_folds"),
        ("seed_everything: -1", "seed_everything"),
        ("ckpt_path: a.ckpt", "no ckpt_path"),
        ("systems: {a: 1}", "must be a list"),
        ("systems: [{data: {}}]", "system 1: it needs a name"),
        ("systems: [{name: a, confg: paper}]", "did you mean 'config'"),
        ("systems: [{config: gone.yaml}]", "no such config"),
        ("systems: [{config: paper}, {name: paper}]", "two systems are named paper"),
        ("{reference: b, systems: [{name: a}]}", "the reference b"),
    ],
)
def test_bad_file_is_named_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause) as error:
        read_systems(write_text(tmp_path / "bad.yaml", text))
    assert "bad.yaml" in str(error.value)
