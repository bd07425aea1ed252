"""A deployment's own files as a target."""

from collections.abc import Sequence
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from ortmatrix.errors import OrtmatrixError
from ortmatrix.files import read_toml
from ortmatrix.results.deployment import PACKAGES, Deployment, released
from ortmatrix.results.versions import release_order
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.interpreters import python_minors, tags_of
from ortmatrix.runtimes.selectors import OLDEST, matching, newest_patches
from ortmatrix.targets.npm_files import npm_file_versions
from ortmatrix.targets.requirements import Demand, requirements_file_demands
from ortmatrix.targets.target import Target
from ortmatrix.targets.toml_files import toml_demands
from ortmatrix.wording import listing

SUFFIXES = (".txt", ".in", ".lock", ".toml", ".json")


def file_target(name: str, path: Path, catalogue: Catalogue, *, all_patches: bool) -> Target:
    try:
        choices = _choices(path, catalogue)
    except (AttributeError, KeyError, TypeError, InvalidSpecifier) as error:
        raise OrtmatrixError(
            f"{path} does not have the layout of a file of its kind ({error!r}).",
            "Have the tool that owns it write it again.",
        ) from None
    if not choices:
        raise OrtmatrixError(
            f"{path} does not mention any of {listing(PACKAGES)}.",
            "If another package pulls it in, name a lock file or `pip freeze` output.",
        )
    needs: list[Deployment] = []
    for package, versions in choices:
        measured = versions if all_patches else newest_patches(versions)
        needs += [released(PACKAGES[package], version) for version in measured]
    every = {version for _, versions in choices for version in versions}
    packages = listing(dict.fromkeys(package for package, _ in choices))
    reach = f"Releases before {OLDEST} are left out." if f"{OLDEST}.0" in every else ""
    return Target(
        name=name,
        versions=tuple(sorted(every, key=release_order)),
        needs=tuple(dict.fromkeys(needs)),
        about=f"What {path.name} pins or allows of {packages}, on any platform. {reach}".strip(),
    )


def _choices(path: Path, catalogue: Catalogue) -> list[tuple[str, list[str]]]:
    """A package and its versions, for each way in which the file can be installed."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        return list(npm_file_versions(path, catalogue).items())
    if suffix != ".toml" and (suffix != ".lock" or path.name.startswith("requirements")):
        return _allowed(list(requirements_file_demands(path)), SpecifierSet(), catalogue)
    document = read_toml(path)
    pythons = SpecifierSet(document.get("project", {}).get("requires-python", ""))
    return _allowed(list(toml_demands(document, path)), pythons, catalogue)


def _allowed(
    demands: Sequence[Demand], pythons: SpecifierSet, catalogue: Catalogue
) -> list[tuple[str, list[str]]]:
    choices = []
    for package in dict.fromkeys(d.package for d in demands if not d.is_constraint):
        own = [demand for demand in demands if demand.package == package]
        always = SpecifierSet(",".join(str(d.specifier) for d in own if not d.is_optional))
        # The deployment's markers are unknown, so every branch has to work.
        branches = [always & demand.specifier for demand in own if demand.is_optional]
        if any(not demand.is_optional and not demand.is_constraint for demand in own):
            branches = [always]
        installable = {
            release.version
            for release in catalogue.releases(package)
            if any(_allows_minor(pythons, minor) for minor in python_minors(tags_of(release)))
        }
        for branch in branches:
            versions = matching(PACKAGES[package], branch, catalogue)
            choices.append((package, [v for v in versions if v in installable] or versions))
    return choices


def _allows_minor(pythons: SpecifierSet, minor: int) -> bool:
    return any(f"3.{minor}.{patch}" in pythons for patch in (0, 99))
