"""The inputs of a scan, vetted before any runtime sees them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from onnx import GraphProto, ModelProto

from ortmatrix.errors import OrtmatrixError
from ortmatrix.inputs.conforming import Conformer
from ortmatrix.inputs.data_files import read_samples
from ortmatrix.inputs.filling import CannotGenerateError
from ortmatrix.inputs.generator import Generator
from ortmatrix.inputs.hints import hints_for
from ortmatrix.model.facts import dims_of, required_inputs
from ortmatrix.model.workload import Workload
from ortmatrix.probing.values import Sample, Values
from ortmatrix.wording import count, shape_text
from ortmatrix.workspace.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class InputSource:
    """The user's samples, or a generator, or the reason why there is neither."""

    name: str = ""
    given: tuple[Sample, ...] = ()
    expected: tuple[Values, ...] = ()
    generator: Generator | None = field(default=None, repr=False)
    # Of one run on the largest given sample.
    work: float = 0
    not_run: str = ""
    notes: tuple[str, ...] = ()


def source_from_files(
    model: ModelProto,
    graph: GraphProto,
    inputs: Path | None,
    expect: Path | None,
    workspace: Workspace,
) -> InputSource | None:
    """None if the inputs are to be generated."""
    required = required_inputs(graph)
    path = inputs or (expect if expect and expect.is_dir() and required else None)
    notes: list[str] = []
    if path:
        names = [value.name for value in required if not value.type.HasField("optional_type")]
        hints = hints_for(model, required)
        fit = Conformer(
            path=path, role="input", declared=graph.input, required=names, hints=hints, notes=notes
        )
        raw = read_samples(path, required, "input")
        given = [Values.write(workspace.new_path(), fit.sample(sample)) for sample in raw]
    elif not required:
        given = [Values.write(workspace.new_path(), {})]
    elif expect:
        raise OrtmatrixError("--expect needs the inputs that gave those outputs.", "Add --inputs.")
    else:
        return None
    expected = []
    if expect:
        fit = Conformer(path=expect, role="output", declared=graph.output, notes=notes)
        raw = read_samples(expect, graph.output, "output")
        expected = [Values.write(workspace.new_path(), fit.sample(sample)) for sample in raw]
        if len(expected) != len(given):
            raise OrtmatrixError(
                f"{expect} does not fit the inputs: expected "
                f"{count(len(given), 'sample')}; given {len(expected)}.",
                "Give one set of outputs for each sample of inputs.",
            )
    return InputSource(
        name=str(path or "none needed"),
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
) -> InputSource:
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
        return InputSource(not_run=f"not run: {error}; pass one with --inputs FILE")
    return InputSource(name="generated", generator=generator)
