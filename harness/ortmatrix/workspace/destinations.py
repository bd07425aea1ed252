"""The one place that decides whether a path may be written.

It goes by a file's identity, never by how its path is spelt.
"""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ortmatrix.errors import OrtmatrixError


def is_same_file(one: Path, other: Path) -> bool:
    """Whether both paths lead to one file, now or once their folders are made."""
    one, other = _real(one), _real(other)
    return one == other or (os.path.exists(one) and os.path.exists(other) and one.samefile(other))


def require_replaceable(out: Path, sources: Iterable[Path] = ()) -> None:
    """Check that an output path is safe to write. `sources` are the command's input files."""
    if any(is_same_file(out, source) for source in sources):
        raise OrtmatrixError(
            f"{out} is the model itself, its weights or your data, which are never overwritten.",
            "Name another output file.",
        )
    if _real(out).is_dir():
        raise OrtmatrixError(f"{out} is a folder.", "Name the file to write.")
    if os.path.exists(out) and not os.path.isfile(out):
        raise OrtmatrixError(f"{out} is a device or a pipe, not a file.", "Name a file to write.")
    require_writable(out.parent)


def require_writable(folder: Path) -> None:
    """Check that a folder is writable before the work starts, so that no result is lost."""
    real = _real(folder)
    nearest = next(path for path in (real, *real.parents) if os.path.exists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OrtmatrixError(
            f"Cannot write to {folder}: {error.strerror}.", "Name a writable folder for the output."
        ) from None


def free_paths(
    choices: Iterable[Path], is_ours: Callable[[Path], bool] = lambda _: False
) -> Iterator[Path]:
    """Yield the paths that do not exist yet, or are regular files that ortmatrix wrote."""
    for path in choices:
        entry = _real(path.parent) / path.name
        is_plain = entry.is_file() and not entry.is_symlink()
        if not os.path.lexists(entry) or (is_plain and is_ours(entry)):
            yield path


def place_for(usual: Path, is_ours: Callable[[Path], bool]) -> Path:
    """Return a file's usual path, or a prefixed one if somebody else's file is there."""
    prefixes = itertools.chain(["", "ortmatrix-"], (f"ortmatrix-{n}-" for n in itertools.count(2)))
    return next(free_paths((usual.with_name(text + usual.name) for text in prefixes), is_ours))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
