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
    shapes: Mapping[str, Sequence[int]] | None = None,
    edges: bool = True,
    tolerance: float | None = None,
    provider: str | None = None,
    cpu: str | Sequence[str] | None = None,
    emulate: bool = True,
    session: Mapping[str, object] | None = None,
    accept: Sequence[Mapping[str, str]] = (),
    strict: bool = False,
    run: bool = True,
    sweep: bool = True,
    bench: bool = False,
    offline: bool = False,
    all_patches: bool = False,
    samples: int | None = None,
    seed: int = 0,
    timeout: float | None = None,
    jobs: int | None = None,
    cache: bool = True,
) -> Matrix:
    """Do what `ortmatrix scan` does, but print nothing, write no report and read no pyproject.toml.

    A model that fails is a result. Unusable input raises OrtmatrixError.
    """
    given = dict(locals())
    # Imported here, so that importing ortmatrix does not load onnx and NumPy.
    from ortmatrix.config import Config
    from ortmatrix.options.acceptances import parse_acceptance
    from ortmatrix.options.table import Options
    from ortmatrix.runtimes.environments import open_environments
    from ortmatrix.scan.axis_flags import require_named
    from ortmatrix.scan.plan import make_plan
    from ortmatrix.scan.prepared_model import prepare_model
    from ortmatrix.scan.steps import run_scan

    entries = Config(accept=tuple(map(parse_acceptance, accept))).acceptances_for(Path(model))
    options = Options.checked(given, entries)
    try:
        with open_environments(offline=offline, quiet=True) as environments:
            prepared = prepare_model(Path(model), options, environments)
            require_named([prepared.facts], options.dims, options.shapes)
            scan = run_scan(prepared, make_plan(options, environments.catalogue), environments)
    except OSError as error:
        raise from_os_error(error) from error
    return scan.matrix
