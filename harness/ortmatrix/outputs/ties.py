"""Labels that differ only because the scores behind them are as good as equal."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from onnx import NodeProto

from ortmatrix.model.extraction import with_outputs
from ortmatrix.model.graph import int_attribute
from ortmatrix.model.model import Model
from ortmatrix.outputs.baseline import Baseline, Witness
from ortmatrix.outputs.tolerance import FP16, Tolerance
from ortmatrix.probing.bundle import Array, Bundle
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.subject import staged
from ortmatrix.results.matrix import Difference

_KEEPS_ORDER = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten"}
_CLASSIFIERS = {"TreeEnsembleClassifier", "LinearClassifier", "SVMClassifier"}


@dataclass(frozen=True)
class Ties:
    # By output: the node that picks its labels.
    pickers: dict[str, NodeProto]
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
            scores = value(self.scores, _scores_name(picker)).astype(np.float64)
            one, other = _rival_scores(picker, scores, theirs, ours)
            scale = np.maximum(np.abs(one), np.median(np.abs(scores)))
            return bool(np.all((np.abs(one - other) <= self.margin * scale)[theirs != ours]))
        except (ValueError, IndexError, TypeError):  # The labels are not positions in the scores.
            return False


def measure_ties(
    model: Model, baseline: Baseline, witness: Witness, tolerance: Tolerance, prober: Prober
) -> Ties:
    """Runs the baseline once more, with the scores behind each label as outputs."""
    makers = {name: node for node in model.proto.graph.node for name in node.output}
    pickers = {}
    for output in model.proto.graph.output:
        name, seen = output.name, set()
        while name in makers and makers[name].op_type in _KEEPS_ORDER and name not in seen:
            seen.add(name)
            name = makers[name].input[0]
        if (maker := makers.get(name)) and _picks(maker, name):
            pickers[output.name] = maker
    scores = None
    if pickers:
        exposed = with_outputs(model.proto, map(_scores_name, pickers.values()))
        trial = baseline.trial(staged(exposed, model, prober.workspace), witness.level)
        answer = prober.ask_one(witness.environment, trial)
        scores = answer.outputs if answer.run.ok else None
    # A wide tolerance for values must not turn a clear winner into a tie.
    return Ties(pickers, scores, min(tolerance.relative_l2, FP16))


def _picks(node: NodeProto, name: str) -> bool:
    if node.op_type in _CLASSIFIERS:
        return len(node.output) == 2 and name == node.output[0]
    return node.op_type in ("ArgMax", "ArgMin", "TopK") and name == node.output[-1]


def _scores_name(picker: NodeProto) -> str:
    return picker.output[1] if picker.op_type in _CLASSIFIERS else picker.input[0]


def _rival_scores(
    picker: NodeProto, scores: Array, theirs: Array, ours: Array
) -> tuple[Array, Array]:
    """For each label, the score of the baseline's choice and of the other one."""
    if picker.op_type in _CLASSIFIERS:
        ranked = np.sort(scores, axis=-1)
        return ranked[..., -1].reshape(-1), ranked[..., -2].reshape(-1)
    axis = int_attribute(picker, "axis", -1 if picker.op_type == "TopK" else 0)
    shape = list(scores.shape)
    shape[axis] = -1

    def chosen(labels: Array) -> Array:
        return np.take_along_axis(scores, labels.astype(np.int64).reshape(shape), axis).reshape(-1)

    return chosen(theirs), chosen(ours)
