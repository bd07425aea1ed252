"""Which runtimes to measure, and for which targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.packages import Runtime
from ortmatrix.runtimes.selectors import default_runtimes, select_all
from ortmatrix.targets.resolve import TargetResolver
from ortmatrix.targets.target import Target


@dataclass(frozen=True)
class Plan:
    runtimes: tuple[Runtime, ...]
    targets: tuple[Target, ...] = ()


def make_plan(
    selectors: Sequence[str],
    targets: Sequence[str],
    catalogue: Catalogue,
    *,
    names: Mapping[str, Sequence[str]],
    all_patches: bool = False,
) -> Plan:
    resolver = TargetResolver(catalogue=catalogue, names=names, all_patches=all_patches)
    resolved = tuple(resolver.resolve(target) for target in dict.fromkeys(targets))
    runtimes = select_all(selectors, catalogue, all_patches=all_patches)
    runtimes += [runtime for target in resolved for runtime in (*target.fallbacks, *target.needs)]
    if not selectors and not targets:
        runtimes = default_runtimes(catalogue, all_patches=all_patches)
    return Plan(tuple(dict.fromkeys(runtimes)), resolved)
