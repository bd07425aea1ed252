"""Which deployments to measure, and for which targets."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ortmatrix.collect.options.table import Options
from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import EMULATED_PLATFORM, WEBGPU, Deployment
from ortmatrix.judge.criteria import Acceptance, Criteria
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.selectors import cpu_named, default_runtimes, select, select_all, select_one
from ortmatrix.targets.resolve import TargetResolver
from ortmatrix.targets.target import Target
from ortmatrix.targets.webgpu import in_browsers
from ortmatrix.wording import count
from ortmatrix.workspace.machine import this_host


@dataclass(frozen=True)
class Plan:
    deployments: tuple[Deployment, ...]
    targets: tuple[Target, ...] = ()
    # Emulated only for a target's sake: not swept, and left out where no emulator can be had.
    implied: tuple[Deployment, ...] = ()
    # Those that no Python user needs, but only a product such as Triton or a phone app.
    for_products: tuple[Deployment, ...] = ()
    # Where a target fails, measure a few more releases, to offer the nearest that work.
    seeks_releases: bool = False

    def criteria(self, options: Options, catalogue: Catalogue) -> Criteria:
        targets = (one.unjudged(options.full_provider, options.session) for one in self.targets)
        accept = with_ids(options.accept, catalogue)
        return Criteria(targets=tuple(targets), accept=accept, strict=options.strict)


def resolver_for(
    options: Options, catalogue: Catalogue, names: Mapping[str, Sequence[str]]
) -> TargetResolver:
    return TargetResolver(
        catalogue=catalogue,
        names=names,
        all_patches=options.all_patches,
        is_for_webgpu=options.full_provider == WEBGPU,
    )


def make_plan(
    options: Options, catalogue: Catalogue, names: Mapping[str, Sequence[str]] = {}
) -> Plan:
    """Choose what to measure. `names` are the user's own names for targets."""
    every, cpus = options.all_patches, [cpu_named(cpu) for cpu in options.cpu]
    resolver = resolver_for(options, catalogue, names)
    targets = [resolver.resolve(target) for target in dict.fromkeys(options.targets)]
    selected = select_all(options.runtimes, catalogue, all_patches=every)
    selected = in_browsers(selected) if resolver.is_for_webgpu else selected
    if not options.runtimes and not options.targets:
        selected = default_runtimes(catalogue)
    if cpus:
        selected = _on(cpus, selected)
        targets = [
            replace(target, needs=tuple(_on(cpus, target.needs)), fallbacks=(), on_cpus=())
            for target in targets
        ]
    for_python = [*selected, *(one for t in targets if t.is_for_python for one in _every_need(t))]
    for_products = [one for t in targets for one in _every_need(t) if one not in for_python]
    selected += [one for target in targets for one in (*target.fallbacks, *target.needs)]
    emulates = options.emulate and this_host().platform != EMULATED_PLATFORM
    implied = [
        one for target in targets for one in target.on_cpus if emulates and one not in selected
    ]
    return Plan(
        tuple(dict.fromkeys(selected)),
        tuple(targets),
        tuple(dict.fromkeys(implied)),
        tuple(for_products),
        seeks_releases=True,
    )


def _every_need(target: Target) -> tuple[Deployment, ...]:
    return *target.fallbacks, *target.needs, *target.on_cpus


def one_release(text: str, catalogue: Catalogue) -> Deployment:
    """Return the one runtime that a selector or a project file means."""
    if not os.path.isfile(text):
        return select_one(text, catalogue)
    needs = TargetResolver(catalogue=catalogue).resolve(text).needs
    if len(needs) != 1:
        raise OrtmatrixError(
            f"{text} allows {count(len(needs), 'release')}, and a baseline is one.",
            "Name a lock file, a file that pins onnxruntime with ==, or the release itself.",
        )
    return needs[0]


def _on(cpus: Sequence[str], deployments: Sequence[Deployment]) -> list[Deployment]:
    return [replace(one, cpu=one.cpu or cpu) for cpu in cpus for one in deployments]


def with_ids(entries: Sequence[Acceptance], catalogue: Catalogue) -> tuple[Acceptance, ...]:
    """Resolve each accept entry's selector to ids. A minor stands for all its patches."""
    return tuple(
        replace(
            entry, ids=tuple(one.id for one in select(entry.runtime, catalogue, all_patches=True))
        )
        for entry in entries
    )
