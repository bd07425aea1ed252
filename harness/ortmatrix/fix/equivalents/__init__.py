"""Other ways to compute an operator, where ONNX defines none that serves; from opset 13."""

from collections.abc import Callable

from onnx import ModelProto

from ortmatrix.fix.draft import Draft
from ortmatrix.fix.equivalents import axes, integers, sampling, scaling, sequences, trees
from ortmatrix.fix.splicing import Replacement
from ortmatrix.probing.control import FLOOR_OPSET

_BY_OPERATOR: dict[str, Callable[[Draft], Replacement | None]] = {
    **dict.fromkeys(axes.REDUCTIONS, axes.reduction),
    "Pad": axes.pad,
    "Split": axes.split,
    "BitCast": integers.bit_cast,
    "BitShift": integers.bit_shift,
    "ConvInteger": integers.conv_integer,
    "Mod": integers.floored_mod,
    "AveragePool": sampling.pool_without_idle_window,
    "MaxPool": sampling.pool_without_idle_window,
    "DeformConv": sampling.deform_conv,
    "GridSample": sampling.grid_sample,
    "DequantizeLinear": scaling.dequantize_weights,
    "LayerNormalization": scaling.layer_normalization,
    "CumProd": sequences.cum_prod,
    "ReverseSequence": sequences.reverse_sequence,
    "TensorScatter": sequences.tensor_scatter,
    "TreeEnsemble": trees.tree_ensemble,
}


def equivalent(alone: ModelProto, opset: int) -> Replacement | None:
    """In the operators of that opset of the default domain."""
    node = alone.graph.node[0]
    rewrite = _BY_OPERATOR.get(node.op_type)
    is_standard = node.domain in ("", "ai.onnx", "ai.onnx.ml")
    return (
        rewrite(Draft(alone, opset)) if rewrite and is_standard and opset >= FLOOR_OPSET else None
    )
