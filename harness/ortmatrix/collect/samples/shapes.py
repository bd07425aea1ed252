"""A size for every axis that a model leaves open, the same wherever the axis appears."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from onnx import GraphProto, ValueInfoProto

from ortmatrix.collect.samples.hints import Hint
from ortmatrix.collect.samples.recipes import Recipe
from ortmatrix.evidence.model_facts import Dim
from ortmatrix.model.facts import dims_of, required_inputs

Shapes = dict[str, tuple[int, ...]]
AxisRole = Literal["batch", "length", "image", "volume", "signal", "channels", "past", "total"]
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}
# Steps that most graphs can take: an image is often halved five times.
_STRETCH = {"batch": 1, "length": 3, "image": 32, "volume": 16, "signal": 160}
_LENGTH = re.compile(r"seq|len|time|token|frame|past")
_CACHE = re.compile(r"past|cache")
_SIGNAL = re.compile(r"audio|wav|signal|speech|input_values")


@dataclass(frozen=True)
class Axis:
    role: AxisRole
    # As the user would name it.
    words: str


@dataclass(frozen=True, kw_only=True)
class Shaper:
    inputs: Sequence[ValueInfoProto]
    hints: Mapping[str, Hint]
    # From --dim and --shape.
    dims: Mapping[str, int]
    fixed: Mapping[str, tuple[int, ...]]

    @cached_property
    def keys(self) -> dict[str, list[int | str]]:
        """For each input, each axis's size if it is fixed, and else the key of an open axis."""
        declared = {value.name: dims_of(value.type) for value in self.inputs}
        keys = {
            name: [
                self._key(dim, at) for at, dim in enumerate(("length",) if dims is None else dims)
            ]
            for name, dims in declared.items()
        }
        batch, second = self._key(None, 0), self._key(None, 1)
        has_batch = any(own[:1] == [batch] for own in keys.values())
        for own in keys.values() if has_batch else ():
            # A recurrent state has its layers first, then the batch, then its width.
            if len(own) == 3 and own[1] == second and all(isinstance(k, int) for k in own[::2]):
                own[1] = batch
        return keys

    @cached_property
    def known(self) -> dict[str, int]:
        """Open axes whose size the user or a weight decides."""
        found = dict(self.dims)
        for name, keys in self.keys.items():
            given = dict(enumerate(self.fixed.get(name, ()))) or self.hints[name].axis_sizes
            for at, size in given.items():
                if -len(keys) <= at < len(keys) and isinstance(key := keys[at], str):
                    found.setdefault(key, size)
        return found

    @cached_property
    def axes(self) -> dict[str, Axis]:
        """The open axes that are ours to size."""
        indexed = {self._key_at(*hint.table) for hint in self.hints.values() if hint.table}
        found: dict[str, Axis] = {}
        # Caches last, and higher ranks first: only they show whether a vector's axis is the batch.
        for name in sorted(self.keys, key=lambda n: (is_cache(n), -len(self.keys[n]))):
            for at, key in enumerate(keys := self.keys[name]):
                if isinstance(key, str) and key not in self.known and key not in found:
                    role = "length" if key in indexed else self._role(key, at, len(keys), name)
                    is_unnamed = key.startswith("\0") or key == "?"
                    found[key] = Axis(role, f"axis {at} of {name}" if is_unnamed else key)
        return found

    @cached_property
    def has_cache(self) -> bool:
        return any(axis.role == "past" for axis in self.axes.values())

    @cached_property
    def twins(self) -> list[str]:
        """The axes that get the size of another, though the model names them apart."""
        free = [key for key in self.axes if evaluate(key, {}, 1) is None]
        roles = [self.axes[key].role for key in free]
        return [
            k
            for k, role in zip(free, roles, strict=True)
            if role in _STRETCH and roles.count(role) > 1
        ]

    @cached_property
    def free(self) -> dict[str, Axis]:
        """The axes that the model declares to be open, and whose size follows from no other."""
        declared = {k for v in self.inputs if dims_of(v.type) for k in self.keys[v.name]}
        own = {key: axis for key, axis in self.axes.items() if axis.role in _STRETCH}
        return {key: own[key] for key in own if key in declared and evaluate(key, {}, 1) is None}

    def sizes(self, recipe: Recipe) -> dict[str, int]:
        past = recipe.past if self.has_cache else 0
        # A decoder that names its total so takes one new token, even at its first step.
        is_one_step = past or "past_sequence_length + 1" in self.axes
        length = 1 if is_one_step and not recipe.alone else recipe.length
        by_role: dict[AxisRole, int] = {
            "batch": recipe.batch, "length": length, "image": recipe.image, "channels": 3,
            "volume": max(1, recipe.image // 2), "signal": recipe.signal, "past": past,
            "total": 0,
        }  # fmt: skip
        chosen = {key: by_role[axis.role] for key, axis in self.axes.items()} | self.known
        for key, axis in self.axes.items():
            if axis.role == "length" and key.startswith("encoder"):
                chosen[key] = recipe.length
        if recipe.edge and recipe.edge.kind == "axis":
            chosen[recipe.edge.subject] = int(recipe.edge.size)
        chosen.update([recipe.alone] if recipe.alone else [])
        if recipe.stretched:
            chosen[recipe.stretched] += _STRETCH[self.axes[recipe.stretched].role]
        for key, axis in self.axes.items():
            total = self._new_tokens(chosen, length) + self._past(chosen)
            if (value := evaluate(key, chosen, length)) is not None:
                chosen[key] = value
            elif axis.role == "total":
                chosen[key] = total
        return chosen

    def shapes(self, recipe: Recipe) -> Shapes:
        chosen = self.sizes(recipe)
        shapes = {
            name: tuple(key if isinstance(key, int) else chosen[key] for key in keys)
            for name, keys in self.keys.items()
        }
        for name, shape in shapes.items():
            if recipe.mask_spans_past and self.hints[name].role == "mask" and shape:
                shapes[name] = (*shape[:-1], shape[-1] + self._past(chosen))
        return shapes | {name: shape for name, shape in self.fixed.items() if name in shapes}

    def past(self, recipe: Recipe) -> int:
        return self._past(self.sizes(recipe))

    def _past(self, chosen: Mapping[str, int]) -> int:
        named = (size for key, size in self.known.items() if _CACHE.match(key.lower()))
        ours = (chosen[key] for key, axis in self.axes.items() if axis.role == "past")
        return next(ours, next(named, 0))

    def _new_tokens(self, chosen: Mapping[str, int], default: int) -> int:
        keys = (keys[1] for n, keys in self.keys.items() if len(keys) > 1 and self._is_data(n))
        key = next(keys, default)
        return key if isinstance(key, int) else chosen[key]

    def _is_data(self, name: str) -> bool:
        return not is_cache(name) and self.hints[name].role is None

    def _key(self, dim: Dim, at: int) -> int | str:
        """Return an axis's fixed size, or the key that it shares with others.

        Axes with no name share a size by position. Some exporters write -1 or ? for those.
        """
        is_unnamed = dim is None or (dim == "?" and "?" not in self.dims)
        is_unnamed |= isinstance(dim, int) and dim < 0
        return f"\0{at}" if is_unnamed or dim is None else dim

    def _key_at(self, name: str, at: int) -> int | str | None:
        keys = self.keys.get(name, [])
        return keys[at] if -len(keys) <= at < len(keys) else None

    def _role(self, key: str, at: int, rank: int, name: str) -> AxisRole:
        word, is_length = key.lower(), bool(_LENGTH.search(key.lower()))
        is_leading = at == 0 or key == self._key(None, 0)
        if "batch" in word or (is_leading and rank > 1 and not is_length):
            return "batch"
        if "channel" in word:
            return "channels"
        if word.startswith("encoder") or ".encoder." in name:
            return "length"
        has_cache = any(map(is_cache, self.keys))
        is_own = all(key not in keys for other, keys in self.keys.items() if self._is_data(other))
        if "total" in word or (has_cache and is_own and self.hints[name].role == "mask"):
            return "total"
        if is_cache(name) or _CACHE.match(word):
            return "past"
        if rank >= 4 and not is_length:
            return "image" if rank == 4 else "volume"
        return "signal" if _SIGNAL.search(f"{word} {name.lower()}") else "length"


def is_cache(name: str) -> bool:
    return bool(_CACHE.search(name.lower())) and "use_cache" not in name and "position" not in name


def decoder_caches(graph: GraphProto) -> list[str]:
    """Return the inputs that are named as a cache, where the model hands a longer one back."""
    inputs, outputs = required_inputs(graph), {value.name for value in graph.output}
    caches = [value.name for value in inputs if is_cache(value.name)]
    growing = (n for n in graph.node if n.op_type == "Concat" or "Attention" in n.op_type)
    is_returned = any(name.startswith("present") for name in outputs) or any(
        outputs.intersection(node.output) and set(caches).intersection(node.input)
        for node in growing
    )
    return caches if is_returned and len(caches) < len(inputs) else []


def evaluate(formula: str, chosen: Mapping[str, int], default: int) -> int | None:
    """Return the value of an axis named like `2*s0 + 1`; None if its name is no such formula."""

    def value(node: ast.expr) -> int:
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](value(node.left), value(node.right))
        if isinstance(node, ast.Name):
            return chosen.get(node.id, default)
        return operator.index(ast.literal_eval(node))

    try:
        tree = ast.parse(formula[:200], mode="eval").body
        return max(value(tree), 0) if isinstance(tree, ast.BinOp) else None
    except (SyntaxError, ValueError, TypeError, KeyError, ZeroDivisionError):
        return None
