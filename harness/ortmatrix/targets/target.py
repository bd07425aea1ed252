"""A target, resolved to releases."""

from collections.abc import Sequence
from dataclasses import dataclass

from ortmatrix.results.matrix import TargetResult
from ortmatrix.results.pins import release_order
from ortmatrix.runtimes.packages import Runtime


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    # Every release that the target can have, ascending.
    versions: tuple[str, ...]
    # The target is met when all of these work.
    needs: tuple[Runtime, ...]
    # Older ones, measured only to offer a pin.
    fallbacks: tuple[Runtime, ...] = ()
    platform: str | None = None
    about: str = ""
    # How what is measured departs from what is deployed.
    note: str = ""

    def unjudged(self) -> TargetResult:
        return TargetResult(
            name=self.name,
            needs=tuple(runtime.id for runtime in self.needs),
            fallbacks=tuple(runtime.id for runtime in self.fallbacks),
            platform=self.platform,
            note=self.note,
        )


def versions_of(runtimes: Sequence[Runtime]) -> tuple[str, ...]:
    return tuple(sorted({r.version for r in runtimes if r.version}, key=release_order))
