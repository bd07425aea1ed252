"""Products that ship an onnxruntime of their own."""

import csv
import re
from dataclasses import replace
from functools import cache

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import (
    ASYNCIFY,
    ONNXRUNTIME,
    PACKAGES,
    WEB,
    Deployment,
    Package,
    released,
)
from ortmatrix.evidence.versions import minor_of
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.index import TRANSFORMERS_JS
from ortmatrix.targets.apis import bindings_of, notes_on
from ortmatrix.targets.apps import app_target, nearest_wheel
from ortmatrix.targets.files.cargo import bundled_with, crate_releases
from ortmatrix.targets.files.npm import npm_versions
from ortmatrix.targets.target import Target, versions_of
from ortmatrix.wording import did_you_mean, listing
from ortmatrix.workspace.paths import MATRIX


@cache
def triton_releases() -> dict[str, str]:
    rows = csv.DictReader((MATRIX / "triton.csv").read_text("utf-8").splitlines())
    return {row["triton"]: row["onnxruntime"] for row in rows}


def triton_target(release: str, catalogue: Catalogue) -> Target:
    known = triton_releases()
    release, _, named = release.partition("=")
    shipped = named or known.get(release.removesuffix("-py3"))
    if shipped is None and re.fullmatch(r"\d\d\.\d\d(-py3)?", release) and release > max(known):
        raise OrtmatrixError(
            f"Triton {release} is newer than ortmatrix's list, which ends at {max(known)}.",
            "Its release notes name the onnxruntime version that it ships. Add that after an "
            f"equals sign, as in --target triton:{release}={known[max(known)]}, or upgrade "
            "ortmatrix.",
        )
    if shipped is None:
        raise OrtmatrixError(
            f"Unknown Triton release '{release}'.",
            f"{did_you_mean(f'triton:{release}', (f'triton:{name}' for name in known))}"
            f"Known releases run from {min(known)} to {max(known)}; for another, name the "
            "onnxruntime version that it ships.",
        )
    nearest, stand_in = nearest_wheel(shipped, catalogue)
    tested = f"Tested with the Python package of {nearest} on the CPU, not with Triton itself."
    note = f"{tested} {stand_in}"
    return Target(
        name=f"triton:{release}",
        versions=(nearest,),
        needs=(released(ONNXRUNTIME, nearest),),
        is_closed=True,
        bindings=bindings_of({"triton": "yes"}, [release.removesuffix("-py3")]),
        platform="Linux x86_64",
        about=f"Triton Inference Server {release} ships onnxruntime {shipped}.",
        note=note.strip(),
    )


def cargo_target(version: str, catalogue: Catalogue) -> Target:
    crate = list(crate_releases())[-1] if version == "latest" else version
    target = app_target("cargo", [bundled := bundled_with(crate)], catalogue)
    return replace(
        target,
        about=f"Rust's ort crate {version} bundles onnxruntime {bundled}.",
        note=f"{target.note} {notes_on('ort', [crate])}".strip(),
    )


def builds_of(package: Package, version: str, catalogue: Catalogue) -> list[Deployment]:
    """Return the builds that a dependency stands for.

    transformers.js 4 pins a dated release of the web package, and loads its .asyncify.wasm in every
    browser but Safari.
    """
    products = catalogue.releases(TRANSFORMERS_JS) if package == WEB and "-" in version else ()
    is_loaded = any(
        minor_of(one.version) >= (4, 0) and f"{WEB.name}@{version}" in one.ships for one in products
    )
    return [released(one, version) for one in (package, ASYNCIFY)[: 1 + is_loaded]]


def transformers_js_target(version: str, catalogue: Catalogue) -> Target:
    if not version:
        raise OrtmatrixError(
            "transformers.js needs a version.", "Write transformers.js:latest, for one."
        )
    releases = catalogue.releases(TRANSFORMERS_JS)
    prefix = "" if version == "latest" else f"{version}."
    release = next((r for r in reversed(releases) if f"{r.version}.".startswith(prefix)), None)
    if release is None:
        raise OrtmatrixError(
            f"Unknown transformers.js version '{version}'.",
            f"{did_you_mean(version, (r.version for r in releases))}"
            f"Known versions run from {releases[0].version} to {releases[-1].version}.",
        )
    needs = []
    for name, _, wanted in (dependency.partition("@") for dependency in release.ships):
        needs += builds_of(PACKAGES[name], npm_versions(name, wanted, catalogue)[-1], catalogue)
    return Target(
        name=f"transformers.js:{version}",
        versions=versions_of(needs),
        needs=tuple(needs),
        is_closed=True,
        about=f"transformers.js {release.version} depends on {listing(release.ships)}.",
        imports_webgpu_entry=True,
        tool="npm",
    )
