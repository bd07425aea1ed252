"""A deployment's own files as a target."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from packaging.specifiers import InvalidSpecifier

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import PACKAGES
from ortmatrix.evidence.versions import needs_numpy_1, release_order
from ortmatrix.judge.criteria import Tool
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.selectors import OLDEST
from ortmatrix.targets.apis import bindings_of
from ortmatrix.targets.apps import APPS, app_target, nearest_wheel
from ortmatrix.targets.files import (
    Installed,
    OwnLibraryError,
    cargo,
    cocoapods,
    conda,
    dotnet,
    java,
    npm,
    python_installs,
    python_projects,
    scripts,
)
from ortmatrix.targets.files.installs import Install
from ortmatrix.targets.files.mentions import account_for, mentions_in, places_in_lock
from ortmatrix.targets.files.reading import recorded
from ortmatrix.targets.files.script_installs import installs_in_script
from ortmatrix.targets.fresh_install import with_fresh_installs
from ortmatrix.targets.products import builds_of, triton_target
from ortmatrix.targets.target import Target, joined, stack_note, tool_of
from ortmatrix.wording import listing
from ortmatrix.workspace.files import read_text


@dataclass(frozen=True)
class Format:
    # Patterns for the file's name, in lower case.
    names: str
    read: Callable[[Path, Catalogue], Iterable[Installed]]
    # The resolved files that can lie beside it, and are then read in its place.
    locks: str = ""
    is_lock: bool = False
    # For a Python file: the ways to install it.
    installs: Callable[[Path], Iterable[Install]] | None = None
    # Where the kind of what it installs does not tell.
    tool: Tool | None = None


# The first that matches reads the file.
FORMATS = (
    Format("*.lockfile", java.read_gradle, is_lock=True, tool="gradle"),
    Format("*.gradle *.gradle.kts", java.read_gradle, "gradle.lockfile", tool="gradle"),
    Format("*.versions.toml", java.read_gradle_catalogue, tool="gradle"),
    Format("*pom.xml *.pom", java.read_pom, tool="maven"),
    Format(
        "*.??proj *.vcxproj",
        dotnet.read_msbuild,
        "packages.lock.json obj/project.assets.json",
        tool="nuget",
    ),
    Format("*.props *.targets packages.config", dotnet.read_msbuild, tool="nuget"),
    Format("packages*.lock.json", dotnet.read_nuget_lock, is_lock=True, tool="nuget"),
    Format("project.assets.json", dotnet.read_assets, is_lock=True, tool="nuget"),
    Format("podfile", cocoapods.read_podfile, "Podfile.lock"),
    Format("podfile.lock", cocoapods.read_podfile_lock, is_lock=True),
    Format("package.resolved", cocoapods.read_swift_lock, is_lock=True, tool="swiftpm"),
    Format("cargo.toml", cargo.read_manifest, "Cargo.lock"),
    Format("cargo.lock", cargo.read_lock, is_lock=True),
    Format(
        "*dockerfile* containerfile cmakelists.txt *.cmake *.sh *.bash",
        scripts.read_script,
        installs=installs_in_script,
    ),
    Format("yarn.lock", npm.read_yarn_lock, is_lock=True),
    Format("bun.lock", npm.read_bun_lock, is_lock=True),
    Format("pnpm-lock.y*ml", npm.read_pnpm_lock, is_lock=True),
    Format("*package-lock.json npm-shrinkwrap.json", npm.read_npm, is_lock=True),
    Format("*.yml *.yaml", conda.read_environment, installs=conda.installs_in_environment),
    Format(
        "pipfile", python_projects.read_pipenv, "Pipfile.lock", installs=python_installs.in_pipenv
    ),
    Format(
        "pipfile.lock",
        python_projects.read_pipenv,
        is_lock=True,
        installs=python_installs.in_pipenv,
    ),
    Format("package.json", npm.read_npm, "package-lock.json pnpm-lock.yaml yarn.lock bun.lock"),
    Format("*.json", npm.read_npm),
    Format(
        "requirements*.lock *.txt *.in",
        python_projects.read_requirements,
        installs=python_installs.in_requirements,
    ),
    Format(
        "pyproject.toml",
        python_projects.read_toml_project,
        "uv.lock poetry.lock pdm.lock",
        installs=python_installs.in_toml,
    ),
    Format(
        "pylock*.toml uv.lock poetry.lock pdm.lock *.py.lock",
        python_projects.read_toml_project,
        is_lock=True,
        installs=python_installs.in_toml,
    ),
    Format("*.toml", python_projects.read_toml_project, installs=python_installs.in_toml),
)
# `pip freeze` is saved under any name.
_FREEZE = Format("", python_projects.read_requirements, installs=python_installs.in_requirements)
_REMEDY = (
    "Name a lock file, or the release that it installs, as in --target 1.20.1, web:1.22.0, "
    "android:1.17.0, ios:1.17.0, nuget:1.16.3 or maven:1.17.1."
)


def format_of(path: Path) -> Format | None:
    name = path.name.lower()
    return next((one for one in FORMATS if any(fnmatch(name, n) for n in one.names.split())), None)


def file_target(name: str, path: Path, catalogue: Catalogue) -> Target:
    own = format_of(path)
    if own is None and path.suffix not in ("", ".lock", ".pip", ".freeze"):
        raise OrtmatrixError(f"The format of {path} is not supported.", _REMEDY)
    read_text(path)  # Even beside its lock, it has to be there.
    locks = [path.parent / lock for lock in (own or _FREEZE).locks.split()]
    locks += cargo.workspace_lock(path) if own and own.read is cargo.read_manifest else ()
    resolved = {lock: _accounted(lock, catalogue) for lock in locks if lock.is_file()}
    resolved = {lock: reading for lock, reading in resolved.items() if reading[0]}
    for lock, (locked, _) in resolved.items():
        _require_agreement(path, lock, locked, catalogue)
    readings = list(resolved.values()) or [_accounted(path, catalogue)]
    found = list(dict.fromkeys(one for installed, _ in readings for one in installed))
    if not found:
        raise _nothing_found(path)
    tool = (own or _FREEZE).tool
    target = joined(name, [_part(one, tool, catalogue) for one in found])
    if any(
        need.package.ecosystem == "pypi" and needs_numpy_1(need.version) for need in target.needs
    ):
        installs = [one for file in resolved or [path] for one in _installs(file)]
        target = with_fresh_installs(target, installs, catalogue)
    kinds = listing(
        dict.fromkeys(f"onnxruntime for {f.kind}" if f.kind in APPS else f.kind for f in found)
    )
    files = listing(dict.fromkeys(file.name for file in resolved or [path]))
    places = listing((place for _, own_places in readings for place in own_places), 8) or files
    reach = f"Releases before {OLDEST} are left out." if f"{OLDEST}.0" in target.versions else ""
    about = (
        f"What {path.name} pins or allows of {kinds}, in every branch. Read from {places}. {reach}"
    )
    note = f"Read from {places}, the lock file of {path.name}." if resolved else ""
    return replace(target, about=about.strip(), note=f"{target.note} {note}".strip())


def _require_agreement(
    path: Path, lock: Path, locked: list[Installed], catalogue: Catalogue
) -> None:
    """Refuse a lock that has none of the releases that its manifest asks for. It is out of date."""
    try:
        asked, _ = _accounted(path, catalogue)
    except OwnLibraryError:
        raise
    except OrtmatrixError:  # Only the build can work the manifest out, and the lock is its answer.
        return
    for kind in dict.fromkeys(one.kind for one in asked if not one.is_latest):
        has = [version for one in locked if one.kind == kind for version in one.versions]
        ranges = [one.versions for one in asked if one.kind == kind]
        if has and not any(_is_within(v, own, kind, catalogue) for v in has for own in ranges):
            wanted = " to ".join(dict.fromkeys((ranges[0][0], ranges[0][-1])))
            raise OrtmatrixError(
                f"{path} asks for {kind} {wanted}, but its lock file {lock.name} has {has[0]}.",
                "Bring the lock file up to date, or name the release that you ship.",
            )


def _is_within(version: str, allowed: Sequence[str], kind: str, catalogue: Catalogue) -> bool:
    """Tell by a range's ends, since a lock can hold a release that our lists lack."""
    lowest, own, highest = map(release_order, (allowed[0], version, allowed[-1]))
    is_open = len(allowed) > 1 and allowed[-1] in catalogue.versions([kind]).get(kind, [])[-1:]
    return (lowest <= own or allowed[0] == f"{OLDEST}.0") and (own <= highest or is_open)


def _accounted(path: Path, catalogue: Catalogue) -> tuple[list[Installed], list[str]]:
    """Return what a file installs, and the lines that say so."""
    own = format_of(path) or _FREEZE

    def read() -> list[Installed]:
        with _of_its_kind(path):
            return list(own.read(path, catalogue))

    with recorded() as reading:
        found = read()
    if own.is_lock:
        return found, places_in_lock(reading, found)
    return found, account_for(reading, found, read, _REMEDY)


def _installs(path: Path) -> list[Install]:
    read = (format_of(path) or _FREEZE).installs
    with recorded(), _of_its_kind(path):
        return list(read(path)) if read else []


@contextmanager
def _of_its_kind(path: Path) -> Iterator[None]:
    try:
        yield
    except (AttributeError, IndexError, KeyError, TypeError, InvalidSpecifier):
        problem = f"{path} does not have the layout of a file of its kind, or is of another kind."
        raise OrtmatrixError(problem, _REMEDY) from None


def _part(found: Installed, tool: Tool | None, catalogue: Catalogue) -> Target:
    if found.kind == "triton":
        return triton_target(found.versions[0], catalogue)
    measured = list(found.versions)
    if found.kind in APPS:
        target = app_target(found.kind, measured, catalogue)
        apis = APPS[found.kind].apis if found.apis is None else dict(found.apis)
        return replace(
            target,
            note=f"{target.note} {found.note}".strip(),
            bindings=bindings_of(apis, found.versions),
            tool=tool or found.tool or target.tool,
        )
    package = PACKAGES[found.kind]
    is_wheel = package.ecosystem == "pypi"
    wheels = [nearest_wheel(v, catalogue, package) if is_wheel else (v, "") for v in measured]
    needs = tuple(one for version, _ in wheels for one in builds_of(package, version, catalogue))
    # The GPU build of an app's package is of the wheel's kind, but has the app's API.
    app = APPS.get("maven" if tool == "gradle" else tool or "")
    return Target(
        name=found.kind,
        versions=found.versions,
        needs=needs,
        bindings=bindings_of(app.apis if app else {}, found.versions),
        tool=tool or tool_of(needs),
        note=" ".join(
            filter(
                None,
                [
                    found.note,
                    stack_note(measured) if is_wheel else "",
                    *(note for _, note in wheels),
                ],
            )
        ),
    )


def _nothing_found(path: Path) -> OrtmatrixError:
    if "onnxruntime" not in read_text(path).lower():
        locks = " or ".join((format_of(path) or _FREEZE).locks.split())
        resolved = locks or "a lock file or `pip freeze` output"
        return OrtmatrixError(
            f"{path} does not mention onnxruntime.",
            f"If another package pulls it in, name {resolved}.",
        )
    first = next(mentions_in({path: read_text(path)}), None)
    quote = f" The first mention is at {first.place}: `{first.line}`." if first else ""
    problem = f"{path} mentions onnxruntime, but fixes no release of it.{quote}"
    return OrtmatrixError(problem, _REMEDY)
