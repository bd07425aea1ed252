"""The models below a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from ortmatrix.collect.samples.recording import is_recording
from ortmatrix.errors import OrtmatrixError
from ortmatrix.workspace.destinations import is_same_file

_SUFFIXES = (".onnx", ".ort")


def models_at(path: Path, reports: Path) -> list[Path]:
    """Return the models that a path names, and the folders of recorded calls.

    A file stands for itself. So does an unreadable subfolder, which then gets an error.
    """
    if not path.is_dir():
        return [path]
    if found := sorted(_below(path, reports)):
        return found
    raise OrtmatrixError(
        f"{path} is a folder that holds no .onnx or .ort file.", "Name a model, or its folder."
    )


def _below(top: Path, reports: Path) -> Iterator[Path]:
    seen, unreadable = set[str](), list[OSError]()
    for parent, folders, files in os.walk(top, onerror=unreadable.append, followlinks=True):
        # A link can lead back to a folder that has been searched, or to one above them all.
        real = os.path.realpath(parent)
        is_above = Path(real) in Path(os.path.realpath(top)).parents
        if real in seen or is_above:
            folders.clear()
            continue
        seen.add(real)
        if is_recording(Path(parent)):
            folders.clear()
            yield Path(parent)
            continue
        folders[:] = sorted(n for n in folders if _may_hold_models(Path(parent, n), reports))
        # macOS leaves a hidden twin beside each file on a foreign disk.
        visible = (name for name in files if not name.startswith("."))
        yield from (Path(parent, name) for name in visible if name.lower().endswith(_SUFFIXES))
    yield from (Path(error.filename) for error in unreadable)


def _may_hold_models(folder: Path, reports: Path) -> bool:
    """Whether to search a folder. Installed packages carry sample models of their own."""
    is_installed = folder.name == "node_modules" or os.path.exists(folder / "pyvenv.cfg")
    return not (folder.name.startswith(".") or is_installed or is_same_file(folder, reports))
