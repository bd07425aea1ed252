"""How readers get at a project's files, so that what they read and understand is on record."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ortmatrix.errors import OrtmatrixError
from ortmatrix.workspace import files

_NAME = re.compile("onnxruntime", re.IGNORECASE)


@dataclass
class Reading:
    # Each file that was opened. One that is here from the start stands in for the real one.
    texts: dict[Path, str] = field(default_factory=dict)
    # What a reader looked at and knew the meaning of, whether or not it decided anything.
    understood: list[str] = field(default_factory=list)


_CURRENT: ContextVar[Reading] = ContextVar("reading")


@contextmanager
def recorded(texts: Mapping[Path, str] = {}) -> Iterator[Reading]:
    token = _CURRENT.set(reading := Reading(dict(texts)))
    try:
        yield reading
    finally:
        _CURRENT.reset(token)


def understood(*things: object) -> None:
    """Say that every mention of onnxruntime in these has been taken into account."""
    _CURRENT.get().understood += (text for text in map(str, things) if _NAME.search(text))


def read_text(path: Path) -> str:
    texts, key = _CURRENT.get().texts, path.absolute()
    if key not in texts:
        texts[key] = files.read_text(path)
    return texts[key]


def read_json(path: Path) -> Any:
    return files.read_json(path, read_text(path))


def read_toml(path: Path) -> dict[str, Any]:
    return files.read_toml(path, read_text(path))


def read_yaml(path: Path) -> list[Any]:
    """Read each document, with every scalar as text: 1.20 is a version here, not a number."""
    import yaml

    try:
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        return list(yaml.load_all(read_text(path), loader)) or [{}]
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())
        raise OrtmatrixError(f"{path} is not valid YAML: {problem}.", "Correct it there.") from None


def read_xml(path: Path) -> ElementTree.Element:
    """Read XML, with the namespaces taken off its tags."""
    try:
        root = ElementTree.fromstring(read_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise OrtmatrixError(f"{path} is not valid XML: {error}.", "Correct it there.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root
