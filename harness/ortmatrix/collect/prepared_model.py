"""A model made ready to be measured: vetted, and with its inputs."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from onnx import GraphProto

from ortmatrix.collect.compare.traits import outline_of_ort_file, traits_of
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.samples.recording import is_recording, read_recording
from ortmatrix.collect.samples.signature import graph_from_ports
from ortmatrix.collect.samples.supply import SampleSupply, generated_source, given_source
from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.evidence.rules import Rules, Traits
from ortmatrix.judge.rules import rules_for
from ortmatrix.model.facts import model_facts
from ortmatrix.model.graph import text_of
from ortmatrix.model.model import Model, open_model
from ortmatrix.model.randomness import is_random
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.probing.model_file import original_file
from ortmatrix.runtimes.probing.prober import DEFAULT_TIMEOUT, Prober, Slots
from ortmatrix.runtimes.probing.protocol import Trial
from ortmatrix.runtimes.probing.store import Store
from ortmatrix.runtimes.selectors import PRIMARY
from ortmatrix.workspace.machine import default_jobs, default_memory_limit

_EXTRA_SECONDS_PER_GB = 60
# ELF, Windows, and Mach-O for one CPU or several.
_LIBRARY_SIGNATURES = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


@dataclass(frozen=True, kw_only=True)
class PreparedModel:
    model: Model
    # The graph; for an .ort file, its inputs and outputs as the primary runtime reports them.
    graph: GraphProto
    facts: ModelFacts
    options: Options
    source: SampleSupply
    # For a recording, which holds few of a program's calls: the generated samples to add.
    more: SampleSupply | None
    traits: dict[str, Traits]
    rules: Rules
    is_random: bool
    prober: Prober

    @property
    def files(self) -> list[Path]:
        """The model, its weights and the user's data."""
        return [*(Path(state.path) for state in self.model.states), *self.options.files]


def prepare_model(path: Path, options: Options, environments: Environments) -> PreparedModel:
    """Open and check a model and its data.

    Raises for anything wrong with the model or its data, and builds no environment.
    """
    workspace = environments.workspace
    model = open_model(path, workspace)
    if library := options.session.library:
        _require_library(library)
    time_limit = DEFAULT_TIMEOUT + _EXTRA_SECONDS_PER_GB * (model.total_bytes // 10**9)
    jobs = options.jobs or default_jobs(model.total_bytes)
    prober = Prober(
        environments.pool,
        Slots(jobs),
        is_memory_chosen=options.max_memory is not None,
        max_memory=options.max_memory or default_memory_limit(model.total_bytes, jobs),
        timeout=options.timeout or time_limit,
        store=Store(workspace.cache, options.cache),
    )
    graph, is_readable = model.proto.graph, True
    if model.is_ort_format:
        primary = environments.prepare(PRIMARY).with_session(options.session.as_dict())
        answer = prober.ask(primary, Trial(model=original_file(model)))
        graph, is_readable = graph_from_ports(answer), answer.load.ok
    if not options.run:
        source = SampleSupply(not_run="loads; not run (--no-run)")
    elif not is_readable:
        source = SampleSupply(
            not_run="not run: the installed onnxruntime cannot read this .ort file's inputs"
        )
    else:
        source = given_source(
            model.proto, graph, options.inputs, options.expect, workspace
        ) or generated_source(
            model.proto, graph, dims=options.dims, shapes=options.shapes, seed=options.seed
        )
    facts = model_facts(model, graph)
    outline = outline_of_ort_file(path, graph) if model.is_ort_format else model.proto
    traits = {text_of(name): own for name, own in traits_of(outline).items()}
    return PreparedModel(
        model=model,
        graph=graph,
        facts=facts,
        traits=traits,
        rules=rules_for(traits, facts.outputs, options.tolerance, options.limits),
        is_random=is_random(outline),
        options=options,
        source=source,
        more=_generated_too(model, graph, options),
        prober=prober,
    )


def _generated_too(model: Model, graph: GraphProto, options: Options) -> SampleSupply | None:
    if not (isinstance(options.inputs, Path) and is_recording(options.inputs)):
        return None
    if read_recording(options.inputs).is_one_failing_call:
        return None
    with suppress(OrtmatrixError):  # They would be too large.
        source = generated_source(
            model.proto, graph, dims=options.dims, shapes=options.shapes, seed=options.seed
        )
        return source if source.generator else None
    return None


def _require_library(name: Path) -> None:
    remedy = "Name the .so, .dylib or .dll file."
    if not os.path.isfile(name):
        raise OrtmatrixError(f"The custom_ops library {name} does not exist.", remedy)
    with open(name, "rb") as file:
        if not file.read(4).startswith(_LIBRARY_SIGNATURES):
            raise OrtmatrixError(f"The custom_ops file {name} is not a compiled library.", remedy)
