"""The names of a model's values."""

from onnx import FunctionProto, ModelProto

from ortmatrix.model.graph import Body, all_bodies, all_nodes, initializer_names, nested_bodies


class Names:
    """Generates node and value names that the model does not use yet."""

    def __init__(self, model: ModelProto) -> None:
        self._taken = {node.name for node in all_nodes(model)}
        self._taken.update(name for body in all_bodies(model) for name in _defined_in(body))

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{name}_{len(self._taken)}"
        self._taken.add(name)
        return name


def make_names_unique(model: ModelProto) -> None:
    """Rename values until no two graphs or functions share a name.

    Rewrites look values up by name, and two branches or functions may use the same one.
    """
    names, seen = Names(model), set[str]()
    for body in all_bodies(model):
        if renamed := {name: names.fresh(name) for name in sorted(_defined_in(body) & seen)}:
            for inner in nested_bodies(body):
                _rename(inner, renamed)
        seen |= _defined_in(body)


def _defined_in(body: Body) -> set[str]:
    made = {name for node in body.node for name in node.output if name}
    if isinstance(body, FunctionProto):
        return made | set(body.input)
    return made | initializer_names(body) | {value.name for value in body.input}


def _rename(body: Body, renamed: dict[str, str]) -> None:
    lists = [names for node in body.node for names in (node.input, node.output)]
    values = list(body.value_info)
    if isinstance(body, FunctionProto):
        lists += [body.input, body.output]
    else:
        values += [*body.input, *body.output]
        for tensor in (*body.initializer, *(sparse.values for sparse in body.sparse_initializer)):
            tensor.name = renamed.get(tensor.name, tensor.name)
    for names in lists:
        names[:] = [renamed.get(name, name) for name in names]
    for value in values:
        value.name = renamed.get(value.name, value.name)
