"""Remove unused weights and opset imports."""

from collections.abc import Iterable
from typing import Any

from onnx import ModelProto, NodeProto

from ortmatrix.model.graph import (
    all_graphs,
    all_nodes,
    initializer_names,
    opsets_of,
    set_opset,
    used_domains,
)
from ortmatrix.tools.fix.rewrites.changes import Step
from ortmatrix.wording import listing


def drop_unused_weights(model: ModelProto) -> None:
    """Drop the initializers and constants that nothing reads. Runtimes warn about them."""
    graphs = list(all_graphs(model))
    used = {name for node in all_nodes(model) for name in node.input}
    used |= {value.name for graph in graphs for value in graph.output}
    # Before IR 4 every initializer is an input too, which no caller is meant to give.
    used |= {value.name for graph in graphs for value in graph.input if model.ir_version >= 4}
    for graph in graphs:
        literals = {name for n in graph.node if n.op_type == "Constant" for name in n.output}
        if unused := (initializer_names(graph) | literals) - used:
            for items in (graph.node, graph.initializer, graph.value_info, graph.input):
                _delete(items, unused)


def _delete(items: Any, names: set[str]) -> None:
    for index in reversed(range(len(items))):
        item = items[index]
        if not names.isdisjoint(item.output if isinstance(item, NodeProto) else [item.name]):
            del items[index]


def drop_unused_imports(model: ModelProto, refused: Iterable[str]) -> list[Step]:
    """Drop the opset imports that a runtime rejects and no node uses.

    The default domain stays: some tools require it, so it is lowered instead.
    """
    opsets = opsets_of(model)
    unused = sorted(set(refused) - used_domains(model) - {""})
    for domain in unused:
        set_opset(model, domain, None)
    names = listing(f"{domain} {opsets[domain]}" for domain in unused)
    return [Step(f"Dropped the unused import of {names}.")] if unused else []
