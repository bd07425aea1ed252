"""What `--provider WebGpu` makes of the web package."""

from collections.abc import Sequence
from dataclasses import replace

from ortmatrix.evidence.deployment import (
    FIRST_NATIVE,
    JSEP_ENTRY,
    WEB,
    WEBGPU_ENTRY,
    Deployment,
    released,
)
from ortmatrix.evidence.versions import minor_of
from ortmatrix.targets.target import Target

_NOT_MEASURED = (
    "This is for WebAssembly. WebGPU was not measured: if you use it, add --provider WebGpu."
)


def in_browsers(deployments: Sequence[Deployment], *, has_both: bool = True) -> list[Deployment]:
    """Replace each release of the web package with its WebGPU builds."""

    def builds(one: Deployment) -> list[Deployment]:
        differ = has_both and minor_of(one.version) >= FIRST_NATIVE
        return [released(entry, one.version) for entry in (WEBGPU_ENTRY, JSEP_ENTRY)[: 1 + differ]]

    return [new for one in deployments for new in (builds(one) if one.package == WEB else [one])]


def for_the_web(target: Target, *, is_for_webgpu: bool) -> Target:
    """Narrow a target to its browser builds for WebGPU, or else note that it was left out."""
    web = [need for need in target.needs if need.package == WEB]
    if not web:
        return target
    if not is_for_webgpu:
        return replace(target, note=f"{target.note} {_NOT_MEASURED}".strip())
    return replace(target, needs=tuple(in_browsers(web, has_both=not target.imports_webgpu_entry)))
