from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from parafuse.errors import InputError
from parafuse.learners import cross_validation
from parafuse.learners.cross_validation import (
    FitRequest,
    TrainingSet,
    assign_inner_folds,
    fit_learners,
)
from parafuse.learners.estimators import Learner, fit_learner

from helpers import PAPER, create_spec, write_text

TREES = Learner(
    "trees", create_spec("sklearn.ensemble.ExtraTreesClassifier", n_estimators=5), seed=3
)
XGBOOST = Learner("xgboost", create_spec("xgboost.XGBClassifier", n_estimators=3))
RNG = np.random.default_rng(0)
DATA = TrainingSet(
    RNG.normal(size=(120, 4)).astype("f"), np.arange(120) % 3, np.arange(120) // 30, 3
)


def fit_and_convert(pairs, jobs):
    return fit_learners([FitRequest(*pair, out_of_fold=True, convert=True) for pair in pairs], jobs)


@pytest.fixture
def fit_row_counts(monkeypatch, empty_cache):
    """Records the number of rows of each fit."""
    row_counts = []
    monkeypatch.setattr(
        cross_validation,
        "fit_learner",
        lambda *arguments: row_counts.append(len(arguments[1])) or fit_learner(*arguments),
    )
    return row_counts


@pytest.mark.parametrize("jobs", [1, 2])
def test_probabilities_are_those_of_cross_val_predict(jobs, empty_cache):
    estimator = ExtraTreesClassifier(5, random_state=3)
    options = {"cv": PredefinedSplit(DATA.folds), "method": "predict_proba"}
    expected = cross_val_predict(estimator, DATA.features, DATA.targets, **options)
    (result,) = fit_and_convert([(TREES, DATA)], jobs)
    np.testing.assert_allclose(result.out_of_fold, expected, atol=1e-6)


def test_a_class_missing_from_a_fold_gets_no_probability_there():
    targets = np.where((DATA.targets == 1) & (DATA.folds > 0), 0, DATA.targets)
    (result,) = fit_and_convert([(XGBOOST, replace(DATA, targets=targets))], jobs=1)
    assert not result.out_of_fold[:30, 1].any()
    assert result.out_of_fold[:30, 2].all()
    assert result.out_of_fold[30:, 1].all()


def test_a_fit_on_one_class_predicts_that_class():
    data = replace(DATA, targets=np.where(DATA.folds == 0, 0, 2))
    (result,) = fit_and_convert([(XGBOOST, data)], jobs=1)
    assert result.out_of_fold[:30].tolist() == [[0, 0, 1]] * 30


def test_a_fit_is_repeated_only_when_its_input_changes(fit_row_counts):
    fit_and_convert([(TREES, DATA), (replace(TREES, name="twin"), DATA)], jobs=1)
    fit_and_convert([(TREES, DATA)], jobs=1)
    assert fit_row_counts == [120, 90, 90, 90, 90]
    changed = [
        (replace(TREES, seed=4), DATA),
        (
            replace(
                TREES, spec=create_spec("sklearn.ensemble.ExtraTreesClassifier", n_estimators=6)
            ),
            DATA,
        ),
        (TREES, replace(DATA, targets=DATA.targets[::-1])),
        (TREES, replace(DATA, features=DATA.features + 1)),
    ]
    fit_and_convert(changed, jobs=1)
    assert len(fit_row_counts) == 25


def test_conversion_and_its_verification_take_one_fit(fit_row_counts):
    (result,) = fit_learners([FitRequest(TREES, DATA, convert=True)], jobs=1)
    estimator = ExtraTreesClassifier(5, random_state=3).fit(DATA.features, DATA.targets)
    np.testing.assert_allclose(
        result.classifier.predict_proba(DATA.features + 1),
        estimator.predict_proba(DATA.features + 1),
        atol=1e-6,
    )
    assert fit_row_counts == [120]


def test_a_learner_without_a_converter_is_rejected_after_a_fit_on_few_rows(fit_row_counts):
    unconvertible = Learner("mine", create_spec("sklearn.semi_supervised.LabelSpreading"))
    with pytest.raises(InputError, match="mine cannot be stored as an ONNX graph"):
        fit_and_convert([(TREES, DATA), (unconvertible, DATA)], jobs=1)
    assert fit_row_counts == [30]


def test_the_error_for_an_invalid_parameter_names_the_learner():
    invalid = Learner(
        "forest", create_spec("sklearn.ensemble.RandomForestClassifier", n_estimators=-1)
    )
    with pytest.raises(InputError, match=r"forest cannot be fitted.*n_estimators"):
        fit_and_convert([(invalid, DATA)], jobs=1)


@pytest.mark.parametrize(("group_count", "expected"), [(2, 2), (5, 5), (17, 5)])
def test_inner_folds_keep_each_group_in_one_fold(group_count, expected):
    groups = np.random.default_rng(0).integers(0, group_count, 120).astype(str)
    folds = assign_inner_folds(DATA.targets, groups, max_fold_count=5, seed=0)
    assert set(folds) == set(range(expected))
    assert len(set(zip(groups, folds, strict=True))) == group_count


CONSTANT_CLASSIFIER = """
import numpy as np
from sklearn.dummy import DummyClassifier

class Constant(DummyClassifier):
    def predict_proba(self, features):
        return np.eye(3)[[{label}] * len(features)]
"""


def test_a_class_edited_after_its_import_is_fitted_as_imported(tmp_path, monkeypatch, empty_cache):
    monkeypatch.syspath_prepend(tmp_path)
    write_text(tmp_path / "edited_learner.py", CONSTANT_CLASSIFIER.format(label=0))
    learner = Learner("constant", create_spec("edited_learner.Constant"))
    learner.validate()
    write_text(tmp_path / "edited_learner.py", CONSTANT_CLASSIFIER.format(label="1 + 1"))
    (result,) = fit_learners([FitRequest(learner, DATA, out_of_fold=True)], jobs=2)
    assert result.out_of_fold.tolist() == [[1, 0, 0]] * 120


PAPER_LEARNERS = [
    Learner(name, learner_spec)
    for channel in PAPER["data"]["channels"].values()
    for name, learner_spec in channel["learners"].items()
]


@pytest.mark.parametrize("scale", [1, 0], ids=["distinct rows", "identical rows"])
def test_the_papers_learners_train_on_four_rows(scale):
    features = scale * np.random.default_rng(0).random((4, 26), dtype=np.float32)
    data = TrainingSet(features, np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1]), 2)
    for result in fit_and_convert([(learner, data) for learner in PAPER_LEARNERS], jobs=1):
        probabilities = [result.out_of_fold, result.classifier.predict_proba(features)]
        np.testing.assert_allclose(np.sum(probabilities, axis=2), np.ones((2, 4)), atol=1e-6)


def test_the_cache_key_depends_on_the_version_constant_and_the_libraries(
    fit_row_counts, monkeypatch
):
    request = FitRequest(TREES, DATA, convert=True)
    fit_learners([request], jobs=1)
    monkeypatch.setattr(cross_validation, "CACHE_VERSION", cross_validation.CACHE_VERSION + 1)
    fit_learners([request], jobs=1)
    monkeypatch.setattr(cross_validation, "get_library_versions", lambda _: {"skl2onnx": "0"})
    fit_learners([request], jobs=1)
    fit_learners([request], jobs=1)
    assert fit_row_counts == [120] * 3


GOLDEN_CACHE_VERSION = 3
GOLDEN_VALUES = {
    "knn": [0.335505, 0.545134],
    "forest": [0.359907, 0.708102],
    "ridge": [0.348583, 0.361914],
    "xgboost": [0.348301, 0.362733, 0.855336, 1.09812],
}
GOLDEN_SPECS = {
    "knn": create_spec("sklearn.neighbors.KNeighborsClassifier", weights="distance"),
    "forest": create_spec("sklearn.ensemble.RandomForestClassifier", n_estimators=3),
    "ridge": create_spec("sklearn.linear_model.RidgeClassifier"),
    "xgboost": XGBOOST.spec,
}


@pytest.mark.parametrize("name", GOLDEN_SPECS)
def test_golden_values_change_only_with_the_cache_version(name, empty_cache):
    """If a change to parafuse alters these values, increment `CACHE_VERSION` and update both."""
    data = replace(DATA, features=DATA.features.round())
    (result,) = fit_and_convert([(Learner(name, GOLDEN_SPECS[name], seed=1), data)], jobs=1)
    outputs = result.out_of_fold, result.classifier.predict_proba(DATA.features)
    values = [output[np.arange(120), data.targets].mean() for output in outputs]
    values += [curve[-1] for curve in result.curves.values()]
    assert cross_validation.CACHE_VERSION == GOLDEN_CACHE_VERSION
    assert values == pytest.approx(GOLDEN_VALUES[name], abs=1e-5)
