"""Keeping this machine's folders and a program's data out of what is handed to others."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from ortmatrix.evidence.evidence import Evidence
from ortmatrix.evidence.table import Cell, Run, Table
from ortmatrix.reports.matrix.matrix import Matrix

# These are for people to read. Programs act on the others, such as `path` and `id`.
_PROSE_KEYS = (
    "message", "summary", "reason", "remedy", "workaround", "notes", "not_exercised", "what",
    "warnings", "left_out",
)  # fmt: skip


# As difference_result writes it. An output can repeat its input.
_OUTPUT_VALUE = re.compile(r"(?s)(?<=\]) is .{1,45}? instead of ('.{0,40}?('|\.\.\.)|[^\s)]+)")


def without_local_paths(matrix: Matrix, evidence: Evidence) -> Matrix:
    """Cut the evidence's folders, and those of the scan's flags, out of the messages."""
    scratch, folders = Path(evidence.scratch), map(Path, evidence.local_folders)
    stamped_copy = re.compile(re.escape(str(scratch)) + r"\S*?\.onnx")
    flags = (Path(word) for word in matrix.measurements[0].run_flags)
    hide = without_folders([scratch, *folders, *(p.parent for p in flags if p.is_absolute())])
    return _changed(matrix, lambda text: hide(stamped_copy.sub("stamped.onnx", text)), _PROSE_KEYS)


def for_others(matrix: Matrix) -> Matrix:
    """Cut the user's folders and a program's data out of every text, for a page or a comment."""
    if matrix.command:
        matrix = _without_program_data(matrix)
    typed = [matrix.model.path, *(row.id for row in matrix.runtimes)]
    typed += [*(target.name for target in matrix.targets), *(one.path for one in matrix.models)]
    for measurement in matrix.measurements:
        typed += [*measurement.run_flags, *measurement.command.split()]
    paths = (Path(word.strip("'\"").rpartition("=")[2]) for word in typed)
    # No page shows a row's facts, and they are most of a matrix.
    shown = replace(matrix, runtimes=tuple(replace(row, facts=Table()) for row in matrix.runtimes))
    return _changed(shown, without_folders(p.parent for p in paths if p.is_absolute()))


def _without_program_data(matrix: Matrix) -> Matrix:
    """Cut out a program's arguments, what it printed, and the values of its calls."""
    pieces = sorted(
        {piece for row in matrix.runtimes for piece in row.private}, key=len, reverse=True
    )

    def cut(text: str) -> str:
        for piece in pieces:
            text = text.replace(piece, "")
        return _OUTPUT_VALUE.sub("", text)

    rows = (replace(row, printed=(), parts={}) for row in matrix.runtimes)
    measurements = (replace(measurement, command="") for measurement in matrix.measurements)
    matrix = replace(
        matrix, command=("YOUR_COMMAND",), runtimes=tuple(rows), measurements=tuple(measurements)
    )
    return _changed(matrix, cut)


def without_folders(folders: Iterable[Path]) -> Callable[[str], str]:
    """Return a function that cuts these folders, and the working one, out of a text."""
    here = Path.cwd()
    outside = (
        folder for folder in folders if not folder.is_relative_to(here) or here == here.parent
    )
    # A root, or a folder right below it, is too like the name of a node.
    names = {
        str(folder) for folder in (here, *outside) if len(folder.parts) > 2 or folder == Path.home()
    }
    ordered = sorted((name for name in names if len(name) > 1), key=len, reverse=True)
    pattern = re.compile("|".join(re.escape(name + os.sep) for name in ordered) or "$^")
    return lambda text: pattern.sub("", text)


def _changed(
    result: Matrix, change: Callable[[str], str], keys: Collection[str] | None = None
) -> Matrix:
    """Change the texts under the given keys, or all."""
    changed = cache(change)

    def walk(value: Any, is_wanted: bool) -> Any:
        if isinstance(value, str):
            return changed(value) if is_wanted else value
        # There are many of these, and none holds a path.
        if isinstance(value, Cell) or (isinstance(value, Run) and not value.outcome.message):
            return value
        if isinstance(value, tuple):
            return tuple(walk(item, is_wanted) for item in value)
        if isinstance(value, dict):
            return {key: walk(item, is_wanted) for key, item in value.items()}
        if is_dataclass(value) and not isinstance(value, type):
            old = {
                field.name: own for field in fields(value) if (own := getattr(value, field.name))
            }
            new = {name: walk(own, keys is None or name in keys) for name, own in old.items()}
            return value if new == old else replace(value, **new)
        return value

    return walk(result, False)  # type: ignore[no-any-return]
