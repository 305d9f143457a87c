import numpy as np
import pytest
from sklearn import metrics

from parafuse.metrics import compute_scores


def test_equations_11_to_14_match_a_worked_example():
    # Recalls 3/4 and 4/6; precisions 3/5 and 4/5; F1s 2/3 and 8/11.
    assert compute_scores(np.array([[3, 1], [2, 4]])) == pytest.approx(
        {"accuracy": 0.7, "uar": 17 / 24, "precision": 0.7, "f1": 23 / 33}
    )


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
def test_missing_classes_are_averaged_as_in_scikit_learn():
    rng = np.random.default_rng(0)
    true, predicted = rng.integers(0, 4, 50), rng.integers(1, 5, 50)
    options = {"average": "macro", "zero_division": 0}
    assert compute_scores(
        metrics.confusion_matrix(true, predicted, labels=range(6))
    ) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(true, predicted),
            "uar": metrics.balanced_accuracy_score(true, predicted),
            "precision": metrics.precision_score(true, predicted, **options),
            "f1": metrics.f1_score(true, predicted, **options),
        }
    )


def test_samples_without_a_prediction_count_as_errors():
    result = compute_scores(np.array([[2, 0, 2], [0, 2, 0], [0, 0, 0]]), has_abstention_class=True)
    assert result == pytest.approx({"accuracy": 4 / 6, "uar": 0.75, "precision": 1, "f1": 5 / 6})
