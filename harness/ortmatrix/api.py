"""The scan as a function, for a user's own tests."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ortmatrix.errors import from_os_error
from ortmatrix.results.matrix import Matrix


def scan_model(
    model: str | os.PathLike[str],
    *,
    runtimes: str | Sequence[str] = (),
    targets: str | Sequence[str] = (),
    inputs: str | os.PathLike[str] | None = None,
    expect: str | os.PathLike[str] | None = None,
    baseline: str | None = None,
    dims: Mapping[str, int] | None = None,
    tolerance: float | None = None,
    provider: str | None = None,
    run: bool = True,
    sweep: bool = True,
    offline: bool = False,
) -> Matrix:
    """Do what `ortmatrix scan` does, but print nothing, write no report and read no pyproject.toml.

    A model that fails is a result. Unusable input raises OrtmatrixError.
    """
    # Imported here, so that importing ortmatrix does not load onnx and NumPy.
    from ortmatrix.runtimes.environments import open_environments
    from ortmatrix.scan.case import open_cases
    from ortmatrix.scan.options import Options
    from ortmatrix.scan.plan import make_plan
    from ortmatrix.scan.steps import run_scan

    options = Options(
        inputs=Path(inputs) if inputs else None,
        expect=Path(expect) if expect else None,
        baseline=baseline,
        dims=dims or {},
        tolerance=tolerance,
        provider=provider,
        run=run,
        sweep=sweep,
    )
    try:
        with open_environments(offline=offline, quiet=True) as environments:
            [case] = open_cases([(Path(model), options)], environments, dims=options.dims)
            plan = make_plan(_listed(runtimes), _listed(targets), environments.catalogue, names={})
            return run_scan(case, plan, environments).matrix
    except OSError as error:
        raise from_os_error(error) from error


def _listed(choice: str | Sequence[str]) -> Sequence[str]:
    return [choice] if isinstance(choice, str) else choice
