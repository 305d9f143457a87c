"""Fitting the base learners of channels, and then their scikit-learn meta learners."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from parafuse.channels.channel import Channel, stack_features
from parafuse.channels.config import DataConfig
from parafuse.channels.copies import get_copy_ids
from parafuse.config.instantiation import Spec
from parafuse.features.extraction import FeaturesById
from parafuse.learners.cross_validation import (
    FitRequest,
    FitResult,
    TrainingSet,
    assign_inner_folds,
    fit_learners,
)
from parafuse.learners.estimators import Learner
from parafuse.learners.onnx_classifier import flatten_probabilities
from parafuse.learners.search import run_grid_search
from parafuse.metrics import compute_confusion_matrix, compute_scores
from parafuse.samples import Sample

Fits = dict[str, tuple[FitRequest, FitResult]]  # by the learner's key within its channel


@dataclass(frozen=True)
class StackingTask:
    """The channel `name` of `config`, to be fitted on `samples`, all of which have `features`.

    `out_of_fold` requests the out-of-fold probabilities of `samples`, which only a trainable
    network needs. The base learners also train on the copies of `samples` that `features` has.
    """

    name: str
    config: DataConfig
    labels: list[str]
    samples: Sequence[Sample]
    features: FeaturesById
    out_of_fold: bool


@dataclass(frozen=True)
class FittedChannel(Channel):
    """A channel with the by-products of fitting it.

    Attributes:
        out_of_fold: The (learner, class) probabilities of each training sample, by id.
        search_results: The settings that a grid search chose, by the learner's config key.
        diagnostics: By learner name, its out-of-fold `scores` and its `curves` by boosting round.
    """

    out_of_fold: FeaturesById = field(default_factory=dict)
    search_results: dict[str, Spec] = field(default_factory=dict)
    diagnostics: dict[str, dict[str, Any]] = field(default_factory=dict)


def fit_channels(tasks: Sequence[StackingTask], jobs: int) -> list[FittedChannel]:
    """Fit the learners of all `tasks` in one pool of `jobs` processes, then their meta learners."""
    base_fits = _fit_stage([_create_base_requests(task) for task in tasks], jobs, tasks)
    pairs = zip(tasks, base_fits, strict=True)
    meta_fits = _fit_stage([_create_meta_requests(*pair) for pair in pairs], jobs)
    return [_assemble_channel(*parts) for parts in zip(tasks, base_fits, meta_fits, strict=True)]


def encode_targets_and_folds(
    samples: Sequence[Sample], labels: list[str], config: DataConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Return the index in `labels` and the inner fold of each of `samples`."""
    targets = np.array([labels.index(sample.emotion) for sample in samples])
    groups = np.array([sample.get_group() for sample in samples])
    return targets, assign_inner_folds(targets, groups, config.inner_folds, config.seed)


def _fit_stage(
    groups: list[dict[str, FitRequest]], jobs: int, tasks: Sequence[StackingTask] = ()
) -> list[Fits]:
    """Search and fit the requests in `groups`; with `tasks`, one for each, fit on copies too.

    Grid searches, and the returned requests and out-of-fold rows, have only the original rows.
    """
    requests = run_grid_search([request for group in groups for request in group.values()], jobs)
    datasets: list[TrainingSet] = []
    for index, group in enumerate(groups):
        for request in list(group.values())[:1]:  # a group's requests share their rows
            data = _append_copies(request.data, tasks[index]) if tasks else request.data
            datasets += [data] * len(group)
    extended = [replace(r, data=data) for r, data in zip(requests, datasets, strict=True)]
    fits = (
        (request, replace(result, out_of_fold=result.out_of_fold[: len(request.data.targets)]))
        for request, result in zip(requests, fit_learners(extended, jobs), strict=True)
    )
    return [{key: next(fits) for key in group} for group in groups]


def _append_copies(data: TrainingSet, task: StackingTask) -> TrainingSet:
    """Append the copies of the rows of `data`, each with its original's target and inner fold."""
    copies = [
        (row, task.features[key])
        for row, sample in enumerate(task.samples)
        for key in get_copy_ids(sample.id, task.config)
        if key in task.features
    ]
    if not copies:
        return data
    rows = [*range(len(task.samples)), *(row for row, _ in copies)]
    features = stack_features([*data.features, *(values for _, values in copies)])
    return replace(data, features=features, targets=data.targets[rows], folds=data.folds[rows])


def _create_base_requests(task: StackingTask) -> dict[str, FitRequest]:
    channel = task.config.channels[task.name]
    features = stack_features([task.features[sample.id] for sample in task.samples])
    targets, folds = encode_targets_and_folds(task.samples, task.labels, task.config)
    data = TrainingSet(features, targets, folds, len(task.labels))
    out_of_fold = task.out_of_fold or "meta" in channel
    return {
        name: _create_request(task, f"learners.{name}", spec, data, out_of_fold)
        for name, spec in channel["learners"].items()
    }


def _create_meta_requests(task: StackingTask, base_fits: Fits) -> dict[str, FitRequest]:
    if (spec := task.config.channels[task.name].get("meta")) is None:
        return {}
    request, _ = next(iter(base_fits.values()))
    data = replace(request.data, features=flatten_probabilities(_stack_out_of_fold(base_fits)))
    return {"meta": _create_request(task, "meta", spec, data, task.out_of_fold)}


def _create_request(
    task: StackingTask, key: str, spec: Spec, data: TrainingSet, out_of_fold: bool
) -> FitRequest:
    learner = Learner.from_spec(f"data.channels.{task.name}.{key}", spec, task.config.seed)
    if learner.reads_sequences and task.config.is_augmented:  # it augments in each epoch
        arguments = {"augmentation": task.config.augmentation} | (spec.get("init_args") or {})
        learner = replace(learner, spec=learner.spec | {"init_args": arguments})
    return FitRequest(learner, data, out_of_fold=out_of_fold, convert=True)


def _assemble_channel(task: StackingTask, base_fits: Fits, meta_fits: Fits) -> FittedChannel:
    fits = [*base_fits.items(), *meta_fits.items()]
    sample_ids = [sample.id for sample in task.samples if task.out_of_fold]
    return FittedChannel(
        learners=[result.classifier for _, result in base_fits.values() if result.classifier],
        meta=next((result.classifier for _, result in meta_fits.values()), None),
        out_of_fold=dict(zip(sample_ids, _stack_out_of_fold(meta_fits or base_fits), strict=True)),
        search_results={
            r.learner.name: r.learner.settings for _, (r, _) in fits if r.learner.settings
        },
        diagnostics={name: _compute_diagnostics(*fit) for name, fit in fits if task.out_of_fold},
    )


def _stack_out_of_fold(fits: Fits) -> np.ndarray:
    return np.stack([result.out_of_fold for _, result in fits.values()], axis=1)


def _compute_diagnostics(request: FitRequest, result: FitResult) -> dict[str, Any]:
    predicted, data = result.out_of_fold.argmax(axis=1), request.data
    scores = compute_scores(compute_confusion_matrix(data.targets, predicted, data.label_count))
    return {"scores": {k: float(value) for k, value in scores.items()}, "curves": result.curves}
