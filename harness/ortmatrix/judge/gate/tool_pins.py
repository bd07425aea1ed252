"""A pin in the syntax of an app's own tool, where the wheels stand in for its builds."""

from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from typing import NamedTuple

from ortmatrix.judge.criteria import Tool


class _Stretch(NamedTuple):
    """Admitted releases with no known one between them that is not."""

    first: str
    last: str
    # It ends with the newest known release, and so admits later ones too.
    is_open: bool


def tool_pin(tool: Tool, known: Sequence[str], admitted: Collection[str]) -> str | None:
    """Return the line to copy, which admits no known release that is not admitted.

    `known` is ascending, in the tool's own numbers: for Cargo, those of the ort crate. A tool whose
    ranges can have no holes gets the newest unbroken stretch. pip's line is written by pins.py.
    """
    groups = (list(own) for is_in, own in groupby(known, lambda one: one in admitted) if is_in)
    stretches = [_Stretch(own[0], own[-1], own[-1] == known[-1]) for own in groups]
    return _WRITERS[tool](stretches) if stretches else None


def _interval(stretch: _Stretch) -> str:
    if stretch.is_open:
        return f"[{stretch.first},)"
    if stretch.first == stretch.last:
        return f"[{stretch.first}]"
    return f"[{stretch.first},{stretch.last}]"


def _comparisons(stretch: _Stretch) -> list[str]:
    if stretch.is_open:
        return [f">={stretch.first}"]
    if stretch.first == stretch.last:
        return [f"={stretch.first}"]
    return [f">={stretch.first}", f"<={stretch.last}"]


def _maven(stretches: Sequence[_Stretch]) -> str:
    return f"<version>{','.join(map(_interval, stretches))}</version>"


def _gradle(stretches: Sequence[_Stretch]) -> str:
    return f'version {{ strictly("{_interval(stretches[-1])}") }}'


def _nuget(stretches: Sequence[_Stretch]) -> str:
    return f'Version="{_interval(stretches[-1])}"'


def _cargo(stretches: Sequence[_Stretch]) -> str:
    return f'ort = "{", ".join(_comparisons(stretches[-1]))}"'


def _cocoapods(stretches: Sequence[_Stretch]) -> str:
    # onnxruntime-objc takes this pod at its own version, so one line holds both. `!=` could cut
    # holes, but would admit the patches in them that have no wheel, and so are not known.
    clauses = (f"'{clause}'" for clause in _comparisons(stretches[-1]))
    return f"pod 'onnxruntime-c', {', '.join(clauses)}"


def _swiftpm(stretches: Sequence[_Stretch]) -> str:
    first, last, is_open = stretches[-1]
    return f'from: "{first}"' if is_open else f'"{first}"..."{last}"'


def _npm(stretches: Sequence[_Stretch]) -> str:
    # The other npm packages are measured themselves, and pins.py writes their lines.
    ranges = (" ".join(_comparisons(stretch)) for stretch in stretches)
    return f'"onnxruntime-react-native": "{" || ".join(ranges)}"'


_WRITERS: dict[Tool, Callable[[Sequence[_Stretch]], str]] = {
    "maven": _maven,
    "gradle": _gradle,
    "nuget": _nuget,
    "cargo": _cargo,
    "cocoapods": _cocoapods,
    "swiftpm": _swiftpm,
    "npm": _npm,
}
