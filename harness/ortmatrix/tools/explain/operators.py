"""Each distinct operator of a model, tried alone."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, TypeProto, defs, helper

from ortmatrix.collect.samples.signature import type_of_port
from ortmatrix.model.extraction import extract, with_outputs
from ortmatrix.model.facts import type_name
from ortmatrix.model.graph import constants_of, domain_key, nested_bodies, subgraphs
from ortmatrix.model.inference import schema_at, types_of
from ortmatrix.reports.matrix.row import Finding
from ortmatrix.tools.explain.experiments import Experimenter
from ortmatrix.tools.explain.labels import Label, Labels
from ortmatrix.wording import count

_MEASUREMENTS = (AttributeProto.FLOAT, AttributeProto.FLOATS, AttributeProto.STRINGS)


@dataclass(frozen=True)
class Blocker:
    finding: Finding
    # One of its nodes, as a model with the user's own header.
    alone: ModelProto


def known_types(model: ModelProto, reference: Experimenter | None) -> dict[str, TypeProto]:
    """Return the type of each value.

    onnx cannot infer past an operator that it lacks; a runtime that opens the model can.
    """
    types = types_of(model)
    untyped = [n for node in model.graph.node for n in node.output if n and n not in types]
    if untyped and reference:
        ports = reference.unoptimised().load([with_outputs(model, untyped)])[0].gives
        types = {port.name: type_of_port(port) for port in ports if port.type} | types
    return types


def operator_blockers(
    model: ModelProto, runtime: Experimenter, reference: Experimenter | None, labels: Labels
) -> list[Blocker]:
    """Find the operators that the runtime refuses even alone.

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
    blockers: dict[Hashable, Blocker] = {}
    for nodes, alone, symptom in refused:
        finding = _restated(symptom, nodes[0], types, runtime)
        names = tuple(label.name for node in nodes if (label := labels.of(node)))
        first = labels.of(nodes[0])
        known = blockers.get(finding, Blocker(finding, alone))
        summary = known.finding.summary if finding in blockers else _placed(finding, first)
        merged = replace(finding, summary=summary, nodes=known.finding.nodes + names)
        blockers[finding] = Blocker(merged, known.alone)
    return [Blocker(_counted(blocker.finding), blocker.alone) for blocker in blockers.values()]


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


def _restated(
    symptom: Finding, node: NodeProto, types: Mapping[str, TypeProto], runtime: Experimenter
) -> Finding:
    """Reword a refusal with the node's types, and with the opset that it needs.

    The runtime's message seldom has the types, and knows nothing of the opset we lowered.
    """
    op, domain = node.op_type, domain_key(node.domain)
    given = ", ".join(type_name(types[name]) for name in node.input if name in types) or "nothing"
    if ceiling := runtime.ceilings.opsets.get(domain):
        own, older = (schema_at(op, domain, n) for n in (runtime.model.opsets[domain], ceiling))
        is_newer = own and own.since_version > ceiling
        if own and is_newer and (older is None or symptom.cause != "no_kernel"):
            how = op if older is None else f"{op}, as it is used here,"
            summary = f"{how} needs opset {own.since_version}; this runtime reads up to {ceiling}"
            return Finding(cause="op_undefined", op=op, summary=summary)
    if symptom.cause in ("bad_attribute", "op_undefined") and (
        later := _written_for(node, runtime)
    ):
        summary = (
            f"{symptom.summary}: the model declares too low an opset for it, which needs {later}"
        )
        return replace(symptom, op=op, summary=summary)
    if symptom.cause == "no_kernel":
        return replace(symptom, op=op, summary=f"it has no kernel that runs {op} on ({given})")
    return replace(symptom, op=op)


def _written_for(node: NodeProto, runtime: Experimenter) -> int | None:
    """Return the first opset with this operator and attributes, if the model's lacks them."""
    domain = domain_key(node.domain)
    declared = runtime.model.opsets.get(domain, 0)
    for opset in range(declared, defs.onnx_opset_version() + 1):
        schema = schema_at(node.op_type, domain, opset)
        if schema and all(attribute.name in schema.attributes for attribute in node.attribute):
            return opset if opset > declared else None
    return None


def _placed(finding: Finding, label: Label | None) -> str:
    return f"{finding.summary}. At {label.text}" if label else finding.summary


def _counted(finding: Finding) -> Finding:
    others = len(finding.nodes) - 1
    more = f" and {count(others, 'other node')}" if others > 0 else ""
    return replace(finding, summary=finding.summary + more)
