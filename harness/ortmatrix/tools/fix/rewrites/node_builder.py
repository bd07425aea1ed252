"""Writing the nodes that replace one node."""

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from ortmatrix.evidence.model_facts import Dim
from ortmatrix.model.facts import dims_of
from ortmatrix.model.graph import attribute_of, constants_of, copy_of, opsets_of, replace_nodes
from ortmatrix.model.inference import types_of
from ortmatrix.model.weights import array_of
from ortmatrix.runtimes.probing.control import FLOOR_OPSET
from ortmatrix.runtimes.probing.values import Array
from ortmatrix.tools.fix.rewrites.changes import CONVERTED, Replacement

# A value's name, or a constant. Python's integers become int64.
Operand = str | int | list[int] | Array


class NodeBuilder:
    def __init__(self, alone: ModelProto, opset: int) -> None:
        """Begin a replacement for the model's one node, written for `opset`."""
        self.node, self.opset = alone.graph.node[0], opset
        self.keeps_zeros = opset >= 14
        self._alone, self._types, self._constants = alone, types_of(alone), constants_of(alone)
        self._nodes: list[NodeProto] = []
        self._numbers = itertools.count()

    def inputs(self, number: int) -> list[str]:
        """Return this many input names, with "" for each that is left out."""
        return [*self.node.input, *[""] * number][:number]

    def attribute(self, name: str, default: Any = None) -> Any:
        if (found := attribute_of(self.node, name)) is None:
            return default
        value = array_of(found.t) if found.HasField("t") else helper.get_attribute_value(found)
        return value.decode() if isinstance(value, bytes) else value

    def element(self, name: str) -> int:
        """Return a value's element type, or 0 if it is unknown or no tensor."""
        return int(self._types.get(name, TypeProto()).tensor_type.elem_type)

    def dims(self, name: str) -> tuple[Dim, ...] | None:
        return dims_of(self._types.get(name, TypeProto()))

    def constant(self, name: str) -> Array | None:
        return array_of(self._constants[name]) if name in self._constants else None

    def like(self, name: str, value: object) -> Array:
        return np.array(value, helper.tensor_dtype_to_np_dtype(self.element(name)))

    def new_name(self) -> str:
        return f"~{next(self._numbers)}"

    def __call__(self, op: str, *inputs: Operand, **attributes: Any) -> str:
        return self.several(1, op, *inputs, **attributes)[0]

    def several(self, outputs: int, op: str, *inputs: Operand, **attributes: Any) -> list[str]:
        names = [self.new_name() for _ in range(outputs)]
        self._nodes.append(helper.make_node(op, list(map(self._name, inputs)), names, **attributes))
        return names

    def again(
        self, *inputs: Operand, without: Collection[str] = (), **attributes: Any
    ) -> list[str]:
        """Add a copy of the original node, with other inputs or attributes."""
        node = self.node
        names = self.several(len(node.output), node.op_type, *inputs, **attributes)
        new = self._nodes[-1]
        new.domain = node.domain
        new.attribute.extend(a for a in node.attribute if a.name not in (*without, *attributes))
        new.output[:] = [name if old else "" for name, old in zip(names, node.output, strict=True)]
        return names

    def cast(self, value: Operand, element: int = TensorProto.INT64) -> str:
        return self("Cast", value, to=element)

    def joined(self, *parts: Operand) -> str:
        return self("Concat", *parts, axis=0)

    def size_of(self, value: str, axis: int | list[int]) -> str:
        return self("Gather", self("Shape", value), axis)

    def reshaped(self, value: Operand, shape: Operand) -> str:
        """Add a Reshape in which a size of 0 stays 0. It needs `keeps_zeros`."""
        return self("Reshape", value, shape, allowzero=1)

    def finish(self, *results: str, step: str = CONVERTED, loss: str = "") -> Replacement:
        renamed = {new: old for new, old in zip(results, self.node.output, strict=True) if old}
        for node in self._nodes:
            node.input[:] = [renamed.get(name, name) for name in node.input]
            node.output[:] = [renamed.get(name, name) for name in node.output]
        proto = copy_of(self._alone)
        replace_nodes(proto.graph, self._nodes)
        if "" not in opsets_of(proto):
            proto.opset_import.add(domain="", version=FLOOR_OPSET)
        return Replacement(proto, step, loss)

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = operand if isinstance(operand, np.ndarray) else np.array(operand, np.int64)
        return self("Constant", value=numpy_helper.from_array(array))
