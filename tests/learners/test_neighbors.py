import itertools

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from parafuse.errors import InputError
from parafuse.learners.cross_validation import FitRequest, TrainingSet, fit_learners
from parafuse.learners.estimators import Learner, fit_learner
from parafuse.learners.onnx_conversion import convert_to_onnx

from helpers import create_spec

METRICS = [
    {}, {"p": 1}, {"p": 3}, {"p": np.inf}, {"metric": "l2"}, {"metric": "sqeuclidean"},
    {"metric": "chebyshev"}, {"metric": "cosine"}, {"metric": "canberra"},
]  # fmt: skip


def make_learner(**parameters):
    return Learner("knn", create_spec("sklearn.neighbors.KNeighborsClassifier", **parameters))


def predict_with_both_backends(parameters, features, targets, queries):
    """Return the probabilities of the estimator and of its ONNX model, stacked."""
    features, queries = np.float32(features), np.float32(queries)
    fitted = fit_learner(make_learner(**parameters), features, np.array(targets), max(targets) + 1)
    models = fitted, convert_to_onnx(fitted, features)
    return np.stack([model.predict_proba(queries) for model in models])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", METRICS, ids=str)
def test_without_ties_the_probabilities_are_scikit_learns(metric, weights):
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(60, 6)).astype("f"), [0, 1, 2] * 20
    queries = np.concatenate([rng.normal(size=(300, 6)).astype("f"), features[:5]])
    parameters = metric | {"weights": weights}
    reference = KNeighborsClassifier(**parameters).fit(features.astype(float), targets)
    expected = reference.predict_proba(queries.astype(float))
    actual = predict_with_both_backends(parameters, features, targets, queries)
    np.testing.assert_allclose(actual, [expected] * 2, atol=1e-5)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", ["euclidean", "hamming"])
def test_with_ties_they_are_scikit_learns_mean_over_all_row_orders(metric, weights):
    features, targets = np.array([[0, 0], [1, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 2, 0, 1]
    queries = [[0, 0], [1, 0], [1, 1], [2, 2], [0, 2]]
    parameters = {"n_neighbors": 2, "metric": metric, "weights": weights}
    reference = KNeighborsClassifier(algorithm="brute", **parameters)
    by_order = [
        reference.fit(features[order], np.take(targets, order)).predict_proba(queries)
        for order in map(list, itertools.permutations(range(5)))
    ]
    assert np.ptp(by_order, axis=0).max() > 0.3
    actual = predict_with_both_backends(parameters, features, targets, queries)
    np.testing.assert_allclose(actual, [np.mean(by_order, axis=0)] * 2, atol=1e-6)


def test_all_rows_vote_when_there_are_fewer_than_n_neighbors():
    actual = predict_with_both_backends(
        {"n_neighbors": 5}, [[0], [1], [2], [3]], [0, 0, 0, 1], [[3]]
    )
    np.testing.assert_allclose(actual, [[[0.75, 0.25]]] * 2)


def test_out_of_fold_probabilities_equal_those_of_the_onnx_model_without_that_fold():
    rng = np.random.default_rng(0)
    features, targets = rng.poisson(1, (90, 3)).astype("f"), rng.integers(3, size=90)
    folds = np.arange(90) % 3
    mask, learner = folds > 0, make_learner()
    requests = [
        FitRequest(learner, TrainingSet(features, targets, folds, 3), out_of_fold=True),
        FitRequest(
            learner, TrainingSet(features[mask], targets[mask], folds[mask], 3), convert=True
        ),
    ]
    full, partial = fit_learners(requests, jobs=1)
    served = partial.classifier.predict_proba(features[~mask])
    np.testing.assert_allclose(full.out_of_fold[~mask], served, atol=1e-6)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"metric": "correlation"}, "metric must be one of .* got 'correlation'"),
        ({"metric_params": {"w": [1, 2]}}, "metric_params must be empty"),
        ({"weights": np.exp}, "weights must be uniform or distance"),
    ],
)
def test_settings_without_a_graph_are_rejected_by_the_fit(parameters, message):
    with pytest.raises(InputError, match=message):
        fit_learner(make_learner(**parameters), np.eye(2, dtype="f"), np.arange(2), 2)
