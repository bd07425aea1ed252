"""Decompositions of operators for which ONNX has no usable function body; from opset 13."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from onnx import ModelProto

from ortmatrix.runtimes.probing.control import FLOOR_OPSET
from ortmatrix.tools.fix.rewrites.changes import Replacement
from ortmatrix.tools.fix.rewrites.equivalents import (
    axes,
    integers,
    sampling,
    scaling,
    sequences,
    text,
    trees,
)
from ortmatrix.tools.fix.rewrites.node_builder import NodeBuilder


@dataclass(frozen=True)
class Equivalent:
    rewrite: Callable[[NodeBuilder], Replacement | None]
    # The attributes that it handles, space-separated. A node with any other is not rewritten.
    knows: str = ""
    # True if every release, or this machine, rejects the original node. Applies at any opset.
    is_for_all: bool = False


_WINDOW = "auto_pad dilations kernel_shape pads strides"
_RECURRENT = "activation_alpha activation_beta activations clip direction hidden_size layout"
_TREES = (
    "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
    "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true "
    "nodes_modes nodes_splits nodes_trueleafs nodes_truenodeids post_transform tree_roots"
)
_LABELS = (
    "default_float default_int64 default_string keys_floats values_floats values_int64s "
    "values_strings"
)
_TEXT = "case_change_action is_case_sensitive locale stopwords"
# Each entry gets the property test of tests/rewrite_cases.py.
EQUIVALENTS: list[tuple[str, Equivalent]] = [
    *((op, Equivalent(axes.reduction, "keepdims noop_with_empty_axes")) for op in axes.REDUCTIONS),
    ("Pad", Equivalent(axes.pad, "mode")),
    ("Split", Equivalent(axes.split, "axis num_outputs")),
    ("BitCast", Equivalent(integers.bit_cast, "to")),
    ("BitShift", Equivalent(integers.bit_shift, "direction")),
    ("ConvInteger", Equivalent(integers.conv_integer, f"{_WINDOW} group")),
    ("Mod", Equivalent(integers.floored_mod, "fmod")),
    ("AveragePool", Equivalent(sampling.pool, f"{_WINDOW} ceil_mode count_include_pad")),
    ("MaxPool", Equivalent(sampling.pool, f"{_WINDOW} ceil_mode storage_order")),
    *((op, Equivalent(sampling.same_padding, f"{_WINDOW} group", True)) for op in sampling.CONVS),
    ("AffineGrid", Equivalent(sampling.affine_grid, "align_corners")),
    ("DeformConv", Equivalent(sampling.deform_conv, f"{_WINDOW} group offset_group")),
    ("GridSample", Equivalent(sampling.grid_sample, "align_corners mode padding_mode")),
    ("DequantizeLinear", Equivalent(scaling.dequantize_weights, "axis block_size")),
    ("LayerNormalization", Equivalent(scaling.layer_normalization, "axis epsilon stash_type")),
    ("CumProd", Equivalent(sequences.cum_prod, "exclusive reverse")),
    ("GRU", Equivalent(sequences.time_first, f"{_RECURRENT} linear_before_reset", True)),
    ("LSTM", Equivalent(sequences.time_first, f"{_RECURRENT} input_forget", True)),
    ("RNN", Equivalent(sequences.time_first, _RECURRENT, True)),
    ("ReverseSequence", Equivalent(sequences.reverse_sequence, "batch_axis time_axis")),
    ("TensorScatter", Equivalent(sequences.tensor_scatter, "axis mode")),
    ("LabelEncoder", Equivalent(text.nan_key, _LABELS)),
    ("StringNormalizer", Equivalent(text.built_in_locale, _TEXT, True)),
    ("TreeEnsemble", Equivalent(trees.tree_ensemble, _TREES)),
]
REFUSED_BY_ALL = frozenset(op for op, one in EQUIVALENTS if one.is_for_all)


def equivalent(alone: ModelProto, opset: int, *, is_for_all: bool = False) -> Replacement | None:
    """Rewrite a node using other operators from this opset of the default domain."""
    node = alone.graph.node[0]
    if node.domain not in ("", "ai.onnx", "ai.onnx.ml") or (opset < FLOOR_OPSET and not is_for_all):
        return None
    given = {attribute.name for attribute in node.attribute}
    fitting = (
        one
        for op, one in EQUIVALENTS
        if (op, one.is_for_all) == (node.op_type, is_for_all) and given <= set(one.knows.split())
    )
    with suppress(IndexError, ValueError):  # Its attributes do not fit each other, or its inputs.
        return next(filter(None, (one.rewrite(NodeBuilder(alone, opset)) for one in fitting)), None)
    return None
