"""From flags and pyproject.toml to the options for one model. Flags win."""

import argparse
from pathlib import Path

from ortmatrix.config import Config
from ortmatrix.scan.options import DEFAULT_SAMPLES, Options


def options_for(model: Path, arguments: argparse.Namespace, config: Config) -> Options:
    settings, run = config.settings_for(model), not getattr(arguments, "no_run", False)

    def stored(path: str | None, *, unless: object) -> Path | None:
        return Path(path) if path and run and not unless else None

    return Options(
        inputs=arguments.inputs or stored(settings.inputs, unless=None),
        # Stored outputs belong to the stored inputs, and would win over a baseline.
        expect=arguments.expect
        or stored(settings.expect, unless=arguments.inputs or arguments.baseline),
        baseline=arguments.baseline,
        dims=settings.dims | dict(arguments.dim),
        samples=DEFAULT_SAMPLES if arguments.samples is None else arguments.samples,
        seed=arguments.seed,
        tolerance=settings.tolerance if arguments.tolerance is None else arguments.tolerance,
        provider=arguments.provider,
        run=run,
        sweep=not getattr(arguments, "no_sweep", True),
        reuse=not arguments.no_cache,
        jobs=arguments.jobs,
        timeout=arguments.timeout,
    )
