"""Small models of many kinds, for planting faults in. Weights are named by their shapes."""

import re

import numpy as np
import onnx
import onnx.parser

TREE = """nodes_treeids = [0,0,0,0,0,0,0], nodes_nodeids = [0,1,2,3,4,5,6], nodes_featureids = [0,1,2,0,0,0,0],
    nodes_truenodeids = [1,3,5,0,0,0,0], nodes_falsenodeids = [2,4,6,0,0,0,0], n_targets = 1,
    target_treeids = [0,0,0,0], target_nodeids = [3,4,5,6], target_ids = [0,0,0,0], target_weights = [1.0,2.0,4.0,8.0]"""
LEAVES = '"LEAF", "LEAF", "LEAF", "LEAF"'
KEYS = ", ".join(f"{10.0 * n}" for n in range(40))
GRAPHS = {
    "classifier": """(float[N, 3, H, W] x) => (float[N, 5] y) <float low = {0}, float high = {6}> {
        c = Conv <pads = [1,1,1,1], strides = [2, 1]> (x, w_8_3_3_3) r = Clip(c, low, high)
        p = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1,1,1,1]> (r)
        d = Conv <dilations = [1, 2], group = 2, pads = [1,2,1,2]> (p, w_8_4_3_3) h = HardSigmoid <alpha = 0.3> (d)
        g = GlobalAveragePool(h) f = Flatten(g) s = Gemm <transB = 1, alpha = 2.0> (f, w_5_8, w_5) y = Softmax(s) }""",
    "pools": """(float[N, 2, T] x) => (float[N, 2, ?] y, float[N, 2, ?] z) {
        y = AveragePool <kernel_shape = [7], strides = [7], ceil_mode = 1, count_include_pad = 1, pads = [1, 1]> (x)
        a = LeakyRelu <alpha = 0.2> (x) z = MaxPool <kernel_shape = [2], strides = [5], auto_pad = "SAME_UPPER"> (a) }""",
    "decoder": """(float[N, 4, H, W] x) => (float[N, 2, ?, ?] y) <float[4] twice = {1, 1, 1.5, 2}, int64[8] pads = {0,0,1,2,0,0,2,1}> {
        u = Resize <mode = "nearest", nearest_mode = "floor", coordinate_transformation_mode = "asymmetric"> (x, "", twice)
        n = InstanceNormalization <epsilon = 0.001> (u, w_4, w_4) p = Pad <mode = "reflect"> (n, pads)
        t = ConvTranspose <strides = [2, 2], pads = [1,0,0,1], output_padding = [1, 0]> (p, w_4_2_3_3) y = Tanh(t) }""",
    "attention": """(float[B, S, 8] x, int64[B, S] attention_mask) => (float[B, S, 8] y)
        <float one = {1}, float far = {-10000}, int64[1] middle = {1}> {
        m = Cast <to = 1> (attention_mask) i = Sub(one, m) b = Mul(i, far) u = Unsqueeze(b, middle)
        q = MatMul(x, w_8_8) k = Transpose <perm = [0, 2, 1]> (x) s = MatMul(q, k) a = Add(s, u) p = Softmax(a)
        o = MatMul(p, x) r = Add(o, x) y = LayerNormalization <epsilon = 1e-6> (r, w_8, w_8) }""",
    "additive mask": """(float[B, 2, S, 4] q, float[B, 2, K, 4] k, float[B, 1, S, K] mask) => (float[B, 2, S, 4] y) {
        t = Transpose <perm = [0, 1, 3, 2]> (k) s = MatMul(q, t) a = Add(s, mask) p = Softmax(a) y = MatMul(p, k) }""",
    "boolean mask": """(float[B, S, S] scores, bool[B, 1, S] mask) => (float[B, S, S] y) <float far = {-1e9}> {
        kept = Where(mask, scores, far) y = LogSoftmax(kept) }""",
    "recurrent": """(float[T, B, 3] x, int32[B] lengths) => (float[T, 2, B, 4] y, float[1, B, 4] z) {
        y = LSTM <hidden_size = 4, direction = "bidirectional", clip = 3.0> (x, w_2_16_3, w_2_16_4, "", lengths)
        all, z = GRU <hidden_size = 4, linear_before_reset = 1> (x, w_1_12_3, w_1_12_4, w_1_24, lengths) }""",
    "quantised": """(float[N, 16] x) => (float[N, 8] y) <float sx = {0.03}, float sw = {0.01}, float sy = {0.05},
        uint8 zx = {128}, uint8 zw = {120}, uint8 zy = {125}> {
        q = QuantizeLinear(x, sx, zx) a = DequantizeLinear(q, sx, zx) w = DequantizeLinear(u_16_8, sw, zw)
        m = MatMul(a, w) r = QuantizeLinear(m, sy, zy) y = DequantizeLinear(r, sy, zy) }""",
    "thresholds": f"""(float[N, 3] x) => (float[N, 1] y) {{ y = ai.onnx.ml.TreeEnsembleRegressor <{TREE},
        nodes_values = [30.0, 2.0, 0.5, 0.0, 0.0, 0.0, 0.0], nodes_missing_value_tracks_true = [1,0,1,0,0,0,0],
        nodes_modes = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", {LEAVES}]> (x) }}""",
    "categories": f"""(float[N, 3] x) => (float[N, 1] y) {{ y = ai.onnx.ml.TreeEnsembleRegressor <{TREE},
        nodes_values = [0.0, 7.0, 3.0, 0.0, 0.0, 0.0, 0.0], nodes_modes = ["BRANCH_EQ", "BRANCH_EQ", "BRANCH_NEQ", {LEAVES}]> (x) }}""",
    "lookup": f"""(float[N] grade, string[N] city) => (int64[N] y, int64[N] z) {{
        y = ai.onnx.ml.LabelEncoder <keys_floats = [{KEYS}], values_int64s = {list(range(40))}, default_int64 = 99> (grade)
        z = ai.onnx.ml.LabelEncoder <keys_strings = ["lima", "oslo"], values_int64s = [1, 2], default_int64 = 7> (city) }}""",
    "rules": """(float[N, 1] price, int64[N, 1] count) => (float[N, 1] y, int64[N, 1] z)
        <float free = {50}, float fee = {4.5}, int64 bulk = {12}, int64 seven = {7}> {
        big = Greater(price, free) r = Round(price) more = Add(r, fee) y = Where(big, r, more)
        many = GreaterOrEqual(count, bulk) rest = Mod(count, seven) twice = Add(count, count) z = Where(many, twice, rest) }""",
    "branches": """(float[N, T] x, int64 mode) => (float[N, T] y, float[N, T] z) <int64 two = {2}, float loud = {20}> {
        c = Equal(mode, two)
        y = If(c) <then_branch = a () => (float[N, T] p) { p = Elu <alpha = 0.5> (x) }, else_branch = b () => (float[N, T] q) { q = Softmax <axis = 0> (x) }>
        top = ReduceMax <keepdims = 0> (x) d = Greater(top, loud)
        z = If(d) <then_branch = e () => (float[N, T] r) { r = LpNormalization <p = 1> (x) }, else_branch = f () => (float[N, T] s) { s = Selu <gamma = 2.0> (x) }> }""",
    "timestamps": """(double[N, 1] t, int64[N] id) => (double[N, 1] y, int64[N] z) <double day = {86400}, int64 shards = {1000}> {
        d = Div(t, day) f = Floor(d) y = Sub(d, f) z = Mod(id, shards) }""",
    "detector": """(float[1, 3, 32, 32] image) => (int64[K, 3] kept) <float[5] bias = {5, 5, 2, 2, -9}, int64[3] shape = {1, 5, -1},
        int64[2] parts = {4, 1}, int64[1] most = {50}, float[1] overlap = {0.45}, float[1] least = {0.25}> {
        c = Conv <strides = [8, 8], pads = [1,1,0,0]> (image, w_5_3_8_8, bias) p = Reshape(c, shape) b, l = Split <axis = 1> (p, parts)
        boxes = Transpose <perm = [0, 2, 1]> (b) scores = Sigmoid(l) kept = NonMaxSuppression <center_point_box = 1> (boxes, scores, most, overlap, least) }""",
    "pairs": """(float[Q, 6] query, float[D, 6] docs) => (float[Q, D] y, float[Q, ?] best) <int64[1] k = {2}, int64 last = {-1}> {
        t = Transpose(docs) s = MatMul(query, t) u = Trilu <upper = 0> (s) y = CumSum <exclusive = 1> (u, last)
        e = Exp(query) best, at = TopK <largest = 0> (e, k) }""",
}


def small_model(name):
    header = '<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 3]> g '
    proto = onnx.parser.parse_model(header + GRAPHS[name])
    if "ai.onnx.ml" not in GRAPHS[name]:
        del proto.opset_import[1]
    random = np.random.default_rng(0)
    for weight in sorted(set(re.findall(r"\b[wu](?:_\d+)+", GRAPHS[name]))):
        shape = [int(size) for size in weight.split("_")[1:]]
        floats = (random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype("f")
        values = random.integers(60, 190, shape, "uint8") if weight[0] == "u" else floats
        proto.graph.initializer.append(onnx.numpy_helper.from_array(values, weight))
    return proto
