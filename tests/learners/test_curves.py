from dataclasses import replace

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from parafuse.errors import InputError
from parafuse.learners.cross_validation import FitRequest, TrainingSet, fit_learners
from parafuse.learners.estimators import Learner

from helpers import create_spec

XGBOOST = create_spec("xgboost.XGBClassifier", n_estimators=6)


def make_training_set(label_count=3):
    targets = np.arange(120) % label_count
    features = np.random.default_rng(0).normal(size=(120, 4)) + targets[:, None]
    return TrainingSet(features.astype(np.float32), targets, np.arange(120) // 30, label_count)


def compute_curves(learner_spec, data):
    request = FitRequest(Learner("learner", learner_spec), data, out_of_fold=True)
    return fit_learners([request], jobs=1)[0].curves


@pytest.mark.parametrize("label_count", [2, 3])
@pytest.mark.parametrize("scaled", [False, True])
def test_curves_equal_the_mean_of_xgboost_eval_results(label_count, scaled, empty_cache):
    data, losses = make_training_set(label_count), []
    for fold in range(4):
        mask = data.folds != fold
        scaler = StandardScaler(with_mean=scaled, with_std=scaled).fit(data.features[mask])
        sets = [(scaler.transform(data.features[m]), data.targets[m]) for m in (mask, ~mask)]
        estimator = XGBClassifier(n_estimators=6, n_jobs=1)
        history = estimator.fit(*sets[0], eval_set=sets, verbose=False).evals_result()
        losses.append([curve for metrics in history.values() for curve in metrics.values()])
    steps = [["scale", create_spec("sklearn.preprocessing.StandardScaler")], ["boost", XGBOOST]]
    learner_spec = create_spec("sklearn.pipeline.Pipeline", steps=steps) if scaled else XGBOOST
    curves = compute_curves(learner_spec, data)
    np.testing.assert_allclose([curves["train"], curves["val"]], np.mean(losses, 0), atol=1e-5)
    assert compute_curves(learner_spec, data) == curves  # from the cache


def test_labels_missing_from_a_fit_are_excluded_from_its_curve():
    data = make_training_set()
    targets = np.where(data.folds == 0, data.targets, 0)  # the fit without fold 0 has one class
    curves = compute_curves(XGBOOST, replace(data, targets=targets))
    assert len(curves["train"]) == len(curves["val"]) == 6
    targets = np.where((data.targets == 1) & (data.folds > 0), 0, data.targets)
    assert max(compute_curves(XGBOOST, replace(data, targets=targets))["val"]) < np.log(3)


def test_the_excluded_fold_is_not_available_for_early_stopping():
    learner_spec = create_spec("xgboost.XGBClassifier", early_stopping_rounds=1)
    with pytest.raises(InputError, match="validation dataset"):
        compute_curves(learner_spec, make_training_set())


def test_other_learners_have_no_curves():
    assert (
        compute_curves(create_spec("sklearn.tree.DecisionTreeClassifier"), make_training_set())
        == {}
    )
