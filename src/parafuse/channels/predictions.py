"""A system's predictions for a set of samples, with their scores and their table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from parafuse.channels.config import FUSED
from parafuse.metrics import compute_confusion_matrix, compute_scores
from parafuse.samples import Sample, normalize_name

MIN_PROBABILITY = 1e-7  # bounds the reported loss of a learner that outputs exact zeros
DECIMALS = 7

Column = list[str] | list[float]


@dataclass(frozen=True)
class Predictions:
    """The outputs for `samples`. Dicts are keyed by channel, and by `FUSED` for the system.

    Attributes:
        labels: The emotions along the class axis.
        probabilities: (sample, class) arrays, which are zero where inactive.
        active: (sample,) masks, which are false where the channel or the system abstains.
        weights: Each channel's (sample,) weights in the fusion.
        attention: The weight of each learner, by channel.
        search_results: The settings that grid searches chose, by the learner's config key.
        notes: Reported with the scores.
        seed: Of the training run, in a study.
        fold: The name of the split, in a study.
    """

    samples: Sequence[Sample]
    labels: list[str]
    probabilities: dict[str, np.ndarray]
    active: dict[str, np.ndarray]
    weights: dict[str, np.ndarray]
    attention: dict[str, dict[str, float]] = field(default_factory=dict)
    search_results: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seed: int = 0
    fold: str = ""

    @classmethod
    def from_arrays(
        cls,
        samples: Sequence[Sample],
        labels: list[str],
        channel_names: Sequence[str],
        arrays: Mapping[str, np.ndarray],
    ) -> Predictions:
        """Construct from the result of `to_arrays`, or from a network's outputs in that form."""

        def split_channels(key: str) -> dict[str, np.ndarray]:
            return dict(zip(channel_names, arrays[key].swapaxes(0, 1), strict=True))

        probabilities = split_channels("channels") | {FUSED: arrays["fused"]}
        active = split_channels("active") | {FUSED: np.asarray(arrays["active"].any(axis=1))}
        return cls(samples, labels, probabilities, active, split_channels("weights"))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return `fused` probabilities, and `channels`, `active` and `weights` by channel axis."""
        fields = {"channels": self.probabilities, "active": self.active, "weights": self.weights}
        return {"fused": self.probabilities[FUSED]} | {
            key: np.stack([values[name] for name in self.weights], axis=1)
            for key, values in fields.items()
        }

    @classmethod
    def concatenate(cls, parts: Sequence[Predictions]) -> Predictions:
        """Join `parts` with equal labels. A channel abstains throughout a part that lacks it."""

        def join(by_part: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
            names = dict.fromkeys(name for values in by_part for name in values)
            zeros = [np.zeros_like(next(iter(values.values()))) for values in by_part]
            pairs = list(zip(by_part, zeros, strict=True))
            return {name: np.concatenate([v.get(name, z) for v, z in pairs]) for name in names}

        return cls(
            [sample for part in parts for sample in part.samples],
            parts[0].labels,
            join([part.probabilities for part in parts]),
            join([part.active for part in parts]),
            join([part.weights for part in parts]),
        )

    def extend_labels(self, labels: list[str]) -> Predictions:
        """Return the predictions over the superset `labels`, with zeros for the added classes."""
        projection = np.eye(len(labels))[[labels.index(label) for label in self.labels]]
        probabilities = {name: values @ projection for name, values in self.probabilities.items()}
        return replace(self, labels=labels, probabilities=probabilities)

    @cached_property
    def classes(self) -> list[str]:
        """`labels`, followed by the samples' emotions that the model does not have."""
        return list_classes(self.samples, self.labels)

    @cached_property
    def targets(self) -> np.ndarray:
        """The index in `classes` of each sample's emotion."""
        return encode_emotions(self.samples, self.classes)

    def get_predicted(self, name: str = FUSED) -> np.ndarray:
        """Return each sample's most probable class, or `len(classes)` where `name` abstains."""
        predicted: np.ndarray = self.probabilities[name].argmax(axis=1)
        predicted[~self.active[name]] = len(self.classes)
        return predicted

    def get_scored_mask(self, name: str = FUSED) -> np.ndarray:
        """Return the samples on which `name` is scored: a channel's active ones, or all."""
        mask: np.ndarray = self.active[name] | (name == FUSED)
        return mask

    def compute_confusion(self, name: str = FUSED) -> np.ndarray:
        """Return (true, predicted) counts over `classes` and a last class for abstention."""
        mask, size = self.get_scored_mask(name), len(self.classes) + 1
        return compute_confusion_matrix(self.targets[mask], self.get_predicted(name)[mask], size)

    def scores(self) -> dict[str, dict[str, float]]:
        """Return the loss and the metrics of each channel that is ever active, and of `FUSED`."""
        names = [name for name in self.probabilities if self.get_scored_mask(name).any()]
        return {name: self._compute_scores(name) for name in names}

    def to_columns(self, with_channels: bool) -> dict[str, Column]:
        """Return the columns of a predictions file, by heading."""
        columns: dict[str, Column] = {
            "id": [sample.id for sample in self.samples],
            "speaker": [sample.speaker for sample in self.samples],
            "emotion": [self.classes[target] for target in self.targets],
        }
        for name in [FUSED, *(self.weights if with_channels else ())]:
            prefix = "" if name == FUSED else f"{name}_"
            if name != FUSED:
                columns[f"{prefix}weight"] = _round_values(self.weights[name])
            class_names = [*self.classes, ""]
            columns[f"{prefix}predicted"] = [class_names[i] for i in self.get_predicted(name)]
            for label, values in zip(self.labels, self.probabilities[name].T, strict=True):
                columns[f"{prefix}p_{label}"] = _round_values(values)
        return columns

    def _compute_scores(self, name: str) -> dict[str, float]:
        mask = self.active[name] & (self.targets < len(self.labels))
        losses = -np.log(self.probabilities[name][mask, self.targets[mask]] + MIN_PROBABILITY)
        metrics = compute_scores(self.compute_confusion(name), True)
        loss = losses.sum() / max(len(losses), 1)
        return {key: float(value) for key, value in {"loss": loss, **metrics}.items()}


def list_classes(samples: Sequence[Sample], labels: Sequence[str]) -> list[str]:
    """Return `labels`, followed by the other emotions of `samples`."""
    classes = {normalize_name(label): label for label in labels}
    for sample in samples:
        classes.setdefault(normalize_name(sample.emotion), sample.emotion)
    return list(classes.values())


def encode_emotions(samples: Sequence[Sample], classes: Sequence[str]) -> np.ndarray:
    """Return the index in `classes` of the emotion of each of `samples`, in any spelling."""
    index_by_key = {normalize_name(name): index for index, name in enumerate(classes)}
    return np.array([index_by_key[normalize_name(s.emotion)] for s in samples], dtype=np.int64)


def _round_values(values: np.ndarray) -> list[float]:
    return [round(value, DECIMALS) for value in values.tolist()]


def format_prediction_rows(
    predictions: Mapping[str, Sequence[Predictions]], labels: list[str]
) -> Iterator[Sequence[str | float]]:
    """Yield the header and the rows of a study's `predictions`, which are by system name."""
    header = ["system", "seed", "fold", "id", "speaker", "emotion", "predicted"]
    yield [*header, *(f"p_{label}" for label in labels)]
    for system, folds in predictions.items():
        for fold in folds:
            for row in zip(*fold.to_columns(with_channels=False).values(), strict=True):
                yield [system, fold.seed, fold.fold, *row]
