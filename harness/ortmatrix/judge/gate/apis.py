"""The inputs and outputs of a model that a target's product or language binding cannot pass."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ortmatrix.evidence.model_facts import ModelFacts, ValueInfo
from ortmatrix.evidence.versions import release_order
from ortmatrix.judge.criteria import Binding, Role, TargetVerdict


@dataclass(frozen=True)
class UnsupportedPort:
    """An input or output that a target's API cannot pass."""

    api: Binding
    role: Role
    port: ValueInfo
    # The newest of the target's versions that cannot.
    version: str

    @property
    def is_sure(self) -> bool:
        """False where the target can also reach onnxruntime through its C API."""
        return self.api.use == "yes"

    @property
    def is_a_zip_map(self) -> bool:
        return self.role == "output" and self.port.elem_type.startswith("SEQUENCE(MAP")

    @property
    def passes_from(self) -> str | None:
        """The first later version that can pass it, if any."""
        starts = sorted((entry.since for entry in self.api.passes), key=release_order)
        later = (one for one in starts if release_order(one) > release_order(self.version))
        return next((one for one in later if _passes(self.api, one, self.role, self.port)), None)


def unsupported_ports(target: TargetVerdict, model: ModelFacts) -> Iterator[UnsupportedPort]:
    for api in target.bindings:
        for role, port in _ports(model):
            if failing := [one for one in api.versions if not _passes(api, one, role, port)]:
                yield UnsupportedPort(api, role, port, max(failing, key=release_order))


def can_serve(target: TargetVerdict, model: ModelFacts, version: str) -> bool:
    """Whether the APIs that a target surely uses would pass every port, at some other version."""
    sure = (api for api in target.bindings if api.use == "yes")
    return all(_passes(api, version, role, port) for api in sure for role, port in _ports(model))


def _ports(model: ModelFacts) -> Iterator[tuple[Role, ValueInfo]]:
    yield from (("input", port) for port in model.inputs)
    yield from (("output", port) for port in model.outputs)


def _passes(api: Binding, version: str, role: Role, port: ValueInfo) -> bool:
    kinds = set(re.findall(r"\w+", port.elem_type))
    if port.dims == ():
        kinds.add("SCALAR")
    entries = (entry for entry in api.passes if role in entry.roles and entry.holds(version))
    return kinds <= {kind for entry in entries for kind in entry.kinds}
