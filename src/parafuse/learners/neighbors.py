"""A k-nearest-neighbors classifier with a defined tie rule, and its ONNX graph.

Among training rows at equal distance, scikit-learn's choice depends on the search algorithm and on
the row order, so no ONNX graph can reproduce it. Count features produce such ties for most rows.
"""

from typing import Any, Self

import numpy as np
from onnx import GraphProto, TensorProto, compose, numpy_helper, parser
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import cosine_distances, euclidean_distances
from sklearn.neighbors import KNeighborsClassifier

from parafuse.errors import format_names

TIE_TOLERANCE = 1e-6  # relative; covers float32 rounding in a pipeline's earlier steps
MIN_DISTANCE = 1e-12  # a smaller distance is rounding error, and counts as 0
SQUARED_NORM_TOLERANCE = 1e-13  # bounds the relative rounding error of a float64 dot product
OPSET = 18  # of the nodes below
BATCH_SIZE = 256  # rows whose distances to all training rows are in memory together

METRIC_ALIASES = {
    "l1": "cityblock", "manhattan": "cityblock", "l2": "euclidean", "infinity": "chebyshev",
    "p": "minkowski",
}  # fmt: skip
# By SciPy's metric name, the nodes that compute `raw` (training row) from `row` (feature) and
# `rows` (training row, feature), in ONNX's text syntax.
DISTANCE_NODES = {
    "euclidean": "delta = Sub(rows, row)  raw = ReduceL2<keepdims=0>(delta, last_axis)",
    "sqeuclidean": "delta = Sub(rows, row)  raw = ReduceSumSquare<keepdims=0>(delta, last_axis)",
    "cityblock": "delta = Sub(rows, row)  raw = ReduceL1<keepdims=0>(delta, last_axis)",
    "chebyshev": """
        delta = Sub(rows, row)  gaps = Abs(delta)  raw = ReduceMax<keepdims=0>(gaps, last_axis)""",
    "minkowski": """
        delta = Sub(rows, row)  gaps = Abs(delta)  powers = Pow(gaps, p)
        sums = ReduceSum<keepdims=0>(powers, last_axis)  root = Div(one, p)
        raw = Pow(sums, root)""",
    "hamming": """
        delta = Sub(rows, row)  signs = Sign(delta)  differs = Abs(signs)
        raw = ReduceMean<keepdims=0>(differs, last_axis)""",
    "canberra": """
        delta = Sub(rows, row)  left = Abs(rows)  right = Abs(row)  sums = Add(left, right)
        divisors = Max(sums, tiny)  ratios = Div(delta, divisors)
        raw = ReduceL1<keepdims=0>(ratios, last_axis)""",
    "cosine": """
        left = ReduceL2<keepdims=0>(rows, last_axis)  right = ReduceL2(row)
        norms = Mul(left, right)  divisors = Max(norms, tiny)  products = MatMul(rows, row)
        cosines = Div(products, divisors)  raw = Sub(one, cosines)""",
}
# From `raw` to `shares`, as in `TieSharingKNeighborsClassifier._compute_weights`.
SHARE_NODES = """
    is_positive = GreaterOrEqual(raw, min_distance)  positive = Cast<to=11>(is_positive)
    distances = Mul(raw, positive)
    nearest, indices = TopK<largest=0>(distances, k)  radius = ReduceMax(nearest)
    lower = Mul(radius, lower_factor)  is_inside = Less(distances, lower)
    upper = Mul(radius, upper_factor)  is_neighbor = LessOrEqual(distances, upper)
    inside = Cast<to=11>(is_inside)  neighbor = Cast<to=11>(is_neighbor)
    tied = Sub(neighbor, inside)  tied_count = ReduceSum(tied)  inside_count = ReduceSum(inside)
    vote_count = Cast<to=11>(k)  remaining = Sub(vote_count, inside_count)
    share = Div(remaining, tied_count)  tied_shares = Mul(tied, share)
    shares = Add(inside, tied_shares)"""
WEIGHT_NODES = {
    "uniform": "weights = Identity(shares)",
    "distance": "floored = Max(distances, tiny)  weights = Div(shares, floored)",
}
GRAPH_TEMPLATE = """
    knn (float[{feature_count}] query) => (float[{class_count}] probabilities) {{
        row = Cast<to=11>(query)  rows = Cast<to=11>(training_rows)
        {nodes}
        votes = MatMul(weights, one_hot)  total = ReduceSum(votes)  normalized = Div(votes, total)
        probabilities = Cast<to=1>(normalized)
    }}"""
# Replaces a zero divisor. As in scikit-learn, rows at distance 0 then take all distance weight.
TINY = 1e-100


class TieSharingKNeighborsClassifier(KNeighborsClassifier):  # type: ignore[misc]
    """A `KNeighborsClassifier` whose rows at the k-th distance share the remaining votes equally.

    Without such a tie, its probabilities are scikit-learn's. With one, they are the mean over all
    choices that scikit-learn could make (for `weights="distance"` too, since tied rows have equal
    weights). With fewer than `n_neighbors` training rows, all of them vote.
    """

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:  # noqa: N803 - scikit-learn's names
        """Store the rows `X` and their classes `y`, and reject settings that have no graph."""
        super().fit(X, y)
        self.metric_: str = METRIC_ALIASES.get(self.effective_metric_) or self.effective_metric_
        if self.metric_ not in DISTANCE_NODES:
            names = format_names([*DISTANCE_NODES, "manhattan"])
            raise ValueError(f"metric must be one of {names}, got {self.metric!r}")
        if self.metric_params:
            raise ValueError(f"metric_params must be empty, got {self.metric_params!r}")
        if callable(self.weights):
            raise ValueError(f"weights must be uniform or distance, got {self.weights!r}")
        self.rows_ = np.asarray(X, dtype=np.float32)
        self.one_hot_ = (np.asarray(y)[:, None] == self.classes_).astype(float)
        self.k_ = min(self.n_neighbors, len(self.rows_))
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:  # noqa: N803
        """Map `X` (sample, feature) to probabilities (sample, class)."""
        queries, rows = np.asarray(X, dtype=np.float32).astype(float), self.rows_.astype(float)
        batches = np.split(queries, range(BATCH_SIZE, len(queries), BATCH_SIZE))
        votes = np.concatenate(
            [
                self._compute_weights(self._compute_distances(b, rows)) @ self.one_hot_
                for b in batches
            ]
        )
        return np.asarray(votes / votes.sum(axis=1, keepdims=True))

    def predict(self, X: np.ndarray) -> np.ndarray:  # noqa: N803
        """Return the most probable class of each row of `X`."""
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])

    def build_graph(self, prefix: str) -> GraphProto:
        """Return `predict_proba` for one row as an ONNX graph whose names start with `prefix`."""
        nodes = DISTANCE_NODES[self.metric_], SHARE_NODES, WEIGHT_NODES[self.weights or "uniform"]
        graph = parser.parse_graph(
            GRAPH_TEMPLATE.format(
                feature_count=self.rows_.shape[1],
                class_count=len(self.classes_),
                nodes="\n".join(nodes),
            )
        )
        constants = {
            "training_rows": self.rows_, "one_hot": self.one_hot_, "k": [self.k_],
            "p": float(self.p or 2), "last_axis": [-1], "one": 1.0, "tiny": TINY,
            "min_distance": MIN_DISTANCE, "lower_factor": 1 - TIE_TOLERANCE,
            "upper_factor": 1 + TIE_TOLERANCE,
        }  # fmt: skip
        inputs = {name for node in graph.node for name in node.input}
        graph.initializer.extend(
            numpy_helper.from_array(np.asarray(value), name)
            for name, value in constants.items()
            if name in inputs
        )
        return compose.add_prefix_graph(graph, prefix)

    def _compute_distances(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the distances (query, row) between two float64 matrices."""
        if self.metric_ == "euclidean":  # by matrix product, which is much faster than `cdist`
            center = rows.mean(axis=0)
            queries, rows = queries - center, rows - center
            squares = euclidean_distances(queries, rows, squared=True)
            error_bounds = SQUARED_NORM_TOLERANCE * np.square(queries).sum(axis=1, keepdims=True)
            return np.asarray(np.sqrt(squares * (squares > error_bounds)))
        if self.metric_ == "cosine":  # SciPy's is undefined for a zero vector
            return np.asarray(cosine_distances(queries, rows))
        options: dict[str, Any] = {"p": self.p} if self.metric_ == "minkowski" else {}
        return np.asarray(cdist(queries, rows, self.metric_, **options))

    def _compute_weights(self, distances: np.ndarray) -> np.ndarray:
        """Map `distances` (query, row) to each training row's vote, with the same axes."""
        distances = distances * (distances >= MIN_DISTANCE)
        radius = np.partition(distances, self.k_ - 1, axis=1)[:, self.k_ - 1, None]
        inside = distances < radius * (1 - TIE_TOLERANCE)
        tied = (distances <= radius * (1 + TIE_TOLERANCE)) & ~inside
        share = (self.k_ - inside.sum(axis=1, keepdims=True)) / tied.sum(axis=1, keepdims=True)
        shares = inside + tied * share
        return np.asarray(shares / distances.clip(TINY) if self.weights == "distance" else shares)


def replace_knn_classifiers(estimator: Any) -> Any:
    """Return `estimator` with the tie-sharing class for each `KNeighborsClassifier` in it."""
    if type(estimator) is KNeighborsClassifier:
        return TieSharingKNeighborsClassifier(**estimator.get_params())
    for name, value in estimator.get_params(deep=True).items():
        if type(value) is KNeighborsClassifier:
            estimator.set_params(**{name: replace_knn_classifiers(value)})
    return estimator


def convert_knn_classifier(scope: Any, operator: Any, container: Any) -> None:
    """The skl2onnx converter, which scans the input's rows with `build_graph`'s graph."""
    classifier = operator.raw_operator
    label, probabilities = operator.output_full_names
    name, index, classes = map(scope.get_unique_variable_name, ("knn", "index", "classes"))
    body = classifier.build_graph(prefix=f"{name}_")
    inputs = operator.input_full_names
    # skl2onnx declares the lowest opset that the top-level nodes need, and does not see the body.
    container.add_node(
        "Scan", inputs, probabilities, op_version=OPSET, name=name, body=body, num_scan_inputs=1
    )
    container.add_node("ArgMax", probabilities, index, name=index, axis=1, keepdims=0)
    values = classifier.classes_.astype(np.int64)
    container.add_initializer(classes, TensorProto.INT64, values.shape, values)
    container.add_node("Gather", [classes, index], label, name=classes)
