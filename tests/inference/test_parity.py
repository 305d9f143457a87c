"""A model file gives the probabilities of `predict`."""

import pytest
import yaml

from helpers import CHANNELS, ROOT, create_spec, write_config, write_text
from parity import assert_parity
from tiny_encoders import write_wav2vec2

BASELINES = sorted(path.stem for path in (ROOT / "configs/baselines").glob("*.yaml"))


def test_paper_architecture(model, simulated):
    assert_parity(model.parent, simulated)


@pytest.mark.parametrize("name", BASELINES)
def test_baselines(train, simulated, name):
    assert_parity(train(f"baselines/{name}", "--trainer.max_epochs", 2), simulated)


@pytest.mark.parametrize("family", ["whisper", "wav2vec2", "wavlm"])
def test_best(train, simulated, tmp_path, tiny_whisper, family):
    encoder = tiny_whisper if family == "whisper" else write_wav2vec2(tmp_path / "encoder", family)
    config = yaml.safe_load((ROOT / "configs/best.yaml").read_text())
    config["data"]["channels"]["speech"]["features"][0]["init_args"] = {"model": str(encoder)}
    assert_parity(train(write_text(tmp_path / "best.yaml", yaml.safe_dump(config))), simulated)


def test_meta_learner_per_sample_attention_and_selected_epoch(train, simulated, tmp_path):
    channels = CHANNELS | {"speech": CHANNELS["speech"] | {"meta": create_spec("sklearn.svm.SVC")}}
    config = write_config(tmp_path / "c.yaml", channels, {"paralanguage": {"per_sample": True}})
    first_epoch = "{class_path: ModelCheckpoint, init_args: {monitor: epoch, mode: min}}"
    assert_parity(train(config, f"--trainer.callbacks+={first_epoch}"), simulated)
