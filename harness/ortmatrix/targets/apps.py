"""Apps that bundle a release built for their own system. The wheel of that release stands in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import ONNXRUNTIME, Package, released
from ortmatrix.evidence.versions import minor_of, release_order
from ortmatrix.judge.criteria import ApiUse, Tool
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.selectors import matching, no_release, select
from ortmatrix.targets.apis import bindings_of
from ortmatrix.targets.target import Target, on_cores


@dataclass(frozen=True)
class App:
    about: str
    note: str
    tool: Tool
    platform: str | None = None
    cpus: tuple[str, ...] = ()
    apis: Mapping[str, ApiUse] = field(default_factory=dict)


_WHEEL = "Tested with the Python package of the same release, not with"
APPS = {
    "android": App(
        "An Android app",
        f"{_WHEEL} the build for phones.",
        "gradle",
        "Android arm64",
        ("cortex-a76", "cortex-a72"),
        {"java": "maybe"},
    ),
    "ios": App(
        "An iOS app", f"{_WHEEL} Apple's build.", "cocoapods", "iOS arm64", apis={"objc": "maybe"}
    ),
    "nuget": App("A .NET app", f"{_WHEEL} the NuGet package.", "nuget", apis={"csharp": "maybe"}),
    "maven": App("A Java app", f"{_WHEEL} the Maven package.", "maven", apis={"java": "yes"}),
    "cargo": App("A Rust app", f"{_WHEEL} the ort crate's build.", "cargo"),
}


def nearest_wheel(
    shipped: str, catalogue: Catalogue, package: Package = ONNXRUNTIME
) -> tuple[str, str]:
    """Return the nearest release of the same minor, and a note if it is not the shipped one."""
    wheels = [
        r.version
        for r in catalogue.releases(package.name)
        if minor_of(r.version) == minor_of(shipped)
    ]
    if shipped in wheels:
        return shipped, ""
    stable = [
        release.version for release in catalogue.stable(package.name) if release.version in wheels
    ]
    if not stable:
        raise no_release(package, shipped, catalogue)
    # Between two patches equally near, the older cannot have a fix that the shipped one lacks.
    patch = release_order(shipped).micro
    nearest = min(stable, key=lambda version: abs(release_order(version).micro - patch))
    return (
        nearest,
        f"It ships {shipped}, which has no Python package, so {nearest} was tested instead.",
    )


def releases_like(version: str, catalogue: Catalogue) -> tuple[str, ...]:
    """Return the releases that a version means: 1.17.0 itself, and 1.17.* its patches."""
    if not version.endswith("*"):
        return (version,)
    return tuple(matching(ONNXRUNTIME, SpecifierSet(f"=={version}"), catalogue))


def named_app_target(kind: str, wanted: str, catalogue: Catalogue) -> Target:
    if exact := re.fullmatch(r"v?(\d+\.\d+\.\d+)", wanted):
        return app_target(kind, [exact[1]], catalogue)
    if not re.match(r"[\d<>=~v]|latest$", wanted) or "@" in wanted:
        raise OrtmatrixError(
            f"'{kind}:{wanted}' names no release.", f"Write {kind}:1.17.0, for one."
        )
    needs = select(wanted, catalogue, all_patches=wanted[0] in "<>=~")
    return app_target(kind, [one.version for one in needs], catalogue)


def app_target(kind: str, shipped: Sequence[str], catalogue: Catalogue) -> Target:
    app, wheels = APPS[kind], [nearest_wheel(version, catalogue) for version in shipped]
    needs = tuple(dict.fromkeys(released(ONNXRUNTIME, version) for version, _ in wheels))
    return Target(
        name=kind,
        versions=tuple(need.version for need in needs),
        needs=needs,
        on_cpus=on_cores(needs, app.cpus),
        platform=app.platform,
        bindings=bindings_of(app.apis, shipped),
        tool=app.tool,
        about=f"{app.about}.",
        note=" ".join(filter(None, [app.note, *(note for _, note in wheels)])),
    )
