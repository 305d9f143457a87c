"""Running one system on every split of a study. Each finished fit is cached at once."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
from joblib import effective_n_jobs

from parafuse.channels.extraction import ChannelFeatures
from parafuse.channels.pipeline import FittedPipeline, Partition, fit_pipelines
from parafuse.channels.predictions import Predictions
from parafuse.channels.specification import infer_specification
from parafuse.data.splits import Split
from parafuse.evaluation.study_config import System
from parafuse.evaluation.study_data import StudyData, load_system_features
from parafuse.runtime.cache import encode_json
from parafuse.runtime.hashing import compute_digest
from parafuse.runtime.parallel import get_network_job_count, is_cluster_active, run_cached_tasks

MAX_JOBS_PER_GPU = 6  # each process holds its own CUDA context, of about half a gigabyte


@dataclass(frozen=True)
class Plan:
    """How `system` will be run.

    Attributes:
        network_key: The cache key of its network's settings and code. None if a single learner
            gives the predictions, which needs no torch.
        is_trainable: Whether the network learns anything, and so needs out-of-fold rows.
        is_small: Whether the network is small enough for its folds to run side by side.
        is_on_cpu: Whether the network trains on the CPU.
    """

    system: System
    network_key: str | None = None
    is_trainable: bool = False
    is_small: bool = True
    is_on_cpu: bool = True


def plan_system(system: System, data: StudyData) -> Plan:
    """Validate `system` against each split of `data`, without fitting anything.

    Raises:
        NothingToTrainError: In some split, no channel can be trained.
    """
    channels, features = system.data_config.channels, data.features[system.name]
    specifications = [infer_specification(channels, split.train, features) for split in data.splits]
    learner_counts = {tuple(map(len, item.learners.values())) for item in specifications}
    if system.has_default_model and learner_counts == {(1,)}:
        return Plan(system)
    from parafuse.training.fold_trainer import inspect_network  # importing torch takes seconds

    network = inspect_network(system.network_sections, specifications)
    is_on_cpu = network.device == "cpu"
    return Plan(system, network.cache_key, network.is_trainable, network.is_small, is_on_cpu)


def run_system(plan: Plan, data: StudyData, seed: int, jobs: int) -> list[Predictions]:
    """Return the predictions of `plan.system` on each split of `data`, trained with `seed`."""
    config = replace(plan.system.data_config, seed=seed)
    features = load_system_features(plan.system, data, seed, jobs)
    pipelines = fit_pipelines(config, data.splits, features, jobs, plan.is_trainable)
    tasks, keys = {}, []
    for split, pipeline in zip(data.splits, pipelines, strict=True):
        partitions = _create_partitions(plan, pipeline, split, features)
        keys.append(_compute_cache_key(plan, pipeline, partitions))
        # The learners have been applied, so their graphs need not travel to a worker.
        fold = partial(run_fold, plan, replace(pipeline, channels={}), partitions)
        tasks[keys[-1]] = partial(_serialize_result, fold)
    if plan.network_key:
        results = run_cached_tasks("networks", tasks, "Training networks", _count_jobs(plan, jobs))
    else:
        results = {key: task() for key, task in tasks.items()}
    return [
        _deserialize_result(results[key], pipeline, split, data.labels)
        for key, pipeline, split in zip(keys, pipelines, data.splits, strict=True)
    ]


def run_fold(plan: Plan, pipeline: FittedPipeline, partitions: dict[str, Partition]) -> Predictions:
    """Train the system's network on `partitions`, and predict the one named `predict`."""
    if plan.network_key:
        from parafuse.training.fold_trainer import train_and_predict

        system = plan.system
        return train_and_predict(system.network_sections, pipeline, partitions, system.batch_size)
    samples, labels = partitions["predict"].samples, pipeline.specification.labels
    ((name, by_id),) = partitions["predict"].inputs.items()
    probabilities = np.stack([by_id.get(s.id, np.zeros((1, len(labels)))) for s in samples])
    active = np.array([[sample.id in by_id] for sample in samples])
    arrays = {"fused": probabilities[:, 0], "channels": probabilities, "active": active}
    return Predictions.from_arrays(samples, labels, [name], arrays | {"weights": active * 1.0})


def _count_jobs(plan: Plan, jobs: int) -> int:
    if not (plan.is_small and plan.is_trainable):
        return get_network_job_count()
    if plan.is_on_cpu or is_cluster_active():
        return jobs
    return min(effective_n_jobs(jobs), MAX_JOBS_PER_GPU)


def _create_partitions(
    plan: Plan, pipeline: FittedPipeline, split: Split, features: ChannelFeatures
) -> dict[str, Partition]:
    unlabelled = [replace(sample, emotion="") for sample in split.test]
    partitions = {"predict": Partition(unlabelled, pipeline.transform(unlabelled, features))}
    if plan.is_trainable:
        partitions |= pipeline.create_training_partitions(split.train + split.val, features, [])
    return partitions


def _compute_cache_key(
    plan: Plan, pipeline: FittedPipeline, partitions: dict[str, Partition]
) -> str:
    rows = {
        name: [(s.emotion, [by_id.get(s.id) for by_id in p.inputs.values()]) for s in p.samples]
        for name, p in partitions.items()
    }
    settings = plan.network_key, plan.system.batch_size, pipeline.config.seed
    augmentation = pipeline.config.augmentation_key  # a network may augment `rows` itself
    return compute_digest(settings, asdict(pipeline.specification), rows, *augmentation)


def _serialize_result(run: Callable[[], Predictions]) -> np.ndarray:
    predictions = run()
    arrays = {key: array.tolist() for key, array in predictions.to_arrays().items()}
    return encode_json([arrays, predictions.attention, predictions.search_results])


def _deserialize_result(
    result: np.ndarray, pipeline: FittedPipeline, split: Split, labels: list[str]
) -> Predictions:
    """An emotion in `labels` that the fold's training part lacks gets probability 0."""
    lists, attention, search_results = json.loads(result.tobytes())
    specification = pipeline.specification
    arrays, notes = (
        {key: np.array(values) for key, values in lists.items()},
        specification.get_notes(),
    )
    if missing := [label for label in labels if label not in specification.labels]:
        notes.append(f"Fold {split.fold} has no training sample of {', '.join(missing)}.")
    predictions = Predictions.from_arrays(
        split.test, specification.labels, list(specification.learners), arrays
    )
    return replace(
        predictions.extend_labels(labels),
        attention=attention,
        search_results=pipeline.search_results | search_results,
        notes=notes,
        seed=pipeline.config.seed,
        fold=split.fold,
    )
