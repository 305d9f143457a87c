"""Grid search over the inner folds, which contain no test rows."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from parafuse.learners.cross_validation import FitRequest, fit_learners
from parafuse.learners.estimators import Learner
from parafuse.metrics import compute_confusion_matrix, compute_scores


def run_grid_search(requests: Sequence[FitRequest], jobs: int = -1) -> list[FitRequest]:
    """Return `requests` with each learner set to its grid point of highest out-of-fold UAR.

    A tie goes to the first point. A request whose learner has no grid is returned unchanged.
    `jobs` is as in `fit_learners`.
    """
    grids = [
        [
            FitRequest(learner, request.data, out_of_fold=True)
            for learner in _expand_grid(request.learner)
        ]
        for request in requests
    ]
    results = iter(fit_learners([point for grid in grids for point in grid], jobs))
    selected = []
    for request, grid in zip(requests, grids, strict=True):
        uars = [_compute_uar(request.data.targets, next(results).out_of_fold) for _ in grid]
        selected.append(
            replace(request, learner=grid[np.argmax(uars)].learner) if grid else request
        )
    return selected


def _expand_grid(learner: Learner) -> list[Learner]:
    """Return a copy of `learner` for each point of its grid; none if it has no grid."""
    combinations = itertools.product(*learner.grid.values()) if learner.grid else ()
    return [
        replace(learner, settings=dict(zip(learner.grid, values, strict=True)))
        for values in combinations
    ]


def _compute_uar(targets: np.ndarray, probabilities: np.ndarray) -> float:
    confusion = compute_confusion_matrix(
        targets, probabilities.argmax(axis=1), probabilities.shape[1]
    )
    return float(compute_scores(confusion)["uar"])
