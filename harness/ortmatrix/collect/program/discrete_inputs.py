"""The part of a call that shows a program's path: its shapes, integers and strings."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from onnx import TensorProto

from ortmatrix.runtimes.probing.values import Value, index_text, unpacked
from ortmatrix.wording import clip, shape_text

_EXACT_TYPES = {n for name, n in TensorProto.DataType.items() if "INT" in name or name == "BOOL"}
_LONGEST_CACHED_INDEX = 10_000


def discrete_inputs(inputs: bytes) -> bytes:
    """Return packed values in which each tensor of floats is a text that gives its shape."""
    index = index_text(inputs)
    ending, pieces = (_cached_plan if len(index) < _LONGEST_CACHED_INDEX else _plan)(index)
    return b"".join([*(inputs[piece] for piece in pieces), ending])


def shapes_of(inputs: bytes) -> int:
    """Return a hash of the names and shapes alone."""

    def shape(entry: Any) -> object:
        return entry and (*entry.get("shape", ()), *map(shape, entry.get("sequence", ())))

    return hash(frozenset((name, shape(e)) for name, e in json.loads(index_text(inputs)).items()))


def _plan(index: bytes) -> tuple[bytes, list[slice]]:
    pieces: list[slice] = []

    def reduced(entry: Any) -> Any:
        if entry is None or "strings" in entry:
            return entry
        if "sequence" in entry:
            return {"sequence": list(map(reduced, entry["sequence"]))}
        if "map" in entry:
            return {"map": [[k, None if isinstance(v, float) else v] for k, v in entry["map"]]}
        if entry.get("type") not in _EXACT_TYPES:
            return {"unfetched": f"shape {shape_text(entry.get('shape'))}"}
        offset = sum(piece.stop - piece.start for piece in pieces)
        pieces.append(slice(entry["offset"], entry["offset"] + entry["size"]))
        return entry | {"offset": offset}

    text = json.dumps(
        {n: reduced(entry) for n, entry in sorted(json.loads(index).items())}
    ).encode()
    return text + len(text).to_bytes(8, "little"), pieces


_cached_plan = lru_cache(maxsize=256)(_plan)


def input_differences(given: bytes, expected: bytes) -> Iterator[tuple[str, str, str]]:
    """Yield each input that differs between two calls, with what each of them has."""
    ours, theirs = unpacked(given), unpacked(expected)
    for name in ours | theirs:
        if found := _input_difference(ours.get(name), theirs.get(name)):
            yield name, *found


def _input_difference(ours: Value, theirs: Value) -> tuple[str, str] | None:
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return next(filter(None, map(_input_difference, ours, theirs)), None)
    if (
        isinstance(ours, np.ndarray)
        and isinstance(theirs, np.ndarray)
        and ours.shape == theirs.shape
    ):
        for at in np.flatnonzero(ours != theirs)[:1]:
            given, expected = (clip(repr(side.item(at)), 40) for side in (ours, theirs))
            return given, expected
    words = _described(ours), _described(theirs)
    return words if words[0] != words[1] else None


def _described(value: Value) -> str:
    if isinstance(value, np.ndarray):
        return f"shape {shape_text(value.shape)}"
    if isinstance(value, list):
        return f"a sequence of {len(value)}"
    return "no value" if value is None else clip(str(getattr(value, "reason", value)), 60)
