"""Which runtime stands as the baseline of a scan."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import onnx

from ortmatrix.baseline.baseline import Baseline, ReferenceRuntime
from ortmatrix.baseline.search import BaselineSearch
from ortmatrix.compare.tolerance import tolerance_for
from ortmatrix.errors import OrtmatrixError, UnavailableError
from ortmatrix.measurer import Observer
from ortmatrix.model.randomness import is_random
from ortmatrix.options.table import REFERENCE
from ortmatrix.probing.gist import gist
from ortmatrix.probing.launcher import reference_launcher
from ortmatrix.probing.model_file import as_shipped
from ortmatrix.probing.protocol import Build, Environment
from ortmatrix.results.deployment import ONNXRUNTIME, Deployment
from ortmatrix.results.session import DEFAULT_SESSION, Setting
from ortmatrix.results.versions import release_order
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.selectors import PRIMARY, select_one
from ortmatrix.scan.prepared_model import PreparedModel

# As little as can go wrong. A race or a buffer reused wrongly must not set the standard.
_STEADY: dict[str, Setting] = {"threads": 1, "mem_reuse": False}


def onnx_reference() -> Environment:
    return Environment(
        deployment=Deployment(release=REFERENCE),
        launcher=reference_launcher(sys.executable),
        build=Build(package="onnx.reference", version=onnx.__version__),
    )


def observer_for(
    prepared: PreparedModel, environments: Environments, selected: Sequence[Environment]
) -> Observer:
    outline, source = prepared.outline, prepared.source
    search = BaselineSearch(
        prober=prepared.prober,
        model=as_shipped(prepared.model),
        source=source,
        seed=prepared.options.seed,
        wanted=prepared.options.samples,
        with_edges=prepared.options.edges,
        is_random=is_random(outline),
    )
    return Observer(
        prepared.model,
        None if source.not_run else _baseline(prepared, search, environments, selected),
        tolerance_for(outline, prepared.options.tolerance),
        prepared.prober,
        is_random=search.is_random,
        not_run=source.not_run,
    )


def _baseline(
    prepared: PreparedModel,
    search: BaselineSearch,
    environments: Environments,
    selected: Sequence[Environment],
) -> Baseline:
    options = prepared.options
    library = {key: value for key, value in options.session.settings if key == "custom_ops"}

    def standing(
        environment: Environment, label: str = "", **settings: Setting
    ) -> ReferenceRuntime:
        plain = replace(environment.deployment, session=DEFAULT_SESSION.changed({"threads": 1}))
        return ReferenceRuntime(
            replace(environment, deployment=plain).with_session(library | settings), label
        )

    if options.baseline == REFERENCE and not prepared.source.expected:
        prepared.model.require_graph("give to onnx.reference")
        return _required(search, ReferenceRuntime(onnx_reference()))
    if options.baseline and not prepared.source.expected:
        named = environments.prepare(select_one(options.baseline, environments.catalogue))
        return _required(search, standing(named))
    candidates = []
    with suppress(UnavailableError):
        primary = environments.prepare(PRIMARY)
        candidates.append(standing(primary, "primary", optimization="off", **_STEADY))
        candidates.append(standing(primary, "primary", **_STEADY))
    candidates += map(standing, sorted(selected, key=_fitness, reverse=True))
    found = search.find(candidates)
    return replace(found, expected_from=str(options.expect)) if found.expected else found


def _fitness(environment: Environment) -> tuple[object, ...]:
    """The CPU wheel on this machine is the reference for the others, so it goes first."""
    is_native, build = not environment.deployment.cpu, environment.build
    return is_native, build.package == ONNXRUNTIME.name, release_order(build.version)


def _required(search: BaselineSearch, reference: ReferenceRuntime) -> Baseline:
    found = search.find([reference])
    if found.reference is None:
        answer = search.prober.ask(reference.environment, found.trial(found.samples))
        said = answer.failure or next(
            (run.run for run in answer.runs if not run.run.ok), answer.load
        )
        raise OrtmatrixError(
            f"The baseline, {reference.name}, does not run the model: {gist(said.message)}.",
            "Name another --baseline, or leave it out.",
        )
    return replace(found, is_named=True)
