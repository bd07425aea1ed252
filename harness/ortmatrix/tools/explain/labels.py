"""Names for the user's nodes that survive inlining and cutting."""

from onnx import ModelProto, NodeProto

from ortmatrix.model.graph import Body, copy_of, subgraphs, text_of
from ortmatrix.tools.explain.result import Label
from ortmatrix.wording import listing


class Labels:
    """The user's own names for the nodes of a model.

    `tagged` is a copy of the model in which each node's doc string is the key of its label.
    """

    def __init__(self, model: ModelProto) -> None:
        self.tagged = copy_of(model)
        self._labels: dict[str, Label] = {}
        self._functions = {
            (function.domain, function.name): listing({n.op_type: None for n in function.node})
            for function in model.functions
        }
        self._tag(self.tagged.graph, "")
        for function in self.tagged.functions:
            self._tag(function, f" in function {function.name}")

    def of(self, node: NodeProto) -> Label | None:
        """Return a node's label, or None for one that an experiment added."""
        return self._labels.get(node.doc_string)

    def _tag(self, body: Body, place: str) -> None:
        for node in body.node:
            op, output = text_of(node.op_type), text_of(next(filter(None, node.output), ""))
            own = f"{op} '{text_of(node.name)}'" if node.name else f"{op} (output '{output}')"
            if inner := self._functions.get((node.domain, node.op_type)):
                own += f" (a local function of {inner})"
            node.doc_string = str(len(self._labels))
            self._labels[node.doc_string] = Label(op, text_of(node.name) or output, own + place)
            for graph in subgraphs(node):
                self._tag(graph, f" inside {own}")
