"""Cargo.toml and Cargo.lock, for Rust's ort crate."""

import csv
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from ortmatrix.errors import OrtmatrixError
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.targets.apis import notes_on
from ortmatrix.targets.files import Installed, OwnLibraryError, uncertain, upwards
from ortmatrix.targets.files.reading import read_toml, understood
from ortmatrix.workspace.files import read_toml as plain_toml
from ortmatrix.workspace.paths import MATRIX

_CRATES = ("ort", "ort-sys")
_NOTE = "That is the release which the ort crate downloads; an app can link or load another."


@cache
def crate_releases() -> dict[str, str]:
    """Map each version of the ort crate, ascending, to the release that it bundles."""
    lines = (MATRIX / "ort-crate.csv").read_text("utf-8").splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return {row["ort"]: row["onnxruntime"] for row in rows}


def bundled_with(version: str) -> str:
    known = crate_releases()
    if version not in known:
        raise OrtmatrixError(
            f"Unknown version '{version}' of the ort crate.",
            f"Known ones run from {next(iter(known))} to {list(known)[-1]}. For another, name the "
            "onnxruntime release that it bundles, as in --target 1.28.0, or upgrade ortmatrix.",
        )
    return known[version]


def read_lock(path: Path, _: Catalogue) -> Iterator[Installed]:
    """Read Cargo.lock. From 2.0, ort-sys does the downloading, and can be newer than ort."""
    packages = read_toml(path).get("package", [])
    if (manifest := path.with_name("Cargo.toml")).is_file():
        _require_bundled_library(manifest)
    by_crate = ([p["version"] for p in packages if p["name"] == name] for name in _CRATES[::-1])
    for version in next(filter(None, by_crate), []):
        yield _installed([version])


def read_manifest(path: Path, _: Catalogue) -> Iterator[Installed]:
    import semantic_version

    document = read_toml(path)
    understood(document.get("package"), document.get("features"))
    if any(name in table for table in document.get("patch", {}).values() for name in _CRATES):
        raise uncertain(path, "it patches the ort crate", "")
    _require_bundled_library(path)
    for entry in _own_entries(path):
        if "version" not in entry or "git" in entry or "path" in entry:
            raise uncertain(path, "the ort crate has no published version there", "", "Cargo.lock")
        # Cargo reads a bare version as npm reads one after ^.
        clauses = (c.replace(" ", "") for c in entry["version"].split(","))
        ranges = (f"^{clause}" if clause[:1].isdigit() else clause for clause in clauses)
        allowed = semantic_version.NpmSpec(" ".join(ranges))
        fitting = [v for v in crate_releases() if semantic_version.Version(v) in allowed]
        yield _installed(fitting or [entry["version"]])


def _installed(versions: list[str]) -> Installed:
    bundled = tuple(dict.fromkeys(map(bundled_with, versions)))
    return Installed("cargo", bundled, f"{_NOTE} {notes_on('ort', versions)}".strip())


def workspace_lock(path: Path) -> list[Path]:
    """Return the lock above a manifest, if that is a member of a workspace."""
    roots = (file for file in upwards(path, "Cargo.toml") if "workspace" in plain_toml(file))
    return [root.with_name("Cargo.lock") for root in roots][:1]


def _require_bundled_library(path: Path) -> None:
    own = read_toml(path).get("features", {})
    features = [name for entry in _own_entries(path) for name in entry.get("features", ())]
    switched_on = list(own.get("default", ()))
    for name in switched_on:
        switched_on += (other for other in own.get(name, ()) if other not in switched_on)
    features += (
        name.partition("/")[2] for name in switched_on if name.startswith(("ort/", "ort?/"))
    )
    for name in {"load-dynamic", "alternative-backend"}.intersection(features):
        error = uncertain(path, f"with {name}, the app loads a library of its own", "")
        raise OwnLibraryError(error.problem, error.remedy)


def _own_entries(path: Path) -> Iterator[dict[str, Any]]:
    """Yield each entry for the ort crate, with what it takes over from its workspace."""
    for entry in _entries(read_toml(path)):
        files = upwards(path, "Cargo.toml") if entry.get("workspace") else ()
        roots = (read_toml(file).get("workspace", {}) for file in files)
        shared: dict[str, Any] = next((one for root in roots for one in _entries(root)), {})
        yield (
            entry | shared | {"features": [*entry.get("features", ()), *shared.get("features", ())]}
        )


def _entries(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for place in (document, document.get("workspace", {}), *document.get("target", {}).values()):
        for name, wanted in place.get("dependencies", {}).items():
            entry = {"version": wanted} if isinstance(wanted, str) else dict(wanted)
            if entry.get("package", name) == "ort":
                yield entry
