"""What a requirements file, or a list of requirement lines, says about onnxruntime."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import PACKAGES
from ortmatrix.targets.files.reading import read_text, understood

_OTHER_BUILDS = re.compile(
    r"onnxruntime-(directml|qnn|rocm|migraphx|cann|webgpu|silicon|coreml|azure|training(-cpu)?)"
)
_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")
_VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
_WHEEL = re.compile(r"(?:^|[/\\ ])(onnxruntime\w*)-(\d[^-/]*)-[^/]*\.whl", re.IGNORECASE)


@dataclass(frozen=True)
class Dependency:
    package: str
    specifier: SpecifierSet
    marker: Marker | None = None
    # It is one of several ways to install: an extra, a group, or an entry of a lock file.
    is_alternative: bool = False
    is_constraint: bool = False


@dataclass(frozen=True)
class Line:
    text: str
    path: Path
    is_constraint: bool = False


def is_another_build(name: str) -> bool:
    """Whether it is onnxruntime with other providers than the CPU package has."""
    return bool(
        _OTHER_BUILDS.fullmatch(name) or name in ("onnxruntime-gpu", "onnxruntime-openvino")
    )


def is_measurable(name: str) -> bool:
    understood(name)
    if _OTHER_BUILDS.fullmatch(canonicalize_name(name)):
        raise OrtmatrixError(
            f"The target installs {name}, a build that ortmatrix cannot install.",
            "Name the Python of an environment that has it as the target, with --provider.",
        )
    package = PACKAGES.get(canonicalize_name(name))
    return package is not None and package.ecosystem == "pypi"


def with_wheel_as_pin(line: str) -> str:
    """Spell a runtime's wheel as the requirement for its release. Any other line stays."""
    if wheel := _WHEEL.search(line.partition(";")[0]):
        understood(line)
        return f"{wheel[1]}=={wheel[2].partition('%')[0]}" + "".join(line.partition(";")[1:])
    return line


def dependency_in(
    line: str, path: Path, *, is_alternative: bool = False, is_constraint: bool = False
) -> Iterator[Dependency]:
    """Parse a requirement line. It yields nothing for a package that is no runtime."""
    line = with_wheel_as_pin(line)
    name = re.match(r"[\w.-]*", line)
    if not name or not is_measurable(name[0]):
        return
    package = canonicalize_name(name[0])
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        raise OrtmatrixError(
            f"{path} has a line that is not a requirement: '{line}'.",
            "Write it as pip takes it, such as onnxruntime==1.20.1.",
        ) from None
    if requirement.url:
        raise OrtmatrixError(
            f"{path} installs {requirement.name} from an address that shows no version.",
            "Name that environment's Python as the target instead.",
        )
    yield Dependency(
        package, requirement.specifier, requirement.marker, is_alternative, is_constraint
    )


def dependencies_in(lines: Iterable[Line]) -> list[Dependency]:
    return [
        one
        for line in lines
        for one in dependency_in(line.text, line.path, is_constraint=line.is_constraint)
    ]


def lines_of(
    path: Path, *, is_constraint: bool = False, within: tuple[Path, ...] = ()
) -> Iterator[Line]:
    """Yield the lines of a requirements file, and of those that it includes."""
    if path.resolve() not in within:
        # A comment ends at its own line, even after a backslash.
        text = re.sub(r"(^|\s)#.*", r"\1", read_text(path), flags=re.MULTILINE)
        lines = re.sub(r"\\[ \t]*\n", " ", text).splitlines()
        yield from with_included(lines, path, is_constraint, (*within, path.resolve()))


def with_included(
    lines: Iterable[str], path: Path, is_constraint: bool = False, within: tuple[Path, ...] = ()
) -> Iterator[Line]:
    for raw in lines:
        line = _VARIABLE.sub(lambda name: os.environ.get(name[1], name[0]), raw.strip())
        if include := _INCLUDE.fullmatch(line):
            yield from lines_of(
                _included(include[2].strip("\"'"), path),
                is_constraint=is_constraint or include[1].lstrip("-").startswith("c"),
                within=within,
            )
        elif line:
            yield Line(re.sub(r"\s+--[a-z].*", "", line), path, is_constraint)


def _included(place: str, path: Path) -> Path:
    if unset := _VARIABLE.search(place):
        raise OrtmatrixError(
            f"{path} includes a file by the variable {unset[1]}, which is not set.",
            "Set it as for pip, or name that file as the target.",
        )
    if re.match("https?://", place):
        raise OrtmatrixError(
            f"{path} includes a file from the web, which ortmatrix does not fetch.",
            "Download it and include the copy, or name `pip freeze` output.",
        )
    return path.parent / re.sub("^file:(//)?", "", place).replace("\\", "/")
