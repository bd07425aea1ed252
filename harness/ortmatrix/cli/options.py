"""From flags and pyproject.toml to the request for one model. Flags win."""

import argparse
from pathlib import Path

from ortmatrix.config import Config
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.scan.options import Options
from ortmatrix.scan.plan import Choice, make_plan
from ortmatrix.scan.session_options import parse_session
from ortmatrix.scan.several import Request


def request_for(
    model: Path, arguments: argparse.Namespace, config: Config, catalogue: Catalogue
) -> Request:
    plan = make_plan(choice_for(model, arguments, config), catalogue)
    return Request(model, options_for(model, arguments, config), plan)


def choice_for(model: Path, arguments: argparse.Namespace, config: Config) -> Choice:
    selectors, targets = arguments.runtime, arguments.target
    if not selectors and not targets:
        selectors, targets = config.runtimes, config.targets_for(model)
    return Choice(
        selectors=selectors,
        targets=targets,
        names=config.target_names,
        all_patches=arguments.all_patches,
        cpus=arguments.cpu or config.cpus,
        emulate=config.table.emulate and not arguments.no_emulate,
    )


def options_for(model: Path, arguments: argparse.Namespace, config: Config) -> Options:
    settings, run = config.settings_for(model), not arguments.no_run
    is_gate = arguments.command in ("scan", "diff")

    def stored(path: str | None, *, unless: object) -> Path | None:
        return Path(path) if path and run and not unless else None

    return Options(
        inputs=arguments.inputs or stored(settings.inputs, unless=None),
        # Stored outputs belong to the stored inputs, and would win over a baseline.
        expect=arguments.expect
        or stored(settings.expect, unless=arguments.inputs or arguments.baseline),
        baseline=arguments.baseline,
        dims=settings.dims | dict(arguments.dim),
        shapes={
            name: tuple(shape) for name, shape in (settings.shapes | dict(arguments.shape)).items()
        },
        samples=arguments.samples,
        edges=settings.edges is not False and not arguments.no_edges,
        seed=arguments.seed,
        tolerance=settings.tolerance if arguments.tolerance is None else arguments.tolerance,
        provider=arguments.provider,
        session=parse_session(settings.session | dict(arguments.session)),
        accept=config.acceptances_for(model) if is_gate else (),
        strict=is_gate and (arguments.strict or config.table.strict),
        run=run,
        sweep=not arguments.no_sweep,
        bench=is_gate and (arguments.bench or (config.table.bench and run)),
        reuse=not arguments.no_cache,
        jobs=arguments.jobs,
        timeout=arguments.timeout,
    )
