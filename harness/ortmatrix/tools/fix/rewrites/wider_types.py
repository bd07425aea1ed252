"""Compute a node in another type, where a runtime has no kernel for its own."""

from collections.abc import Iterator, Sequence

import numpy as np
from onnx import ModelProto, TensorProto, defs, helper

from ortmatrix.model.facts import element_name
from ortmatrix.model.graph import domain_key, opsets_of, subgraphs
from ortmatrix.model.inference import schema_at
from ortmatrix.tools.fix.rewrites.changes import Replacement
from ortmatrix.tools.fix.rewrites.node_builder import NodeBuilder

# These only compare, pick and move values, so they are exact in any type that holds all values.
_PICKING = {
    "ArgMax", "ArgMin", "Clip", "Compress", "Concat", "DepthToSpace", "Equal", "Expand", "EyeLike",
    "Gather", "GatherElements", "GatherND", "Greater", "GreaterOrEqual", "Less", "LessOrEqual",
    "Max", "MaxPool", "Min", "NonZero", "OneHot", "Pad", "ReduceMax", "ReduceMin", "Relu",
    "Sign", "SpaceToDepth", "Tile", "TopK", "Trilu", "Unique", "Where",
}  # fmt: skip
# In a wider integer and cast back, these overflow just as they would have.
_WRAPPING = {
    "Abs", "Add", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "CumSum", "Div", "Einsum",
    "MatMul", "Mod", "Mul", "Neg", "ReduceProd", "ReduceSum", "Sub",
}  # fmt: skip
RETYPED = _PICKING | _WRAPPING
# These convert between types, so they cannot be computed in another one.
_CASTS = {"BitCast", "Cast", "CastLike"}
# The replacement types for integers of 16 bits or fewer.
_SMALL = ["INT32", "INT64", "FLOAT"]
# The types that hold every value of each, cheapest first.
_WIDER = {
    "BOOL": ["UINT8", *_SMALL], "INT8": _SMALL, "UINT8": _SMALL, "INT16": _SMALL, "UINT16": _SMALL,
    "INT32": ["INT64", "DOUBLE"], "UINT32": ["INT64", "DOUBLE"], "FLOAT16": ["FLOAT"],
    "BFLOAT16": ["FLOAT"],
}  # fmt: skip
# For types with no wider one: the fallback types, and what each loses.
_NARROWER = {
    "INT64": {"DOUBLE": "precision beyond 2^53", "INT32": "range: values beyond 2^31 go wrong"},
    "UINT64": {"INT64": "range: values from 2^63 go wrong"},
    "DOUBLE": {"FLOAT": "precision beyond 7 digits, and range beyond 3e38"},
}
# Their result has the same bits whether or not the operands are signed.
_SIGN_INDEPENDENT = {"Add", "CumSum", "Equal", "MatMul", "Mul", "Sub", "Trilu", "Where"}


def in_other_types(alone: ModelProto) -> Iterator[Replacement]:
    """Yield the node computed in other types, the exact ones first.

    Whether the operator takes a type is left for a runtime to say.
    """
    node = alone.graph.node[0]
    domain = domain_key(node.domain)
    opset = opsets_of(alone)[domain]
    schema = schema_at(node.op_type, domain, opset)
    if schema is None or node.op_type in _CASTS or any(subgraphs(node)):
        return
    probe = NodeBuilder(alone, opset)
    variables = _type_variables(node.input, schema.inputs) | _type_variables(
        node.output, schema.outputs
    )
    by_variable = {variables[name]: probe.element(name) for name in node.input if name}

    def follows(output: str, variable: str) -> bool:
        """Whether an output has this type variable, or takes that input's type by default."""
        is_free = variables[output] not in by_variable
        return variables[output] == variable or (
            is_free and probe.element(output) == by_variable[variable]
        )

    choices = [
        (loss, variable, element, other)
        for variable, element in by_variable.items()
        for other, loss in _replacements(node.op_type, element_name(element)).items()
    ]
    for loss, variable, element, other in sorted(choices, key=lambda choice: bool(choice[0])):
        new = NodeBuilder(alone, opset)
        inputs = [
            new.cast(name, TensorProto.DataType.Value(other))
            if name and variables[name] == variable
            else name
            for name in node.input
        ]
        results = [
            new.cast(_in_range(new, result, other), element)
            if name and follows(name, variable)
            else result
            for name, result in zip(node.output, new.again(*inputs), strict=True)
        ]
        step = _step(element_name(element), other, loss)
        yield new.finish(*results, step=step, loss=loss)


def _in_range(new: NodeBuilder, result: str, wide: str) -> str:
    """Clip the result of ReduceMax or ReduceMin to the range of its own type.

    Reducing an empty tensor gives the type's lowest or highest value, which widening changes.
    """
    if (op := new.node.op_type) not in ("ReduceMax", "ReduceMin"):
        return result
    own = new.like(new.node.input[0], 0).dtype
    kind = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(wide))
    if own.kind not in "biu" or not np.can_cast(own, kind):
        return result
    low, high = (0, 1) if own.kind == "b" else (np.iinfo(own).min, np.iinfo(own).max)
    bound = np.array(low if op == "ReduceMax" else high, kind)
    return new(op.removeprefix("Reduce"), result, bound)


def _type_variables(
    names: Sequence[str], ports: Sequence[defs.OpSchema.FormalParameter]
) -> dict[str, str]:
    """Map each value to its type variable. The schema's last parameter can be variadic."""
    return {name: ports[min(n, len(ports) - 1)].type_str for n, name in enumerate(names)}


def _replacements(op: str, own: str) -> dict[str, str]:
    """Return the types that can replace one, with what each loses."""
    losses = dict.fromkeys(_WIDER.get(own, ()), "") | _NARROWER.get(own, {})
    if own == "UINT64" and op in _SIGN_INDEPENDENT:
        return {"INT64": ""}
    if op in _PICKING or "FLOAT" in own or own == "DOUBLE":
        return losses
    return {other: loss for other, loss in losses.items() if "INT" in other and op in _WRAPPING}


def _step(own: str, other: str, loss: str) -> str:
    done = f"Computed {{}} in {other.lower()}, for want of a kernel for {own.lower()}"
    if loss:
        return f"{done}."
    return f"{done}; the result is rounded once." if "FLOAT" in own else f"{done}; that is exact."
