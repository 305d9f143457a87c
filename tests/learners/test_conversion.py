import pickle

import numpy as np
import pytest
from scipy.special import expit

from parafuse.errors import InputError
from parafuse.learners.estimators import Learner, fit_learner
from parafuse.learners.onnx_conversion import convert_to_onnx

from helpers import PAPER, create_spec

KNN = "sklearn.neighbors.KNeighborsClassifier"
XGBOOST = "xgboost.XGBClassifier"
RIDGE = create_spec("sklearn.linear_model.RidgeClassifier")
TREE = create_spec("sklearn.tree.DecisionTreeClassifier")


def make_scaled(classifier):
    steps = [
        ["scale", create_spec("sklearn.preprocessing.StandardScaler")],
        ["classify", classifier],
    ]
    return create_spec("sklearn.pipeline.Pipeline", steps=steps)


SPECS = {
    **PAPER["data"]["channels"]["speech"]["learners"],
    **PAPER["data"]["channels"]["paralanguage"]["learners"],
    "tree": TREE,
    "weighted_forest": create_spec(
        "sklearn.ensemble.RandomForestClassifier", n_estimators=5, class_weight="balanced"
    ),
    "adaboost_stumps": create_spec("sklearn.ensemble.AdaBoostClassifier", learning_rate=0.5),
    "gbdt_zero_init": create_spec(
        "sklearn.ensemble.GradientBoostingClassifier", n_estimators=3, init="zero"
    ),
    "xgboost_pruned": create_spec(XGBOOST, n_estimators=5, tree_method="exact", gamma=1),
    "xgboost_forest": create_spec(XGBOOST, n_estimators=2, num_parallel_tree=3, subsample=0.7),
    "distance_knn": create_spec(KNN, weights="distance"),
    "scaled_knn": make_scaled(create_spec(KNN, weights="distance", p=1)),
    "scaled_xgboost": make_scaled(create_spec(XGBOOST, n_estimators=10)),
    "scaled_svc": make_scaled(create_spec("sklearn.svm.SVC")),
    "scaled_linear_svc": make_scaled(create_spec("sklearn.svm.LinearSVC")),
    "linear_svc": create_spec("sklearn.svm.LinearSVC"),
    "ridge": RIDGE,
}


def make_counts(labels, seed=0):
    """Small counts, so that most rows have tied neighbors and some equal a training row."""
    rng = np.random.default_rng(seed)
    targets = rng.choice(labels, 80)
    return rng.poisson(0.7 + targets[:, None] / 4, (80, 5)).astype(np.float32), targets


@pytest.mark.parametrize("labels", [[0, 1, 3, 4], [1, 4]])
@pytest.mark.parametrize("name", SPECS)
def test_onnx_probabilities_equal_the_estimators_on_new_rows(name, labels):
    features, targets = make_counts(labels)
    fitted = fit_learner(Learner(name, SPECS[name]), features, targets, label_count=5)
    counts = make_counts(labels, seed=1)[0]
    new_rows = np.concatenate([counts, counts * 0.5, counts * 1.1])  # halves equal thresholds
    probabilities = convert_to_onnx(fitted, features).predict_proba(new_rows)
    np.testing.assert_allclose(probabilities, fitted.predict_proba(new_rows), atol=1e-5)
    np.testing.assert_allclose(probabilities[:, labels].sum(axis=1), 1, atol=1e-6)
    assert not probabilities[:, 2].any()


def test_a_threshold_between_adjacent_floats_separates_them():
    low = np.nextafter(np.float32(1000), np.inf)  # the midpoint rounds to the even `high`
    features = np.array([[low], [np.nextafter(low, np.inf)]], dtype=np.float32)
    fitted = fit_learner(Learner("tree", TREE), features, np.array([0, 1]), label_count=2)
    assert convert_to_onnx(fitted, features).predict_proba(features).tolist() == [[1, 0], [0, 1]]


def test_a_margin_is_treated_as_a_logit():
    features, targets = make_counts([0, 1])
    fitted = fit_learner(Learner("ridge", RIDGE), features, targets, label_count=2)
    expected = expit(fitted.estimator.decision_function(features))
    np.testing.assert_allclose(fitted.predict_proba(features)[:, 1], expected, atol=1e-6)


def fit_with_altered_rows(learner_spec, select_rows):
    """Return a fit whose `predict_proba` differs from its graph where `select_rows` is true."""
    features = np.random.default_rng(0).normal(size=(80, 20)).astype(np.float32)
    fitted = fit_learner(Learner("mine", learner_spec), features, np.arange(80) % 3, 3)
    original = fitted.estimator.predict_proba
    fitted.estimator.predict_proba = lambda rows: np.where(
        select_rows(rows, features)[:, None], 1 / 3, original(rows)
    )
    return fitted, features


@pytest.mark.parametrize("learner_spec", [TREE, create_spec(KNN)])
def test_a_graph_that_is_wrong_only_on_unseen_rows_is_rejected(learner_spec):
    def is_unseen(rows, features):
        return ~(rows[:, None] == features).all(axis=2).any(axis=1)

    with pytest.raises(InputError, match=r"mine cannot be stored.*off by"):
        convert_to_onnx(*fit_with_altered_rows(learner_spec, is_unseen))


def test_errors_on_one_row_in_25_are_rejected_and_on_one_in_200_accepted():
    def select_every(period):
        return lambda rows, _: np.arange(len(rows)) % period == 0

    convert_to_onnx(*fit_with_altered_rows(TREE, select_every(200)))
    with pytest.raises(InputError, match="on 20 of 500 rows"):
        convert_to_onnx(*fit_with_altered_rows(TREE, select_every(25)))


def test_a_classifier_can_be_pickled_after_use():
    features, targets = make_counts([0, 1])
    classifier = convert_to_onnx(fit_learner(Learner("tree", TREE), features, targets, 2), features)
    expected = classifier.predict_proba(features)
    copy = pickle.loads(pickle.dumps(classifier))
    np.testing.assert_array_equal(copy.predict_proba(features), expected)
    assert copy.predict_proba(features[:0]).shape == (0, 2)
