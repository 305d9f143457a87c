"""Augmented copies of training samples, and the feature sets that extract them.

A copy's features are stored beside its original's, under the id that `get_copy_ids` gives. Code
that iterates over samples therefore never reads a copy unless it requests one.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from parafuse.augmentation import Augmentation
from parafuse.augmentation.policy import AUGMENTATION_VERSION
from parafuse.channels.config import DataConfig
from parafuse.config.instantiation import Spec
from parafuse.data.recording import Recording
from parafuse.errors import prefix_errors
from parafuse.features.base import load_extractor
from parafuse.runtime.hashing import compute_digest
from parafuse.runtime.versions import get_library_versions


def get_copy_ids(sample_id: str, config: DataConfig) -> list[str]:
    """Return the id of each augmented copy of `sample_id`; none without `config.augmentation`."""
    count = config.augmented_copies if config.is_augmented else 0
    return [format_copy_id(sample_id, index) for index in range(count)]


def format_copy_id(sample_id: str, copy_index: int) -> str:
    """Return the id of a copy. It has a NUL character, so that it differs from any sample's."""
    return f"{sample_id}\0{copy_index}"


def create_copy_spec(spec: Spec, config: DataConfig, copy_index: int) -> Spec:
    """Return a feature set that applies the feature set `spec` to the copy `copy_index`."""
    cls = BatchedAugmentedFeatures if load_extractor(spec).is_batched else AugmentedFeatures
    arguments = {
        "source": {"spec": spec},
        "augmentation": asdict(Augmentation.from_dict(config.augmentation)),
        "seed": config.seed,
        "copy_index": copy_index,
    }
    return {"class_path": f"{__name__}.{cls.__name__}", "init_args": arguments}


class AugmentedFeatures:
    """A feature set that augments each recording, and then applies another feature set.

    The random draw depends only on `seed`, `copy_index` and the recording's samples, so every
    channel, system and fold gets the same copy.

    Args:
        source: Its `spec` is the other feature set. In a dict, a spec is not instantiated with the
            arguments, and is still part of the cache key.
        augmentation: The fields of `Augmentation`.
        seed: That of the fit.
        copy_index: Distinguishes the copies of one recording.
    """

    def __init__(
        self, source: dict[str, Spec], augmentation: dict[str, Any], seed: int, copy_index: int
    ) -> None:
        self.class_path = source["spec"]["class_path"]
        self.extractor = load_extractor(source["spec"])
        self.augmentation = Augmentation.from_dict(augmentation)
        self.seed, self.copy_index = seed, copy_index

    @property
    def version(self) -> object:
        libraries = get_library_versions(("numpy", "scipy"))
        return [AUGMENTATION_VERSION, libraries, self.extractor.version]

    def __call__(self, recording: Recording) -> np.ndarray | None:
        return self.extract([recording])[0]

    def extract(self, recordings: Sequence[Recording]) -> Sequence[np.ndarray | None]:
        """Return the features of the copy of each of `recordings`."""
        copies = []
        for recording in recordings:
            digest = compute_digest(self.seed, self.copy_index, recording.signal)
            rng = np.random.default_rng(int(digest, 16))
            copies.append(self.augmentation.apply(recording, rng))
        with prefix_errors(self.class_path):
            return self.extractor.many(copies)


class BatchedAugmentedFeatures(AugmentedFeatures):
    """`AugmentedFeatures` for a feature set that takes batches, as a network does."""

    many = AugmentedFeatures.extract
