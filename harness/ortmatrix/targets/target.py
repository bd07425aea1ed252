"""A target, resolved to releases."""

from collections.abc import Sequence
from dataclasses import dataclass

from ortmatrix.results.deployment import Deployment
from ortmatrix.results.matrix import TargetResult
from ortmatrix.results.session import DEFAULT_SESSION, Session
from ortmatrix.results.versions import release_order


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    # Every release that the target can have, ascending.
    versions: tuple[str, ...]
    # The target is met when all of these work.
    needs: tuple[Deployment, ...]
    # Older ones, measured only to offer a pin.
    fallbacks: tuple[Deployment, ...] = ()
    # The needs on the Arm cores that it has.
    on_cpus: tuple[Deployment, ...] = ()
    # It can install nothing newer than its needs.
    is_closed: bool = False
    platform: str | None = None
    about: str = ""
    # How what is measured departs from what is deployed.
    note: str = ""

    def unjudged(
        self, provider: str | None = None, session: Session = DEFAULT_SESSION
    ) -> TargetResult:
        return TargetResult(
            name=self.name,
            needs=tuple(runtime.id for runtime in self.needs),
            fallbacks=tuple(runtime.id for runtime in self.fallbacks),
            platform=self.platform,
            note=self.note,
            on_cpus=tuple(runtime.id for runtime in self.on_cpus),
            closed=self.is_closed,
            provider=provider,
            session=session.as_dict(),
        )


def versions_of(runtimes: Sequence[Deployment]) -> tuple[str, ...]:
    return tuple(sorted({r.version for r in runtimes if r.version}, key=release_order))
