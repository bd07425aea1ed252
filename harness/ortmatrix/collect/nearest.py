"""Finding where a fault ends among the releases, without measuring them all."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.versions import release_order

Release = TypeVar("Release")


def on_each_side(
    version: str, releases: Sequence[Deployment]
) -> tuple[list[Deployment], list[Deployment]]:
    """Split ascending releases into the older and the newer, each leading away from a version."""
    own = release_order(version)
    older = [one for one in reversed(releases) if release_order(one.version) < own]
    return older, [one for one in releases if release_order(one.version) > own]


def nearest(outwards: Sequence[Release], is_free: Callable[[Release], bool]) -> Release | None:
    """Return the nearest release that is free of a fault.

    `outwards` leads away from a faulty release. The steps double until one is free, and then
    halve. So the result was measured, though a nearer one can be missed between two faulty ones.
    """
    faulty, free = -1, None
    while faulty + 1 < (len(outwards) if free is None else free):
        if free is None:
            place = min(max(2 * faulty + 1, 0), len(outwards) - 1)
        else:
            place = (faulty + free) // 2
        if is_free(outwards[place]):
            free = place
        else:
            faulty = place
    return None if free is None else outwards[free]
