"""Rewrite TreeEnsemble (ai.onnx.ml 5) as the older TreeEnsembleRegressor."""

import math
from collections import defaultdict
from itertools import takewhile
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from ortmatrix.tools.fix.rewrites.changes import Replacement
from ortmatrix.tools.fix.rewrites.node_builder import NodeBuilder

_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_STEP = "Rewrote {} as TreeEnsembleRegressor."
_LOSS = "precision beyond 7 digits, since its scores pass through float"


def tree_ensemble(new: NodeBuilder) -> Replacement | None:
    data = new.node.input[0]
    if not (element := new.element(data)):
        return None
    is_double, columns = element == TensorProto.DOUBLE, _regressor_columns(new)
    for name in ("nodes_values", "target_weights") if is_double else ():
        columns[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(columns.pop(name)))
    scores = new(
        "TreeEnsembleRegressor",
        new.cast(data, TensorProto.FLOAT) if element == TensorProto.FLOAT16 else data,
        domain="ai.onnx.ml",
        n_targets=new.attribute("n_targets", 1),
        aggregate_function=_AGGREGATES[new.attribute("aggregate_function", 1)],
        post_transform=_TRANSFORMS[new.attribute("post_transform", 0)],
        **columns,
    )
    result = scores if element == TensorProto.FLOAT else new.cast(scores, element)
    return new.finish(result, step=_STEP, loss=_LOSS if is_double else "")


def _regressor_columns(new: NodeBuilder) -> dict[str, Any]:
    """Return TreeEnsembleRegressor's attributes for these trees.

    The old form numbers a tree's branches and leaves together, and lacks tests of membership.
    """
    given = {attribute.name: new.attribute(attribute.name) for attribute in new.node.attribute}
    tests = _tests(given)
    columns: defaultdict[str, list[Any]] = defaultdict(list)

    def add(prefix: str, **values: object) -> None:
        for name, value in values.items():
            columns[f"{prefix}_{name}"].append(value)

    for tree, root in enumerate(given["tree_roots"]):
        # Each entry is (branch index, comparison index), or (leaf index, None).
        found: list[tuple[int, int | None]] = [(root, 0)]
        numbers = {found[0]: 0}
        for number, (index, test) in enumerate(found):
            mode, value, feature, missing, children = "LEAF", 0.0, 0, 0, [0, 0]
            if test is None:
                weight, target = float(given["leaf_weights"][index]), given["leaf_targetids"][index]
                add("target", treeids=tree, nodeids=number, ids=target, weights=weight)
            else:
                (mode, value), feature = tests[index][test], given["nodes_featureids"][index]
                missing = (given.get("nodes_missing_value_tracks_true") or defaultdict(int))[index]
                yes, no = (_child(given, side, index) for side in ("true", "false"))
                no = (index, test + 1) if test + 1 < len(tests[index]) else no
                for child in (child for child in (yes, no) if child not in numbers):
                    numbers[child] = len(found)
                    found.append(child)
                children = [numbers[yes], numbers[no]]
            add("nodes", treeids=tree, nodeids=number, modes=mode, values=value, featureids=feature)
            add("nodes", truenodeids=children[0], falsenodeids=children[1])
            add("nodes", missing_value_tracks_true=missing)
    return dict(columns)


def _child(given: dict[str, Any], side: str, index: int) -> tuple[int, int | None]:
    return given[f"nodes_{side}nodeids"][index], None if given[f"nodes_{side}leafs"][index] else 0


def _tests(given: dict[str, Any]) -> list[list[tuple[str, float]]]:
    """Return, for each branch, the comparisons of which one must hold.

    In `membership_values`, a NaN ends each branch's set.
    """
    members = map(float, given.get("membership_values", ()))

    def tests(mode: int, split: float) -> list[tuple[str, float]]:
        if mode < len(_MODES):
            return [(_MODES[mode], float(split))]
        values = list(takewhile(lambda value: not math.isnan(value), members))
        return [("BRANCH_EQ", value) for value in values or [math.nan]]

    return list(map(tests, given["nodes_modes"], given["nodes_splits"]))
