"""The inputs of a scan, vetted before any runtime sees them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onnx import GraphProto, ModelProto, ValueInfoProto

from ortmatrix.collect.options.forms import GivenValues
from ortmatrix.collect.samples.conforming import Conformer, batch_of
from ortmatrix.collect.samples.data_files import RawSample, read_samples
from ortmatrix.collect.samples.filling import CannotGenerateError
from ortmatrix.collect.samples.generator import Generator
from ortmatrix.collect.samples.python_values import samples_in
from ortmatrix.collect.samples.shapes import decoder_caches
from ortmatrix.collect.samples.tracing import hints_for
from ortmatrix.errors import OrtmatrixError
from ortmatrix.model.facts import dims_of, map_labels, required_inputs
from ortmatrix.model.workload import Workload
from ortmatrix.runtimes.probing.values import Sample, Value, Values
from ortmatrix.wording import count, shape_text
from ortmatrix.workspace.workspace import Workspace

Data = Path | GivenValues
Named = dict[str, Value]


@dataclass(frozen=True, kw_only=True)
class SampleSupply:
    """The user's samples, or a generator, or the reason why there is neither."""

    name: str = ""
    given: tuple[Sample, ...] = ()
    expected: tuple[Values, ...] = ()
    generator: Generator | None = field(default=None, repr=False)
    # Of one run on the largest given sample.
    work: float = 0
    not_run: str = ""
    notes: tuple[str, ...] = ()


def given_samples(
    model: ModelProto, graph: GraphProto, inputs: Data, expect: Data | None, notes: list[str]
) -> tuple[list[Named], list[Named]]:
    """Read the user's inputs and expected outputs, and fit them to the model."""
    required = required_inputs(graph)
    fit = Conformer(
        source=str(inputs),
        role="input",
        declared=graph.input,
        required=[value.name for value in required if not value.type.HasField("optional_type")],
        caches=decoder_caches(graph),
        hints=hints_for(model, required)[0],
        notes=notes,
    )
    given = [fit.sample(raw) for raw in _read(inputs, required, "input", None)]
    if expect is None:
        return given, []
    raw = _read(expect, graph.output, "output", len(given))
    if len(raw) != len(given):
        raise OrtmatrixError(
            f"{expect} does not fit the inputs: expected "
            f"{count(len(given), 'sample')}; given {len(raw)}.",
            "Give one set of outputs for each sample of inputs. In Python, a list holds samples, "
            "and a tuple the outputs of one.",
        )
    fit = Conformer(
        source=str(expect),
        role="output",
        declared=graph.output,
        labels=map_labels(model),
        notes=notes,
    )
    return given, [fit.sample(one, batch_of(own)) for one, own in zip(raw, given, strict=True)]


def _read(
    data: Data, declared: Sequence[ValueInfoProto], role: str, number: int | None
) -> list[RawSample]:
    if isinstance(data, Path):
        return read_samples(data, declared, role)
    return samples_in(data.values, declared, role, number)


def given_source(
    model: ModelProto,
    graph: GraphProto,
    inputs: Data | None,
    expect: Data | None,
    workspace: Workspace,
) -> SampleSupply | None:
    """Read the user's inputs and expected outputs. None if inputs are to be generated."""
    if inputs is None and not required_inputs(graph):
        inputs = GivenValues({}, "none needed")
    if inputs is None and isinstance(expect, Path) and expect.is_dir():
        inputs = expect
    if inputs is None and expect:
        raise OrtmatrixError("--expect needs the inputs that gave those outputs.", "Add --inputs.")
    if inputs is None:
        return None
    notes: list[str] = []
    given, expected = (
        [Values.write(workspace.new_path(), sample) for sample in samples]
        for samples in given_samples(model, graph, inputs, expect, notes)
    )
    return SampleSupply(
        name=str(inputs),
        given=tuple(Sample(values, number) for number, values in enumerate(given)),
        expected=tuple(expected),
        work=Workload(model).at(max(given, key=lambda v: os.path.getsize(v.path)).shapes()),
        notes=tuple(notes),
    )


def generated_source(
    model: ModelProto,
    graph: GraphProto,
    *,
    dims: Mapping[str, int],
    shapes: Mapping[str, tuple[int, ...]],
    seed: int,
) -> SampleSupply:
    required = required_inputs(graph)
    for value in (value for value in required if value.name in shapes):
        declared, shape = dims_of(value.type), shapes[value.name]
        fixed = (
            isinstance(d, int) and 0 <= d != n for d, n in zip(declared or (), shape, strict=False)
        )
        if declared is not None and (len(declared) != len(shape) or any(fixed)):
            raise OrtmatrixError(
                f"--shape does not fit '{value.name}': expected {shape_text(declared)}; "
                f"given {shape_text(shape)}.",
                "Give a size for each axis, and keep the fixed ones.",
            )
    generator = Generator(model, required, dims=dims, shapes=shapes, seed=seed)
    generator.require_within_limit()
    try:
        generator.make(generator.base)
    except CannotGenerateError as error:
        return SampleSupply(not_run=f"not run: {error}; pass one with --inputs FILE")
    return SampleSupply(name="generated", generator=generator)
