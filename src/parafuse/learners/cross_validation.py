"""Out-of-fold and final fits of many learners, cached and run in parallel."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from parafuse.config.instantiation import (
    compute_spec_digest,
    find_class_paths,
    is_importable_by_workers,
)
from parafuse.errors import InputError
from parafuse.learners.estimators import Learner, build_estimator, fit_learner
from parafuse.learners.onnx_classifier import OnnxClassifier
from parafuse.learners.onnx_conversion import convert_to_onnx
from parafuse.runtime import cache
from parafuse.runtime.hashing import compute_digest
from parafuse.runtime.parallel import get_network_job_count, run_cached_tasks
from parafuse.runtime.versions import get_library_versions

CACHE_SECTION = "learners"
# Increment this when a change to this package alters a fit's probabilities, curves or ONNX model.
CACHE_VERSION = 3
# The digest of a learner's spec adds the version of each class that the spec names.
CACHE_KEY_LIBRARIES = ("numpy", "scipy", "scikit-learn", "onnx", "onnxmltools", "skl2onnx")

# The tests cover the conversion of these classes. Any other is first converted after a small fit.
CONVERTIBLE_CLASS_NAMES = {
    "KNeighborsClassifier", "RandomForestClassifier", "GradientBoostingClassifier",
    "AdaBoostClassifier", "DecisionTreeClassifier", "ExtraTreesClassifier", "LGBMClassifier",
    "XGBClassifier",
}  # fmt: skip
TRIAL_ROWS_PER_LABEL = 10
CURVE_NAMES = ("train", "val")

TasksByCacheKey = dict[str, Callable[[], np.ndarray]]


@dataclass(frozen=True)
class TrainingSet:
    """The rows that a learner is fitted on.

    Attributes:
        features: float32, (sample, feature); for a `SequenceEstimator`, an array of sequences.
        targets: Each sample's label index, below `label_count`.
        folds: Each sample's inner fold index.
        label_count: The number of labels, including those that `targets` lacks.
    """

    features: np.ndarray
    targets: np.ndarray
    folds: np.ndarray
    label_count: int


@dataclass(frozen=True)
class FitRequest:
    """The outputs to compute for `learner` on `data`. Only the fits that they need are run.

    Attributes:
        out_of_fold: Compute each row's probabilities with a fit that excludes its inner fold.
        convert: Fit on all rows, and convert the result to ONNX.
    """

    learner: Learner
    data: TrainingSet
    out_of_fold: bool = False
    convert: bool = False


@dataclass(frozen=True)
class FitResult:
    """The outputs of one `FitRequest`.

    Attributes:
        out_of_fold: Probabilities, (sample, label); no rows unless they were requested.
        classifier: The fit on all rows; None unless `convert` was requested.
        curves: For the out-of-fold fits of an XGBoost learner, the log loss by boosting round,
            averaged over the inner folds: "train" on the fitted rows and "val" on the excluded
            fold. Otherwise empty.
    """

    out_of_fold: np.ndarray
    classifier: OnnxClassifier | None
    curves: dict[str, list[float]]


def fit_learners(requests: Sequence[FitRequest], jobs: int = -1) -> list[FitResult]:
    """Return one result for each of `requests`, computed in `jobs` processes (-1: one per core).

    A fit that two requests share, or that is cached, is not repeated.

    Raises:
        InputError: A learner cannot be fitted, or cannot be converted to ONNX.
    """
    plans = [_FitPlan(request) for request in requests]
    tasks: TasksByCacheKey = {}
    network_tasks: TasksByCacheKey = {}
    for plan in plans:
        if plan.request.learner.reads_sequences:
            network_tasks |= plan.final_tasks | plan.fold_tasks
            continue
        if any(cache.load_entry(CACHE_SECTION, key) is None for key in plan.final_tasks):
            _check_convertible(plan.request.learner, plan.request.data)
        tasks |= plan.final_tasks | plan.fold_tasks
    if not all(is_importable_by_workers(request.learner.spec) for request in requests):
        jobs = 1  # a worker would run other code than the cache key describes
    outputs = run_cached_tasks(CACHE_SECTION, tasks, "Fitting learners", jobs)
    jobs = 1 if jobs == 1 else get_network_job_count()
    outputs |= run_cached_tasks(CACHE_SECTION, network_tasks, "Fine-tuning", jobs)
    return [plan.build_result(outputs) for plan in plans]


def assign_inner_folds(
    targets: np.ndarray, groups: np.ndarray, max_fold_count: int, seed: int
) -> np.ndarray:
    """Return each row's fold index, from 0, stratified by `targets`.

    Rows with equal values in `groups` share a fold. There are fewer than `max_fold_count` folds
    if there are fewer groups, or fewer rows of the most frequent label.

    Raises:
        InputError: The rows do not allow two folds.
    """
    from sklearn.model_selection import StratifiedGroupKFold  # inference must not import sklearn

    group_count, max_label_size = len(set(groups)), int(np.bincount(targets).max())
    fold_count = min(max_fold_count, group_count, max_label_size)
    if fold_count < 2:
        raise InputError(
            "too few speakers or samples to train on: inner folds need 2 speakers or groups "
            f"(got {group_count}), and 2 samples of some emotion (got {max_label_size})"
        )
    splitter = StratifiedGroupKFold(fold_count, shuffle=True, random_state=seed)
    folds = np.zeros(len(targets), dtype=int)
    with warnings.catch_warnings():
        # A rare label is absent from some folds, which `fit_learner` supports.
        warnings.filterwarnings("ignore", "The least populated class", UserWarning)
        for fold, (_, indices) in enumerate(splitter.split(targets, targets, groups)):
            folds[indices] = fold
    return np.unique(folds, return_inverse=True)[1]


class _FitPlan:
    """The tasks that one request needs: at most one final fit, and one fit per inner fold."""

    def __init__(self, request: FitRequest) -> None:
        self.request = request
        learner, data = request.learner, request.data
        key = _compute_cache_key(learner, data)
        self.final_tasks: TasksByCacheKey = {}
        if request.convert:
            self.final_tasks[key] = partial(_fit_and_convert, learner, data)
        self.fold_tasks: TasksByCacheKey = {}
        for fold in np.unique(data.folds) if request.out_of_fold else ():
            train_mask = data.folds != fold
            task = partial(_fit_fold, learner, data, train_mask)
            self.fold_tasks[compute_digest(key, "fold", train_mask)] = task

    def build_result(self, outputs: Mapping[str, np.ndarray]) -> FitResult:
        """Assemble the result from the tasks' `outputs`, which are indexed by cache key."""
        data = self.request.data
        records = [outputs[key] for key in self.fold_tasks]
        out_of_fold = np.zeros((len(data.folds) if records else 0, data.label_count), np.float32)
        for fold, record in zip(np.unique(data.folds), records, strict=False):
            out_of_fold[data.folds == fold] = record["probabilities"]
        curves = {
            name: np.mean(losses, axis=0).tolist()
            for name in CURVE_NAMES
            if (losses := [record[name] for record in records if record[name].size])
        }
        classifier = next((OnnxClassifier(outputs[k].tobytes()) for k in self.final_tasks), None)
        return FitResult(out_of_fold, classifier, curves)


def _compute_cache_key(learner: Learner, data: TrainingSet) -> str:
    features: object = data.features
    if learner.reads_sequences:
        features = list(data.features), build_estimator(learner.spec).get_cache_key()
    return compute_digest(
        CACHE_VERSION,
        get_library_versions(CACHE_KEY_LIBRARIES),
        (compute_spec_digest(learner.spec), learner.settings, learner.seed),
        (features, data.targets, data.label_count),
    )


def _fit_and_convert(learner: Learner, data: TrainingSet) -> np.ndarray:
    """Fit on all rows, and return the bytes of the compressed ONNX model."""
    fitted = fit_learner(learner, data.features, data.targets, data.label_count)
    return np.frombuffer(convert_to_onnx(fitted, data.features).compressed_graph, dtype=np.uint8)


def _fit_fold(learner: Learner, data: TrainingSet, train_mask: np.ndarray) -> np.ndarray:
    """Fit on the rows in `train_mask`, and return one record, which is one cache entry.

    Its fields are the other rows' "probabilities" and the loss curves named in `CURVE_NAMES`.
    """
    fitted = fit_learner(
        learner, data.features[train_mask], data.targets[train_mask], data.label_count
    )
    fields = {"probabilities": fitted.predict_proba(data.features[~train_mask])}
    for name, mask in zip(CURVE_NAMES, (train_mask, ~train_mask), strict=True):
        fields[name] = fitted.compute_loss_curve(data.features[mask], data.targets[mask])
    dtype = [(name, array.dtype, array.shape) for name, array in fields.items()]
    return np.array(tuple(fields.values()), dtype=dtype)


def _check_convertible(learner: Learner, data: TrainingSet) -> None:
    """Raise an `InputError` before the long fits if a fit on a few rows cannot be converted."""
    class_names = {path.rpartition(".")[2] for path in find_class_paths(learner.spec)}
    if class_names <= CONVERTIBLE_CLASS_NAMES:
        return
    by_label = [np.flatnonzero(data.targets == label) for label in range(data.label_count)]
    indices = np.concatenate([rows[:TRIAL_ROWS_PER_LABEL] for rows in by_label])
    if len(indices) == len(data.targets):
        return  # the trial would repeat the final fit
    features = data.features[indices]
    try:
        fitted = fit_learner(learner, features, data.targets[indices], data.label_count)
        fitted.predict_proba(features)
    except InputError:
        return  # the learner may need more rows; the full fit reports any other cause
    convert_to_onnx(fitted, features)
