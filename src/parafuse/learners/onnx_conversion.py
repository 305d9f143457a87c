"""Conversion of a fitted classifier to an ONNX model, which is verified against it."""

import json
import warnings
import zlib
from functools import cache
from typing import Any

import numpy as np

from parafuse.errors import InputError, prefix_errors
from parafuse.learners.estimators import FittedLearner
from parafuse.learners.onnx_classifier import INPUT_NAME, METADATA_KEY, OnnxClassifier
from parafuse.runtime.onnx_model import add_metadata

OPSETS = {"": 18, "ai.onnx.ml": 3}
PROBABILITY_TOLERANCE = 1e-3
# In float32, an occasional row falls on the other side of a tree's threshold. With these values,
# a model that is wrong on 5% of a set's rows passes with probability 0.0005, and one that is wrong
# on 0.5% fails with probability 0.00006.
VERIFICATION_ROW_COUNT = 500
MAX_MISMATCH_COUNT = 10


def convert_to_onnx(fitted: FittedLearner, features: np.ndarray) -> OnnxClassifier:
    """Convert `fitted`, and verify the result on new rows derived from its training `features`.

    Raises:
        InputError: The learner has no converter, or the ONNX model's probabilities differ.
    """
    prefix = f"{fitted.learner.name} cannot be stored as an ONNX graph"
    if fitted.learner.reads_sequences:
        with prefix_errors(prefix):
            content = _add_score_metadata(fitted.estimator.export_onnx(features), fitted)
        return OnnxClassifier(zlib.compress(content, level=0))  # dense weights do not compress
    rows = _generate_verification_rows(features)
    expected = fitted.predict_proba(rows)
    try:
        model = _build_model(fitted, feature_count=features.shape[1])
        content = _add_score_metadata(model.SerializeToString(), fitted)
        classifier = OnnxClassifier(zlib.compress(content, level=1))
        differences = np.abs(classifier.predict_proba(rows) - expected).max(axis=1)
    except Exception as error:  # each converter has its own exception types
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"{prefix}: {reason}") from error
    is_mismatch = ~(differences <= PROBABILITY_TOLERANCE)
    mismatch_count = is_mismatch.reshape(-1, VERIFICATION_ROW_COUNT).sum(axis=1).max()
    if mismatch_count > MAX_MISMATCH_COUNT:
        raise InputError(
            f"{prefix}: the graph's probabilities are off by up to {differences.max():.2g} "
            f"on {mismatch_count} of {VERIFICATION_ROW_COUNT} rows"
        )
    return classifier


def _generate_verification_rows(features: np.ndarray) -> np.ndarray:
    """Return two consecutive sets of `VERIFICATION_ROW_COUNT` rows, from random pairs of rows.

    The first takes each feature from either row of a pair, which keeps the ties of count
    features. The second interpolates within a pair, which gives values between a tree's training
    values. The training rows themselves would hide errors: each is its own nearest neighbor.
    """
    rng = np.random.default_rng(0)
    first = rng.integers(len(features), size=VERIFICATION_ROW_COUNT)
    second = (first + rng.integers(1, max(len(features), 2), size=len(first))) % len(features)
    left, right = features[first], features[second]
    recombined = np.where(rng.random(left.shape) < 0.5, left, right)
    interpolated = left + rng.random((len(left), 1)) * (right - left)
    return np.concatenate([recombined, interpolated], dtype=np.float32)


def _build_model(fitted: FittedLearner, feature_count: int) -> Any:
    # These imports take seconds, which a run with cached fits must not spend.
    from onnx import helper

    from parafuse.learners.tree_conversion import build_tree_graph

    if graph := build_tree_graph(fitted.estimator):
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        return helper.make_model_gen_version(graph, opset_imports=opsets)
    return _convert_with_skl2onnx(fitted, feature_count)


def _add_score_metadata(content: bytes, fitted: FittedLearner) -> bytes:
    """Add the arguments of `convert_to_probabilities` to `content`, the graph of `fitted`."""
    from sklearn.svm import SVC, NuSVC

    classes, logits = fitted.classes, fitted.has_logit_output
    if isinstance(fitted.final_estimator, SVC | NuSVC) and logits and len(classes) == 2:
        classes = classes[::-1]  # the graph keeps libsvm's sign, which scikit-learn flips
    metadata = {"logits": logits, "classes": classes, "n_labels": fitted.label_count}
    return add_metadata(content, METADATA_KEY, json.dumps(metadata))


def _convert_with_skl2onnx(fitted: FittedLearner, feature_count: int) -> Any:
    _register_converters()
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import LinearSVC

    # By default the graph multiplies by 1 / scale, and the rounding moves values across the
    # thresholds of later trees.
    options: dict[object, dict[str, object]] = {StandardScaler: {"div": "div"}}
    if isinstance(fitted.final_estimator, LinearSVC):
        # It rejects `zipmap`, which a pipeline passes to any classifier without its own options.
        options[LinearSVC] = {"nocl": False}
    else:
        options[id(fitted.estimator)] = {"zipmap": False}
    with warnings.catch_warnings():
        # skl2onnx reads these deprecated attributes of every SVC.
        warnings.filterwarnings("ignore", "Attribute `prob[AB]_` was deprecated", FutureWarning)
        return convert_sklearn(
            fitted.estimator,
            name="learner",
            initial_types=[(INPUT_NAME, FloatTensorType([None, feature_count]))],
            options=options,
            target_opset=OPSETS,
        )


@cache
def _register_converters() -> None:
    """Import skl2onnx, and add the converters for LightGBM, XGBoost and nearest neighbors."""
    with warnings.catch_warnings():
        # skl2onnx imports a module that scikit-learn 1.10 made unnecessary.
        warnings.filterwarnings("ignore", ".*import enable_iterative_imputer", UserWarning)
        from skl2onnx import update_registered_converter
    from lightgbm import LGBMClassifier
    from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
    from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
    from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
    from xgboost.sklearn import XGBClassifier

    from parafuse.learners.neighbors import TieSharingKNeighborsClassifier, convert_knn_classifier

    converters = {
        LGBMClassifier: convert_lightgbm,
        XGBClassifier: convert_xgboost,
        TieSharingKNeighborsClassifier: convert_knn_classifier,
    }
    for cls, converter in converters.items():
        update_registered_converter(
            cls,
            cls.__name__,
            calculate_linear_classifier_output_shapes,
            converter,
            options={name: [True, False] for name in ("nocl", "raw_scores", "zipmap")},
        )
