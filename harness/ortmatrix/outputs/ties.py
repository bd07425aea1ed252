"""Labels that differ only because the scores behind them are as good as equal."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto

from ortmatrix.model.extraction import with_outputs
from ortmatrix.model.graph import attribute_of, constants_of, int_attribute, text_of
from ortmatrix.model.model import Model
from ortmatrix.model.weights import array_of
from ortmatrix.outputs.baseline import Baseline, Witness
from ortmatrix.outputs.tolerance import FP16, Tolerance
from ortmatrix.probing.bundle import Array, Bundle
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.subject import staged
from ortmatrix.results.matrix import Difference

_KEEPS_ORDER = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten"}
_LOOKUPS = {"Gather", "ArrayFeatureExtractor"}
_CLASSIFIERS = {"TreeEnsembleClassifier", "LinearClassifier", "SVMClassifier"}
_CLASS_LISTS = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")


@dataclass(frozen=True)
class _Picker:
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


@dataclass(frozen=True)
class Ties:
    pickers: dict[str, _Picker]
    scores: Bundle | None
    margin: float

    def explain(self, difference: Difference, expected: Bundle, outputs: Bundle) -> bool:
        picker = self.pickers.get(difference.output)
        if picker is None or self.scores is None or difference.kind != "labels":
            return False

        def value(bundle: Bundle, name: str) -> Array:
            return np.asarray(next(islice(bundle, difference.sample, None))[name])

        theirs, ours = (value(b, difference.output).reshape(-1) for b in (expected, outputs))
        try:
            scores = value(self.scores, picker.scores).astype(np.float64)
            one, other = (picker.chosen_scores(scores, labels) for labels in (theirs, ours))
        except (ValueError, IndexError, TypeError):  # A label is none that the model can give.
            return False
        # Near zero the usual size of a score sets the scale, capped so that masks do not.
        scale = np.maximum(np.abs(one), min(1.0, float(np.median(np.abs(scores)))))
        with np.errstate(invalid="ignore"):
            is_close = np.isfinite(one) & (np.abs(one - other) <= self.margin * scale)
        return bool(np.all(is_close[theirs != ours]))


def measure_ties(
    model: Model, baseline: Baseline, witness: Witness, tolerance: Tolerance, prober: Prober
) -> Ties:
    """Runs the baseline once more, with the scores behind each label as outputs."""
    pickers, scores = _pickers(model.proto), None
    if pickers:
        exposed = with_outputs(model.proto, (picker.scores for picker in pickers.values()))
        trial = baseline.trial(staged(exposed, model, prober.workspace), witness.level)
        answer = prober.ask_one(witness.environment, trial)
        scores = answer.outputs if answer.run.ok else None
    # A wide tolerance for values must not turn a clear winner into a tie.
    return Ties(pickers, scores, min(tolerance.relative_l2, FP16))


def _pickers(model: ModelProto) -> dict[str, _Picker]:
    """Follows each output back to the node that chooses its labels, if there is one."""
    makers = {name: node for node in model.graph.node for name in node.output}
    constants, pickers = constants_of(model), {}
    for output in model.graph.output:
        name, classes, seen = output.name, None, set()
        while (node := makers.get(name)) and node.input and name not in seen:
            seen.add(name)
            if node.op_type in _KEEPS_ORDER:
                name = node.input[0]
            elif node.op_type in _LOOKUPS and node.input[0] in constants and classes is None:
                name, classes = node.input[-1], array_of(constants[node.input[0]]).tolist()
        if node and (picker := _picker(node, name, classes)):
            pickers[output.name] = picker
    return pickers


def _picker(node: NodeProto, name: str, classes: list[Any] | None) -> _Picker | None:
    if node.op_type in ("ArgMax", "ArgMin", "TopK") and name == node.output[-1]:
        axis = int_attribute(node, "axis", -1 if node.op_type == "TopK" else 0)
        return _Picker(node.input[0], axis, classes)
    if node.op_type in _CLASSIFIERS and node.output[:-1] == [name] and classes is None:
        lists = filter(None, (attribute_of(node, key) for key in _CLASS_LISTS))
        labels = [label for one in lists for label in (*one.ints, *map(text_of, one.strings))]
        return _Picker(node.output[1], -1, labels)
    return None
