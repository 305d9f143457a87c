import subprocess
import sys

import pytest
import yaml

from helpers import ROOT, edit_rows, read_rows, write_text
from tiny_encoders import write_whisper

PROGRAM = (
    "import sys; from parafuse.cli.main import main; main(sys.argv[1:]); "
    "sys.exit('opensmile' in sys.modules)"
)


def read_preset(name):
    return yaml.safe_load((ROOT / f"configs/{name}.yaml").read_text())


@pytest.fixture
def best(tmp_path, manifest):
    """The options that fit best.yaml with a tiny encoder."""
    config = read_preset("best")
    model = str(write_whisper(tmp_path / "encoder"))
    config["data"]["channels"]["speech"]["features"][0]["init_args"] = {"model": model}
    config["data"] |= {"corpus": str(manifest), "jobs": 1}
    return "--config", write_text(tmp_path / "tiny.yaml", yaml.safe_dump(config, sort_keys=False))


def read_probabilities(rows):
    return [float(value) for row in rows for key, value in row.items() if key.startswith("p_")]


def test_fit_and_compare_agree_and_need_no_opensmile(parafuse, best, logs, tmp_path, empty_cache):
    subprocess.run([sys.executable, "-c", PROGRAM, "fit", *best], check=True)
    parafuse("test")
    parafuse("compare", best[1], "--jobs", 1)
    compared = [r for r in read_rows(tmp_path / "comparison/predictions.csv") if r["fold"] == "1"]
    tested = read_rows(logs / "version_0/test_predictions.csv")
    assert read_probabilities(tested) == pytest.approx(read_probabilities(compared), abs=1e-5)


def test_two_emotions_without_events(parafuse, best, manifest, logs):
    edit_rows(manifest, lambda row: {"events": "", "emotion": row["emotion"] < "n"})
    assert "paralanguage channel is not trained" in parafuse("fit", *best).err
    parafuse("test")
    assert {r["speech_weight"] for r in read_rows(logs / "version_0/test_predictions.csv")} == {
        "1.0"
    }


def test_other_weights_are_neither_scored_nor_served_from_the_cache(parafuse, best, logs, tmp_path):
    parafuse("fit", *best)
    write_whisper(tmp_path / "encoder", seed=1)
    assert "not those that the checkpoint was trained on" in parafuse("test", fails=True).err
    parafuse("fit", *best)
    first, second = ((logs / f"version_{n}/val_scores.json").read_text() for n in (0, 1))
    assert first != second


def test_fast_differs_from_best_in_its_speech_channel_alone():
    best, fast = read_preset("best"), read_preset("fast")
    assert best["data"]["channels"].pop("speech") != fast["data"]["channels"].pop("speech")
    assert best == fast
