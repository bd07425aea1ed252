"""The report folder of one model."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from ortmatrix.errors import OrtmatrixError
from ortmatrix.files import remove_leftovers, write_together
from ortmatrix.reports.markdown import render_markdown
from ortmatrix.reports.page import render_page
from ortmatrix.results.matrix import Matrix
from ortmatrix.results.storage import matrix_text


def folder_names(models: Sequence[Path]) -> list[str]:
    """Each model's own name, with as many of its folders as it takes to tell them apart."""

    def names_of(path: Path) -> list[str]:
        folders = [part for part in path.absolute().parent.parts[1:] if part != ".."]
        stem = path.stem if path.stem.strip(".") else f"model{path.suffix}"
        depths = range(len(folders) + 1)
        return ["-".join([*folders[len(folders) - depth :], stem])[-100:] for depth in depths]

    choices, chosen = [names_of(model) for model in models], []
    for index, own in enumerate(choices):
        # Letter case is not enough to tell folders apart on macOS and Windows.
        taken = {name.lower() for other in choices[:index] + choices[index + 1 :] for name in other}
        free = (name for name in own if name.lower() not in taken)
        chosen.append(next(free, f"{own[0]}-{index + 1}"))
    return chosen


def index_in(folder: Path) -> Path:
    """The folder can be a web site's, with an index of its own."""
    usual = folder / "index.html"
    is_taken = usual.is_file() and b'content="ortmatrix"' not in usual.read_bytes()
    return folder / "ortmatrix-index.html" if is_taken else usual


def require_writable(folder: Path) -> None:
    """Before the work, so that none of it is lost."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OrtmatrixError(
            f"Cannot write to {folder}: {error.strerror}.", "Name a writable folder for the output."
        ) from None


def matrix_files(matrix: Matrix, name: str) -> dict[str, str]:
    return {
        "matrix.md": render_markdown(matrix, name),
        "matrix.html": render_page(matrix, name),
        "matrix.json": matrix_text(matrix),
    }


def write_reports(folder: Path, files: Mapping[str, str]) -> None:
    remove_leftovers(folder)
    write_together({folder / name: f"{content}\n" for name, content in files.items()})
