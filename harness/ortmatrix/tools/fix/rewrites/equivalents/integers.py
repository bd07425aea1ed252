"""Rewrites of BitCast, BitShift, Mod and ConvInteger."""

from onnx import TensorProto

from ortmatrix.model.facts import element_name
from ortmatrix.model.weights import element_bits
from ortmatrix.tools.fix.rewrites.changes import Replacement
from ortmatrix.tools.fix.rewrites.node_builder import NodeBuilder


def _is_integer(element: int) -> bool:
    return "INT" in element_name(element)


def bit_cast(new: NodeBuilder) -> Replacement | None:
    """Rewrite BitCast as Cast, which keeps the bits between integers of one width."""
    data, wanted = new.node.input[0], new.attribute("to")
    is_plain = _is_integer(new.element(data)) and _is_integer(wanted)
    return new.finish(new.cast(data, wanted)) if is_plain else None


def bit_shift(new: NodeBuilder) -> Replacement | None:
    """Rewrite BitShift for opsets before 28, which lack signed types and out-of-range shifts."""
    value, amount = new.inputs(2)
    if not (element := new.element(value)):
        return None
    direction, wide, amount = new.attribute("direction"), new.cast(value), new.cast(amount)
    is_within = new("And", new("Greater", amount, -1), new("Less", amount, element_bits(element)))

    def with_sign_flipped(bits: str) -> str:
        """Complement the negative numbers, which then shift right as unsigned ones do."""
        if direction == "LEFT" or element_name(element).startswith("U"):
            return bits
        return new("Where", new("Less", wide, 0), new("Sub", -1, bits), bits)

    operands = (with_sign_flipped(wide), new("Where", is_within, amount, 0))
    unsigned = [new.cast(operand, TensorProto.UINT64) for operand in operands]
    shifted = new("Where", is_within, new.cast(new("BitShift", *unsigned, direction=direction)), 0)
    return new.finish(new.cast(with_sign_flipped(shifted), element))


def floored_mod(new: NodeBuilder) -> Replacement | None:
    """Rewrite a floored Mod of floats with fmod, and fmod of int64 with a division.

    Before opset 28, floats have only the remainder with the sign of the dividend.
    """
    dividend, divisor = new.inputs(2)
    if new.attribute("fmod") and new.element(divisor) == TensorProto.INT64:
        # Older releases compute in double. -1 can overflow, and 1 gives the same remainder.
        safe = new("Where", new("Equal", divisor, -1), 1, divisor)
        return new.finish(new("Sub", dividend, new("Mul", new("Div", dividend, safe), safe)))
    if new.element(divisor) == TensorProto.UINT64:
        return new.finish(*new.again(dividend, divisor, fmod=0))
    if new.attribute("fmod") or _is_integer(new.element(divisor)):
        return new.finish(*new.again(dividend, divisor))
    if not new.element(divisor):
        return None
    rest = new("Mod", dividend, divisor, fmod=1)
    zero = new.like(divisor, 0)
    is_opposed = new("Less", new("Mul", new("Sign", rest), new("Sign", divisor)), zero)
    size = new("Abs", new("Where", is_opposed, new("Add", rest, divisor), rest))
    # Apply the sign last, so that a zero result also gets the divisor's sign.
    return new.finish(new("Mul", size, new("Sign", divisor)))


def conv_integer(new: NodeBuilder) -> Replacement | None:
    """Give ConvInteger's data an explicit zero point.

    Some releases crash when the weights have a zero point and the data has none.
    """
    data, weights, data_zero, weights_zero = new.inputs(4)
    if data_zero or not weights_zero or not new.element(data):
        return None
    results = new.again(data, weights, new.like(data, 0), weights_zero)
    return new.finish(*results, step="Spelled out the zero point that {} left to its default.")
