import json
import shutil
import subprocess
import sys
import time
from functools import wraps

import numpy as np
import pytest
import yaml
from sklearn import metrics

from parafuse.corpora.simulated import write_simulated
from parafuse.learners import cross_validation

from helpers import (
    CHANNELS,
    HEADS,
    ROOT,
    create_spec,
    edit_rows,
    read_rows,
    write_config,
    write_rows,
    write_text,
)  # fmt: skip

TREES = create_spec("sklearn.ensemble.ExtraTreesClassifier", n_estimators=10)
RIDGE = create_spec("sklearn.linear_model.RidgeClassifier")
FPPC = [create_spec("parafuse.features.FPPC")]
FILES = {"predictions.csv", "report.html", "results.json", "tables.md", "tables.tex"}
SYSTEMS = {
    "trees": ({"p": {"features": FPPC, "learners": {"t": TREES}}}, None),
    "speech": ({"speech": CHANNELS["speech"]}, None),
    "stacking": (
        {"p": {"features": FPPC, "learners": {"t": TREES, "r": RIDGE}, "meta": RIDGE}},
        None,
    ),
    "searched": (
        {"p": {"features": FPPC, "learners": {"r": RIDGE | {"search": {"alpha": [1e4, 0.1]}}}}},
        None,
    ),
    "attention": ({"p": {"features": FPPC, "learners": {"t": TREES, "r": RIDGE}}}, {"p": {}}),
    "headless": (CHANNELS, None),
    "small": (CHANNELS, HEADS),
}


@pytest.fixture
def compare(parafuse, manifest, tmp_path):
    """Runs systems by name, or by file, into the directory `out`."""
    for name, (channels, heads) in SYSTEMS.items():
        if heads:
            write_config(tmp_path / f"{name}.yaml", channels, heads)
        else:
            write_text(
                tmp_path / f"{name}.yaml",
                yaml.safe_dump({"data": {"channels": channels}}, sort_keys=False),
            )

    def compare(names, *options, fails=False):
        configs = [f"{name}.yaml" if name in SYSTEMS else name for name in names.split()]
        fixed = "--corpus", manifest, "--out", "out", "--jobs", 1
        result = parafuse("compare", *configs, *fixed, *options, fails=fails)
        if not fails:
            result.json = json.loads((tmp_path / "out/results.json").read_text())
            result.rows = read_rows(tmp_path / "out/predictions.csv")
        return result

    return compare


@pytest.fixture
def fits(monkeypatch, empty_cache):
    """The class and the number of rows of each fit."""
    made, fit = [], cross_validation.fit_learner

    @wraps(fit)  # the source of `fit` is in the cache key
    def counted(learner, features, *rest):
        made.append((learner.spec["class_path"].split(".")[-1], len(features)))
        return fit(learner, features, *rest)

    monkeypatch.setattr(cross_validation, "fit_learner", counted)
    return made


def read_probabilities(rows):
    return {r["id"]: [float(v) for key, v in r.items() if key.startswith("p_")] for r in rows}


def test_scores_are_scikit_learns_on_the_predictions(compare, tmp_path):
    result = compare("small trees", "--seeds", 2)
    assert {path.name for path in (tmp_path / "out").iterdir()} == FILES
    assert list(result.rows[0])[:8] == [
        "system", "seed", "fold", "id", "speaker", "emotion", "predicted", "p_anger",
    ]  # fmt: skip
    for name, system in result.json["systems"].items():
        rows = [row for row in result.rows if row["system"] == name]
        assert len({(row["seed"], row["id"]) for row in rows}) == len(rows) == 2 * 48
        assert read_probabilities(rows[:48]) != read_probabilities(rows[48:])
        pair = [row["emotion"] for row in rows], [row["predicted"] for row in rows]
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            *pair, average=None, zero_division=0
        )
        expected = {"uar": recall.mean(), "precision": precision.mean(), "f1": f1.mean()}
        assert system["scores"] == pytest.approx(
            expected | {"accuracy": metrics.accuracy_score(*pair)}
        )
        assert [scores["f1"] for scores in system["by_emotion"].values()] == pytest.approx(f1)
        assert system["confusion"] == metrics.confusion_matrix(*pair).tolist()
        assert [name, f"{100 * recall.mean():.1f}"] in [
            line.split()[:2] for line in result.out.splitlines()
        ]
    small, trees = result.json["systems"].values()
    gain = trees["against_reference"]["uar_difference"]
    assert gain == pytest.approx(trees["scores"]["uar"] - small["scores"]["uar"])


def test_fused_system_has_its_channels_and_the_perfect_chooser(compare, tmp_path):
    write_config(tmp_path / "para.yaml", {"paralanguage": CHANNELS["paralanguage"]}, {})
    result = compare("headless speech para.yaml")
    fused, speech, para = result.json["systems"].values()
    assert [c["scores"] for c in fused["channels"].values()] == [speech["scores"], para["scores"]]
    assert sum(c["mean_weight"] for c in fused["channels"].values()) == pytest.approx(1)
    right = {r["id"] for r in result.rows[48:] if r["emotion"] == r["predicted"]}
    assert fused["perfect_chooser"]["accuracy"] == pytest.approx(len(right) / 48)


@pytest.mark.parametrize(
    "config", ["attention.yaml", "stacking.yaml", "searched.yaml", "baselines/lstm"]
)
def test_fold_gets_the_probabilities_of_fit_and_test(compare, parafuse, manifest, logs, config):
    compared = read_probabilities(row for row in compare(config).rows if row["fold"] == "2")
    parafuse(
        "fit", "--config", config, "--data.corpus", manifest, "--data.fold", 2, "--data.jobs", 1
    )
    parafuse("test")
    tested = read_rows(logs / "version_0/test_predictions.csv")
    expected = {
        r["id"]: [float(r[f"p_{e}"]) for e in sorted({r["emotion"] for r in tested})]
        for r in tested
    }
    assert list(compared) == list(expected)
    np.testing.assert_allclose(list(compared.values()), list(expected.values()), atol=1e-5)
    saved = compare(str(logs / "version_0/config.yaml")).rows
    repeated = read_probabilities(row for row in saved if row["fold"] == "2")
    assert list(repeated) == list(compared)
    # A saved config runs a single learner through the network, which adds float32 rounding.
    np.testing.assert_allclose(list(repeated.values()), list(compared.values()), rtol=0, atol=3e-7)


def test_other_test_samples_change_no_prediction(compare, manifest):
    systems = "small stacking searched baselines/lstm"
    edit_rows(
        manifest, lambda row: {"split": "test" if row["fold"] == "1" else "train", "fold": ""}
    )
    before = [read_probabilities([r]) for r in compare(systems).rows if r["speaker"] == "s01"]
    edit_rows(manifest, lambda row: row["split"] == "test" and {"emotion": "anger"})
    write_rows(manifest, [row for row in read_rows(manifest) if row["speaker"] != "s05"])
    after = [read_probabilities([row]) for row in compare(systems).rows]
    for first, second in zip(before, after, strict=True):
        np.testing.assert_allclose(*first.values(), *second.values(), atol=1e-5)


def test_nothing_is_fitted_twice_or_in_vain(compare, fits, monkeypatch):
    compare("trees")
    assert fits == [("ExtraTreesClassifier", 36)] * 4
    compare("trees attention")
    assert [name for name, _ in fits[4:]].count("ExtraTreesClassifier") == 4 * 5
    fits.clear()
    monkeypatch.setattr("lightning.Trainer.fit", None)
    compare("trees attention stacking")
    assert fits == [("RidgeClassifier", 36)] * 4
    fits.clear()
    compare("headless")
    assert {rows for _, rows in fits} == {36}


def test_killed_study_resumes(compare, manifest, tmp_path, fits, empty_cache):
    command = [sys.executable, ROOT / "train.py", "compare", "stacking.yaml", "--corpus", manifest]
    with subprocess.Popen([*command, "--jobs", "1", "--seeds", "20"]) as study:
        while len(list(empty_cache.glob("learners/*/" + "?" * 64 + ".npz"))) < 5:
            assert study.poll() is None
            time.sleep(0.005)
        study.kill()
    resumed, refitted = compare("stacking").rows, len(fits)
    shutil.rmtree(empty_cache)
    assert compare("stacking").rows == resumed
    assert refitted <= len(fits[refitted:]) - 5


def test_lone_learner_never_imports_torch(compare, manifest):
    command = [sys.executable, "-X", "importtime", ROOT / "train.py", "compare", "trees.yaml"]
    result = subprocess.run([*command, "--corpus", manifest], capture_output=True, check=True)
    assert {b"torch.nn", b"sklearn.base"} & set(result.stderr.split()) == {b"sklearn.base"}


def test_worker_processes_give_the_same_predictions(compare, empty_cache):
    alone = compare("attention").rows
    shutil.rmtree(empty_cache)
    assert compare("attention", "--jobs", 2).rows == alone


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        (["--protocol", "random", "--repeats", 3], "Speakers overlap"),
        (["--normalise-speakers"], "own audio"),
    ],
)
def test_optimistic_protocol_is_flagged_in_every_output(compare, tmp_path, options, warning):
    plain = compare("speech")
    result = compare("speech", *options)
    assert result.rows != plain.rows
    assert warning in result.out
    assert warning not in plain.out
    for name in FILES - {"predictions.csv"}:
        assert warning in (tmp_path / "out" / name).read_text()


def test_training_on_one_corpus_and_testing_on_another(compare, manifest, tmp_path):
    other = write_simulated(tmp_path / "other", speakers=2, takes=1, seed=1)
    assert "training speaker too" in compare("trees", "--test-corpus", other, fails=True).err
    renamed = {"anger": "awe", "sadness": "SADNESS"}
    edit_rows(other, lambda r: {"speaker": "x", "emotion": renamed.get(r["emotion"], r["emotion"])})
    result = compare("trees small", "--test-corpus", other)
    assert len(result.rows) == 2 * 10
    assert "lacks their emotions: awe" in result.out
    assert result.json["systems"]["trees"]["intervals"]["uar"] is None
    assert (
        "also in the training sample" in compare("trees", "--test-corpus", manifest, fails=True).err
    )


def test_emotion_that_a_fold_cannot_learn_gets_no_probability_there(compare, manifest):
    write_rows(
        manifest, [r for r in read_rows(manifest) if r["emotion"] != "anger" or r["fold"] == "1"]
    )
    result = compare("trees attention")
    assert {row["p_anger"] for row in result.rows if row["fold"] == "1"} == {"0.0"}
    assert "Fold 1 has no training sample of anger" in result.out
    assert min(system["scores"]["accuracy"] for system in result.json["systems"].values()) > 0.25


def test_without_annotations_the_systems_that_need_them_are_named(compare, manifest):
    edit_rows(manifest, lambda row: row["path"] == "s01_anger_0.wav" and {"events": ""})
    assert "trees: 1 samples have no prediction" in compare("trees small").out
    edit_rows(manifest, lambda row: {"events": ""})
    result = compare("trees small")
    assert (list(result.json["systems"]), result.json["reference"]) == (["small"], "small")
    assert "trees was not run" in result.out
    assert "--events detected" in compare("trees", fails=True).err


def test_earlier_results_in_the_directory_are_kept(compare, tmp_path):
    first = compare("trees").rows
    compare("trees")
    assert not (tmp_path / "out/earlier").exists()
    compare("trees speech", "--skip", "t*")
    assert read_rows(tmp_path / "out/earlier/1/predictions.csv") == first


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--reference", "x"], "none of the systems"),
        (["--only", "x"], "no system is named x"),
        (["--skip", "*"], "leaves no system"),
        (["--seeds", 0], "expected an integer > 0"),
        (["--repeats", 3], "applies to --protocol random"),
        (["--test-corpus", "gone.csv"], "no such manifest"),
        (["--out", "trees.yaml/x"], "cannot write"),
        (["--protocol", "random", "--test-corpus", "simulated"], "cannot have one"),
    ],
)
def test_invalid_option(compare, tmp_path, options, cause):
    assert cause in compare("trees", *options, fails=True).err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("right", ["gamma", "max_epochs", "n_neighbors", "batch_size"])
def test_invalid_last_system_is_rejected_before_any_fit(compare, tmp_path, fits, right):
    config = tmp_path / "small.yaml"
    write_text(config, config.read_text().replace(right, f"{right}x"))
    message = compare("trees small", fails=True).err
    assert f"{right}x" in message
    assert "small.yaml" in message
    assert not fits


def test_leak_in_any_fold_is_rejected(compare, manifest, fits):
    edit_rows(manifest, lambda row: row["path"] == "s03_anger_0.wav" and {"fold": "4"})
    assert "the speaker s03 is in fold" in compare("trees", fails=True).err
    assert not fits
    assert "Speakers overlap" in compare("trees", "--allow-speaker-overlap").out
