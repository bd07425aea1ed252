"""All that a Python file has pip install, in the form that a resolver can be asked about."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ortmatrix.targets.files.python_markers import SYSTEMS, System
from ortmatrix.targets.files.requirements import Line, with_wheel_as_pin

_OPTION = re.compile(r"-(?!e|-editable)")
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|gz|bz2|xz)$", re.IGNORECASE)
# A marker on these may hold on any machine.
_OPEN_MARKER = re.compile(r"\b(extras?|dependency_groups|platform_(release|version))\b")


@dataclass(frozen=True, kw_only=True)
class Step:
    """One `pip install`. Each requirement is a package of an index, by its canonical name."""

    requirements: tuple[Requirement, ...] = ()
    constraints: tuple[Requirement, ...] = ()
    overrides: tuple[Requirement, ...] = ()
    # What else it installs, in words. Only a build could tell what that requires.
    unread: tuple[str, ...] = ()
    # pip's --upgrade, --force-reinstall and --no-deps.
    upgrades: bool = False
    reinstalls: bool = False
    with_dependencies: bool = True


@dataclass(frozen=True)
class Install:
    """One way to install a file, on any of these Pythons and systems."""

    steps: tuple[Step, ...]
    pythons: Sequence[SpecifierSet] = ()
    systems: Sequence[System] = SYSTEMS


def step_of(lines: Iterable[Line]) -> Step:
    named: dict[bool, list[Requirement]] = {False: [], True: []}
    unread = []
    for line in (line for line in lines if not _OPTION.match(line.text)):
        if requirement := _from_an_index(with_wheel_as_pin(line.text)):
            named[line.is_constraint].append(requirement)
        else:
            # The line is not quoted, since an address can hold a token.
            unread.append("a package that is not from an index")
    return Step(
        requirements=tuple(named[False]), constraints=tuple(named[True]), unread=tuple(unread)
    )


def _from_an_index(text: str) -> Requirement | None:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return None
    if requirement.url or _ARCHIVE.search(requirement.name):
        return None
    requirement.name = canonicalize_name(requirement.name)
    if _OPEN_MARKER.search(str(requirement.marker)):
        requirement.marker = None
    return requirement
