"""Direct conversion of scikit-learn's and XGBoost's tree classifiers to ONNX.

skl2onnx visits each node in Python, which takes longer than fitting the trees, and onnxmltools
adds a wrong offset when XGBoost finds no split. Each of these classifiers is a sum of leaf values,
so it is converted here with array operations.
"""

import json
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, TensorProto, helper, numpy_helper
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier

from parafuse.learners.onnx_classifier import INPUT_NAME


@dataclass(frozen=True)
class _AdditiveTrees:
    """A classifier whose scores are `offsets` plus one leaf's values from each tree.

    Attributes:
        trees: Objects with the node arrays of scikit-learn's `tree_` attribute.
        values: For each tree, its nodes' contributions, (node, class).
        offsets: (class,).
        has_softmax: Whether the scores are logits; otherwise they are probabilities.
    """

    trees: list[Any]
    values: list[np.ndarray]
    offsets: np.ndarray
    has_softmax: bool


def build_tree_graph(estimator: Any) -> GraphProto | None:
    """Return the graph of the fitted `estimator`, or None if its class or settings are unsupported.

    As in skl2onnx's graphs, the outputs are the class index and the probabilities.
    """
    model = _extract_trees(estimator)
    if model is None:
        return None
    nodes = [
        _build_ensemble_node(model, "sums"),
        # onnxruntime omits the ensemble's `base_values` for a class that no leaf contributes to.
        helper.make_node("Add", ["sums", "offsets"], ["scores"]),
        helper.make_node("Softmax" if model.has_softmax else "Identity", ["scores"], ["proba"]),
        helper.make_node("ArgMax", ["scores"], ["label"], axis=1, keepdims=0),
    ]
    describe = helper.make_tensor_value_info
    inputs = [describe(INPUT_NAME, TensorProto.FLOAT, [None, estimator.n_features_in_])]
    outputs = [
        describe("label", TensorProto.INT64, [None]),
        describe("proba", TensorProto.FLOAT, [None, len(model.offsets)]),
    ]
    offsets = numpy_helper.from_array(model.offsets.astype(np.float32), "offsets")
    return helper.make_graph(nodes, "learner", inputs, outputs, [offsets])


def _extract_trees(estimator: Any) -> _AdditiveTrees | None:
    """Exact types are compared, because a subclass may predict differently."""
    cls = type(estimator)
    if cls in (DecisionTreeClassifier, RandomForestClassifier, ExtraTreesClassifier):
        trees = [member.tree_ for member in getattr(estimator, "estimators_", [estimator])]
        values = [tree.value[:, 0] / len(trees) for tree in trees]
        return _AdditiveTrees(trees, values, np.zeros(estimator.n_classes_), has_softmax=False)
    if cls is AdaBoostClassifier and type(estimator.estimator_) is DecisionTreeClassifier:
        return _extract_adaboost_trees(estimator)
    if cls is GradientBoostingClassifier and (estimator.loss, estimator.init) == ("log_loss", None):
        return _extract_gradient_boosting_trees(estimator)
    if (cls.__module__, cls.__name__) == ("xgboost.sklearn", "XGBClassifier"):
        return _extract_xgboost_trees(estimator)
    return None


def _extract_adaboost_trees(estimator: Any) -> _AdditiveTrees:
    """SAMME gives a tree's class 1 and the others -1 / (K - 1), and divides the mean by K - 1.

    The softmax ignores a shift, so one vote of K / (K - 1)^2 for the tree's class is equivalent.
    """
    class_count = estimator.n_classes_
    trees = [member.tree_ for member in estimator.estimators_]
    weights = estimator.estimator_weights_ / estimator.estimator_weights_.sum()
    votes = np.eye(class_count) * class_count / (class_count - 1) ** 2
    values = [
        weight * votes[tree.value[:, 0].argmax(axis=1)]
        for tree, weight in zip(trees, weights, strict=False)  # boosting may have stopped early
    ]
    return _AdditiveTrees(trees, values, np.zeros(class_count), has_softmax=True)


def _extract_gradient_boosting_trees(estimator: Any) -> _AdditiveTrees:
    """Each stage has one tree per class; with two classes, only one for the second class."""
    steps = estimator.learning_rate * np.eye(estimator.n_classes_)
    trees, values = [], []
    for stage in estimator.estimators_:
        for member, step in zip(stage, steps[-len(stage) :], strict=True):
            trees.append(member.tree_)
            values.append(member.tree_.value[:, 0] * step)
    return _AdditiveTrees(trees, values, np.log(estimator.init_.class_prior_), has_softmax=True)


def _extract_xgboost_trees(estimator: Any) -> _AdditiveTrees | None:
    """Read XGBoost's JSON format, in which a leaf's split condition is its value."""
    booster = json.loads(estimator.get_booster().save_raw("json"))["learner"]["gradient_booster"]
    if not (
        estimator.objective in ("binary:logistic", "multi:softprob", "multi:softmax")
        and booster["name"] == "gbtree"
        and "weight_drop" not in booster | booster["model"]  # the tree weights of DART
        and estimator.multi_strategy != "multi_output_tree"
        and np.isnan(estimator.missing)
    ):
        return None
    row = np.zeros((1, estimator.n_features_in_), dtype=np.float32)
    margins = estimator.predict(row, output_margin=True).ravel()
    steps = np.eye(estimator.n_classes_)[-len(margins) :]  # one margin is the second class's
    offsets = margins @ steps
    trees, values = [], []
    leaves = estimator.apply(row).ravel().astype(int)
    model = booster["model"]
    for tree, group, leaf in zip(model["trees"], model["tree_info"], leaves, strict=True):
        conditions = np.array(tree["split_conditions"], dtype=np.float32)
        arrays = SimpleNamespace(
            node_count=len(conditions),
            children_left=tree["left_children"],
            children_right=tree["right_children"],
            feature=tree["split_indices"],
            threshold=np.nextafter(conditions, -np.inf),  # XGBoost tests < and not <=
            missing_go_to_left=tree["default_left"],
        )
        trees.append(arrays)
        values.append(conditions[:, None] * steps[group])
        offsets -= values[-1][leaf]
    return _AdditiveTrees(trees, values, offsets, has_softmax=True)


def _build_ensemble_node(model: _AdditiveTrees, output: str) -> Any:
    """Return the TreeEnsembleRegressor node that writes the leaf sums of `model` to `output`."""

    def concatenate(attribute: str) -> np.ndarray:
        return np.concatenate([getattr(tree, attribute) for tree in model.trees])

    node_counts = [tree.node_count for tree in model.trees]
    tree_ids = np.repeat(np.arange(len(node_counts)), node_counts)
    node_ids = np.concatenate([np.arange(count) for count in node_counts])
    is_leaf = concatenate("children_left") < 0
    # A float32 is at most a float64 threshold exactly when it is at most its float32 floor.
    thresholds = concatenate("threshold")
    rounded = thresholds.astype(np.float32)
    floors = np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)
    values = np.concatenate(model.values)
    is_stored = (values != 0) & is_leaf[:, None]
    is_stored[is_leaf.argmax()] = True  # the attributes must not be empty
    leaf_indices, class_ids = np.nonzero(is_stored)
    integers = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": node_ids,
        "nodes_featureids": concatenate("feature") * ~is_leaf,
        "nodes_truenodeids": concatenate("children_left").clip(0),
        "nodes_falsenodeids": concatenate("children_right").clip(0),
        "nodes_missing_value_tracks_true": concatenate("missing_go_to_left") * ~is_leaf,
        "target_treeids": tree_ids[leaf_indices],
        "target_nodeids": node_ids[leaf_indices],
        "target_ids": class_ids,
    }
    floats = {
        "nodes_values": floors,
        "target_weights": values[leaf_indices, class_ids],
    }
    node = helper.make_node(
        "TreeEnsembleRegressor",
        [INPUT_NAME],
        [output],
        domain="ai.onnx.ml",
        n_targets=len(model.offsets),
    )
    # `make_node` would check the type of each element in Python.
    for name, array in integers.items():
        node.attribute.add(name=name, type=AttributeProto.INTS, ints=array.tolist())
    for name, array in floats.items():
        node.attribute.add(name=name, type=AttributeProto.FLOATS, floats=array.tolist())
    modes = np.where(is_leaf, b"LEAF", b"BRANCH_LEQ").tolist()
    node.attribute.add(name="nodes_modes", type=AttributeProto.STRINGS, strings=modes)
    return node
