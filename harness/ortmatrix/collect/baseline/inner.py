"""The tensors to compare where an output shows nothing, as behind NMS on generated images."""

from collections.abc import Sequence
from dataclasses import replace

from onnx import ModelProto, TensorProto, TypeProto

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.compare.contents import contents_of, has_one_value
from ortmatrix.collect.samples.roles import FLOATS
from ortmatrix.evidence.table import NoValues
from ortmatrix.model.extraction import with_only_outputs
from ortmatrix.model.graph import GraphIndex
from ortmatrix.model.inference import types_of
from ortmatrix.model.model import Model
from ortmatrix.runtimes.probing.model_file import staged
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.values import Values

_SELECTS = {
    "NonMaxSuppression", "NonZero", "Compress", "TopK", "ArgMax", "ArgMin", "Greater",
    "GreaterOrEqual", "Less", "LessOrEqual",
}  # fmt: skip
_MOST_TENSORS = 16


def with_inner_tensors(model: Model, baseline: Baseline, prober: Prober) -> Baseline:
    """Run the baseline for the tensors behind each output that shows nothing."""
    runs = list(filter(None, baseline.outputs))
    if baseline.reference is None or not runs:
        return baseline
    behind = {name: _before_the_selection(model.proto, name) for name in _silent_outputs(runs)}
    if not (names := list(dict.fromkeys(name for own in behind.values() for name in own))):
        return baseline
    file = staged(returning(model.proto, names), model, prober.workspace)
    answer = prober.ask(baseline.reference.environment, baseline.trial(baseline.ordinary, file))
    if not (inside := answer.outputs):
        return baseline
    telling = {
        name for name in names if _blanks(inside, name) == {"non_finite"} or _varies(inside, name)
    }
    behind = {name: own for name, own in behind.items() if not telling.isdisjoint(own)}
    inner = replace(baseline, model=file, samples=baseline.ordinary, runs=answer.runs, expected=())
    return replace(baseline, behind=behind, inner=inner) if behind else baseline


def returning(model: ModelProto, names: Sequence[str]) -> ModelProto:
    """Return a copy of the model with these values as its outputs, where it has them."""
    made = GraphIndex(model.graph.node).place
    return with_only_outputs(model, (name for name in names if name in made))


def _silent_outputs(runs: Sequence[Values]) -> list[str]:
    """Return the outputs that are always empty, and the constant ones too if none varies."""
    names = runs[0].names()
    has_news = any(_varies(runs, name) for name in names)
    return [
        name
        for name in names
        if (blanks := _blanks(runs, name)) == {"empty"} or (None in blanks and not has_news)
    ]


def _blanks(runs: Sequence[Values], name: str) -> set[NoValues | None]:
    return {contents_of(run)[name].blank for run in runs if name in run.names()}


def _varies(runs: Sequence[Values], name: str) -> bool:
    """Whether it holds values, and other ones for another sample."""
    return None in _blanks(runs, name) and not (len(runs) > 1 and has_one_value(runs, name))


def _before_the_selection(model: ModelProto, output: str) -> tuple[str, ...]:
    """Return the floats that go into an output's selections, or else into its own node."""
    index, outputs = GraphIndex(model.graph.node), [output]
    selecting = [n for n in index.producers(index.sources(outputs)) if n.op_type in _SELECTS]
    types = types_of(model) if index.nodes else {}

    def is_computed_float(name: str) -> bool:
        node, kind = index.producer(name), types.get(name, TypeProto()).tensor_type.elem_type
        return bool(node and node.input) and kind in (*FLOATS, TensorProto.UNDEFINED)

    names = (name for node in selecting or index.producers(outputs) for name in node.input)
    return tuple(filter(is_computed_float, dict.fromkeys(names)))[:_MOST_TENSORS]
