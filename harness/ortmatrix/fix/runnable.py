"""The first rewrites, for a model that no release runs as it is."""

from onnx import ModelProto

from ortmatrix.fix.changes import Step, steps_of
from ortmatrix.fix.equivalents import REFUSED_BY_ALL, equivalent
from ortmatrix.fix.splicing import rewrite_nodes
from ortmatrix.model.graph import opsets_of
from ortmatrix.probing.control import FLOOR_OPSET
from ortmatrix.results.matrix import Finding


def make_runnable(model: ModelProto, findings: list[Finding]) -> list[Step]:
    """Rewrite the forms that every release refuses. `findings` are those of the file itself."""
    ops, opset = set(REFUSED_BY_ALL), opsets_of(model).get("", FLOOR_OPSET)
    # Only the host can tell that a locale is missing.
    if not any(finding.cause == "host" for finding in findings):
        ops.discard("StringNormalizer")
    changes = rewrite_nodes(
        model,
        lambda node: node.op_type in ops,
        lambda alone: equivalent(alone, opset, is_for_all=True),
    )
    # Opening the model has already read its small tensors in.
    is_external = any(finding.cause == "external_constant" for finding in findings)
    moved = Step("Moved the small constants into the file, where shape inference can read them.")
    return [*[moved] * is_external, *steps_of(changes)]
