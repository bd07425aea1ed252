"""The inputs of a scan, read from the user's files or made, before any runtime sees them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from onnx import GraphProto

from ortmatrix.errors import OrtmatrixError
from ortmatrix.model.facts import required_inputs
from ortmatrix.model.graph import used_domains
from ortmatrix.model.model import Model
from ortmatrix.outputs.baseline import Inputs
from ortmatrix.outputs.conforming import Conformer
from ortmatrix.outputs.data_files import read_samples
from ortmatrix.outputs.generation import (
    MAX_SAMPLE_BYTES,
    STYLES,
    CannotGenerateError,
    Generator,
    Style,
)
from ortmatrix.outputs.hints import hints_for
from ortmatrix.probing.bundle import Bundle
from ortmatrix.scan.options import Options
from ortmatrix.wording import count
from ortmatrix.workspace.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Feed:
    inputs: Inputs | None = None
    # Why there are no inputs.
    not_run: str = ""
    plainer: tuple[Callable[[], Inputs], ...] = ()
    expected: Bundle | None = None
    notes: tuple[str, ...] = ()


def prepare_feed(model: Model, graph: GraphProto, options: Options, workspace: Workspace) -> Feed:
    if not options.run:
        return Feed(not_run="loads; not run (--no-run)")
    required, hints = required_inputs(graph), hints_for(model.proto)
    expect = options.expect
    path = options.inputs or (expect if expect and expect.is_dir() and required else None)
    notes: list[str] = []
    if path:
        names = [value.name for value in required if not value.type.HasField("optional_type")]
        fit = Conformer(
            path=path, role="input", declared=graph.input, required=names, hints=hints, notes=notes
        )
        samples = map(fit.sample, read_samples(path, required, "input"))
        inputs = Inputs(Bundle.write(workspace.new_path(), samples), str(path), is_generated=False)
    elif not required:
        inputs = Inputs(Bundle.write(workspace.new_path(), [{}]), "none needed", is_generated=False)
    elif expect:
        raise OrtmatrixError("--expect needs the inputs that gave those outputs.", "Add --inputs.")
    else:
        generator = Generator(
            inputs=required,
            hints=hints,
            dims=options.dims,
            samples=options.samples,
            seed=options.seed,
            is_tabular="ai.onnx.ml" in used_domains(model.proto),
            has_tables=model.is_ort_format or any("Gather" in op for op in model.op_types),
        )
        return _generated(generator, workspace)
    expected = None
    if expect:
        fit = Conformer(path=expect, role="output", declared=graph.output, notes=notes)
        samples = map(fit.sample, read_samples(expect, graph.output, "output"))
        expected = Bundle.write(workspace.new_path(), samples)
        if len(expected) != len(inputs.bundle):
            raise OrtmatrixError(
                f"{expect} does not fit the inputs: expected "
                f"{count(len(inputs.bundle), 'sample')}; given {len(expected)}.",
                "Give one set of outputs for each sample of inputs.",
            )
    return Feed(inputs=inputs, expected=expected, notes=tuple(notes))


def _generated(generator: Generator, workspace: Workspace) -> Feed:
    def make(style: Style) -> Inputs:
        bundle = Bundle.write(workspace.new_path(), generator.generate(style))
        return Inputs(bundle, f"generated, {style.name}", is_generated=True)

    generator.require_within_limit()
    first, *plainer = (s for s in STYLES if generator.sample_bytes(s) <= MAX_SAMPLE_BYTES)
    try:
        return Feed(inputs=make(first), plainer=tuple(partial(make, style) for style in plainer))
    except CannotGenerateError as error:
        return Feed(not_run=f"not run: {error}; pass one with --inputs FILE")
