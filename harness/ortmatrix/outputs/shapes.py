"""A size for every axis that a model leaves open, the same wherever the axis appears."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from onnx import ValueInfoProto

from ortmatrix.model.facts import dims_of
from ortmatrix.outputs.hints import Hint
from ortmatrix.results.matrix import Dim

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}
_LENGTH_NAME = re.compile(r"seq|len|time|token|frame|past", re.IGNORECASE)


@dataclass(frozen=True)
class Sizes:
    """What to give an open axis, by the part that it plays."""

    batch: int
    length: int
    image: int
    signal: int


def axis_names(inputs: Sequence[ValueInfoProto]) -> set[str]:
    return {dim for value in inputs for dim in dims_of(value.type) or () if isinstance(dim, str)}


def choose_shapes(
    inputs: Sequence[ValueInfoProto],
    hints: Mapping[str, Hint],
    sizes: Sizes,
    given: Mapping[str, int],
) -> dict[str, tuple[int, ...]]:
    declared = {value.name: dims_of(value.type) for value in inputs}
    keyed = {
        name: [_key(dim, axis) for axis, dim in enumerate(("length",) if dims is None else dims)]
        for name, dims in declared.items()
    }
    chosen = dict(given)
    if "past_sequence_length + 1" in axis_names(inputs):  # A decoder that takes one new token.
        chosen.setdefault("sequence_length", 1)
    for name, keys in keyed.items():
        for axis, size in hints.get(name, Hint()).axis_sizes.items():
            if axis < len(keys) and keys and isinstance(key := keys[axis], str):
                chosen.setdefault(key, size)
    # Higher ranks first: only they show whether the axis of a vector is the batch.
    for value in sorted(inputs, key=lambda value: -len(keyed[value.name])):
        keys = keyed[value.name]
        for axis, key in enumerate(keys):
            if isinstance(key, str):
                chosen.setdefault(key, _size_for(key, axis, len(keys), value.name, sizes))
    for key in [key for key in chosen if key not in given]:
        is_total = key == "total_sequence_length" and "past_sequence_length" in chosen
        formula = "past_sequence_length + sequence_length" if is_total else key
        chosen[key] = _evaluate(formula, chosen, sizes.length) or chosen[key]
    return {
        name: tuple(key if isinstance(key, int) else chosen[key] for key in keys)
        for name, keys in keyed.items()
    }


def _key(dim: Dim, axis: int) -> int | str:
    """Axes with no name share a size by position. Some exporters write -1 or ? for those."""
    is_unnamed = dim is None or dim == "?" or (isinstance(dim, int) and dim < 0)
    return f"axis {axis}" if is_unnamed or dim is None else dim


def _size_for(key: str, axis: int, rank: int, input_name: str, sizes: Sizes) -> int:
    is_length = bool(_LENGTH_NAME.search(key))
    if "batch" in key.lower() or (axis == 0 and rank > 1 and not is_length):
        return sizes.batch
    if "channel" in key.lower():
        return 3
    if rank >= 4 and not is_length:
        return sizes.image
    if re.search("audio|wav|signal|speech|input_values", f"{key} {input_name}".lower()):
        return sizes.signal
    return sizes.length


def _evaluate(formula: str, chosen: Mapping[str, int], default: int) -> int:
    """The value of an axis named like `2*s0 + 1`; 0 if its name is no such formula."""

    def value(node: ast.expr) -> int:
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](value(node.left), value(node.right))
        if isinstance(node, ast.Name):
            return chosen.get(node.id, default)
        return operator.index(ast.literal_eval(node))

    try:
        tree = ast.parse(formula[:200], mode="eval").body
        return max(value(tree), 0) if isinstance(tree, ast.BinOp) else 0
    except (SyntaxError, ValueError, TypeError, KeyError, ZeroDivisionError):
        return 0
