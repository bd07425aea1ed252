"""The onnxruntime builds that a package.json or package-lock.json pins or allows."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ortmatrix.errors import OrtmatrixError
from ortmatrix.files import read_json
from ortmatrix.results.deployment import names_in
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.index import TRANSFORMERS_JS, TRANSFORMERS_JS_NAMES

_SECTIONS = ("dependencies", "optionalDependencies", "peerDependencies", "devDependencies")
_OVERRIDES = ("resolutions", "overrides")
_EXACT = re.compile(r"[=v]?(\d+\.\d+\.\d+(?:-[\w.-]+)?)")


def npm_versions(name: str, wanted: str, catalogue: Catalogue) -> list[str]:
    """The releases in an npm range, ascending; never empty."""
    import semantic_version

    if exact := _EXACT.fullmatch(wanted.strip()):
        return [exact[1]]
    known = [release.version for release in catalogue.stable(name)]
    if wanted == "latest":
        return known[-1:]
    try:
        allowed = semantic_version.NpmSpec(re.sub(r"(?<=[<>=~^])\s+", "", wanted.strip()) or "*")
    except ValueError:
        raise OrtmatrixError(
            f"'{wanted}' is not a range of {name} releases.", "Name package-lock.json instead."
        ) from None
    if versions := [v for v in known if semantic_version.Version(v) in allowed]:
        return versions
    raise OrtmatrixError(f"No release of {name} matches '{wanted}'.", "Check the range.")


def npm_file_versions(path: Path, catalogue: Catalogue) -> dict[str, list[str]]:
    document = read_json(path)
    found: dict[str, list[str]] = {}
    pairs = _locked(document) if "lockfileVersion" in document else _declared(document, catalogue)
    for name, wanted in pairs:
        found.setdefault(name, []).extend(npm_versions(name, wanted, catalogue))
    return found


def _locked(node: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Lock files list `packages` by path from version 2, and nest `dependencies` before."""
    for key, entry in (node.get("packages") or node.get("dependencies", {})).items():
        name = entry.get("name") or key.rpartition("node_modules/")[2]
        if name in names_in("npm") and "version" in entry:
            yield name, entry["version"]
        if "packages" not in node:
            yield from _locked(entry)


def _declared(document: dict[str, Any], catalogue: Catalogue) -> Iterator[tuple[str, str]]:
    tables = (document.get("pnpm", {}).get("overrides"), *map(document.get, _OVERRIDES))
    overrides = dict(pair for table in tables for pair in _overrides(table or {}))
    for name, wanted in (item for key in _SECTIONS for item in document.get(key, {}).items()):
        builds = [f"{name}@{wanted}"] if name in names_in("npm") else []
        if name in TRANSFORMERS_JS_NAMES:
            versions = npm_versions(TRANSFORMERS_JS, wanted, catalogue)
            releases = [r for r in catalogue.releases(TRANSFORMERS_JS) if r.version in versions]
            builds = [build for release in releases for build in release.ships]
        for package, _, version in (build.partition("@") for build in builds):
            yield package, overrides.get(package, version)


def _overrides(table: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """npm nests them under the dependent; Yarn and pnpm put its name before theirs."""
    for key, forced in table.items():
        name = re.split("[/>]", key)[-1].partition("@")[0]
        if isinstance(forced, dict):
            yield from _overrides({name if k == "." else k: value for k, value in forced.items()})
        elif name in names_in("npm") and not forced.startswith("$"):
            yield name, forced
