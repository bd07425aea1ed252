import numpy as np
import pytest

from ortmatrix.model.facts import required_inputs
from ortmatrix.outputs.generation import VARIED, Generator
from ortmatrix.outputs.hints import hints_for
from support import FOREST, NEW, RELU, model, normal, save


def samples(graph, *, dims=None, seed=0, **header):
    proto = model(graph, **header)
    generator = Generator(
        inputs=required_inputs(proto.graph),
        hints=hints_for(proto),
        dims=dims or {},
        samples=3,
        seed=seed,
        is_tabular="ai.onnx.ml" in graph,
    )
    return list(generator.generate(VARIED))


def pooled(made, name):
    return np.concatenate([sample[name].reshape(-1) for sample in made])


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
    for sample in made:
        batch, length = sample["ids"].shape
        assert sample["attention_mask"].tolist() == [[1] * length] * batch
        assert sample["input_lengths"].tolist() == [length] * batch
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
    assert (set(rows[:, 0]), set(rows[:, 1])) == ({"lima", "oslo"}, {"red"})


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
    first = scan(save(graph, opset=18), NEW, "--baseline", NEW)
    assert (first.verdicts, first.rows[NEW]["not_compared"]) == (["ok"], [])
    inputs = first.json["measurements"][0]["inputs"]
    saved = f"ortmatrix-report/model/{inputs['file']}"
    again = scan("model.onnx", NEW, "--baseline", NEW, "--inputs", saved)
    assert again.json["measurements"][0]["inputs"]["sha256"] == inputs["sha256"]


def test_inputs_above_the_limit_are_refused(scan):
    result = scan(save(RELU), NEW, "--dim", "N=100000000")
    assert (result.code, "limit of 256 MiB" in result.err) == (2, True)


def test_an_unknown_axis_is_refused(scan):
    result = scan(save(RELU), NEW, "--dim", "n=2")
    assert (result.code, "Did you mean 'N'?" in result.words) == (2, True)
