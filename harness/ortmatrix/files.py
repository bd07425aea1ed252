"""Reading text as people save it, writing atomically, and noticing that a file has changed."""

import codecs
import hashlib
import json
import os
import secrets
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

from ortmatrix.errors import OrtmatrixError

# UTF-32 first: its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise OrtmatrixError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        if encoding != "utf-8" or b"\0" in data:
            raise OrtmatrixError(f"{path} is not readable text.", "Save it as UTF-8.") from None
        text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise OrtmatrixError(f"{path} is not valid JSON: {error}.", "Mend it there.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise OrtmatrixError(f"{path} is not valid TOML: {error}.", "Mend it there.") from None


def read_yaml(path: Path) -> list[Any]:
    """Each document, with every scalar as text: 1.20 is a version here, not a number."""
    import yaml

    try:
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        return list(yaml.load_all(read_text(path), loader)) or [{}]
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())
        raise OrtmatrixError(f"{path} is not valid YAML: {problem}.", "Mend it there.") from None


def read_xml(path: Path) -> ElementTree.Element:
    """With namespaces taken off the tags."""
    try:
        root = ElementTree.fromstring(read_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise OrtmatrixError(f"{path} is not valid XML: {error}.", "Mend it there.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, which replaces it once the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def write_together(contents: Mapping[Path, str | bytes]) -> None:
    """No file is replaced until all are written, so a full disk leaves the old set whole."""
    with ExitStack() as stack:
        for path, content in contents.items():
            data = (
                content.encode(errors="backslashreplace") if isinstance(content, str) else content
            )
            stack.enter_context(replacing(path)).write_bytes(data)


def write_atomically(path: Path, content: str | bytes) -> None:
    write_together({path: content})


def copy_atomically(source: Path, path: Path) -> None:
    with replacing(path) as temporary:
        shutil.copyfile(source, temporary)


def is_same_file(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class FileState:
    """Enough about a file to tell later that it is still the same one."""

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
