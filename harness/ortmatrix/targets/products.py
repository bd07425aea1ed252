"""Products that ship an onnxruntime of their own."""

import csv
from dataclasses import replace
from functools import cache

from ortmatrix.errors import OrtmatrixError
from ortmatrix.paths import MATRIX
from ortmatrix.results.deployment import ONNXRUNTIME, PACKAGES, released
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.index import TRANSFORMERS_JS
from ortmatrix.targets.apps import app_target, nearest_wheel
from ortmatrix.targets.files.cargo import bundled_with, crate_releases
from ortmatrix.targets.files.npm import npm_versions
from ortmatrix.targets.target import Target, versions_of
from ortmatrix.wording import did_you_mean, listing


@cache
def triton_releases() -> dict[str, str]:
    rows = csv.DictReader((MATRIX / "triton.csv").read_text("utf-8").splitlines())
    return {row["triton"]: row["onnxruntime"] for row in rows}


def triton_target(release: str, catalogue: Catalogue) -> Target:
    known = triton_releases()
    shipped = known.get(release.removesuffix("-py3"))
    if shipped is None:
        raise OrtmatrixError(
            f"Unknown Triton release '{release}'.",
            f"{did_you_mean(f'triton:{release}', (f'triton:{name}' for name in known))}"
            f"Known releases run from {min(known)} to {max(known)}; for another, name the "
            "onnxruntime version that it ships.",
        )
    nearest, stand_in = nearest_wheel(shipped, catalogue)
    note = f"The CPU wheel was measured. Triton has its own build, which may differ. {stand_in}"
    return Target(
        name=f"triton:{release}",
        versions=(nearest,),
        needs=(released(ONNXRUNTIME, nearest),),
        is_closed=True,
        platform="Linux x86_64",
        about=f"Triton Inference Server {release} ships onnxruntime {shipped}.",
        note=note.strip(),
    )


def cargo_target(version: str, catalogue: Catalogue) -> Target:
    bundled = bundled_with(list(crate_releases())[-1] if version == "latest" else version)
    target = app_target("cargo", [bundled], catalogue)
    return replace(target, about=f"Rust's ort crate {version} bundles onnxruntime {bundled}.")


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
        needs.append(released(PACKAGES[name], npm_versions(name, wanted, catalogue)[-1]))
    return Target(
        name=f"transformers.js:{version}",
        versions=versions_of(needs),
        needs=tuple(needs),
        is_closed=True,
        about=f"transformers.js {release.version} depends on {listing(release.ships)}.",
        imports_webgpu_entry=True,
    )
