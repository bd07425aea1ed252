"""A model made ready to be measured: vetted, with its inputs, and then with its baseline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from onnx import GraphProto

from ortmatrix.diagnosis.messages import gist
from ortmatrix.errors import OrtmatrixError, UnavailableError
from ortmatrix.files import is_same_file
from ortmatrix.model.model import Model, open_model
from ortmatrix.outputs.baseline import Baseline, BaselineSearch, Witness
from ortmatrix.outputs.judge import Judge
from ortmatrix.outputs.shapes import axis_names
from ortmatrix.outputs.signature import graph_from_ports
from ortmatrix.outputs.tolerance import outline_of_ort_file, tolerance_for
from ortmatrix.probing.prober import DEFAULT_TIMEOUT, Prober
from ortmatrix.probing.protocol import Environment, Trial
from ortmatrix.probing.store import Store
from ortmatrix.probing.subject import as_shipped
from ortmatrix.results.pins import release_order
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.selectors import PRIMARY, select_one
from ortmatrix.scan.feeding import Feed, prepare_feed
from ortmatrix.scan.options import Options
from ortmatrix.scan.replay import content_of
from ortmatrix.wording import did_you_mean, listing
from ortmatrix.workspace.machine import default_jobs

_EXTRA_SECONDS_PER_GB = 60


@dataclass(frozen=True, kw_only=True)
class Case:
    model: Model
    # The inputs and outputs; for an .ort file, as the primary runtime reports them.
    graph: GraphProto
    options: Options
    feed: Feed
    prober: Prober
    # What the model's files and the data held before anything was measured.
    sources: dict[str, str]

    def refuse_as_output(self, out: Path) -> None:
        self.model.refuse_as_output(out)
        if any(is_same_file(out, Path(source)) for source in self.sources):
            raise OrtmatrixError(
                f"{out} holds your data, which is never overwritten.", "Name another."
            )


def open_cases(
    requests: Sequence[tuple[Path, Options]], environments: Environments, *, dims: Iterable[str]
) -> list[Case]:
    """Raises for anything wrong with any model or its data, and builds no environment.

    `dims` are axes that the user has named, which some model must have.
    """
    cases = [_open_case(path, options, environments) for path, options in requests]
    axes = sorted({name for case in cases for name in axis_names(case.graph.input)})
    for name in dims:
        if name not in axes:
            raise OrtmatrixError(
                f"--dim names '{name}', which is not an axis of any input.",
                f"{did_you_mean(name, axes)}The named axes are: {listing(axes, 20) or 'none'}.",
            )
    return cases


def _open_case(path: Path, options: Options, environments: Environments) -> Case:
    workspace = environments.workspace
    model = open_model(path, workspace)
    files = [Path(state.path) for state in model.states]
    files += [file for file in (options.inputs, options.expect) if file and file.exists()]
    sources = {str(file.absolute()): content_of(file, workspace) for file in files}
    patience = DEFAULT_TIMEOUT + _EXTRA_SECONDS_PER_GB * (model.total_bytes // 10**9)
    prober = Prober(
        workspace,
        jobs=options.jobs or default_jobs(model.total_bytes),
        timeout=options.timeout or patience,
        store=Store(workspace.cache, options.reuse),
    )
    graph, is_readable = model.proto.graph, True
    if model.is_ort_format:
        answer = prober.ask_one(environments.prepare(PRIMARY), Trial(subject=as_shipped(model)))
        graph, is_readable = graph_from_ports(answer), answer.load.ok
    feed = Feed(not_run="not run: the primary runtime cannot read this .ort file's inputs")
    if is_readable:
        feed = prepare_feed(model, graph, options, workspace)
    return Case(
        model=model, graph=graph, options=options, feed=feed, prober=prober, sources=sources
    )


def appoint_judge(case: Case, environments: Environments, selected: Sequence[Environment]) -> Judge:
    baseline = _baseline(case, environments, selected)
    model = case.model
    proto = outline_of_ort_file(model.path, case.graph) if model.is_ort_format else model.proto
    tolerance = tolerance_for(proto, case.options.tolerance)
    return Judge(model, baseline, tolerance, case.prober, case.feed.not_run)


def _baseline(
    case: Case, environments: Environments, selected: Sequence[Environment]
) -> Baseline | None:
    feed, options = case.feed, case.options
    if feed.inputs is None:
        return None
    start = Baseline(inputs=feed.inputs, subject=as_shipped(case.model), seed=options.seed)
    search = BaselineSearch(prober=case.prober, start=start, plainer=feed.plainer)
    if options.baseline and feed.expected is None:
        runtime = select_one(options.baseline, environments.catalogue)
        return _required(search, Witness("", environments.prepare(runtime)))
    try:
        primary = environments.prepare(PRIMARY)
        preferred = [Witness("primary", primary, "off"), Witness("primary", primary)]
    except UnavailableError:
        preferred = []
    # The CPU wheel is the reference for the other packages, so it goes first.
    newest = sorted(
        selected,
        key=lambda e: (e.build.package == "onnxruntime", release_order(e.build.version)),
        reverse=True,
    )
    found = search.find(preferred, [Witness("", environment) for environment in newest])
    if feed.expected is None:
        return found
    return replace(found, outputs=feed.expected, expected_from=str(options.expect))


def _required(search: BaselineSearch, witness: Witness) -> Baseline:
    found = search.find([witness], [])
    if found.witness is None:
        answer = search.prober.ask_one(witness.environment, found.trial(found.subject))
        raise OrtmatrixError(
            f"The baseline, {witness.name}, does not run the model: "
            f"{gist((answer.failure or answer.run).message)}.",
            "Name another --baseline, or leave it out.",
        )
    return found
