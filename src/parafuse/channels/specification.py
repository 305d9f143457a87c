"""The labels and input shapes that a network is built for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from parafuse.channels.config import ChannelConfig
from parafuse.channels.extraction import ChannelFeatures
from parafuse.errors import ConfigError, InputError
from parafuse.features.extraction import FeaturesById
from parafuse.learners.estimators import Learner
from parafuse.samples import Sample, normalize_name


class NothingToTrainError(InputError):
    """No channel of a system can be trained on the corpus."""


@dataclass(frozen=True)
class ModelSpecification:
    """What the training data determines about a network. Each dict is keyed by channel.

    Attributes:
        labels: The emotions, in the order of the class axis.
        learners: For each trained channel, the names along its learner axis; empty if the network
            reads the channel's features.
        untrained: For each other channel, why it cannot be trained.
        widths: The number of features.
        framewise: The channels of which the network reads (frame, feature) arrays.
    """

    labels: list[str]
    learners: dict[str, list[str]]
    untrained: dict[str, str]
    widths: dict[str, int] = field(default_factory=dict)
    framewise: list[str] = field(default_factory=list)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> ModelSpecification:
        """Construct from the result of `dataclasses.asdict`."""
        return cls(**values)

    def get_input_shape(self, channel: str) -> tuple[int, int]:
        """Return the minimum (step, feature) shape of one sample's input for `channel`."""
        learner_count = len(self.learners[channel])
        return (learner_count, len(self.labels)) if learner_count else (1, self.widths[channel])

    def get_notes(self) -> list[str]:
        """Return a note for each untrained channel."""
        return [
            f"The {name} channel is not trained, and always abstains: {reason}."
            for name, reason in self.untrained.items()
        ]


def infer_specification(
    channels: Mapping[str, ChannelConfig], train: Sequence[Sample], features: ChannelFeatures
) -> ModelSpecification:
    """Derive the specification of `channels` from the `features` of the `train` samples alone.

    Raises:
        NothingToTrainError: No channel can be trained.
    """
    reasons = {name: _get_untrainable_reason(train, features[name]) for name in channels}
    trained = {name: channel for name, channel in channels.items() if not reasons[name]}
    examples = {n: next(features[n][s.id] for s in train if s.id in features[n]) for n in trained}
    specification = ModelSpecification(
        labels=sorted({sample.emotion for sample in train}, key=normalize_name),
        learners={
            n: ["meta"] if "meta" in c else [*c.get("learners", ())] for n, c in trained.items()
        },
        untrained={name: reason for name, reason in reasons.items() if reason},
        widths={name: example.shape[-1] for name, example in examples.items()},
        framewise=[
            n for n, e in examples.items() if e.ndim == 2 and not trained[n].get("learners")
        ],
    )
    if not trained:
        lines = [*specification.get_notes(), "No channel is left to train."]
        raise NothingToTrainError("\n".join(lines))
    for name, channel in trained.items():
        has_frames = examples[name].ndim == 2
        for key, spec in channel.get("learners", {}).items():
            if Learner(key, spec).reads_sequences != has_frames:
                expected, given = ("vectors", "frames") if has_frames else ("frames", "vectors")
                raise ConfigError(
                    f"data.channels.{name}: learners read {expected}, and these are {given}"
                )
    return specification


def _get_untrainable_reason(train: Sequence[Sample], features: FeaturesById) -> str:
    active = [sample for sample in train if sample.id in features]
    emotion_counts = Counter(sample.emotion for sample in active)
    if not active:
        return "no training sample has its features"
    if len(emotion_counts) < 2:
        return "the training samples that have its features are all of one emotion"
    if max(emotion_counts.values()) < 2:
        return "no two training samples that have its features share an emotion"
    if len({sample.get_group() for sample in active}) < 2:
        return "the training samples that have its features are all by one speaker"
    if all(np.array_equal(features[sample.id], features[active[0].id]) for sample in active):
        return "its features are the same for every training sample"
    return ""
