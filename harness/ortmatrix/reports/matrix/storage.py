"""Results to and from JSON."""

import json
import os
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import msgspec

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.table import Cell, Run
from ortmatrix.reports.matrix.matrix import FORMAT, Matrix
from ortmatrix.reports.matrix.migration import migrated
from ortmatrix.workspace.files import read_json

_DEFAULTS: dict[type, dict[str, object]] = {
    kind: {
        field.name: field.default if field.default_factory is MISSING else field.default_factory()
        for field in fields(kind)
    }
    for kind in (Cell, Run)
}


def to_json(result: object, *, indent: int | None = None) -> str:
    return json.dumps(result, indent=indent, allow_nan=False, default=_every_field)


def matrix_text(matrix: Matrix) -> str:
    """Write JSON with a line for each runtime. Indenting would make it a quarter larger."""
    # The format comes first, by which a later scan knows the file as ours.
    whole = {"format": matrix.format, **_every_field(matrix)}
    text = json.dumps(whole, separators=(",", ":"), allow_nan=False, default=_every_field)
    return text.replace('{"id":', '\n{"id":')


def _every_field(value: Any) -> dict[str, object]:
    """Return every field of a data class, but for the defaults of a table's many cells."""
    left_out = _DEFAULTS.get(type(value), {})
    pairs = ((name, getattr(value, name)) for name in value.__dataclass_fields__)
    return {name: own for name, own in pairs if name not in left_out or own != left_out[name]}


def read_matrix(path: str | os.PathLike[str]) -> Matrix:
    """Open a stored `matrix.json`, written by this or any earlier release."""
    stored = read_json(Path(path))
    remedy = "Name a matrix.json that `ortmatrix scan` wrote."
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        raise OrtmatrixError(f"{path} is not an ortmatrix result: it has no format number.", remedy)
    if stored["format"] > FORMAT:
        raise OrtmatrixError(
            f"{path} is in format {stored['format']}, which is newer than the format {FORMAT} "
            "that this ortmatrix reads.",
            "Upgrade ortmatrix.",
        )
    try:
        matrix = msgspec.convert(stored, Matrix)
        to_json(matrix)  # Refuses NaN, which Python's reader lets in.
        known = range(len(matrix.measurements))
        if not known or any(row.measurement not in known for row in matrix.runtimes):
            raise ValueError("a runtime's measurement is missing")
        return migrated(matrix, stored)
    except (msgspec.ValidationError, ValueError) as error:
        raise OrtmatrixError(f"{path} is damaged: {error}.", remedy) from None
