"""The outputs that are labels, and the scores from which each is picked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto

from ortmatrix.model.graph import GraphIndex, attribute_of, constants_of, int_attribute, text_of
from ortmatrix.model.weights import array_of
from ortmatrix.runtimes.probing.values import Array

_KEEPS_ORDER = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten"}
_LOOKUPS = {"Gather", "ArrayFeatureExtractor"}
_CLASSIFIERS = {"TreeEnsembleClassifier", "LinearClassifier", "SVMClassifier"}
_CLASS_LISTS = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")


@dataclass(frozen=True)
class Picker:
    scores: str
    axis: int
    # The label of each position along the axis; None where the labels are the positions.
    classes: list[Any] | None

    def chosen_scores(self, scores: Array, labels: Array) -> Array:
        positions = labels.tolist()
        if self.classes is not None:
            positions = [self.classes.index(label) for label in positions]
        shape = list(scores.shape)
        shape[self.axis] = -1
        indices = np.array(positions, np.int64).reshape(shape)
        return np.take_along_axis(scores, indices, self.axis).reshape(-1)


def label_pickers(model: ModelProto) -> dict[str, Picker]:
    """Follow each output back to the node that chooses its labels, if there is one."""
    index = GraphIndex(model.graph.node)
    constants, pickers = constants_of(model), {}
    for output in model.graph.output:
        name, classes, seen = output.name, None, set()
        while (node := index.producer(name)) and node.input and name not in seen:
            seen.add(name)
            if node.op_type in _KEEPS_ORDER:
                name = node.input[0]
            elif node.op_type in _LOOKUPS and node.input[0] in constants and classes is None:
                name, classes = node.input[-1], array_of(constants[node.input[0]]).tolist()
        if node and (picker := _picker(node, name, classes)):
            pickers[output.name] = picker
    return pickers


def _picker(node: NodeProto, name: str, classes: list[Any] | None) -> Picker | None:
    if node.op_type in ("ArgMax", "ArgMin", "TopK") and name == node.output[-1]:
        axis = int_attribute(node, "axis", -1 if node.op_type == "TopK" else 0)
        return Picker(node.input[0], axis, classes)
    if node.op_type in _CLASSIFIERS and node.output[:-1] == [name] and classes is None:
        lists = filter(None, (attribute_of(node, key) for key in _CLASS_LISTS))
        labels = [label for one in lists for label in (*one.ints, *map(text_of, one.strings))]
        return Picker(node.output[1], -1, labels)
    return None
