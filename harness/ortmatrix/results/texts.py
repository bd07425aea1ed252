"""Changing the texts inside results."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")
# These are for people to read. Programs act on the others, such as `path` and `id`.
PROSE_KEYS = ("message", "summary", "reason", "remedy", "workaround", "notes", "not_exercised")


def with_texts_changed(
    result: Result, change: Callable[[str], str], keys: Collection[str] | None = None
) -> Result:
    """Those under the given keys, or all."""
    changed = cache(change)

    def walk(value: Any, is_wanted: bool) -> Any:
        if isinstance(value, str):
            return changed(value) if is_wanted else value
        if isinstance(value, tuple):
            return tuple(walk(item, is_wanted) for item in value)
        if isinstance(value, dict):
            return {key: walk(item, is_wanted) for key, item in value.items()}
        if is_dataclass(value) and not isinstance(value, type):
            names = (field.name for field in fields(value))
            return replace(
                value, **{n: walk(getattr(value, n), keys is None or n in keys) for n in names}
            )
        return value

    return walk(result, False)  # type: ignore[no-any-return]


def without_folders(folders: Iterable[Path]) -> Callable[[str], str]:
    """Makes a path below the working folder relative, and cuts these folders off any other."""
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
