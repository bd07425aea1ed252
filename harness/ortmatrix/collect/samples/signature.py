"""Build a model's inputs and outputs from what a runtime reports, as for an .ort file."""

import re

from onnx import GraphProto, TensorProto, TypeProto, helper

from ortmatrix.runtimes.probing.protocol import Answer, Port


def graph_from_ports(answer: Answer) -> GraphProto:
    graph = GraphProto()
    for values, ports in ((graph.input, answer.takes), (graph.output, answer.gives)):
        values.extend(helper.make_value_info(port.name, type_of_port(port)) for port in ports)
    return graph


def type_of_port(port: Port) -> TypeProto:
    """Parse onnxruntime's spelling of a type, such as seq(map(string,tensor(float)))."""

    def number(name: str) -> int:
        return dict(TensorProto.DataType.items()).get(name.upper(), TensorProto.UNDEFINED)

    def parse(text: str) -> TypeProto:
        found = re.fullmatch(r"(\w+)\((.*)\)", text)
        kind, inner = found.groups() if found else ("", "")
        if kind == "seq":
            return helper.make_sequence_type_proto(parse(inner))
        if kind == "optional":
            return helper.make_optional_type_proto(parse(inner))
        if kind == "map":
            key, _, value = inner.partition(",")
            return helper.make_map_type_proto(number(key), parse(value))
        # The runtime reports a scalar and an unknown rank alike.
        return helper.make_tensor_type_proto(number(inner), port.dims or None)

    return parse(port.type)
