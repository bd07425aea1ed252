"""Which runtime a row is about."""

from dataclasses import dataclass, field, fields
from typing import Any

from ortmatrix.evidence.deployment import CPU, Deployment, package_named
from ortmatrix.evidence.session import Setting, session_of


@dataclass(frozen=True, kw_only=True)
class RuntimeFacts:
    """A deployment, and the build that was found in its environment."""

    id: str
    package: str
    version: str
    provider: str = CPU
    cpu: str | None = None
    emulated: bool = False
    session: dict[str, Setting] = field(default_factory=dict, hash=False)
    python: str | None = None
    numpy: str | None = None
    node: str | None = None
    browser: str | None = None
    adapter: str | None = None
    max_opset: int | None = None

    @property
    def deployment(self) -> Deployment:
        return Deployment(
            release=self.id.removesuffix(f"@{self.cpu}"),
            provider=self.provider,
            cpu=self.cpu,
            session=session_of(self.session),
            package=package_named(self.package, self.id),
            version=self.version,
        )

    @property
    def is_a_release(self) -> bool:
        """Whether it is a published release, and not an interpreter of the user's."""
        return self.deployment.release.rpartition(":")[2] == self.version


def fields_of(value: object, base: type) -> dict[str, Any]:
    """Return the fields that a value has from a base class, to build another subclass with."""
    return {one.name: getattr(value, one.name) for one in fields(base)}
