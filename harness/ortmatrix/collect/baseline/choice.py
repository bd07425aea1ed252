"""Which runtime stands as the baseline of a scan."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat

import numpy as np
import onnx

from ortmatrix.collect.baseline.baseline import Baseline, ReferenceRuntime
from ortmatrix.collect.baseline.candidates import STEADY, Candidates
from ortmatrix.collect.baseline.coverage import untried_by
from ortmatrix.collect.baseline.inner import with_inner_tensors
from ortmatrix.collect.baseline.search import BaselineSearch
from ortmatrix.collect.options.table import REFERENCE
from ortmatrix.collect.plan import one_release
from ortmatrix.errors import OrtmatrixError, UnavailableError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.gist import gist
from ortmatrix.evidence.session import Setting, session_of
from ortmatrix.model.facts import dims_of
from ortmatrix.model.model import Model
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.probing.launcher import reference_launcher
from ortmatrix.runtimes.probing.protocol import Build, Environment, Trial
from ortmatrix.runtimes.probing.values import Values
from ortmatrix.workspace.workspace import Workspace


def onnx_reference() -> Environment:
    return Environment(
        deployment=Deployment(release=REFERENCE),
        launcher=reference_launcher(sys.executable),
        build=Build(package="onnx.reference", version=onnx.__version__),
    )


def find_baseline(
    model: Model,
    search: BaselineSearch,
    environments: Environments,
    releases: Candidates,
) -> Baseline:
    """Choose the baseline and its samples, and find what those do not reach."""
    options, expected = search.options, search.source.expected
    library = {key: value for key, value in options.session.settings if key == "custom_ops"}

    def as_baseline(one: Environment, **settings: Setting) -> ReferenceRuntime:
        session = session_of({"threads": 1} | library | settings)
        return ReferenceRuntime(replace(one, deployment=replace(one.deployment, session=session)))

    def candidates() -> Iterator[ReferenceRuntime]:
        for number, environment in enumerate(releases.for_baseline()):
            is_python = environment.deployment.package.ecosystem == "pypi"
            steady = STEADY if is_python else {}
            yield (plain := as_baseline(environment, optimization="off", **steady))
            # Some models run only once they are optimised.
            with suppress(UnavailableError):
                if (
                    not number
                    or search.prober.ask(plain.environment, Trial(model=search.model)).load.failed
                ):
                    yield as_baseline(environment, **steady)

    outputs = {value.name for value in model.proto.graph.output}
    if not options.baseline or (expected and all(outputs <= set(one.names()) for one in expected)):
        found = search.find(candidates())
        found = (
            found
            if model.is_ort_format
            else search.checked_by_onnx_reference(found, onnx_reference())
        )
    elif options.baseline == REFERENCE:
        model.require_graph("give to onnx.reference")
        found = _required(search, ReferenceRuntime(onnx_reference()))
    else:
        named = environments.prepare(one_release(options.baseline, environments.catalogue))
        found = _required(search, as_baseline(named))
    found = search.with_backup(found, (one for one in candidates() if one != found.reference))
    found = replace(
        found,
        expected=_shaped_like_the_outputs(found, model, search.prober.workspace),
        expected_from=str(options.expect) if expected else None,
        gaps=tuple(untried_by(model, found, search.prober)),
    )
    return with_inner_tensors(model, found, search.prober)


def _shaped_like_the_outputs(
    baseline: Baseline, model: Model, workspace: Workspace
) -> tuple[Values, ...]:
    """Put each axis of 1 where the model has it, which its declaration may not tell."""
    declared = {value.name: dims_of(value.type) for value in model.proto.graph.output}

    def shaped(expected: Values, outputs: Values | None) -> Values:
        given, shapes = expected.shapes(), {}
        for name, shape in outputs.shapes().items() if outputs else ():
            own, dims = given.get(name, shape), declared.get(name)
            is_alike = [n for n in own if n != 1] == [n for n in shape if n != 1]
            if own != shape and is_alike and (dims is None or len(dims) == len(shape)):
                shapes[name] = shape
        values = (
            (n, np.asarray(v).reshape(shapes[n]) if n in shapes else v) for n, v in expected.items()
        )
        return Values.write(workspace.new_path(), dict(values)) if shapes else expected

    outputs = chain(baseline.outputs, repeat(None))
    return tuple(map(shaped, baseline.expected, outputs))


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
