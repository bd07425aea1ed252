"""The one function that makes a cache key."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache, partial
from pathlib import Path

from ortmatrix.workspace.files import digest_of, file_sha256
from ortmatrix.workspace.paths import own_files


def cache_key(parts: object, sha256: Callable[[Path], str], machine: str) -> str:
    """Hash all that a result depends on, with this machine and ortmatrix's own code.

    A Path is hashed by its location and content, following links. A dataclass is hashed by its
    fields, except those with `repr=False`, which only say where a file is stored.
    """
    text = json.dumps([parts, machine, _own_code_digest()], default=partial(_content, sha256))
    return hashlib.sha256(text.encode()).hexdigest()


def _content(sha256: Callable[[Path], str], part: object) -> object:
    if isinstance(part, Path):
        # Only a folder's test_data_set files are ever read.
        files = sorted([*part.glob("*.pb"), *part.glob("*/*.pb")]) if part.is_dir() else [part]
        # Some releases refuse the same bytes behind a symlink, so the paths are hashed too.
        return [
            (os.path.abspath(file), os.path.realpath(file), os.path.isfile(file) and sha256(file))
            for file in files
        ]
    if is_dataclass(part):
        return [getattr(part, field.name) for field in fields(part) if field.repr]
    raise TypeError(f"{type(part).__name__} cannot be part of a cache key")


@cache
def _own_code_digest() -> str:
    return digest_of([file_sha256(file) for file in own_files()])
