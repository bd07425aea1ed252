import numpy as np
import pytest

from generated import edges, pooled, samples
from support import FOREST, NEW, RELU, normal, save


def test_samples_are_seeded_and_have_negative_values():
    values = pooled(samples(RELU), "x")
    assert values.min() < 0 < values.max()
    assert np.array_equal(values, pooled(samples(RELU), "x"))
    assert not np.array_equal(values, pooled(samples(RELU, seed=1), "x"))


def test_a_text_model_gets_indices_masks_lengths_and_settings_that_fit():
    graph = """g (int64[B, T] ids, int64[B, T] attention_mask, int64[B] input_lengths,
                  float[1] speed, int64[B, T] position_ids) => (float y) {
        small = Cast <to = 6> (ids)
        y = Gather(table, small)
    }"""
    made = samples(graph, weights={"table": normal(3, 4)})
    assert set(pooled(made, "ids")) == {0, 1, 2}
    assert [13, 9] in [sample["input_lengths"].tolist() for sample in made]
    for sample in made:
        batch, length = sample["ids"].shape
        lengths = sample["input_lengths"].tolist()
        assert sample["attention_mask"].tolist() == [[1] * n + [0] * (length - n) for n in lengths]
        assert sample["position_ids"].tolist() == [list(range(length))] * batch
        assert 0.9 <= sample["speed"][0] <= 1.1


def test_axes_follow_dim_and_the_formulas_in_their_names():
    graph = 'g (float[N, T] a, float[N, "2*T + 1"] b) => (float y) { y = Add(a, b) }'
    shapes = {(s["a"].shape, s["b"].shape) for s in samples(graph, dims={"N": 5, "T": 3})}
    assert shapes == {((5, 3), (5, 7))}


def test_each_column_gets_its_own_categories():
    graph = """g (string[N, 2] x) => (float a, float b) <int64[1] first = {0}, int64[1] second = {1}> {
        c0 = Gather <axis = 1> (x, first)
        c1 = Gather <axis = 1> (x, second)
        a = ai.onnx.ml.OneHotEncoder <cats_strings = ["lima", "oslo"]> (c0)
        b = ai.onnx.ml.OneHotEncoder <cats_strings = ["red"]> (c1)
    }"""
    rows = np.concatenate([sample["x"] for sample in samples(graph)])
    assert set(rows[:, 0]) == {"lima", "oslo", "unseen"}
    assert set(rows[:, 1]) == {"red", "unseen"}


def test_values_fall_on_both_sides_of_a_threshold_behind_a_scaler():
    values = pooled(samples(FOREST), "x")
    assert 529 < values.min() < 530 < values.max() < 531


def test_an_integer_divisor_is_never_zero():
    assert pooled(samples("g (int8[500] x) => (int8[500] y) { y = Div(x, x) }"), "x").all()


@pytest.mark.parametrize(
    "graph",
    [
        "g (seq(float[2]) s) => (float[N] y) { y = ConcatFromSequence <axis = 0> (s) }",
        'g (map(string, float) m) => (float[1, 2] y) { y = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (m) }',
        "g (optional(float[2]) o) => (float[2] y) { y = OptionalGetElement(o) }",
        "g (bfloat16[3] x) => (bfloat16[3] y, float[3] z) { y = Identity(x) z = Cast <to = 1> (x) }",
        "g (string[2] x, bool b) => (string[2] y, bool c) { y = Identity(x) c = Not(b) }",
    ],
)  # fmt: skip
def test_every_kind_of_input_runs_and_its_saved_form_reads_back(scan, graph):
    first = scan(save(graph, opset=18), NEW)
    assert first.verdicts == ["ok"]
    assert first.rows[NEW]["not_compared"] == []
    inputs = first.json["measurements"][0]["inputs"]
    saved = f"ortmatrix-report/model/{inputs['file']}"
    again = scan("model.onnx", NEW, "--inputs", saved)
    assert again.json["measurements"][0]["inputs"]["sha256"] == inputs["sha256"]


def test_ordinary_samples_have_several_batches_and_short_odd_and_long_axes():
    shapes = {s["x"].shape for s in samples("g (float[B, T] x) => (float[B, T] y) { y = Relu(x) }")}
    assert {1, 2, 3, 16} <= {batch for batch, _ in shapes}
    assert {3, 8, 13, 67} <= {length for _, length in shapes}


@pytest.mark.parametrize("total", ["total_sequence_length", '"past + T"', "s7"])
def test_a_decoder_gets_a_first_and_a_later_step(total):
    graph = f"""g (int64[B, T] input_ids, int64[B, {total}] attention_mask, int64[B, T] position_ids,
                   float[B, 2, past, 4] past_key, bool[1] use_cache_branch) => (float y) {{ y = Neg(past_key) }}"""
    steps = set()
    for sample in samples(graph):
        new, past = sample["input_ids"].shape[1], sample["past_key"].shape[2]
        assert sample["attention_mask"].shape[1] == past + new
        assert sample["position_ids"][0].tolist() == list(range(past, past + new))
        assert sample["use_cache_branch"].tolist() == [past > 0]
        steps.add((past, new))
    assert {(0, 8), (3, 1), (17, 1)} <= steps


def test_a_recurrent_state_with_unnamed_axes_follows_the_batch():
    graph = "g (float[?, ?] x, float[2, ?, 128] state) => (float y) { y = Neg(x) }"
    assert all(s["state"].shape[1] == s["x"].shape[0] for s in samples(graph))


def test_indices_fit_an_open_axis():
    graph = """g (float[nodes, 4] x, int64[edges] src, int64[edges] dst) => (float y) <int64[1] one = {1}> {
        messages = Gather(x, src)
        at = Unsqueeze(dst, one)
        shape = Shape(x)
        zeros = ConstantOfShape(shape)
        y = ScatterND(zeros, at, messages)
    }"""
    for sample in samples(graph, opset=17):
        assert 0 < max(sample["src"].max(), sample["dst"].max()) < len(sample["x"])


@pytest.mark.parametrize("tracks", [0, 1])
def test_only_trees_that_route_missing_values_get_them(tracks):
    graph = FOREST.replace(
        "class_treeids", f"nodes_missing_value_tracks_true = [{tracks}, 0, 0], class_treeids"
    )
    assert np.isnan(pooled(samples(graph), "x")).any() == tracks


def test_bytes_take_their_whole_range():
    values = pooled(
        samples("g (uint8[N, 500] x) => (float[N, 500] y) { y = Cast <to = 1> (x) }"), "x"
    )
    assert values.min() == 0
    assert values.max() == 255


@pytest.mark.parametrize(
    ("test", "number", "expected"),
    [("Equal", 16000, {16000, 8000}), ("Equal", 5, {5, 6}), ("Greater", 5, {4, 5, 6})],
)
def test_an_input_that_selects_a_branch_takes_each_value(test, number, expected):
    graph = f"""g (float[2] x, int64 mode) => (float[2] y) <int64 k = {{{number}}}> {{
        c = {test}(mode, k)
        y = If(c) <then_branch = t () => (float[2] a) {{ a = Neg(x) }}, else_branch = e () => (float[2] b) {{ b = Abs(x) }}>
    }}"""
    assert set(pooled(samples(graph), "mode")) == expected


def test_each_edge_sample_has_one_condition():
    graph = "g (float[B, T] x, int64[B, T] mask, int64[B, T] n) => (float y) { y = Neg(x) }"
    made = edges(graph)
    assert made["T is 0"]["x"].shape == (1, 0)
    assert made["B is 0"]["x"].shape == (0, 8)
    assert made["x is offset by 1000"]["x"].min() > 990
    assert np.isnan(made["x holds a NaN"]["x"]).any(axis=1).sum() in range(1, 5)
    assert made["n holds integers past 2^31"]["n"].min() > 2**31
    assert made["mask is padded on the left"]["mask"].tolist() == [[1] * 8, [0, 0] + [1] * 6]
    assert made["mask hides a whole row"]["mask"].tolist() == [[1] * 8, [0] * 8]


def test_an_input_that_decides_a_size_gets_no_wild_values():
    graph = "g (float[2] x) => (float y) { n = Cast <to = 7> (x) y = ConstantOfShape(n) }"
    assert edges(graph) == {}


def test_unnamed_axes_are_sized_by_dim_or_by_shape():
    graph = 'g (float[N, "?", "?"] x) => (float y) { y = Neg(x) }'
    assert {s["x"].shape[1:] for s in samples(graph, dims={"?": 48})} == {(48, 48)}
    assert {s["x"].shape for s in samples(graph, shapes={"x": (1, 5, 7)})} == {(1, 5, 7)}


@pytest.mark.parametrize(
    ("flag", "words"),
    [("z=1,3", "not an input"), ("x=1", "expected [N, 3]"), ("x=1,4", "given [1, 4]")],
)
def test_a_shape_that_does_not_fit_is_refused(scan, flag, words):
    result = scan(save(RELU), NEW, "--shape", flag)
    assert result.code == 2
    assert words in result.words


def test_inputs_above_the_limit_are_refused(scan):
    result = scan(save(RELU), NEW, "--dim", "N=100000000")
    assert result.code == 2
    assert "limit of 256 MiB" in result.err


def test_an_unknown_axis_is_refused(scan):
    result = scan(save(RELU), NEW, "--dim", "n=2")
    assert result.code == 2
    assert "Did you mean 'N'?" in result.words


def test_no_nan_goes_where_onnx_leaves_its_fate_open():
    graph = "g (float[4] x) => (uint8[4] y) { r = Relu(x) y, s, z = DynamicQuantizeLinear(r) }"
    assert [when for when in edges(graph) if "scaled" not in when] == ["x is offset by 1000"]
