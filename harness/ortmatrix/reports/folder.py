"""The report folder of one model. It holds the files of one scan, and keeps everybody else's."""

import itertools
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.hand_over import HandOver
from ortmatrix.reports.formats.hand_over import HAND_OVER_FILES, render_hand_over
from ortmatrix.reports.formats.markdown import render_markdown
from ortmatrix.reports.formats.page import render_page
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.storage import matrix_text, read_matrix
from ortmatrix.reports.outline.outline import Scope
from ortmatrix.workspace.destinations import is_same_file, place_for
from ortmatrix.workspace.files import file_sha256, remove_leftovers, write_together

_PAGE = rb'(?s).*(content="ortmatrix"| on onnxruntime</title>)'
# How each file begins, as this or an earlier release writes it.
_BEGINNINGS = {
    "matrix.json": rb'\{\s*"format":\s*\d+,\s*"model"',
    "matrix.html": _PAGE,
    "matrix.md": rb"## .* on onnxruntime",
    "index.html": _PAGE,
    "opset_range.json": rb'\{\s*"min_ok"',
    "export_report.json": rb'(?s)\{\s*"model".*"producer_name"',
    "export_report.md": rb"# Export report: ",
    "diff.json": rb'\{\s*"lost"',
    "diff.md": rb"### .* against ",
}


def folder_names(models: Sequence[Path]) -> list[str]:
    """Name each model's report folder, with as many of its own folders as tell it apart."""

    def names_of(path: Path) -> list[str]:
        folders = [part for part in path.absolute().parent.parts[1:] if part != ".."]
        stem = path.stem if path.stem.strip(".") else f"model{path.suffix}"
        depths = range(len(folders) + 1)
        return ["-".join([*folders[len(folders) - depth :], stem])[-100:] for depth in depths]

    choices = [names_of(model) for model in models]
    chosen: list[str] = []
    for index, own in enumerate(choices):
        # Letter case is not enough to tell folders apart on macOS and Windows.
        others = (*choices[:index], *choices[index + 1 :], chosen)
        taken = {name.lower() for other in others for name in other}
        numbered = (f"{own[0]}-{number}" for number in itertools.count(index + 1))
        chosen.append(next(n for n in itertools.chain(own, numbered) if n.lower() not in taken))
    return chosen


def report_path(folder: Path, name: str) -> Path:
    """Return the path of one report file: under another name if the usual one is the user's."""

    def is_ours(path: Path) -> bool:
        with path.open("rb") as file:
            head = file.read(4096)
        return not head or bool(re.match(_BEGINNINGS[name], head))

    return place_for(folder / name, is_ours)


def write_reports(folder: Path, texts: Mapping[str, str], saved: Mapping[Path, Path] = {}) -> None:
    """Write the texts, by name, together with copies of the `saved` files."""
    remove_leftovers(folder)
    contents = {report_path(folder, name): f"{text}\n" for name, text in texts.items()}
    write_together({**saved, **contents})


def write_scan(
    folder: Path,
    matrix: Matrix,
    hand_over: HandOver | None,
    saved_inputs: Path | None,
    sources: Sequence[Path],
    scope: Scope,
) -> Matrix:
    """Replace an earlier scan's files with this one's. The result names its inputs file."""
    old_inputs = _saved_inputs(folder)
    old = _companions(folder, old_inputs)
    measurement, saved = matrix.measurements[0], {}
    if saved_inputs and measurement.inputs and measurement.inputs.file:
        path = folder / measurement.inputs.file
        if any(is_same_file(path, source) for source in sources):
            digest = file_sha256(path) if path == old_inputs else ""
        else:
            path = place_for(path, lambda file: bool(old_inputs and is_same_file(file, old_inputs)))
            saved[path], digest = saved_inputs, file_sha256(saved_inputs)
        inputs = replace(measurement.inputs, file=path.name, file_sha256=digest)
        matrix = replace(matrix, measurements=(replace(measurement, inputs=inputs),))
    texts = _matrix_texts(matrix, scope) | (render_hand_over(hand_over) if hand_over else {})
    write_reports(folder, texts, saved)
    kept = [*sources, *saved, *(report_path(folder, name) for name in texts)]
    for stale in (file for file in old if not any(is_same_file(file, one) for one in kept)):
        stale.unlink()
    return matrix


def write_again(out: Path, matrix: Matrix, sources: Sequence[Path]) -> Path:
    """Draw stored results in the first folder that holds no source and no other scan."""
    # The name comes from a file, so only its last part may become a folder.
    name = folder_names([Path(PureWindowsPath(matrix.model.name).name or "model")])[0]
    endings = itertools.chain(["", "-merged"], (f"-merged-{n}" for n in itertools.count(2)))
    texts = _matrix_texts(matrix, Scope(name))
    while True:
        folder = out / f"{name}{next(endings)}"
        there = _matrix_in(folder)
        if not any(is_same_file(report_path(folder, "matrix.json"), file) for file in sources):
            if not there or not _companions(folder, None) or _scans_of(there) <= _scans_of(matrix):
                break
        elif there == matrix:
            del texts["matrix.json"]
            break
    write_reports(folder, texts)
    return folder


def _matrix_texts(matrix: Matrix, scope: Scope) -> dict[str, str]:
    return {
        "matrix.md": render_markdown(matrix, scope),
        "matrix.html": render_page(matrix, scope),
        "matrix.json": matrix_text(matrix),
    }


def _matrix_in(folder: Path) -> Matrix | None:
    with suppress(OrtmatrixError):
        return read_matrix(report_path(folder, "matrix.json"))
    return None


def _scans_of(matrix: Matrix) -> set[object]:
    return {
        (matrix.model.sha256, measurement.date, measurement.host, measurement.inputs)
        for measurement in matrix.measurements
    }


def _companions(folder: Path, inputs: Path | None) -> list[Path]:
    """Return the files that a scan left beside its matrix."""
    files = [*(report_path(folder, name) for name in HAND_OVER_FILES), inputs]
    return [file for file in files if file and file.is_file()]


def _saved_inputs(folder: Path) -> Path | None:
    """Return the inputs file that an earlier scan wrote there, unless it has been changed since."""
    matrix = _matrix_in(folder)
    for inputs in (measurement.inputs for measurement in matrix.measurements) if matrix else ():
        if not (inputs and inputs.file and (path := folder / Path(inputs.file).name).is_file()):
            continue
        if inputs.file_sha256 == file_sha256(path):
            return path
    return None
