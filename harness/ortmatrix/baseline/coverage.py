"""The If branches and Loop bodies that no sample reaches."""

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

from ortmatrix.baseline.baseline import Baseline
from ortmatrix.model.graph import GraphIndex, all_nodes, copy_of, replace_nodes, text_of
from ortmatrix.model.inference import without_local_functions
from ortmatrix.model.model import Model
from ortmatrix.probing.model_file import staged
from ortmatrix.probing.prober import Prober

_PARTS = {"then_branch": "then branch", "else_branch": "else branch", "body": "body"}
_TRACED = ("If", "Loop")


def unreached_bodies(model: Model, baseline: Baseline, prober: Prober) -> list[str]:
    """Measured on a copy in which each body adds its own mark to one extra output."""
    if baseline.reference is None or model.op_types.isdisjoint(_TRACED):
        return []
    marker = _Marker(copy_of(without_local_functions(model.proto)))
    trial = baseline.trial(baseline.samples, staged(marker.model, model, prober.workspace))
    runs = prober.ask(baseline.reference.environment, trial).runs
    marks = [np.asarray(run.outputs[marker.output]) for run in runs if run.outputs]
    if not marks:
        return ["Which branches the samples reach could not be measured."]
    reached = np.sum(marks, axis=0)
    return [
        f"{name} was never reached."
        for name, n in zip(marker.names, reached, strict=False)
        if not n
    ]


class _Marker:
    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self.names: list[str] = []
        self._width = 2 * sum(node.op_type in _TRACED for node in all_nodes(model))
        self._numbers = count()
        self.output = self._mark(model.graph, None)
        del model.graph.output[:]
        model.graph.output.append(self._value(self.output))
        index = GraphIndex(model.graph.node)
        replace_nodes(model.graph, index.producers(index.sources([self.output])))

    def _mark(self, graph: GraphProto, own: int | None) -> str:
        """Adds nodes that sum this body's mark and those of the bodies that run inside it."""
        first = self._constant(own)
        nodes, total = [first], first.output[0]
        for node in graph.node:
            if node.op_type in _TRACED and not node.domain:
                before, marks = self._mark_bodies(node)
                added = helper.make_node("Add", [total, marks], [self._name()])
                nodes += [*before, node, added]
                total = added.output[0]
            else:
                nodes.append(node)
        replace_nodes(graph, nodes)
        return str(total)

    def _mark_bodies(self, node: NodeProto) -> tuple[list[NodeProto], str]:
        title = text_of(node.name or next(filter(None, node.output), ""))
        # A Loop carries the marks as one more of the values that it passes on.
        place = len(node.input) - 2 if node.op_type == "Loop" else len(node.output)
        start = [self._constant(None)] if node.op_type == "Loop" else []
        for attribute in (a for a in node.attribute if a.name in _PARTS):
            self.names.append(f"The {_PARTS[attribute.name]} of {node.op_type} '{title}'")
            body, total = attribute.g, self._mark(attribute.g, len(self.names) - 1)
            if start:
                body.input.append(self._value(self._name()))
                body.node.append(
                    helper.make_node("Add", [total, body.input[-1].name], [self._name()])
                )
                total = body.node[-1].output[0]
            body.output.insert(place + len(start), self._value(total))
        node.input.extend(constant.output[0] for constant in start)
        node.output.insert(place, self._name())
        return start, node.output[place]

    def _constant(self, position: int | None) -> NodeProto:
        marks = (np.arange(self._width) == position).astype(np.float32)
        return helper.make_node(
            "Constant", [], [self._name()], value=numpy_helper.from_array(marks)
        )

    def _value(self, name: str) -> ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [self._width])

    def _name(self) -> str:
        return f"reached/{next(self._numbers)}"
