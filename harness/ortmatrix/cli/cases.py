"""From flags and pyproject.toml to models that are ready to be measured."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ortmatrix.config import Config
from ortmatrix.errors import OrtmatrixError
from ortmatrix.outputs.shapes import axis_names
from ortmatrix.runtimes.environments import Environments
from ortmatrix.scan.case import Case, open_case
from ortmatrix.scan.options import DEFAULT_SAMPLES, Options
from ortmatrix.wording import did_you_mean, listing


def open_cases(
    models: Sequence[Path],
    arguments: argparse.Namespace,
    config: Config,
    environments: Environments,
) -> list[Case]:
    """Every model and its data is vetted before the first is measured."""
    cases = [open_case(model, _options(model, arguments, config), environments) for model in models]
    axes = sorted({name for case in cases for name in axis_names(case.graph.input)})
    for name, _ in arguments.dim:
        if name not in axes:
            raise OrtmatrixError(
                f"--dim names '{name}', which is not an axis of any input.",
                f"{did_you_mean(name, axes)}The named axes are: {listing(axes, 20) or 'none'}.",
            )
    return cases


def _options(model: Path, arguments: argparse.Namespace, config: Config) -> Options:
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
