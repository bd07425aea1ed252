"""The forms that an option's value takes: on the command line, in pyproject.toml and in Python."""

import argparse
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from ortmatrix.collect.options.limits import parse_limits
from ortmatrix.collect.options.providers import provider_named
from ortmatrix.collect.options.session import parse_session
from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import Adapter
from ortmatrix.evidence.rules import METRICS
from ortmatrix.wording import as_list, listing


@dataclass(frozen=True, kw_only=True)
class Form:
    # Its type in pyproject.toml.
    stored: Any
    metavar: str | None = None
    # From the word after the flag. None for a switch, which takes no word.
    read: Callable[[str], Any] | None = None
    # Whether the flag can be repeated, and what its values add up to.
    gathers: type[list[Any] | dict[Any, Any]] | None = None
    # From what any source gives, and the flag for messages, to the checked value.
    check: Callable[[Any, str], Any] = lambda value, _flag: value
    # Back to the words after the flag, one for each time that it is given.
    words: Callable[[Any], list[str]] = lambda value: [str(value)]


@dataclass(frozen=True, eq=False)
class GivenValues:
    """Samples that were passed from Python, in place of a file."""

    values: object = field(repr=False)
    name: str

    def __str__(self) -> str:
        return self.name


def number(kind: type, metavar: str, lowest: float, highest: float = math.inf) -> Form:
    def check(value: float, flag: str) -> float:
        if not (lowest <= value <= highest and math.isfinite(value)):
            reach = f"from {lowest:g} to {highest:,}"
            reach = reach if highest < math.inf else f"of {lowest:g} or more"
            raise OrtmatrixError(f"{flag} cannot be {value}.", f"Give a number {reach}.")
        return value

    return Form(stored=kind, metavar=metavar, read=kind, check=check)


def names(metavar: str) -> Form:
    return Form(
        stored=str | list[str],
        metavar=metavar,
        read=str,
        gathers=list,
        check=lambda given, _flag: tuple(as_list(given)),
    )


def _read_dim(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=N, such as batch=2")
    return name, int(size)


def _read_shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    words = [word for word in re.split(r"[\s,x]+", sizes.strip("[]() ")) if word]
    if not name or not all(word.isdecimal() for word in words):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=N,N,..., such as audio=1,576")
    return name, [int(word) for word in words]


def _read_setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not KEY=VALUE, such as optimization=off")
    return key.strip(), value


def _read_limit(text: str) -> tuple[str, str]:
    key, equals, value = text.rpartition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not [OUTPUT:]METRIC=X, such as top1=0.98; "
            f"the metrics are {listing(METRICS)}"
        )
    return key.strip(), value


def _check_data(given: object, flag: str) -> Path | GivenValues | None:
    if isinstance(given, str | os.PathLike):
        return Path(given) if given else None
    return GivenValues(given, f"the argument `{flag.lstrip('-')}`")


def _check_shapes(shapes: Mapping[str, Any], flag: str) -> dict[str, tuple[int, ...]]:
    return {n: tuple(_SIZE.check(size, f"{flag} {n}") for size in s) for n, s in shapes.items()}


def _check_memory(size: str | int, flag: str) -> int:
    """Parse a size into bytes. A number with no unit is one of bytes."""
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([KMGT])(I?))?B?\s*", str(size).upper())
    power = "KMGT".index(found[2]) + 1 if found and found[2] else 0
    if not found or (limit := float(found[1]) * (1024 if found[3] else 1000) ** power) < 1e7:
        raise OrtmatrixError(
            f"{flag} cannot be '{size}'.", "Write a size of 10MB or more, such as 500MB or 2GB."
        )
    return int(limit)


def _check_adapter(kind: str, flag: str) -> str:
    if kind not in get_args(Adapter):
        raise OrtmatrixError(f"{flag} cannot be '{kind}'.", "Write software or hardware.")
    return kind


_SIZE = number(int, "N", 0)
SWITCH = Form(stored=bool)
RUNTIME = Form(stored=str, metavar="R", read=str)
DATA = Form(
    stored=str,
    metavar="FILE",
    read=Path,
    check=_check_data,
    words=lambda given: [str(given)] if isinstance(given, Path) else [],
)
PROVIDER = Form(
    stored=str,
    metavar="NAME",
    read=str,
    check=lambda name, _: name and provider_named(name) and name,
)
MEMORY = Form(stored=str | int, metavar="SIZE", read=str, check=_check_memory)
ADAPTER = Form(stored=str, metavar="KIND", read=str, check=_check_adapter)
DIMS = Form(
    stored=dict[str, int],
    metavar="NAME=N",
    read=_read_dim,
    gathers=dict,
    check=lambda dims, flag: {n: _SIZE.check(size, f"{flag} {n}") for n, size in dims.items()},
    words=lambda dims: [f"{name}={size}" for name, size in dims.items()],
)
SHAPES = Form(
    stored=dict[str, list[int]],
    metavar="NAME=N,N",
    read=_read_shape,
    gathers=dict,
    check=_check_shapes,
    words=lambda shapes: [f"{n}={','.join(map(str, shape))}" for n, shape in shapes.items()],
)
LIMITS = Form(
    stored=dict[str, float],
    metavar="[OUTPUT:]METRIC=X",
    read=_read_limit,
    gathers=dict,
    check=lambda given, _flag: parse_limits(given),
    words=lambda limits: [f"{key}={limit}" for key, limit in limits.items()],
)
SESSION = Form(
    stored=dict[str, Any],
    metavar="KEY=VALUE",
    read=_read_setting,
    gathers=dict,
    check=lambda given, _flag: parse_session(given),
    words=lambda session: session.pairs(),
)
