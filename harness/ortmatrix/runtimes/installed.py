"""What the Python of a user's program has installed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version


@dataclass(frozen=True, kw_only=True)
class ProgramPython:
    """A Python that has imported onnxruntime, as the hook describes it."""

    executable: str
    # As in a wheel's tag: cp311.
    abi: str
    full_version: str
    path: tuple[str, ...]
    # The __init__.py of its own onnxruntime; then that of the one that it imported.
    own: str
    imported: str
    version: str


@dataclass(frozen=True)
class InstalledPackage:
    version: str
    requires: tuple[Requirement, ...]
    # It comes from a folder, a repository or a special build, and so from no index.
    is_local: bool


def installed_in(folders: Sequence[str], python: ProgramPython) -> dict[str, InstalledPackage]:
    """Return the packages in these folders, by name. The first of a name is the one in use."""
    versions = {
        "python_full_version": python.full_version,
        "python_version": python.full_version.rpartition(".")[0],
        "extra": "",
    }
    found: dict[str, InstalledPackage] = {}
    for package in metadata.distributions(path=list(folders)):
        name = canonicalize_name(package.name or "")
        # pip, too, passes over a package whose metadata it cannot read.
        with suppress(InvalidVersion, InvalidRequirement, TypeError):
            requires = map(Requirement, package.requires or ())
            needed = tuple(r for r in requires if not r.marker or r.marker.evaluate(versions))
            is_local = bool(Version(package.version).local or package.read_text("direct_url.json"))
            found.setdefault(name, InstalledPackage(package.version, needed, is_local))
    return found
