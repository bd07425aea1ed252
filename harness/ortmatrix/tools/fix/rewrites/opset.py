"""Lower an opset, node by node, so that a node whose definition is the same stays untouched."""

import math
from functools import cache

from onnx import AttributeProto, ModelProto, NodeProto, defs, helper, version_converter

from ortmatrix.model.graph import copy_of, domain_key, opsets_of, set_opset
from ortmatrix.model.inference import schema_at, types_of, with_types
from ortmatrix.runtimes.probing.control import FLOOR_OPSET
from ortmatrix.tools.fix.rewrites import CannotRewriteError
from ortmatrix.tools.fix.rewrites.changes import CONVERTED, Change, Replacement, Step, steps_of
from ortmatrix.tools.fix.rewrites.equivalents import equivalent
from ortmatrix.tools.fix.rewrites.expansion import expanded
from ortmatrix.tools.fix.rewrites.splicing import FindTypes, rewrite_nodes
from ortmatrix.wording import count, domain_name, listing

# The opset at which each operator's semantics changed.
_NEW_MEANING = {
    "Softmax": 13, "LogSoftmax": 13, "Hardmax": 13, "RoiAlign": 16, "DFT": 20, "GridSample": 20,
    "GroupNormalization": 21, "BitShift": 28, "Mod": 28,
}  # fmt: skip
# The opset at which an attribute value got its meaning. An older runtime may silently ignore it.
_NEW_VALUES: dict[tuple[str, str, bytes | int], int] = {
    ("ScatterElements", "reduction", b"max"): 18, ("ScatterElements", "reduction", b"min"): 18,
    ("ScatterND", "reduction", b"max"): 18, ("ScatterND", "reduction", b"min"): 18,
    ("Pad", "mode", b"wrap"): 19, ("AveragePool", "ceil_mode", 1): 22,
    ("Resize", "coordinate_transformation_mode", b"half_pixel_symmetric"): 19,
    ("MaxPool", "ceil_mode", 1): 22, ("LabelEncoder", "keys_floats", b"NaN"): 4,
}  # fmt: skip
# In these opset ranges, every other schema change only adds types, inputs or attributes.
_ONLY_ADDITIONS = {"": range(13, 29), "ai.onnx.ml": range(2, 5)}


def lower_opset(
    model: ModelProto, domain: str, target: int, find_types: FindTypes = types_of
) -> list[Step]:
    source = opsets_of(model)[domain]
    changes = _lower(model, domain, source, target, find_types)
    converted = tuple(change for change in changes if change.after.step == CONVERTED)
    how = "no other node needed a change" if changes else "no node needed a change"
    if converted:
        ops = listing(dict.fromkeys(change.op for change in converted))
        how = f"converted {count(len(converted), 'node')} ({ops})"
    lowering = f"Lowered {domain_name(domain)} from opset {source} to {target}; {how}."
    others = (change for change in changes if change.after.step != CONVERTED)
    return [*steps_of(others), Step(lowering, converted)]


def _lower(
    model: ModelProto, domain: str, source: int, target: int, find_types: FindTypes = types_of
) -> list[Change]:
    def is_affected(node: NodeProto) -> bool:
        return domain_key(node.domain) == domain and not _is_unaffected(node, source, target)

    def lowered(alone: ModelProto) -> Replacement:
        op = alone.graph.node[0].op_type
        exists = schema_at(op, domain, target) is not None
        opset = opsets_of(alone).get("", FLOOR_OPSET) if domain else target
        if result := _without_new_defaults(alone, source, target) or equivalent(alone, opset):
            set_opset(result.proto, domain, target)
            return result
        # Where the semantics changed, the function body is safer than onnx's version converter.
        body = expanded(alone)
        is_convertible = exists and not _has_new_value(alone.graph.node[0], source, target)
        if (
            is_convertible
            and not (body and op in _NEW_MEANING)
            and (result := _converted(alone, target))
        ):
            return result
        if body:
            _lower(body.proto, domain, source, target)
            return body
        how = "as it is used here has no equal" if exists else "does not exist"
        raise CannotRewriteError(f"{op} {how} in opset {target}, and cannot be expanded")

    changes = rewrite_nodes(model, is_affected, lowered, find_types)
    set_opset(model, domain, target)
    return changes


@cache
def _definitions(
    op: str, domain: str, source: int, target: int
) -> tuple[defs.OpSchema | None, defs.OpSchema | None]:
    return schema_at(op, domain, source), schema_at(op, domain, target)


def _is_unaffected(node: NodeProto, source: int, target: int) -> bool:
    """Whether the schema is the same in both opsets, or gained only what this node does not use."""
    domain = domain_key(node.domain)
    new, old = _definitions(node.op_type, domain, source, target)
    if new is None or old is None:
        return new is None  # A local function, or an operator that only a runtime knows.
    if new.since_version == old.since_version:
        return True
    reviewed = _ONLY_ADDITIONS.get(domain, range(0))
    if target not in reviewed or new.since_version not in reviewed:
        return False
    if target < _NEW_MEANING.get(node.op_type, 0) <= source or _has_new_value(node, source, target):
        return False
    given = max((index + 1 for index, name in enumerate(node.input) if name), default=0)
    is_in_range = len(node.input) <= old.max_input and given >= old.min_input
    return is_in_range and all(attribute.name in old.attributes for attribute in node.attribute)


def _has_new_value(node: NodeProto, source: int, target: int) -> bool:
    def value(attribute: AttributeProto) -> bytes | int:
        return b"NaN" if any(map(math.isnan, attribute.floats)) else attribute.s or attribute.i

    since = (_NEW_VALUES.get((node.op_type, a.name, value(a)), 0) for a in node.attribute)
    return any(target < opset <= source for opset in since)


def _without_new_defaults(alone: ModelProto, source: int, target: int) -> Replacement | None:
    """Drop the new attributes that have their default, if nothing else needs a change.

    Exporters often spell out a new attribute at its default, which the old opset implies.
    """
    result = copy_of(alone)
    node = result.graph.node[0]
    new, old = _definitions(node.op_type, domain_key(node.domain), source, target)

    def is_implied(attribute: AttributeProto) -> bool:
        if new is None or old is None or attribute.name in old.attributes:
            return False
        default = (
            new.attributes[attribute.name].default_value
            if attribute.name in new.attributes
            else None
        )
        value = helper.get_attribute_value
        return bool(default and default.type and value(default) == value(attribute))

    for attribute in [attribute for attribute in node.attribute if is_implied(attribute)]:
        node.attribute.remove(attribute)
    while node.input and not node.input[-1]:
        node.input.pop()
    return Replacement(result) if _is_unaffected(node, source, target) else None


def _converted(alone: ModelProto, target: int) -> Replacement | None:
    if domain_key(alone.graph.node[0].domain):  # onnx's converter knows only the default domain.
        return None
    try:
        return Replacement(version_converter.convert_version(with_types(alone), target))
    except Exception:  # onnx's C++ raises many unrelated classes.
        return None
