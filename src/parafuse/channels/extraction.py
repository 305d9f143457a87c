"""The features of each channel, and the samples on which a channel abstains."""

from collections.abc import Mapping, Sequence

from parafuse.channels.channel import concatenate_features
from parafuse.channels.config import WAVEFORM_FEATURE_SET, ChannelConfig, DataConfig
from parafuse.channels.copies import create_copy_spec, format_copy_id
from parafuse.data.fingerprints import Fingerprint
from parafuse.detection.detector_file import DetectorFile
from parafuse.errors import InputError, format_option, prefix_errors
from parafuse.features.base import get_abstention_reason, load_extractor
from parafuse.features.detected_events import attach_detected_events
from parafuse.features.extraction import FeaturesById, extract_features
from parafuse.runtime.hashing import compute_digest
from parafuse.samples import Sample

ChannelFeatures = dict[str, FeaturesById]  # by channel name


def extract_channel_features(
    channels: Mapping[str, ChannelConfig],
    samples: Sequence[Sample],
    fingerprints: Mapping[str, Fingerprint],
    jobs: int,
    detector: DetectorFile | None = None,
) -> ChannelFeatures:
    """Extract and concatenate the feature sets of each of `channels`, in `jobs` processes.

    A channel has no entry for a sample on which any of its feature sets abstains. With `detector`,
    its events replace the annotations of `samples`.
    """
    if detector:
        samples, fingerprints = attach_detected_events(samples, fingerprints, detector, jobs)
    specs = {compute_digest(s): s for channel in channels.values() for s in channel["features"]}
    extracted = extract_features(samples, fingerprints, list(specs.values()), jobs)
    by_spec = dict(zip(specs, extracted, strict=True))
    keys = {name: tuple(map(compute_digest, c["features"])) for name, c in channels.items()}
    concatenated = {}  # channels with equal feature sets share their arrays
    for name, key in keys.items():
        if key not in concatenated:
            with prefix_errors(f"data.channels.{name}.features"):
                concatenated[key] = _concatenate_by_id([by_spec[digest] for digest in key])
    return {name: concatenated[key] for name, key in keys.items()}


def add_copy_features(
    features: ChannelFeatures,
    config: DataConfig,
    samples: Sequence[Sample],
    fingerprints: Mapping[str, Fingerprint],
    jobs: int,
    detector: DetectorFile | None = None,
) -> ChannelFeatures:
    """Return `features` with those of the augmented copies of the training `samples`.

    A copy has its original's events, also with `detector`. A channel of waveforms gets no copies,
    because its network augments them anew in each epoch.
    """
    channels = {
        name: channel
        for name, channel in config.channels.items()
        if all(spec["class_path"] != WAVEFORM_FEATURE_SET for spec in channel["features"])
    }
    if not (config.is_augmented and channels):
        return features
    merged = {name: dict(by_id) for name, by_id in features.items()}
    for index in range(config.augmented_copies):  # in turn, since each loads its own encoder
        copy_channels = {
            name: ChannelConfig(
                features=[create_copy_spec(s, config, index) for s in c["features"]]
            )
            for name, c in channels.items()
        }
        copies = extract_channel_features(copy_channels, samples, fingerprints, jobs, detector)
        for name, by_id in copies.items():
            active_ids = (key for key in by_id if key in features[name])
            merged[name] |= {format_copy_id(key, index): by_id[key] for key in active_ids}
    return merged


def get_abstention_notes(
    channels: Mapping[str, ChannelConfig], features: ChannelFeatures, samples: Sequence[Sample]
) -> list[str]:
    """Return a note for each channel that has no `features` for some of `samples`."""
    notes = []
    for name, by_id in features.items():
        if count := sum(sample.id not in by_id for sample in samples):
            reason = get_abstention_reason(map(load_extractor, channels[name]["features"]))
            notes.append(
                f"The {name} channel abstains on {count} of {len(samples)} samples: {reason}."
            )
    if not all(features.values()) and not any(s.clips[0].annotated for s in samples):
        option = format_option("data.events", "detected")
        notes.append(f"No sample is annotated. To have the events detected, train with {option}.")
    return notes


def get_pretrained_digests(channels: Mapping[str, ChannelConfig]) -> dict[str, str]:
    """Return the digests of pretrained weights and encoder configurations, by config key."""
    digests: dict[str, str | None] = {}
    for name, channel in channels.items():
        for index, extractor in enumerate(map(load_extractor, channel["features"])):
            key = f"data.channels.{name}.features[{index}]"
            digests |= {key: extractor.weights, f"{key} (configuration)": extractor.config_digest}
    return {key: digest for key, digest in digests.items() if digest}


def _concatenate_by_id(parts: list[FeaturesById]) -> FeaturesById:
    sample_ids = [key for key in parts[0] if all(key in part for part in parts)]
    features = {key: concatenate_features([part[key] for part in parts]) for key in sample_ids}
    if len({(values.ndim, values.shape[-1]) for values in features.values()}) > 1:
        raise InputError("the number of features differs by sample")
    return features
