"""Platforms: the releases that have a wheel for an operating system, architecture and Python."""

import re
from dataclasses import dataclass
from functools import cache

import msgspec
from packaging.tags import Tag, compatible_tags, cpython_tags, mac_platforms

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import ONNXRUNTIME, released
from ortmatrix.evidence.versions import release_order
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.index import Release
from ortmatrix.runtimes.interpreters import python_minors, tags_of
from ortmatrix.runtimes.selectors import DEFAULT_FROM
from ortmatrix.targets.target import Target, on_cores, stack_note
from ortmatrix.wording import did_you_mean
from ortmatrix.workspace.files import read_toml
from ortmatrix.workspace.machine import arch_name
from ortmatrix.workspace.paths import MATRIX

ASSUMED_PYTHON = "3.13"
_LEGACY_GLIBC = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}
_FAMILIES = {
    "manylinux": ("Linux", "glibc"),
    "musllinux": ("Linux", "musl"),
    "macosx": ("macOS", "macOS"),
    "win": ("Windows", "Windows"),
}
# One core with float16 arithmetic, and one without.
_ANY_ARM = ("neoverse-n1", "cortex-a72")
# Each system has its own word for these two, and people use them all.
_SPELLINGS = {
    "macosx": {"amd64": "x86_64", "x64": "x86_64", "aarch64": "arm64"},
    "win": {"x86_64": "amd64", "x64": "amd64", "aarch64": "arm64"},
    "linux": {"amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64"},
}
_ARCHES = (
    "x86_64", "aarch64", "arm64", "amd64", "i686", "x86", "armv6l", "armv7l", "ppc64le", "ppc64",
    "s390x", "riscv64", "loongarch64", "universal2",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class NamedPlatform:
    about: str
    tag: str
    python: str | None = None
    cpus: tuple[str, ...] = ()
    source: str


@cache
def named_platforms() -> dict[str, NamedPlatform]:
    return msgspec.convert(read_toml(MATRIX / "platforms.toml"), dict[str, NamedPlatform])


@dataclass(frozen=True)
class _System:
    family: str
    version: tuple[int, int]
    arch: str

    def __str__(self) -> str:
        name = _FAMILIES[self.family][1]
        return name if self.family == "win" else "{} {}.{}".format(name, *self.version)

    def platform_tags(self) -> list[str]:
        if self.family == "macosx":
            return list(mac_platforms(self.version, self.arch))
        if self.family == "win":
            return ["win32" if self.arch == "x86" else f"win_{self.arch}"]
        major, minor = self.version
        tags = [f"{self.family}_{major}_{older}_{self.arch}" for older in range(minor + 1)]
        if self.family == "manylinux":
            tags += [f"{name}_{self.arch}" for name, at in _LEGACY_GLIBC.items() if at <= minor]
        return tags


def _system(tag: str) -> _System | None:
    name, _, arch = tag.partition("_")
    if found := re.fullmatch(r"(manylinux|musllinux|macosx)_(\d{1,3})_(\d{1,3})_(\w+)", tag):
        family, version, arch = found[1], (int(found[2]), int(found[3])), found[4]
    elif name in _LEGACY_GLIBC:
        family, version = "manylinux", (2, _LEGACY_GLIBC[name])
    elif name in ("win", "win32"):
        family, version, arch = "win", (0, 0), arch or "x86"
    else:
        return None
    return _System(family, version, _SPELLINGS.get(family, _SPELLINGS["linux"]).get(arch, arch))


def platform_target(text: str, catalogue: Catalogue) -> Target | None:
    """Resolve a platform's name or wheel tag. None if the text is neither."""
    name, _, python = text.lower().partition(":")
    named = named_platforms().get(name)
    system = _system(named.tag if named else name)
    if system is None:
        return None
    if system.arch not in _ARCHES:
        hint = did_you_mean(system.arch, _ARCHES)
        raise OrtmatrixError(
            f"Unknown architecture in '{text}'.", hint or "Use one such as x86_64."
        )
    python = python or (named.python if named else None) or ""
    note = (
        ""
        if python
        else f"Python {ASSUMED_PYTHON} was assumed. For Python 3.12, use --target {name}:3.12."
    )
    python = python or ASSUMED_PYTHON
    accepted = _accepted_tags(system, python)
    releases = catalogue.stable(ONNXRUNTIME.name)
    versions = [r.version for r in releases if not accepted.isdisjoint(tags_of(r))]
    older = [v for v in versions[:-1] if release_order(v) >= DEFAULT_FROM]
    limits = _limits(versions, releases, system, python)
    needs = tuple(released(ONNXRUNTIME, version) for version in versions[-1:])
    refuses_stack = system.family == "manylinux" and system.version >= (2, 41)
    is_arm_linux = (system.family, system.arch) == ("manylinux", "aarch64")
    return Target(
        name=text,
        versions=tuple(versions),
        needs=needs,
        on_cpus=on_cores(needs, (named.cpus if named else ()) or _ANY_ARM) if is_arm_linux else (),
        fallbacks=tuple(released(ONNXRUNTIME, version) for version in older),
        is_closed=True,
        tool="pip",
        platform=f"{_FAMILIES[system.family][0]} {arch_name(system.arch)}",
        about=f"{named.about + ': ' if named else ''}{system}, {system.arch}, Python {python}. "
        + limits,
        note=f"{note} {stack_note(versions) * refuses_stack}".strip() if versions else limits,
    )


def _accepted_tags(system: _System, python: str) -> set[Tag]:
    found = re.fullmatch(r"3\.(\d{1,2})(?:\.\d+)?(t?)", python)
    if not found:
        raise OrtmatrixError(f"'{python}' is not a Python version.", "Write one such as 3.12.")
    minor, platforms = int(found[1]), system.platform_tags() or ["none"]
    abi = f"cp3{minor}{'m' if minor < 8 else found[2]}"
    return {
        *cpython_tags((3, minor), [abi], platforms),
        *compatible_tags((3, minor), f"cp3{minor}", platforms),
    }


def _limits(versions: list[str], releases: list[Release], system: _System, python: str) -> str:
    """Say why the range of releases starts and ends where it does."""
    if not versions:
        return (
            f"There is no onnxruntime wheel for it: {_obstacle(releases, system, python, 'all')}."
        )
    known = [release.version for release in releases]
    earlier = releases[: known.index(versions[0])][-1:]
    later = releases[known.index(versions[-1]) + 1 :]
    sentences = [f"Releases before {versions[0]} have no wheel for it."] if earlier else []
    if later:
        sentences.append(f"It ends at {versions[-1]}: {_obstacle(later, system, python, 'later')}.")
    return " ".join(sentences)


def _obstacle(releases: list[Release], system: _System, python: str, which: str) -> str:
    minor = int(python.split(".")[1].rstrip("t"))
    kin = {
        tag: other
        for release in releases
        for tag in tags_of(release)
        if (other := _system(tag.platform))
        and other.family == system.family
        and other.arch in (system.arch, "universal2")
    }
    if not kin:
        os_name, library = _FAMILIES[system.family]
        built_for = f"{library} Linux" if os_name == "Linux" else os_name
        none = "no later release" if which == "later" else "no release"
        return f"{none} is built for {built_for} on {system.arch}"
    needs = []
    minors = python_minors(kin)
    for_python = [other for tag, other in kin.items() if python_minors([tag]) == {minor}]
    lowest = min(for_python or kin.values(), key=lambda other: other.version)
    if lowest.version > system.version:
        needs.append(str(lowest))
    if minor not in minors and minors:
        needs.append(f"Python 3.{min(minors)}" if minor < min(minors) else "an older Python")
    return f"{which} wheels need {' and '.join(needs) or 'another build of Python'}"
