"""A deployment's own files as a target."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from packaging.specifiers import InvalidSpecifier

from ortmatrix.errors import OrtmatrixError
from ortmatrix.files import read_text
from ortmatrix.results.deployment import PACKAGES, released
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.selectors import OLDEST, newest_patches
from ortmatrix.targets.apps import APPS, app_target
from ortmatrix.targets.files import Installed, cocoapods, conda, dotnet, java, npm, python_projects
from ortmatrix.targets.target import Target, joined
from ortmatrix.wording import listing

Reader = Callable[[Path, Catalogue], Iterable[Installed]]
# By name, in lower case. The first that matches reads the file.
READERS: dict[tuple[str, ...], Reader] = {
    ("*.gradle", "*.gradle.kts", "*.lockfile"): java.read_gradle,
    ("*.versions.toml",): java.read_gradle_catalogue,
    ("*pom.xml", "*.pom"): java.read_pom,
    ("*.??proj", "*.vcxproj", "*.props", "packages.config"): dotnet.read_msbuild,
    ("packages*.lock.json",): dotnet.read_nuget_lock,
    ("podfile",): cocoapods.read_podfile,
    ("podfile.lock",): cocoapods.read_podfile_lock,
    ("yarn.lock",): npm.read_yarn_lock,
    ("pnpm-lock.y*ml",): npm.read_pnpm_lock,
    ("*.yml", "*.yaml"): conda.read_environment,
    ("pipfile", "pipfile.lock"): python_projects.read_pipenv,
    ("*.json",): npm.read_npm,
    ("requirements*.lock", "*.txt", "*.in"): python_projects.read_requirements,
    (
        "*.toml",
        "uv.lock",
        "poetry.lock",
        "pdm.lock",
        "*.py.lock",
    ): python_projects.read_toml_project,
}
_SELECTORS = (
    "as in --target 1.20.1, web:1.22.0, android:1.17.0, ios:1.17.0, nuget:1.16.3 or maven:1.17.1."
)


def reader_for(path: Path) -> Reader | None:
    name = path.name.lower()
    return next(
        (read for names, read in READERS.items() if any(fnmatch(name, n) for n in names)), None
    )


def file_target(name: str, path: Path, catalogue: Catalogue, *, all_patches: bool) -> Target:
    try:
        # `pip freeze` is saved under any name.
        found = list(dict.fromkeys((reader_for(path) or _read_any)(path, catalogue)))
    except (AttributeError, IndexError, KeyError, TypeError, InvalidSpecifier) as error:
        raise OrtmatrixError(
            f"{path} does not have the layout of a file of its kind ({error!r}).",
            "Have the tool that owns it write it again.",
        ) from None
    if not found:
        raise _nothing_found(path)
    target = joined(name, [_part(one, catalogue, all_patches) for one in found])
    kinds = listing(
        dict.fromkeys(f"onnxruntime for {f.kind}" if f.kind in APPS else f.kind for f in found)
    )
    reach = f"Releases before {OLDEST} are left out." if f"{OLDEST}.0" in target.versions else ""
    return replace(
        target,
        about=f"What {path.name} pins or allows of {kinds}, in every branch. {reach}".strip(),
    )


def _read_any(path: Path, catalogue: Catalogue) -> Iterable[Installed]:
    # A Dockerfile's or a script's line can look like a requirement, and be only one of several.
    is_a_script = fnmatch(path.name.lower(), "*dockerfile*") or path.suffix not in (
        "",
        ".lock",
        ".pip",
        ".freeze",
    )
    return () if is_a_script else python_projects.read_requirements(path, catalogue)


def _part(found: Installed, catalogue: Catalogue, all_patches: bool) -> Target:
    measured = list(found.versions) if all_patches else newest_patches(found.versions)
    if found.kind in APPS:
        target = app_target(found.kind, measured, catalogue)
        return replace(target, note=f"{target.note} {found.note}".strip())
    needs = tuple(released(PACKAGES[found.kind], version) for version in measured)
    return Target(name=found.kind, versions=found.versions, needs=needs, note=found.note)


def _nothing_found(path: Path) -> OrtmatrixError:
    if "onnxruntime" not in read_text(path).lower():
        return OrtmatrixError(
            f"{path} does not mention onnxruntime.",
            "If another package pulls it in, name a lock file or `pip freeze` output.",
        )
    if reader_for(path) is None:
        problem = f"The format of {path} is not supported."
        return OrtmatrixError(problem, f"Name the release that it installs, {_SELECTORS}")
    return OrtmatrixError(
        f"{path} mentions onnxruntime, but in a form that is not supported, or as no dependency.",
        f"Name a lock file, or the release that it installs, {_SELECTORS}",
    )
