"""Read samples passed to the Python API: arrays and tensors, by name or by position."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ValueInfoProto

from ortmatrix.collect.samples.data_files import UNNAMED, RawSample
from ortmatrix.errors import OrtmatrixError
from ortmatrix.model.facts import dims_of
from ortmatrix.wording import count, listing


def samples_in(
    given: object, declared: Sequence[ValueInfoProto], role: str, number: int | None
) -> list[RawSample]:
    """Read samples from Python values.

    `number` is how many samples there must be, if that is known.
    """
    several = (
        given if isinstance(given, list) and _are_samples(given, declared, number) else [given]
    )
    if not several:
        raise OrtmatrixError(f"The list of {role}s is empty.", "Give at least one sample.")
    return [_sample(one, declared, role) for one in several]


def _are_samples(items: list[Any], declared: Sequence[ValueInfoProto], number: int | None) -> bool:
    """Whether a list holds samples, rather than the value of the model's only input or output."""
    if not items or len(declared) != 1 or _is_by_name(items[0], declared):
        return True
    kind = declared[0].type
    if kind.HasField("sequence_type") and kind.sequence_type.elem_type.HasField("tensor_type"):
        return isinstance(items[0], list | tuple)
    if number is not None:
        return len(items) == number and not (number == 1 and isinstance(items[0], Mapping))
    if isinstance(items[0], tuple | Mapping):
        return True
    dims = dims_of(kind)
    return hasattr(items[0], "shape") if dims is None else np.ndim(_plain(items[0])) >= len(dims)


def _is_by_name(given: object, declared: Sequence[ValueInfoProto]) -> bool:
    """Whether this is a dict keyed by input or output name, rather than an ONNX map value."""
    if not isinstance(given, Mapping):
        return False
    is_map = len(declared) == 1 and not declared[0].type.HasField("tensor_type")
    return not is_map or declared[0].name in given


def _sample(given: Any, declared: Sequence[ValueInfoProto], role: str) -> RawSample:
    names = [value.name for value in declared]
    if _is_by_name(given, declared):
        return {str(name): _plain(value) for name, value in given.items()}
    if not isinstance(given, tuple):
        return {UNNAMED: _plain(given)}
    if len(given) > len(names):
        raise OrtmatrixError(
            f"A tuple of {count(len(given), role)} was given, and the model has {len(names)}: "
            f"{listing(names, 20)}.",
            "Give one value for each, in that order, or a dict by name.",
        )
    return {n: _plain(value) for n, value in zip(names, given, strict=False) if value is not None}


def _plain(value: Any) -> Any:
    """Turn a tensor into an array. PyTorch tensors are duck-typed, to avoid importing torch."""
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        value = value.detach().cpu()
        # NumPy lacks bfloat16 and the 8-bit floats.
        is_narrow = any(name in str(value.dtype) for name in ("bfloat16", "float8"))
        return (value.float() if is_narrow else value).numpy()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    is_basic = value is None or isinstance(value, str | bytes | int | float | dict)
    if is_basic or (array := np.asarray(value)).ndim or array.dtype != object:
        return value if is_basic else array
    raise OrtmatrixError(
        f"A {type(value).__name__} was given, which NumPy cannot turn into an array.",
        "Convert it first: a sparse matrix with .toarray(), a loader or generator with list(...).",
    )
