import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, f1_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from parafuse.corpora.simulated import write_simulated

from helpers import CHANNELS, ROOT, create_spec, edit_rows, read_rows, write_config, write_rows

NAMES = ("speech", "paralanguage", "fused")


class Duration:
    def __call__(self, recording):
        return [recording.duration]


def read_scores(run, stage="test"):
    return json.loads((run / f"{stage}_scores.json").read_text())["scores"]


def test_printed_scores_are_scikit_learns_on_the_predictions(parafuse, fit, logs):
    fit("--data.fold", 3)
    result = parafuse("test")
    rows, scores = (
        read_rows(logs / "version_0/test_predictions.csv"),
        read_scores(logs / "version_0"),
    )
    assert "version_0" in result.err
    assert {row["speaker"] for row in rows} == {"s03", "s07"}
    for name, column in zip(NAMES, ("speech_", "paralanguage_", ""), strict=True):
        pairs = [row["emotion"] for row in rows], [row[f"{column}predicted"] for row in rows]
        assert scores[name]["uar"] == pytest.approx(balanced_accuracy_score(*pairs))
        assert scores[name]["f1"] == pytest.approx(f1_score(*pairs, average="macro"))
        (line,) = [line for line in result.out.splitlines() if line.split()[:1] == [name]]
        assert line.split()[3] == f"{100 * scores[name]['uar']:.1f}"


def test_new_process_repeats_the_scores_without_fitting(parafuse, fit, logs, tmp_path):
    fit("--trainer.accelerator", "cpu")
    parafuse("test", "--trainer.accelerator", "cpu")
    checkpoint = shutil.copy(logs / "version_0/checkpoints/last.ckpt", tmp_path / "copy.ckpt")
    assert (
        torch.load(checkpoint, weights_only=True)["parafuse"]["specification"]["labels"][0]
        == "anger"
    )
    command = [sys.executable, ROOT / "train.py", "test", "--ckpt_path", checkpoint]
    environment = os.environ | {"PARAFUSE_CACHE": str(tmp_path / "new")}
    subprocess.run([*command, "--trainer.accelerator", "cpu"], env=environment, check=True)
    assert read_scores(logs / "version_1") == read_scores(logs / "version_0")
    assert {path.name for path in (tmp_path / "new").iterdir()} == {"features", "samples"}


def test_validate_repeats_the_scores_of_the_fit(parafuse, fit):
    assert fit().out == parafuse("validate", "--config=small.yaml").out != ""


def test_predict_gives_the_rows_of_test(parafuse, fit, logs):
    fit()
    parafuse("test")
    parafuse("predict")
    run = logs / "version_0"
    assert read_rows(run / "predictions.csv") == read_rows(run / "test_predictions.csv")


def test_predict_on_new_recordings_without_labels(parafuse, fit, logs, manifest):
    fit()
    shutil.copy(manifest.parent / "s01_anger_0.wav", manifest.parent / "=cmd.wav")
    new = write_rows(manifest.with_name("new.csv"), [{"path": "=cmd.wav"}])
    assert (
        "paralanguage channel abstains on 1 of 1" in parafuse("predict", "--data.corpus", new).err
    )
    (row,) = read_rows(logs / "version_1/predictions.csv")
    assert (row["id"], row["paralanguage_predicted"]) == ("'=cmd.wav", "")
    assert row["predicted"] == row["speech_predicted"] != ""
    assert "version_0" in parafuse("test").err


def test_moved_corpus_keeps_its_split(parafuse, fit, manifest, tmp_path):
    fit("--data.fold", 2)
    before = parafuse("test").out
    moved = manifest.parent.rename(tmp_path / "moved") / manifest.name
    assert parafuse("test", "--data.corpus", moved).out == before


def test_another_corpus_is_scored_in_the_checkpoints_label_order(parafuse, fit, logs, tmp_path):
    fit()
    other = write_simulated(tmp_path / "other", speakers=2, takes=1, seed=1)
    assert "training speaker too" in parafuse("test", "--data.corpus", other, fails=True).err
    renamed = {"anger": "awe", "sadness": "SADNESS"}
    edit_rows(
        other, lambda r: {"speaker": "new", "emotion": renamed.get(r["emotion"], r["emotion"])}
    )
    assert "lacks their emotions: awe." in parafuse("test", "--data.corpus", other).out
    rows = read_rows(logs / "version_1/test_predictions.csv")
    assert (len(rows), list(rows[0])[4], rows[3]["emotion"]) == (10, "p_anger", "sadness")
    accuracy = sum(row["emotion"] == row["predicted"] for row in rows) / 10
    assert read_scores(logs / "version_1")["fused"]["accuracy"] == pytest.approx(accuracy)


@pytest.mark.parametrize(("epochs", "last"), [(6, 5), (4, 4)])
def test_resuming_leaves_the_first_run_as_it_was(parafuse, fit, logs, epochs, last):
    fit("--data.fold", 2)
    first = logs / "version_0/checkpoints/last.ckpt"
    before = first.read_bytes()
    parafuse("fit", "--ckpt_path", first, "--trainer.max_epochs", epochs)
    assert first.read_bytes() == before
    assert torch.load(logs / "version_1/checkpoints/last.ckpt")["epoch"] == last
    assert "fold 2" in parafuse("test").out


def test_saved_config_repeats_the_run_and_the_seed_changes_it(parafuse, fit, logs):
    fit("--seed_everything", 5)
    parafuse("fit", "--config", logs / "version_0/config.yaml")
    parafuse("fit", "--config", logs / "version_0/config.yaml", "--seed_everything", 6)
    first, again, reseeded = (read_scores(logs / f"version_{n}", "val") for n in range(3))
    assert first == again
    assert first["speech"] != reseeded["speech"]


def test_random_split_says_that_speakers_overlap(parafuse, fit, logs):
    assert "Speakers overlap" in fit("--data.protocol", "random").out
    assert "Speakers overlap" in parafuse("test").out
    assert "Speakers overlap" in (logs / "version_0/test_scores.json").read_text()


def test_corpus_without_annotations_says_so(parafuse, fit, manifest):
    edit_rows(manifest, lambda row: {"events": ""})
    assert "abstains on 48 of 48 samples: events or their kinds are not annotated" in fit().err
    assert ["paralanguage", "0", "abstains"] in map(str.split, parafuse("test").out.splitlines())


def test_users_own_classes_are_imported_only_when_asked_for(parafuse, fit, tmp_path):
    learners = {"bayes": create_spec("sklearn.naive_bayes.GaussianNB")}
    own = {"features": [create_spec(f"{__name__}.Duration"), create_spec("parafuse.features.FPPC")]}
    write_config(tmp_path / "small.yaml", CHANNELS | {"own": own | {"learners": learners}})
    fit()
    assert "give the config that names it" in parafuse("test", fails=True).err
    assert "\nown " in parafuse("test", "--config", "small.yaml").out


def test_tensorboard_gets_every_panel(parafuse, fit, logs):
    fit()
    parafuse("test")
    events = EventAccumulator(str(logs / "version_0")).Reload()
    metrics = ("loss", "accuracy", "uar", "precision", "f1")
    stages = ("train", "val", "test")
    assert set(events.Tags()["scalars"]) >= {
        *(f"{stage}/{name}/{metric}" for stage in stages for name in NAMES for metric in metrics),
        *(f"{stage}/fusion_weight/{name}" for stage in stages for name in CHANNELS),
        *(f"attention/paralanguage/{name}" for name in ("knn", "trees")),
    }
    assert len(events.Scalars("train/loss")) == 4
    assert set(events.Tags()["images"]) == {f"{s}/{n}/confusion" for s in stages[1:] for n in NAMES}
    assert "gamma: 0.3" in (logs / "version_0/hparams.yaml").read_text()
    start = events.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    settings = parse_session_start_info_plugin_data(start).hparams
    assert settings["model/heads/paralanguage/gamma"].number_value == 0.3
    assert settings["data/channels/speech/learners/xgboost/init_args/max_depth"].number_value == 2


@pytest.mark.parametrize("name", ["lstm", "lstm_fppc", "blstm_frames", "cnn1d", "xgboost"])
def test_baseline_runs_by_name_with_the_same_panels(parafuse, manifest, logs, name):
    options = "--data.corpus", manifest, "--data.jobs", 1, "--trainer.max_epochs", 2
    fitted = parafuse("fit", "--config", f"baselines/{name}", *options)
    assert parafuse("validate").out == fitted.out
    parafuse("test")
    tags = EventAccumulator(str(logs / "version_0")).Reload().Tags()
    assert {"train/fused/uar", "val/fused/f1", "test/fused/loss"} < set(tags["scalars"])
    assert "test/fused/confusion" in tags["images"]
