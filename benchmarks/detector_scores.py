"""A detector's event F1 on an annotated corpus, and its false positives on plain speech."""

import argparse
from collections import Counter

from parafuse import Detector
from parafuse.corpora.registry import read_corpus
from parafuse.data.recording import load_recording
from parafuse.detection.metrics import compute_event_scores
from parafuse.errors import ErrorCollector


def iterate_detections(detector, source):
    samples = read_corpus(source, errors := ErrorCollector()).samples
    errors.raise_if_any()
    for sample in samples:
        recording = load_recording(sample)
        yield sample, recording, detector.detect_blocks([recording.signal]).events


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotated")
    parser.add_argument("plain")
    parser.add_argument("--detector")
    options = parser.parse_args()
    detector = Detector.load(options.detector)
    pairs = (
        (r.events, detected) for _, r, detected in iterate_detections(detector, options.annotated)
    )
    for name, score in compute_event_scores(pairs).items():
        print(f"{name}: {score:.3f}")
    false_positives, minutes = Counter(), Counter()
    for sample, recording, detected in iterate_detections(detector, options.plain):
        false_positives[sample.emotion] += len(detected)
        minutes[sample.emotion] += recording.duration / 60
    print(f"false events a minute: {false_positives.total() / minutes.total():.2f}")
    for emotion in sorted(minutes):
        print(f"  in {emotion}: {false_positives[emotion] / minutes[emotion]:.2f}")


if __name__ == "__main__":
    main()
