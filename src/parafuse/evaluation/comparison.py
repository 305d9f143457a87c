"""A whole study, from its systems to the contents of `results.json`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from parafuse.channels.config import validate_channels
from parafuse.channels.extraction import get_abstention_notes
from parafuse.channels.predictions import Predictions
from parafuse.channels.specification import NothingToTrainError
from parafuse.errors import ErrorCollector, InputError, format_names, prefix_errors
from parafuse.evaluation import statistics
from parafuse.evaluation.reported_scores import find_reported_row
from parafuse.evaluation.runner import Plan, plan_system, run_system
from parafuse.evaluation.study_config import SHARED_KEYS, System
from parafuse.evaluation.study_data import StudyData, StudyOptions, load_study
from parafuse.evaluation.summary import compute_paired_difference, count_by_speaker, summarize_folds
from parafuse.runtime.devices import using_device
from parafuse.runtime.logging import get_logger
from parafuse.runtime.versions import get_library_versions

logger = get_logger(__name__)

RESULTS_FORMAT = 1
MIN_SPEAKERS_FOR_SIGNIFICANCE = 6  # with five, the permutation test's minimum p is 2/32


@dataclass(frozen=True)
class Comparison:
    """The contents of `results.json`, and each system's predictions by fold and seed."""

    results: dict[str, Any]
    predictions: dict[str, list[Predictions]]  # by system


def compare_systems(
    systems: Sequence[System], options: StudyOptions, reference: str | None = None, jobs: int = -1
) -> Comparison:
    """Validate `systems`, run each on every split, and test it against the system `reference`.

    By default the reference is the study's, or else the first system. `jobs` is the number of
    processes; -1 is one for each core.
    """
    _validate_systems(systems, reference)
    devices = [system.device for system in systems if system.device]
    with using_device(min(devices, default=None)):  # the systems share features
        data = load_study(systems, options, jobs)
    plans, skipped = _plan_systems(systems, data)
    if reference in skipped:
        raise InputError(f"the reference {reference} cannot be trained: {skipped[reference]}")
    for note in [f"Protocol: {data.protocol}.", *data.warnings, *data.notes]:
        logger.info(note)
    predictions = {}
    for number, plan in enumerate(plans, start=1):
        system, first_seed = plan.system, plan.system.data_config.seed
        logger.info(f"System {number} of {len(plans)}: {system.name}")
        with prefix_errors(system.entry.origin), using_device(system.device):
            runs = [run_system(plan, data, first_seed + n, jobs) for n in range(options.seeds)]
        predictions[system.name] = [fold for run in runs for fold in run]
    ran = [plan.system for plan in plans]
    reference = reference or next((s.name for s in ran if s.entry.is_reference), ran[0].name)
    results = _describe_study(ran, options, data) | {
        "reference": reference,
        "systems": _describe_systems(ran, data, predictions, reference),
        "skipped": skipped,
    }
    return Comparison(results, predictions)


def _validate_systems(systems: Sequence[System], reference: str | None) -> None:
    if reference and reference not in (names := [system.name for system in systems]):
        raise InputError(f"the reference {reference} is none of the systems: {format_names(names)}")
    errors = ErrorCollector()
    for system in systems:
        with errors.collect(system.entry.origin):
            validate_channels(system.data_config.channels)
            find_reported_row(system)
    errors.raise_if_any()


def _plan_systems(systems: Sequence[System], data: StudyData) -> tuple[list[Plan], dict[str, str]]:
    """Return the plans of the `systems` that can be trained, and the reason for each other."""
    plans, skipped, errors = [], {}, ErrorCollector()
    for system in systems:
        with errors.collect(system.entry.origin):
            try:
                plans.append(plan_system(system, data))
            except NothingToTrainError as error:
                skipped[system.name] = " ".join([*_get_abstention_notes(system, data), str(error)])
    errors.raise_if_any()
    if not plans:
        raise InputError("\n".join(f"{name}: {reason}" for name, reason in skipped.items()))
    return plans, {name: reason.replace("\n", " ") for name, reason in skipped.items()}


def _get_abstention_notes(system: System, data: StudyData) -> list[str]:
    features, samples = data.features[system.name], data.samples
    return get_abstention_notes(system.data_config.channels, features, samples)


def _describe_study(
    systems: Sequence[System], options: StudyOptions, data: StudyData
) -> dict[str, Any]:
    tested = {sample.id: sample.speaker for split in data.splits for sample in split.test}
    speakers, warnings = len(set(tested.values())), list(data.warnings)
    if speakers < MIN_SPEAKERS_FOR_SIGNIFICANCE:
        warnings.append(
            f"With {speakers} test speakers, intervals are unreliable and no p can be under 0.05."
        )
    settings = asdict(systems[0].data_config)
    for key in ("events", "detector"):
        if len({getattr(system.data_config, key) for system in systems}) > 1:
            settings[key] = "by system"
    return {
        "format": RESULTS_FORMAT,
        "data": {key: settings[key] for key in (*SHARED_KEYS, "events", "detector")},
        "design": asdict(options),
        "protocol": data.protocol,
        "folds": {s.fold: sorted({sample.speaker for sample in s.test}) for s in data.splits},
        "labels": data.labels,
        "test_samples": len(tested),
        "test_speakers": speakers,
        "warnings": warnings,
        "notes": data.notes,
        "versions": get_library_versions(),
    }


def _describe_systems(
    systems: Sequence[System],
    data: StudyData,
    predictions: dict[str, list[Predictions]],
    reference: str,
) -> dict[str, Any]:
    pooled = {name: Predictions.concatenate(folds) for name, folds in predictions.items()}
    counts = {name: count_by_speaker(rows) for name, rows in pooled.items()}
    against = {
        n: compute_paired_difference(c, counts[reference])
        for n, c in counts.items()
        if n != reference
    }
    tested = [test for test in against.values() if test["p"] is not None]
    for test, corrected in zip(
        tested, statistics.apply_holm_correction([t["p"] for t in tested]), strict=True
    ):
        test["p_holm"] = corrected
    described = {}
    for system in systems:
        notes = [note for fold in predictions[system.name] for note in fold.notes]
        described[system.name] = summarize_folds(predictions[system.name]) | {
            "against_reference": against.get(system.name),
            "reported_as": find_reported_row(system, set(pooled[system.name].weights)),
            "notes": list(dict.fromkeys([*_get_abstention_notes(system, data), *notes])),
            "config": system.entry.config,
        }
    return described
