"""The features of many samples: loaded from the cache, or computed in parallel and stored."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from parafuse.config.instantiation import Spec, compute_spec_digest, is_importable_by_workers
from parafuse.data.fingerprints import Fingerprint
from parafuse.data.recording import (
    Recording,
    create_cached_reader,
    format_location,
    get_decoding_cache_key,
    group_by_file,
    load_recording,
)
from parafuse.errors import ErrorCollector, InputError
from parafuse.features.base import FeatureExtractor, convert_to_feature_array, load_extractor
from parafuse.runtime import cache
from parafuse.runtime.hashing import compute_digest
from parafuse.runtime.parallel import get_network_job_count, run_tasks
from parafuse.samples import Sample

CACHE_SECTION = "features"
CHUNK_SECONDS = 300  # limits the audio in memory, and the work that a killed run loses

# (feature,) or (frame, feature) arrays by sample id, without the samples that have no features.
FeaturesById = dict[str, np.ndarray]
BatchFunction = Callable[[list[Recording]], Sequence[Any]]


@dataclass
class _ExtractorHandle:
    """An extractor that is pickled as its spec, since its weights would be sent with each task."""

    spec: Spec
    digest: str
    extractor: FeatureExtractor | None = field(repr=False)

    @classmethod
    def from_spec(cls, spec: Spec) -> _ExtractorHandle:
        extractor = load_extractor(spec)
        return cls(spec, compute_digest(compute_spec_digest(spec), extractor.version), extractor)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spec, self.digest, None)

    def get_extractor(self) -> FeatureExtractor:
        return self.extractor or _load_worker_extractor(json.dumps(self.spec), self.digest)

    def __call__(self, recordings: list[Recording]) -> Sequence[Any]:
        return self.get_extractor().many(recordings)


# A sample, and the extractors to run on it by the cache key of their result.
_Request = tuple[Sample, dict[str, _ExtractorHandle]]


def extract_features(
    samples: Sequence[Sample],
    fingerprints: Mapping[str, Fingerprint],
    specs: Sequence[Spec],
    jobs: int = -1,
) -> list[FeaturesById]:
    """Return the features of `samples` for each of `specs`. Only cache misses are decoded.

    Args:
        samples: Those to extract.
        fingerprints: By sample id.
        specs: The feature sets.
        jobs: The number of processes, or of a network's threads; -1 is one for each core.

    Raises:
        InputError: With a line for each sample that cannot be used.
    """
    handles = [_ExtractorHandle.from_spec(spec) for spec in specs]
    keys_by_spec = [_compute_cache_keys(handle, samples, fingerprints) for handle in handles]
    arrays = {
        key: array
        for keys in keys_by_spec
        for key in keys.values()
        if (array := cache.load_entry(CACHE_SECTION, key)) is not None
    }
    errors = ErrorCollector()
    for key, array in _compute_missing(
        samples, fingerprints, handles, keys_by_spec, set(arrays), errors, jobs
    ):
        cache.store_entry(CACHE_SECTION, key, array)
        arrays[key] = array
    errors.raise_if_any()
    return [
        {sample_id: arrays[key] for sample_id, key in keys.items() if arrays[key].size}
        for keys in keys_by_spec
    ]


def run_batched(
    function: BatchFunction,
    description: str,
    samples: Sequence[Sample],
    fingerprints: Mapping[str, Fingerprint],
    jobs: int,
    is_local: bool = False,
) -> Iterator[tuple[Sample, Any]]:
    """Run a network on chunks of `samples`, and yield each sample with its result.

    Args:
        function: Maps a chunk's recordings to their results.
        description: The label of the progress bar.
        samples: Those to process.
        fingerprints: By sample id; they provide the durations.
        jobs: The maximum number of threads; -1 is no limit.
        is_local: Run in this process even if a cluster is active.
    """
    chunks = _split_into_chunks(samples, fingerprints)
    tasks = {i: partial(_run_chunk, function, chunk, jobs) for i, chunk in enumerate(chunks)}
    for index, results in run_tasks(tasks, description, 1 if is_local else get_network_job_count()):
        yield from zip(chunks[index], results, strict=True)


def _compute_cache_keys(
    handle: _ExtractorHandle, samples: Sequence[Sample], fingerprints: Mapping[str, Fingerprint]
) -> dict[str, str]:
    prefix = compute_digest(handle.digest, get_decoding_cache_key())
    return {s.id: compute_digest(prefix, fingerprints[s.id].content) for s in samples}


def _compute_missing(
    samples: Sequence[Sample],
    fingerprints: Mapping[str, Fingerprint],
    handles: list[_ExtractorHandle],
    keys_by_spec: list[dict[str, str]],
    cached_keys: set[str],
    errors: ErrorCollector,
    jobs: int,
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each missing cache key with its features. Unbatched extractors share the decoding."""
    unbatched: dict[int, dict[str, dict[str, _ExtractorHandle]]] = {}  # by job count and sample id
    for handle, keys in zip(handles, keys_by_spec, strict=True):
        missing = [sample for sample in samples if keys[sample.id] not in cached_keys]
        is_local = not is_importable_by_workers(handle.spec)
        if not handle.get_extractor().is_batched:
            pending = unbatched.setdefault(1 if is_local else jobs, defaultdict(dict))
            for sample in missing:
                pending[sample.id][keys[sample.id]] = handle
            continue
        label = f"Running {handle.spec['class_path'].rpartition('.')[2]}"
        for sample, values in run_batched(handle, label, missing, fingerprints, jobs, is_local):
            with errors.collect(_format_error_location(sample, handle)):
                yield keys[sample.id], convert_to_feature_array(values)
    for job_count, pending in unbatched.items():
        groups = group_by_file(sample for sample in samples if sample.id in pending).values()
        yield from _run_by_file(
            [[(s, pending[s.id]) for s in g] for g in groups], errors, job_count
        )


def _run_by_file(
    groups: list[list[_Request]], errors: ErrorCollector, jobs: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Run one task for each of `groups`, and add the errors in the order of `groups`."""
    tasks = {index: partial(_extract_file, group) for index, group in enumerate(groups)}
    messages_by_task = {}
    for index, (arrays, messages) in run_tasks(tasks, "Extracting features", jobs):
        messages_by_task[index] = messages
        yield from arrays.items()
    errors.messages += [message for index in tasks for message in messages_by_task[index]]


def _extract_file(requests: list[_Request]) -> tuple[dict[str, np.ndarray], list[str]]:
    """Return the features by cache key, and the error messages."""
    read_audio = create_cached_reader()
    arrays, errors = {}, ErrorCollector()
    for sample, handles in requests:
        try:
            recording = load_recording(sample, read_audio)
        except InputError as error:
            errors.messages.append(str(error))
            continue
        for key, handle in handles.items():
            extractor = handle.get_extractor()
            with errors.collect(_format_error_location(sample, handle)):
                arrays[key] = convert_to_feature_array(extractor.many([recording])[0])
    return arrays, errors.messages


@lru_cache(8)
def _load_worker_extractor(spec_json: str, expected_digest: str) -> FeatureExtractor:
    handle = _ExtractorHandle.from_spec(json.loads(spec_json))
    if handle.digest != expected_digest:
        raise InputError(
            f"a worker has other weights or code for {handle.spec['class_path']} than the main "
            "process; restart the workers with the same files and library versions"
        )
    return handle.get_extractor()


def _run_chunk(function: BatchFunction, chunk: list[Sample], jobs: int) -> Sequence[Any]:
    read_audio = create_cached_reader()
    with threadpool_limits(jobs if jobs > 0 else None):
        return function([load_recording(sample, read_audio) for sample in chunk])


def _split_into_chunks(
    samples: Sequence[Sample], fingerprints: Mapping[str, Fingerprint]
) -> list[list[Sample]]:
    """Group samples of similar duration, and keep those of one file adjacent."""
    groups = sorted(group_by_file(samples).values(), key=lambda g: fingerprints[g[0].id].duration)
    chunks: list[list[Sample]] = []
    chunk_seconds = float(CHUNK_SECONDS)
    for sample in (sample for group in groups for sample in group):
        if chunk_seconds >= CHUNK_SECONDS:
            chunks.append([])
            chunk_seconds = 0
        chunks[-1].append(sample)
        chunk_seconds += fingerprints[sample.id].duration
    return chunks


def _format_error_location(sample: Sample, handle: _ExtractorHandle) -> str:
    return f"{format_location(sample.clips[0])}: {handle.spec['class_path']}"
