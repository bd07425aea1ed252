"""Results to and from JSON."""

import json
import os
from pathlib import Path

import msgspec

from ortmatrix.errors import OrtmatrixError
from ortmatrix.files import read_json
from ortmatrix.results.matrix import FORMAT, Matrix


def to_json(result: object, *, indent: int | None = None) -> str:
    return json.dumps(msgspec.to_builtins(result), indent=indent, allow_nan=False)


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
    except msgspec.ValidationError as error:
        raise OrtmatrixError(f"{path} is damaged: {error}.", remedy) from None
    known = range(len(matrix.measurements))
    if not known or any(row.measurement not in known for row in matrix.runtimes):
        raise OrtmatrixError(f"{path} is damaged: a runtime's measurement is missing.", remedy)
    return matrix
