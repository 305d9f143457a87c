"""The classification loss."""

from torch import Tensor

MIN_TOTAL_WEIGHT = 1e-7


def compute_masked_cross_entropy(
    logits: Tensor,
    targets: Tensor,
    active: Tensor,
    class_weights: Tensor | None = None,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return the weighted mean cross-entropy over the `active` rows whose target is a class.

    Args:
        logits: (batch, class).
        targets: (batch,) class indices. Rows with an index beyond the classes are ignored.
        active: (batch,) mask of the rows to include.
        class_weights: (class,) weight of a row, by its target; by default 1.
        label_smoothing: The fraction of each target that is spread over all classes.
    """
    class_count = logits.shape[1]
    known_targets, log_probabilities = targets.clamp(max=class_count - 1), logits.log_softmax(dim=1)
    losses = -(1 - label_smoothing) * log_probabilities.gather(1, known_targets[:, None])[:, 0]
    losses = losses - label_smoothing * log_probabilities.mean(dim=1)
    weights = (active & (targets < class_count)).to(losses.dtype)
    if class_weights is not None:
        weights = weights * class_weights.to(weights.device)[known_targets]
    return (losses * weights).sum() / weights.sum().clamp(min=MIN_TOTAL_WEIGHT)
