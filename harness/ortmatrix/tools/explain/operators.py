"""Each distinct operator of a model, tried alone."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace

from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, TypeProto, defs, helper

from ortmatrix.collect.experiments.experimenter import Experimenter, known_types
from ortmatrix.evidence.symptom import Symptom
from ortmatrix.model.extraction import extract
from ortmatrix.model.facts import type_name
from ortmatrix.model.graph import constants_of, domain_key, nested_bodies, subgraphs
from ortmatrix.model.inference import schema_at
from ortmatrix.tools.explain.labels import Labels
from ortmatrix.tools.explain.result import Blocker, Label

_MEASUREMENTS = (AttributeProto.FLOAT, AttributeProto.FLOATS, AttributeProto.STRINGS)


def operator_blockers(
    model: ModelProto, runtime: Experimenter, reference: Experimenter | None, labels: Labels
) -> list[tuple[Blocker, ModelProto]]:
    """Find the operators that the runtime refuses even alone, each with one node as a model.

    `reference` is a runtime that opens the whole model, if there is one.
    """
    types, constants = known_types(model, reference), constants_of(model)
    for name, tensor in constants.items():
        types.setdefault(name, helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims)))
    alike = defaultdict(list)
    for node in (node for body in nested_bodies(model.graph) for node in body.node):
        if not any(subgraphs(node)):
            alike[kind_of(node, types)].append(node)
    cases = [(nodes, _alone(model, nodes[0], constants, types)) for nodes in alike.values()]
    isolated = [(nodes, alone) for nodes, alone in cases if alone]
    relaxed = [runtime.ceilings.applied_to(alone) for _, alone in isolated]
    refused = [
        (nodes, alone, runtime.symptom(answer, tried))
        for (nodes, alone), tried, answer in zip(
            isolated, relaxed, runtime.load(relaxed), strict=True
        )
        if not answer.load.ok
    ]
    if reference:  # What it too refuses alone is spoilt by being cut out, not by the runtime.
        answers = reference.load([alone for _, alone, _ in refused])
        refused = [case for case, answer in zip(refused, answers, strict=True) if answer.load.ok]
    labelled: defaultdict[Blocker, list[Label]] = defaultdict(list)
    examples: dict[Blocker, ModelProto] = {}
    for nodes, alone, symptom in refused:
        blocker = _blocker(symptom, nodes[0], types, runtime)
        labelled[blocker] += filter(None, map(labels.of, nodes))
        examples.setdefault(blocker, alone)
    return [(replace(one, nodes=tuple(labelled[one])), alone) for one, alone in examples.items()]


def kind_of(node: NodeProto, types: Mapping[str, TypeProto]) -> Hashable:
    def setting(attribute: AttributeProto) -> Hashable:
        if attribute.type in _MEASUREMENTS or node.op_type == "Constant" or attribute.HasField("t"):
            return attribute.name, attribute.t.data_type
        return attribute.name, attribute.i, attribute.s, tuple(attribute.ints[:16])

    values = tuple(type_name(types[name]) if name in types else bool(name) for name in node.input)
    outputs = tuple(map(bool, node.output))
    return node.domain, node.op_type, values, outputs, frozenset(map(setting, node.attribute))


def _alone(
    model: ModelProto,
    node: NodeProto,
    constants: Mapping[str, TensorProto],
    types: Mapping[str, TypeProto],
) -> ModelProto | None:
    outputs = [name for name in node.output if name]
    return extract(model, [node], outputs=outputs, constants=constants, types=types)


def _blocker(
    symptom: Symptom, node: NodeProto, types: Mapping[str, TypeProto], runtime: Experimenter
) -> Blocker:
    """Add the node's types to a refusal, and the opset that it needs.

    The runtime's message seldom has the types, and knows nothing of the opset we lowered.
    """
    op, domain = node.op_type, domain_key(node.domain)
    symptom = replace(symptom, op=op)
    if ceiling := runtime.ceilings.opsets.get(domain):
        own, older = (schema_at(op, domain, n) for n in (runtime.model.opsets[domain], ceiling))
        is_newer = own and own.since_version > ceiling
        if own and is_newer and (older is None or symptom.cause != "no_kernel"):
            kind = "newer_op" if older is None else "newer_form"
            return Blocker(
                Symptom("op_undefined", kind, (str(own.since_version), str(ceiling)), op)
            )
    if symptom.cause in ("bad_attribute", "op_undefined"):
        return Blocker(symptom, written_for=_written_for(node, runtime))
    if symptom.cause == "no_kernel":
        given = ", ".join(type_name(types[name]) for name in node.input if name in types)
        return Blocker(Symptom("no_kernel", "no_kernel", (op, f"({given or 'nothing'})"), op))
    return Blocker(symptom)


def _written_for(node: NodeProto, runtime: Experimenter) -> int | None:
    """Return the first opset with this operator and attributes, if the model's lacks them."""
    domain = domain_key(node.domain)
    declared = runtime.model.opsets.get(domain, 0)
    for opset in range(declared, defs.onnx_opset_version() + 1):
        schema = schema_at(node.op_type, domain, opset)
        if schema and all(attribute.name in schema.attributes for attribute in node.attribute):
            return opset if opset > declared else None
    return None
