import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from parafuse.errors import InputError
from parafuse.learners.cross_validation import FitRequest, TrainingSet
from parafuse.learners.estimators import Learner
from parafuse.learners.search import run_grid_search

from helpers import create_spec

KNN = create_spec("sklearn.neighbors.KNeighborsClassifier")


def test_the_search_selects_by_out_of_fold_score_and_not_by_training_score():
    targets, folds = np.arange(200) % 2, np.arange(200) // 50
    features = (np.random.default_rng(0).normal(size=(200, 2)) + targets[:, None]).astype("f")
    grid = [1, 25, 149]
    predictions = [
        cross_val_predict(KNeighborsClassifier(k), features, targets, cv=PredefinedSplit(folds))
        for k in grid
    ]
    expected = grid[np.argmax((predictions == targets).mean(axis=1))]
    learner = Learner.from_spec("knn", KNN | {"search": {"n_neighbors": grid}})
    (selected,) = run_grid_search(
        [FitRequest(learner, TrainingSet(features, targets, folds, 2))], 1
    )
    assert selected.learner.settings == {"n_neighbors": expected} != {"n_neighbors": 1}


@pytest.mark.parametrize(
    ("grid", "message"),
    [({"n_neighbours": [1]}, "did you mean"), ({"p": 1}, "list of values"), ({"p": []}, "list")],
)
def test_an_invalid_grid_is_rejected(grid, message):
    with pytest.raises(InputError, match=message):
        Learner.from_spec("knn", KNN | {"search": grid}).validate()
