"""A small model and its inputs, ready to attach to a bug report."""

from collections.abc import Sequence
from pathlib import Path

from onnx import AttributeProto, ModelProto

from ortmatrix.collect.experiments.fault import FaultCheck
from ortmatrix.collect.samples.data_files import saved_suffix, write_samples
from ortmatrix.collect.samples.filling import CannotGenerateError
from ortmatrix.collect.samples.generator import Generator
from ortmatrix.errors import OrtmatrixError
from ortmatrix.model.facts import required_inputs
from ortmatrix.model.graph import all_nodes, all_tensors
from ortmatrix.model.inference import with_types
from ortmatrix.model.reading import MAX_FILE_BYTES
from ortmatrix.model.weights import data_bytes, embed
from ortmatrix.runtimes.probing.values import Values
from ortmatrix.tools.explain.result import Reproducer
from ortmatrix.wording import command_line, path_argument
from ortmatrix.workspace.destinations import is_same_file, place_for
from ortmatrix.workspace.files import write_atomically
from ortmatrix.workspace.workspace import Workspace

_NUMBER_LISTS = (AttributeProto.FLOATS, AttributeProto.STRINGS)


def write_reproducer(
    proto: ModelProto,
    inputs: Values | None,
    fault: FaultCheck,
    out: Path,
    flags: list[str],
    sources: Sequence[Path],
) -> Reproducer | None:
    """Write the model and its inputs, if those very bytes are seen to fail. Else return None."""
    if sum(map(data_bytes, all_tensors(proto))) > MAX_FILE_BYTES:
        return None
    proto = with_types(proto)
    embed(proto)
    del proto.graph.value_info[:]
    proto.producer_name = "ortmatrix"
    for node in all_nodes(proto):
        node.ClearField("doc_string")
        node.ClearField("metadata_props")  # Exporters put stack traces with local paths there.
    inputs = _generated(proto, fault.runtime.prober.workspace) if inputs is None else inputs
    if not fault.shows_in(proto, inputs):
        return None
    words = ["ortmatrix", "scan", path_argument(str(out)), *flags]
    inputs_file = None
    if inputs is not None and required_inputs(proto.graph):
        usual = out.with_name(f"{out.stem}.inputs{saved_suffix(proto.graph.input)}")
        # The inputs of an earlier reproducer are replaced with it.
        inputs_file = place_for(
            usual, lambda old: out.exists() and not any(is_same_file(old, s) for s in sources)
        )
        write_samples([inputs], inputs_file)
        words += ["--inputs", path_argument(str(inputs_file))]
    write_atomically(out, proto.SerializeToString())
    return Reproducer(
        model=str(out),
        inputs=str(inputs_file) if inputs_file else None,
        nodes=len(proto.graph.node),
        holds_weights=_holds_weights(proto),
        command=command_line(words),
    )


def _generated(proto: ModelProto, workspace: Workspace) -> Values | None:
    generator = Generator(proto, required_inputs(proto.graph))
    try:
        generator.require_within_limit()
        return Values.write(workspace.new_path(), generator.make(generator.first_that_fits()))
    except (CannotGenerateError, OrtmatrixError):
        return None


def _holds_weights(proto: ModelProto) -> bool:
    """Whether a model has any tensor, or the number lists of a tree or a linear model."""
    attributes = (attribute for node in all_nodes(proto) for attribute in node.attribute)
    return any(True for _ in all_tensors(proto)) or any(a.type in _NUMBER_LISTS for a in attributes)
