"""From requirement lines, with their markers, to the releases of each way to install them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from packaging.markers import UndefinedComparison
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import PACKAGES
from ortmatrix.evidence.versions import needs_numpy_1
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.interpreters import python_minors, tags_of
from ortmatrix.runtimes.selectors import matching
from ortmatrix.targets.files import Installed
from ortmatrix.targets.files.requirements import NUMPY, Dependency

_MINORS = range(6, 21)
_FIRST_PYTHON_OF_NUMPY_2 = 9
_SYSTEMS = (
    ("linux", "Linux", "posix", "x86_64"), ("linux", "Linux", "posix", "aarch64"),
    ("darwin", "Darwin", "posix", "x86_64"), ("darwin", "Darwin", "posix", "arm64"),
    ("win32", "Windows", "nt", "AMD64"), ("win32", "Windows", "nt", "ARM64"),
)  # fmt: skip


def installed_by(
    dependencies: Sequence[Dependency],
    catalogue: Catalogue,
    pythons: Sequence[SpecifierSet] = (),
    *,
    is_whole: bool = False,
) -> Iterator[Installed]:
    """Yield the releases that each way to install these requirements allows.

    `pythons` are alternatives. The deployment's system is unknown, so every branch counts.
    `is_whole` says that nothing else is installed with them, which could hold NumPy back.
    """
    minors = [minor for minor in _MINORS if not pythons or any(_allows(p, minor) for p in pythons)]
    numpy = _branches(
        [replace(d, is_constraint=False) for d in dependencies if d.package == NUMPY], minors
    )
    runtimes = (d.package for d in dependencies if not d.is_constraint and d.package != NUMPY)
    for package in dict.fromkeys(runtimes):
        branches = _branches([d for d in dependencies if d.package == package], minors or _MINORS)
        found, refusal = [], None
        for specifier, branch_minors in branches.items():
            try:
                versions = matching(PACKAGES[package], specifier, catalogue)
            except OrtmatrixError as error:  # pip would refuse it too, on such a system.
                refusal = error
                continue
            wheels = {
                v: branch_minors & python_minors(tags_of(catalogue.release(package, v)))
                for v in versions
            }
            one = Installed(package, tuple(filter(wheels.__getitem__, versions)) or tuple(versions))
            found.append(_beside_numpy(one, wheels, numpy) if is_whole else one)
        if refusal and not found:
            raise refusal
        yield from found


def _beside_numpy(
    found: Installed, wheels: Mapping[str, set[int]], numpy: Mapping[SpecifierSet, set[int]]
) -> Installed:
    """Say where a release that crashes with NumPy 2 is installed with it, or can be.

    `wheels` has the Pythons of each release, and `numpy` those of each range of NumPy.
    """
    at_risk = False
    for minor in (minor for minor in _MINORS if minor >= _FIRST_PYTHON_OF_NUMPY_2):
        ranges = [one for one, minors in numpy.items() if minor in minors] or [SpecifierSet()]
        own = [version for version, minors in wheels.items() if minor in minors]
        # This one holds NumPy back by itself, unless the file forbids that.
        if own[-1:] == ["1.18.1"] and any(_admits(one, 1) for one in ranges):
            continue
        takes_2 = [_admits(one, 2) for one in ranges]
        if own and needs_numpy_1(own[-1]) and all(takes_2):
            obstacle = (
                f"a fresh install gets {found.kind} {own[-1]} with NumPy 2, and fails at `import` "
                "or crashes, since nothing in the file keeps NumPy below 2"
            )
            return replace(found, obstacle=obstacle)
        at_risk |= any(takes_2) and any(map(needs_numpy_1, own))
    note = "It also allows releases below 1.19, which need numpy<2."
    return replace(found, note=note) if at_risk else found


def _admits(versions: SpecifierSet, major: int) -> bool:
    named = [one.version.removesuffix(".*") for one in versions]
    tried = (*(f"{major}.{minor}.{patch}" for minor in range(40) for patch in (0, 9)), *named)
    return any(
        one.startswith(f"{major}.") and versions.contains(one, prereleases=True) for one in tried
    )


def _branches(
    dependencies: Sequence[Dependency], minors: Sequence[int]
) -> dict[SpecifierSet, set[int]]:
    """Map each range that the requirements ask for together to the Pythons that it is for."""
    branches: defaultdict[SpecifierSet, set[int]] = defaultdict(set)
    unseen = set(dependencies)
    for minor, system in product(_MINORS, _SYSTEMS):
        active = [dependency for dependency in dependencies if _holds(dependency, minor, system)]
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


def _holds(dependency: Dependency, minor: int, system: tuple[str, ...]) -> bool:
    names = ("sys_platform", "platform_system", "os_name", "platform_machine")
    facts = dict(zip(names, system, strict=True))
    facts |= {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.9"}
    with suppress(UndefinedComparison, InvalidVersion, KeyError):
        return dependency.marker is None or dependency.marker.evaluate(
            facts | {"platform_release": "0"}
        )
    return False


def _allows(pythons: SpecifierSet, minor: int) -> bool:
    return any(f"3.{minor}.{patch}" in pythons for patch in (*range(40), 99))
