"""What the samples leave untried, whichever runtime runs them."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.compare.contents import Content, contents_of, elements, has_one_value
from ortmatrix.collect.samples.thresholds import length_thresholds
from ortmatrix.evidence.model_run import Gap
from ortmatrix.model.facts import dims_of
from ortmatrix.model.graph import GraphIndex, all_nodes, copy_of, replace_nodes, text_of
from ortmatrix.model.inference import without_local_functions
from ortmatrix.model.model import Model
from ortmatrix.runtimes.probing.model_file import staged
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.values import Array, Values, is_float
from ortmatrix.wording import clip, shapes_text

_TRACED = ("If", "Loop")
_SELECTIONS = ("NonMaxSuppression", "NonZero", "Compress")


def untried_by(model: Model, baseline: Baseline, prober: Prober) -> Iterator[Gap]:
    for sample in (baseline.samples[number] for number in baseline.crashed):
        if sample.edge:
            case, names = "edge", [sample.edge]
        else:
            case, names = "ordinary", [shapes_text(sample.values.shapes())]
        if baseline.backup and not sample.edge:
            case, names = "backup", [*names, baseline.backup.name]
        yield Gap(kind="baseline_crashed", case=case, names=tuple(names), sample=sample.number)
    yield from _unreached(model, baseline, prober)
    yield from _too_short(model, baseline)
    yield from only_zeros(baseline)
    inputs = [sample.values for sample in baseline.samples]
    names = [name for name in inputs[0].names() if has_one_value(inputs, name)]
    yield from (_constant_input(name, inputs) for name in names)


def only_zeros(baseline: Baseline) -> Iterator[Gap]:
    """Yield a gap for each output of floats that is all zeros on the baseline, in every sample."""
    runs = [] if baseline.expected else list(filter(None, baseline.outputs))
    for name in runs[0].names() if runs else ():
        contents = {contents_of(run).get(name) for run in runs}
        if (
            contents == {Content(None, 0)}
            and is_float(flat := elements(runs[0][name]))
            and flat.size > 1
        ):
            yield Gap(kind="unreached", case="zeros", names=(name,))


def _too_short(model: Model, baseline: Baseline) -> Iterator[Gap]:
    """Yield a gap for each length that an attribute sets, and that no sample passes."""
    declared = {value.name: dims_of(value.type) or () for value in model.proto.graph.input}
    sizes = [
        size
        for sample in baseline.ordinary
        for name, shape in sample.values.shapes().items()
        for size, dim in list(zip(shape, declared.get(name, ()), strict=False))[1:]
        if not isinstance(dim, int)
    ]
    for length, (op, attribute) in length_thresholds(model.proto).items():
        if sizes and max(sizes) <= length:
            yield Gap(kind="unreached", case="threshold", names=(str(length), attribute, op))


def _constant_input(name: str, inputs: Sequence[Values]) -> Gap:
    given = (elements(values[name]) for values in inputs if name in values.names())
    first = next(one for one in given if one.size)
    if np.all(first == first[0]):
        return Gap(kind="constant_input", case="value", names=(name, clip(str(first[0]), 40)))
    return Gap(kind="constant_input", case="tensor", names=(name,))


def _unreached(model: Model, baseline: Baseline, prober: Prober) -> list[Gap]:
    """Run a copy in which each body, and each selection that is not empty, marks one output."""
    if baseline.reference is None or model.op_types.isdisjoint(_TRACED + _SELECTIONS):
        return []
    marker = _Marker(copy_of(without_local_functions(model.proto)))
    file, marks = staged(marker.model, model, prober.workspace), list[Array]()
    environment = (baseline.backup or baseline.reference).environment
    # The first sample often reaches everything.
    for samples in filter(None, (baseline.samples[:1], baseline.samples[1:])):
        if not (marks and np.all(marks[0][: len(marker.gaps)])):
            runs = prober.ask(environment, baseline.trial(samples, file)).runs
            marks += [np.asarray(run.outputs[marker.output]) for run in runs if run.outputs]
    if not marks:
        return [Gap(kind="unreached", case="unknown")]
    reached = zip(marker.gaps, np.sum(marks, axis=0), strict=False)
    return [gap for gap, times in reached if not times]


class _Marker:
    def __init__(self, model: ModelProto) -> None:
        self.model = model
        # For each mark, the gap that there is if no sample sets it.
        self.gaps: list[Gap] = []
        self._width = 2 * sum(node.op_type in _TRACED + _SELECTIONS for node in all_nodes(model))
        self._numbers = count()
        self.output = self._mark(model.graph, None)
        del model.graph.output[:]
        model.graph.output.append(self._value(self.output))
        index = GraphIndex(model.graph.node)
        replace_nodes(model.graph, index.producers(index.sources([self.output])))

    def _mark(self, graph: GraphProto, own: int | None) -> str:
        """Add nodes that sum this body's mark and those of the bodies that run inside it."""
        first = self._constant(own)
        nodes, total = [first], first.output[0]
        for node in graph.node:
            if node.domain or node.op_type not in _TRACED + _SELECTIONS:
                nodes.append(node)
                continue
            mark = self._mark_bodies if node.op_type in _TRACED else self._mark_selection
            marked, marks = mark(node)
            nodes += [*marked, helper.make_node("Add", [total, marks], [total := self._name()])]
        replace_nodes(graph, nodes)
        return str(total)

    def _mark_bodies(self, node: NodeProto) -> tuple[list[NodeProto], str]:
        title = _title(node)
        # A Loop carries the marks as one more of the values that it passes on.
        place = len(node.input) - 2 if node.op_type == "Loop" else len(node.output)
        start = [self._constant(None)] if node.op_type == "Loop" else []
        for attribute in (
            a for a in node.attribute if a.name in ("then_branch", "else_branch", "body")
        ):
            self.gaps.append(Gap(kind="unreached", case=attribute.name, names=(title,)))
            body, total = attribute.g, self._mark(attribute.g, len(self.gaps) - 1)
            if start:
                body.input.append(self._value(self._name()))
                body.node.append(
                    helper.make_node("Add", [total, body.input[-1].name], [self._name()])
                )
                total = body.node[-1].output[0]
            body.output.insert(place + len(start), self._value(total))
        node.input.extend(constant.output[0] for constant in start)
        node.output.insert(place, self._name())
        return [*start, node], node.output[place]

    def _mark_selection(self, node: NodeProto) -> tuple[list[NodeProto], str]:
        self.gaps.append(
            Gap(kind="unreached", case="selection", names=(_title(node), node.op_type))
        )
        mark = self._constant(len(self.gaps) - 1)
        size = helper.make_node("Size", node.output[:1], [self._name()])
        number = helper.make_node("Cast", size.output, [self._name()], to=TensorProto.FLOAT)
        marks = helper.make_node("Mul", [*mark.output, *number.output], [self._name()])
        return [node, mark, size, number, marks], marks.output[0]

    def _constant(self, position: int | None) -> NodeProto:
        marks = (np.arange(self._width) == position).astype(np.float32)
        return helper.make_node(
            "Constant", [], [self._name()], value=numpy_helper.from_array(marks)
        )

    def _value(self, name: str) -> ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [self._width])

    def _name(self) -> str:
        return f"reached/{next(self._numbers)}"


def _title(node: NodeProto) -> str:
    return text_of(node.name or next(filter(None, node.output), ""))
