"""Events from the detector for a corpus's samples, as a replacement for annotations."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from parafuse.data.fingerprints import Fingerprint
from parafuse.data.recording import Recording, get_decoding_cache_key
from parafuse.detection.detector import Detector, get_detector_cache_key
from parafuse.detection.detector_file import DetectorFile
from parafuse.features.extraction import run_batched
from parafuse.runtime import cache
from parafuse.runtime.hashing import compute_digest
from parafuse.samples import Event, Sample

CACHE_SECTION = "events"


def attach_detected_events(
    samples: Sequence[Sample],
    fingerprints: Mapping[str, Fingerprint],
    detector_file: DetectorFile,
    jobs: int,
) -> tuple[list[Sample], dict[str, Fingerprint]]:
    """Return `samples` with `detected` events, and `fingerprints` whose `content` covers these.

    The detector runs on a sample's concatenated clips, since clip boundaries would reveal the
    annotated events. `jobs` is the maximum number of threads.
    """
    kinds = detector_file.settings["kinds"]
    prefix = compute_digest(get_detector_cache_key(detector_file), get_decoding_cache_key())
    keys = {s.id: compute_digest(prefix, fingerprints[s.id].content) for s in samples}
    entries = {
        sample_id: entry
        for sample_id, key in keys.items()
        if (entry := cache.load_entry(CACHE_SECTION, key)) is not None
    }
    missing = [sample for sample in samples if sample.id not in entries]
    detect = partial(_detect_events, detector_file.content)
    for sample, entry in run_batched(detect, "Detecting events", missing, fingerprints, jobs):
        cache.store_entry(CACHE_SECTION, keys[sample.id], entry)
        entries[sample.id] = entry
    updated_samples, updated_fingerprints = [], {}
    for sample in samples:
        spans, fingerprint = json.loads(entries[sample.id].tobytes()), fingerprints[sample.id]
        events = tuple(Event(*span) for span in spans)
        updated_samples.append(replace(sample, detected=events, kinds=tuple(kinds)))
        content = compute_digest(fingerprint.content, kinds, spans)
        updated_fingerprints[sample.id] = replace(fingerprint, content=content)
    return updated_samples, updated_fingerprints


def get_detector_notes(
    samples: Sequence[Sample],
    fingerprints: Mapping[str, Fingerprint],
    detector_file: DetectorFile | None,
) -> list[str]:
    """Return the notes for scores on `samples`: the detector, and its overlap with `samples`."""
    if detector_file is None:
        return []
    digest = detector_file.digest[:12]
    notes = [f"Events are detected, by the detector {digest}; annotations are not used."]
    overlap_count = sum(
        any(detector_file.was_trained_on(audio) for _, audio in fingerprints[sample.id].clips)
        for sample in samples
    )
    if overlap_count:
        notes.append(
            f"The detector was trained or tuned on {overlap_count} of these {len(samples)} "
            "samples, so its error rate is lower than on new audio. Do not report these scores."
        )
    return notes


def _detect_events(file_content: bytes, recordings: list[Recording]) -> list[np.ndarray]:
    """Return a cache entry for each recording: its (start, end, kind) triples as JSON."""
    detector = _load_detector(file_content)
    results = (detector.detect_blocks([recording.signal]).events for recording in recordings)
    return [cache.encode_json([(e.start, e.end, e.kind) for e in events]) for events in results]


@lru_cache(1)
def _load_detector(file_content: bytes) -> Detector:
    return Detector.from_file(DetectorFile(file_content))
