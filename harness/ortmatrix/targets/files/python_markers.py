"""From requirement lines, with their markers, to the releases of each way to install them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from packaging.markers import Marker, UndefinedComparison
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import PACKAGES
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.interpreters import python_minors, tags_of
from ortmatrix.runtimes.selectors import matching
from ortmatrix.targets.files import Installed
from ortmatrix.targets.files.requirements import Dependency

_MINORS = range(6, 21)


class System(NamedTuple):
    """What markers ask of a machine, and uv's name for it."""

    sys_platform: str
    platform_system: str
    os_name: str
    platform_machine: str
    triple: str


SYSTEMS = (
    System("linux", "Linux", "posix", "x86_64", "x86_64-manylinux_2_36"),
    System("linux", "Linux", "posix", "aarch64", "aarch64-manylinux_2_36"),
    System("darwin", "Darwin", "posix", "x86_64", "x86_64-apple-darwin"),
    System("darwin", "Darwin", "posix", "arm64", "aarch64-apple-darwin"),
    System("win32", "Windows", "nt", "AMD64", "x86_64-pc-windows-msvc"),
    System("win32", "Windows", "nt", "ARM64", "aarch64-pc-windows-msvc"),
)


def installed_by(
    dependencies: Sequence[Dependency], catalogue: Catalogue, pythons: Sequence[SpecifierSet] = ()
) -> Iterator[Installed]:
    """Yield the releases that each way to install these requirements allows.

    `pythons` are alternatives. The deployment's system is unknown, so every branch counts.
    """
    minors = minors_in(pythons)
    runtimes = (d.package for d in dependencies if not d.is_constraint)
    for package in dict.fromkeys(runtimes):
        branches = _branches([d for d in dependencies if d.package == package], minors or _MINORS)
        found, refusal = [], None
        for specifier, branch_minors in branches.items():
            try:
                versions = matching(PACKAGES[package], specifier, catalogue)
            except OrtmatrixError as error:  # pip would refuse it too, on such a system.
                refusal = error
                continue
            usable = (v for v in versions if branch_minors & minors_of(package, v, catalogue))
            found.append(Installed(package, tuple(usable) or tuple(versions)))
        if refusal and not found:
            raise refusal
        yield from found


def _branches(
    dependencies: Sequence[Dependency], minors: Sequence[int]
) -> dict[SpecifierSet, set[int]]:
    """Map each range that the requirements ask for together to the Pythons that it is for."""
    branches: defaultdict[SpecifierSet, set[int]] = defaultdict(set)
    unseen = set(dependencies)
    for minor, system in product(_MINORS, SYSTEMS):
        active = [one for one in dependencies if holds(one.marker, minor, system)]
        unseen -= set(active)
        for specifier in _together(active) if minor in minors else ():
            branches[specifier].add(minor)
    # A marker about something else, such as a kernel's release, may hold anywhere.
    for dependency in (dependency for dependency in dependencies if dependency in unseen):
        for specifier in _together([*(d for d in dependencies if d.marker is None), dependency]):
            branches[specifier].update(minors)
    return branches


def _together(active: Sequence[Dependency]) -> list[SpecifierSet]:
    fixed = [dependency for dependency in active if not dependency.is_alternative]
    always = SpecifierSet(",".join(str(dependency.specifier) for dependency in fixed))
    alternatives = [
        always & dependency.specifier for dependency in active if dependency.is_alternative
    ]
    is_installed = any(not dependency.is_constraint for dependency in fixed)
    return [always, *alternatives] if is_installed else alternatives


def holds(marker: Marker | None, minor: int, system: System) -> bool:
    facts = system._asdict() | {"platform_release": "0"}
    facts |= {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.9"}
    with suppress(UndefinedComparison, InvalidVersion, KeyError):
        return marker is None or marker.evaluate(facts)
    return False


def minors_of(package: str, version: str, catalogue: Catalogue) -> set[int]:
    """Return the 3.x of each Python for which a release has a wheel."""
    return python_minors(tags_of(catalogue.release(package, version)))


def minors_in(pythons: Sequence[SpecifierSet]) -> list[int]:
    """Return the 3.x of each Python in any of these ranges. With no range, that is all."""
    return [minor for minor in _MINORS if not pythons or any(_allows(p, minor) for p in pythons)]


def _allows(pythons: SpecifierSet, minor: int) -> bool:
    return any(f"3.{minor}.{patch}" in pythons for patch in (*range(40), 99))
