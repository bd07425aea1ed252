"""What the graph expects of each input, found by following it to the nodes that use it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper

from ortmatrix.collect.samples.control_flow import COMPARISONS, ControlFlow
from ortmatrix.collect.samples.hints import Hint
from ortmatrix.collect.samples.roles import ROLES_BY_USE, Roles
from ortmatrix.model.facts import dims_of
from ortmatrix.model.graph import (
    GraphIndex,
    all_nodes,
    attribute_of,
    constants_of,
    int_attribute,
    text_of,
    used_domains,
)
from ortmatrix.model.inference import types_of, without_local_functions
from ortmatrix.model.weights import array_of

# Every value of the first input comes out of these.
_KEEPS_ALL = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose"}
_INDEX_TYPES = (TensorProto.INT32, TensorProto.INT64)
_KEEPS_SOME = {"Slice", "Split", "Expand", "Tile", "Pad", "Imputer", "StringNormalizer"}
_SPLITS_WORDS = {"Tokenizer", "StringSplit"}
_SELECTS = {"Gather", "ArrayFeatureExtractor"}
# For an input that holds indices: the input that is their table.
_TABLES = {
    ("Gather", 1): 0, ("GatherElements", 1): 0, ("GatherBlockQuantized", 1): 0,
    ("ScatterElements", 1): 0, ("GatherND", 1): 0, ("ScatterND", 1): 0, ("RoiAlign", 2): 0,
    ("EmbedLayerNormalization", 0): 2, ("EmbedLayerNormalization", 1): 4,
    ("QEmbedLayerNormalization", 0): 2, ("QEmbedLayerNormalization", 1): 4,
}  # fmt: skip
_NEEDS_POSITIVE = {("Log", 0), ("Sqrt", 0), ("Pow", 0), ("Div", 1), ("Mod", 1), ("Reciprocal", 0)}
_VOCABULARIES = (
    "cats_strings", "cats_int64s", "keys_strings", "keys_int64s", "keys_floats", "classes_strings",
    "keys_tensor", "pool_strings", "pool_int64s", "string_vocabulary", "int64_vocabulary",
)  # fmt: skip
_MOST_COLUMNS = 100_000
_ANY_COLUMN: set[int | None] = {None}
_TURNING_POINTS: dict[str, list[float]] = {
    "Round": [0.5, 1.5, 2.5, -0.5, -1.5], "Floor": [0, 1, -1], "Ceil": [0, 1, -1], "Sign": [0],
}  # fmt: skip
# Modes of a tree's node, by name and by the number that TreeEnsemble gives them.
_EQUALITIES, _MEMBERSHIP = ("BRANCH_EQ", "BRANCH_NEQ", 4, 5), 6


@dataclass(frozen=True)
class _Column:
    """A column downstream holds `scale * x + shift`, where x is column `source` of the input."""

    source: int
    scale: float = 1.0
    shift: float = 0.0

    @property
    def is_unscaled(self) -> bool:
        """Tell whether the input reaches its thresholds unchanged.

        Only then does a value hit a threshold exactly, on every release.
        """
        return (self.scale, self.shift) == (1, 0)


@dataclass(frozen=True)
class _Trail:
    name: str
    columns: dict[int, _Column]
    has_every_value: bool


def hints_for(
    model: ModelProto, inputs: Sequence[ValueInfoProto]
) -> tuple[dict[str, Hint], list[int]]:
    """Return each input's hint, and the sizes of axes that select a branch."""
    tracer = _Tracer(without_local_functions(model))
    flow, roles = ControlFlow(tracer.index, tracer.numbers), Roles(tracer.index, tracer.numbers)
    sizing, rounded, halved = flow.sizing_values(), flow.rounded_values(), flow.halved_values()
    branching, hints = flow.branch_values(), {}
    for value in inputs:
        hint = hints[value.name] = tracer.trace(value)
        role = roles.of(value)
        hint.role = hint.role or (None if role == "lengths" and hint.limit else role)
        hint.mask_values = roles.mask_values(value, hint.role)
        hint.decides_a_size, hint.is_rounded = value.name in sizing, value.name in rounded
        hint.is_halved = (
            value.name in halved or value.type.tensor_type.elem_type == TensorProto.FLOAT16
        )
        if value.name in branching and hint.role in (None, "rate") and _is_numeric(value):
            if all(dim == 1 for dim in dims_of(value.type) or ()):
                hint.selects = branching[value.name] or [1, 0]
            elif hint.is_plain_data:
                hint.centres = branching[value.name]
    return hints, flow.branch_sizes()


def _is_numeric(value: ValueInfoProto) -> bool:
    return value.type.tensor_type.elem_type not in (TensorProto.UNDEFINED, TensorProto.STRING)


class _Tracer:
    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self._constants = constants_of(model)
        self._is_tabular = "ai.onnx.ml" in used_domains(model)
        self._always_made = {name for node in model.graph.node for name in node.output}
        self.index = GraphIndex(all_nodes(model))

    def trace(self, value: ValueInfoProto) -> Hint:
        hint = Hint()
        width = (dims_of(value.type) or (None,))[-1]
        columns = {}
        if self._is_tabular and isinstance(width, int) and width <= _MOST_COLUMNS:
            columns = {index: _Column(index) for index in range(width)}
        trails, seen = [_Trail(value.name, columns, True)], set()
        while trails:
            trail = trails.pop()
            for node, position in self.index.users[trail.name]:
                if (step := (node.output[0], position, tuple(trail.columns))) not in seen:
                    seen.add(step)
                    self._learn(hint, node, position, trail)
                    trails += self._onward(node, position, trail)
        for node, position in self.index.users[value.name]:
            weight = self._shape(node.input[1]) if position == 0 and len(node.input) > 1 else ()
            if node.op_type == "Conv" and len(weight) > 2:
                hint.axis_sizes[1] = weight[1] * int_attribute(node, "group", 1)
            elif node.op_type in ("MatMul", "Gemm") and len(weight) == 2:
                hint.axis_sizes[-1] = weight[bool(int_attribute(node, "transB", 0))]
        return hint

    def _learn(self, hint: Hint, node: NodeProto, position: int, trail: _Trail) -> None:
        hint.is_positive |= (node.op_type, position) in _NEEDS_POSITIVE
        hint.is_sentence |= node.op_type in _SPLITS_WORDS
        tracks = _listed(node, "nodes_missing_value_tracks_true")
        hint.routes_missing |= any(tracks) or node.op_type == "Imputer"
        if use := ROLES_BY_USE.get((node.op_type, position)):
            hint.role, axis = use
            hint.sequence = node.input[0], int_attribute(node, "time_axis", axis)
        if (node.op_type, position) in _TABLES and not self._table_size(node, position):
            hint.table = hint.table or self._open_table(node, position)
            hint.indexes_unknown = True
        if limit := self._table_size(node, position):
            hint.limit = min(hint.limit or limit, limit)
            is_strict = (
                node.op_type not in ("OneHot", "GatherND", "ScatterND")
                and node.output[0] in self._always_made
            )
            if trail.has_every_value and is_strict:
                hint.certain_limit = min(hint.certain_limit or limit, limit)
        words = [word for name in _VOCABULARIES for word in _listed(node, name)]
        hint.routes_missing |= any(word != word for word in words)
        columns = trail.columns.values()
        for source in ({column.source for column in columns} or _ANY_COLUMN) if words else ():
            hint.choices[source] += words
        numbers = self._compared_with(node, position)
        for source in (
            ({c.source for c in columns if c.is_unscaled} if columns else _ANY_COLUMN)
            if numbers
            else ()
        ):
            hint.constants[source] += numbers
        for feature, value, is_equality in _splits(node):
            if (column := trail.columns.get(feature)) and column.scale:
                value = (value - column.shift) / column.scale
                if is_equality:
                    hint.choices[column.source] += [value, value + 1]
                else:
                    hint.thresholds[column.source].append(value)
                    hint.constants[column.source] += [value] if column.is_unscaled else []

    def _compared_with(self, node: NodeProto, position: int) -> list[float]:
        """Return the values of this input at which the node branches, and those beside them."""
        if node.op_type not in COMPARISONS | {"Clip", "Max", "Min"}:
            return _TURNING_POINTS.get(node.op_type, [])
        others = (name for at, name in enumerate(node.input) if at != position)
        numbers = (n for name in others for n in self.numbers(name)[:16] if abs(n) < 2**31)
        return [number + step for number in numbers for step in (0, 1, -1)]

    def _onward(self, node: NodeProto, position: int, trail: _Trail) -> Iterator[_Trail]:
        op, columns = node.op_type, trail.columns
        if op == "Concat":
            offset = self._columns_before(node, position) if columns else None
            columns = {} if offset is None else {offset + i: c for i, c in columns.items()}
        elif op == "Where" and position > 0:
            pass
        elif position != 0:
            return
        elif op in _SELECTS:
            picked = enumerate(self.numbers(node.input[-1]))
            columns = {i: columns[int(at)] for i, at in picked if int(at) in columns}
        elif columns and (affine := self._affine(node)):
            columns = {i: _scaled(column, i, *affine) for i, column in columns.items()}
        elif op not in _KEEPS_ALL | _KEEPS_SOME | _SPLITS_WORDS:
            return
        is_lossy = op == "Cast" and int_attribute(node, "to", 0) not in _INDEX_TYPES
        for name in node.output:
            yield _Trail(name, columns, trail.has_every_value and op in _KEEPS_ALL and not is_lossy)

    def _affine(self, node: NodeProto) -> tuple[list[float], list[float]] | None:
        """Return the offsets and scales, where the node computes (x - offset) * scale."""
        if node.op_type == "Scaler":
            return _listed(node, "offset") or [0], _listed(node, "scale") or [1]
        numbers = self.numbers(node.input[-1]) if node.op_type in ("Sub", "Mul", "Div") else []
        if numbers and node.op_type == "Sub":
            return numbers, [1]
        if numbers and all(numbers):
            return [0], [1 / number if node.op_type == "Div" else number for number in numbers]
        return None

    def _table_size(self, node: NodeProto, position: int) -> int:
        if (node.op_type, position) == ("OneHot", 0) and len(node.input) > 1:
            return int(sum(self.numbers(node.input[1])))
        table = _TABLES.get((node.op_type, position), len(node.input))
        shape = self._shape(node.input[table]) if table < len(node.input) else ()
        if node.op_type.endswith("ND"):  # Each column of the indices is for another axis.
            return min(shape[: self._index_columns(node)], default=0)
        axis = _indexed_axis(node)
        return shape[axis] if -len(shape) <= axis < len(shape) else 0

    def _index_columns(self, node: NodeProto) -> int | None:
        last = (dims_of(self._types.get(node.input[1], TypeProto())) or (None,))[-1]
        return last if isinstance(last, int) else None

    def _open_table(self, node: NodeProto, position: int) -> tuple[str, int] | None:
        """Return the input and axis that is as long as the table, going by the axis's name."""
        table, axis = (
            node.input[_TABLES[node.op_type, position] % len(node.input)],
            _indexed_axis(node),
        )
        dims = dims_of(self._types.get(table, TypeProto())) or ()
        name = dims[axis] if -len(dims) <= axis < len(dims) else None
        for value in self._model.graph.input:
            own = dims_of(value.type) or ()
            if value.name == table or (isinstance(name, str) and name in own):
                return value.name, axis if value.name == table else own.index(name)
        return None

    def _shape(self, name: str) -> tuple[int, ...]:
        """Return the fixed sizes of a weight or an input; 0 for an axis that has none."""
        maker = self.index.producer(name)
        if maker and maker.input and maker.op_type in ("DequantizeLinear", "Cast", "Identity"):
            name = maker.input[0]
        if name in self._constants:
            return tuple(self._constants[name].dims)
        declared = (dims_of(v.type) for v in self._model.graph.input if v.name == name)
        return tuple(max(d, 0) if isinstance(d, int) else 0 for d in next(declared, None) or ())

    def numbers(self, name: str) -> list[float]:
        tensor = self._constants.get(name)
        if tensor is None or math.prod(tensor.dims) > _MOST_COLUMNS:
            return []
        try:
            values = np.nan_to_num(array_of(tensor).astype(float), posinf=2**31, neginf=-(2**31))
            return list(map(float, values.flat))
        except (ValueError, TypeError, KeyError):  # A damaged tensor is for the runtime to refuse.
            return []

    @cached_property
    def _types(self) -> dict[str, TypeProto]:
        return types_of(self._model, follow_shapes=True)

    def _columns_before(self, concat: NodeProto, position: int) -> int | None:
        shapes = [dims_of(self._types.get(name, TypeProto())) for name in concat.input[:position]]
        widths = [width for shape in shapes if shape and isinstance(width := shape[-1], int)]
        return sum(widths) if len(widths) == position else None


def _splits(node: NodeProto) -> Iterator[tuple[int, float, bool]]:
    """Yield each test in a node's trees: its feature, its value, and whether it is for equality."""
    values = _listed(node, "nodes_values") or _listed(node, "nodes_values_as_tensor")
    # Each set of members ends with a NaN.
    members = iter(_listed(node, "membership_values"))
    features, modes = _listed(node, "nodes_featureids"), _listed(node, "nodes_modes")
    for feature, value, mode in zip(
        features, values or _listed(node, "nodes_splits"), modes, strict=False
    ):
        if mode == _MEMBERSHIP:
            yield from ((feature, one, True) for one in takewhile(lambda n: n == n, members))
        elif mode != "LEAF":
            yield feature, value, mode in _EQUALITIES


def _indexed_axis(node: NodeProto) -> int:
    return int_attribute(node, "axis", int_attribute(node, "gather_axis", 0))


def _scaled(column: _Column, index: int, offsets: list[float], scales: list[float]) -> _Column:
    offset, scale = offsets[index % len(offsets)], scales[index % len(scales)]
    return _Column(column.source, column.scale * scale, (column.shift - offset) * scale)


def _listed(node: NodeProto, name: str) -> list[Any]:
    attribute = attribute_of(node, name)
    if attribute is None or attribute.ref_attr_name:
        return []
    if attribute.HasField("t"):
        return list(array_of(attribute.t).reshape(-1).tolist())
    value = helper.get_attribute_value(attribute)
    items = value if isinstance(value, list) else []
    return [text_of(item) if isinstance(item, bytes) else item for item in items]
