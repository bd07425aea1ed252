"""Reading text in common encodings, writing atomically, and detecting that a file has changed."""

import hashlib
import json
import os
import platform
import secrets
import shutil
import tomllib
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ortmatrix.errors import OrtmatrixError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise OrtmatrixError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def read_text(path: Path) -> str:
    """Read a project's file, in any encoding that an editor or a shell gives it."""
    from charset_normalizer import from_bytes

    text = from_bytes(_read_bytes(path), cp_isolation=_ENCODINGS, threshold=1).best()
    if text is None:
        raise OrtmatrixError(f"{path} is not readable text.", "Save it as UTF-8.")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path, text: str | None = None) -> Any:
    """Read JSON in UTF-8, -16 or -32. Guessing another encoding could corrupt its strings."""
    try:
        return json.loads(_read_bytes(path) if text is None else text)
    except UnicodeDecodeError:
        raise OrtmatrixError(
            f"{path} is not JSON in Unicode.", "If it is meant to be JSON, save it as UTF-8."
        ) from None
    except (ValueError, RecursionError) as error:
        raise OrtmatrixError(f"{path} is not valid JSON: {error}.", "Correct it there.") from None


def read_toml(path: Path, text: str | None = None) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path) if text is None else text)
    except tomllib.TOMLDecodeError as error:
        raise OrtmatrixError(f"{path} is not valid TOML: {error}.", "Correct it there.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, which replaces it if the block raises no error."""
    with _temporary_beside(path) as temporary:
        yield temporary
        temporary.replace(path)


@contextmanager
def folder_beside(path: Path) -> Iterator[Path]:
    """Yield a hidden folder, from which files can be renamed to `path` and its neighbours."""
    remove_leftovers(path.parent)
    with _temporary_beside(path) as temporary:
        temporary.mkdir()
        yield temporary


@contextmanager
def _temporary_beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{_machine_tag()}-{os.getpid()}-{secrets.token_hex(4)}.part")
    try:
        yield temporary
    except OSError as error:
        # A failed copy names its source first.
        if str(error.filename2 or error.filename or temporary).startswith(str(temporary)):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        _remove(temporary)


def remove_leftovers(folder: Path) -> None:
    """Remove the temporary files that this machine's killed runs left in a folder."""
    for path in folder.glob(f".{_machine_tag()}-*-*.part"):
        import psutil

        owner = path.name.split("-")[1]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            _remove(path)


def _machine_tag() -> str:
    """Return a tag for this machine's temporary files.

    Another machine, or a container, can write to the same folder with process ids of its own.
    """
    return f"ortmatrix{zlib.crc32(platform.node().encode()):08x}"


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        path.unlink(missing_ok=True)


def move_together(moves: Mapping[Path, Path]) -> None:
    """Rename files that belong together. An interrupt takes effect once all are in place."""
    try:
        for source, path in moves.items():
            source.replace(path)
    finally:
        for source in filter(os.path.lexists, moves):
            source.replace(moves[source])


def write_together(contents: Mapping[Path, str | bytes | Path]) -> None:
    """Write texts, bytes or copies of files. If the disk fills up, no old file is replaced."""
    with ExitStack() as stack:
        moves = {}
        for path, content in contents.items():
            moves[temporary := stack.enter_context(_temporary_beside(path))] = path
            if isinstance(content, Path):
                shutil.copyfile(content, temporary)
            elif isinstance(content, str):
                temporary.write_bytes(content.encode(errors="backslashreplace"))
            else:
                temporary.write_bytes(content)
        move_together(moves)


def write_atomically(path: Path, content: str | bytes | Path) -> None:
    write_together({path: content})


def starts_with(path: Path, text: str) -> bool:
    with path.open("rb") as file:
        return file.read(len(text.encode())) == text.encode()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class FileState:
    """A snapshot of a file's metadata, to detect later whether it has changed."""

    path: str
    size: int
    modified_ns: int
    inode: int

    @classmethod
    def of(cls, path: Path | str) -> Self:
        stat = os.stat(path)
        return cls(str(path), stat.st_size, stat.st_mtime_ns, stat.st_ino)

    def still_holds(self) -> bool:
        return os.path.exists(self.path) and self == FileState.of(self.path)
