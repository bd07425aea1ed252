"""The scan as a function, for a user's own tests."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ortmatrix.errors import from_os_error
from ortmatrix.reports.matrix.matrix import Matrix


def scan_model(
    model: str | os.PathLike[str],
    *,
    runtimes: str | Sequence[str] = (),
    targets: str | Sequence[str] = (),
    inputs: object = None,
    expect: object = None,
    baseline: str | None = None,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    edges: bool = True,
    tolerance: float | None = None,
    limits: Mapping[str, float] | None = None,
    provider: str | None = None,
    cpu: str | Sequence[str] | None = None,
    emulate: bool = True,
    adapter: str = "software",
    session: Mapping[str, object] | None = None,
    accept: Sequence[Mapping[str, object]] = (),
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
    max_memory: str | int | None = None,
    cache: bool = True,
) -> Matrix:
    """Do what `ortmatrix scan` does, but print nothing, write no report and read no pyproject.toml.

    `inputs` and `expect` are paths, or values in the forms that `save_samples` takes.
    A model that fails is a result. Unusable input raises OrtmatrixError.
    """
    given = dict(locals())
    # Imported here, so that importing ortmatrix does not load onnx and NumPy.
    from ortmatrix.cli.config import Config
    from ortmatrix.collect.from_model import scan_model_file
    from ortmatrix.collect.options.acceptances import parse_acceptance
    from ortmatrix.collect.options.names import require_named
    from ortmatrix.collect.options.table import Options
    from ortmatrix.collect.plan import make_plan
    from ortmatrix.collect.prepared_model import prepare_model
    from ortmatrix.reports.making import matrix_of
    from ortmatrix.runtimes.environments import open_environments

    entries = Config(accept=tuple(map(parse_acceptance, accept))).acceptances_for(Path(model))
    options = Options.checked(given, entries)
    try:
        with open_environments(offline=offline, quiet=True) as environments:
            prepared = prepare_model(Path(model), options, environments)
            require_named([prepared.facts], options.dims, options.shapes, options.limits)
            scan = scan_model_file(
                prepared, make_plan(options, environments.catalogue), environments
            )
            return matrix_of(scan.evidence, scan.judgement)
    except OSError as error:
        raise from_os_error(error) from error


def save_samples(
    model: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    inputs: object,
    expect: object = None,
) -> None:
    """Write samples as test_data_set_N folders, which `--inputs` and `--expect` read.

    A sample is a dict by name, a tuple by position, or one array where the model has one input or
    output. A list holds several. An array is anything that NumPy can convert, or a PyTorch tensor.
    """
    from ortmatrix.collect.options.forms import GivenValues
    from ortmatrix.collect.samples.data_files import write_data_sets
    from ortmatrix.collect.samples.supply import given_samples
    from ortmatrix.model.model import open_model
    from ortmatrix.workspace.workspace import open_workspace

    try:
        with open_workspace(quiet=True) as workspace:
            opened = open_model(Path(model), workspace)
        opened.require_graph("fit samples to")
        graph, wanted = (
            opened.proto.graph,
            None if expect is None else GivenValues(expect, "`expect`"),
        )
        given, expected = given_samples(
            opened.proto, graph, GivenValues(inputs, "`inputs`"), wanted, []
        )
        write_data_sets(Path(folder), graph, zip(given, expected or [{}] * len(given), strict=True))
    except OSError as error:
        raise from_os_error(error) from error
