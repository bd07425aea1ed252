import numpy as np
import pytest

from support import FOREST, MIDDLE, NEW, OLD, PAD_THEN_POOL, REGRESSED, RELU, save


@pytest.fixture
def against(scan):
    """The verdict on inputs `x` when the baseline's outputs are `y`."""

    def run(graph, x, y):
        np.savez("in.npz", x=np.array(x, np.float32))
        np.savez("out.npz", y=y)
        return scan(save(graph), NEW, "--inputs", "in.npz", "--expect", "out.npz").rows[NEW]

    return run


def test_the_baseline_is_the_newest_release_with_optimisation_off(scan, ids):
    baseline = scan(save(RELU), OLD).json["measurements"][0]["baseline"]
    assert baseline["name"].endswith("(optimisation off)")
    assert baseline["version"] == ids("latest")[0]


def test_a_named_baseline_that_cannot_run_the_model_is_refused(scan):
    result = scan(save(RELU, ir=10), NEW, "--baseline", OLD)
    assert result.code == 2
    assert "does not run the model" in result.err


def test_a_baseline_that_stands_alone_is_said_to(scan):
    graph = "g (float[9] x) => (bool[9] y) { i = Cast <to = 6> (x) y = Cast <to = 9> (i) }"
    result = scan(save(graph), f"{OLD},{MIDDLE}", "--baseline", NEW)
    assert [row["output_group"] for row in result.json["runtimes"]] == [1, 1]
    assert "The baseline stands alone" in result.json["measurements"][0]["notes"][-1]


def test_plainer_inputs_are_tried_when_the_first_are_rejected(scan):
    graph = """g (float[1, 1, H, W] x) => (float y) <int64[2] shape = {224, 224}> {
        y = Reshape(x, shape)
    }"""
    result = scan(save(graph.replace("float y", "float[224, 224] y")), NEW)
    assert result.verdicts == ["ok"]
    assert np.load("ortmatrix-report/model/inputs.npz")["sample_0/x"].shape == (1, 1, 224, 224)


def test_inputs_that_we_made_badly_blame_no_runtime_and_meet_no_target(scan):
    graph = "g (float[N] x) => (float[7, 11] y) <int64[2] s = {7, 11}> { y = Reshape(x, s) }"
    result = scan(save(graph), NEW, "--target", NEW)
    assert result.code == 3
    assert result.verdicts == ["unverified"]
    assert "--inputs" in result.rows[NEW]["reason"]
    assert scan("model.onnx", NEW, "--target", NEW, "--dim", "N=77").code == 0
    assert scan("model.onnx", NEW, "--target", NEW, "--no-run").code == 0


def test_a_seeded_random_model_compares(scan):
    graph = "g (float[50] x) => (float[50] y) { r = RandomNormalLike(x) y = Add(x, r) }"
    assert scan(save(graph), f"{REGRESSED},{NEW}", "--baseline", NEW).verdicts == [
        "ok",
        "unverified",
    ]


def test_randomness_that_explains_a_difference_leaves_it_unverified(against):
    graph = "g (float[50] x) => (float[50] y) { r = RandomNormalLike(x) y = Add(x, r) }"
    row = against(graph, [0] * 50, np.ones(50))
    assert row["verdict"] == "unverified"
    assert "random" in row["reason"]
    assert against(graph, [1000] * 50, np.zeros(50))["verdict"] == "differs"


def test_noise_is_no_excuse_against_expected_outputs(against):
    graph = "g (float[50] x) => (float[50] y) <float big = {1e8}> { m = Mul(x, big) y = Sin(m) }"
    row = against(graph, np.linspace(1, 2, 50), np.full(50, 0.5))
    assert row["verdict"] == "differs"
    assert "% off" in row["reason"]


@pytest.mark.parametrize("expected", [0, 1000])
def test_chance_does_not_excuse_expected_values_of_another_size(against, expected):
    graph = "g (float[50] x) => (float[50] y) { r = RandomUniformLike(x) y = Add(x, r) }"
    assert against(graph, [0] * 50, np.full(50, expected))["verdict"] == "differs"


def test_a_chaotic_model_is_unverified(scan):
    graph = """g (float[N, 50] x) => (float[N, 50] y) <float big = {1e8}> {
        e = Erf(x) m = Mul(e, big) y = Sin(m)
    }"""
    row = scan(save(graph), NEW, "--baseline", "reference").rows[NEW]
    assert row["verdict"] == "unverified"
    assert {difference["excuse"] for difference in row["differences"]} == {"sensitive"}


def test_a_rounding_tie_does_not_pass_as_noise(against):
    graph = "g (float[4] x) => (float[4] y) { y = Round(x) }"
    assert against(graph, [0.5, 2.5, 4.5, 6.5], np.array([1.0, 3, 5, 7]))["verdict"] == "differs"


@pytest.mark.parametrize(("runner_up", "verdict"), [(0.9999999, "ok"), (0.9, "differs")])
def test_only_a_near_tie_excuses_another_argmax(against, runner_up, verdict):
    graph = """g (float[1, 3] x) => (int64[1] y) {
        s = Softmax(x)
        y = ArgMax <axis = 1, keepdims = 0> (s)
    }"""
    assert against(graph, [[1, runner_up, -2]], np.array([1]))["verdict"] == verdict


def test_masked_scores_do_not_make_a_tie(against):
    graph = "g (float[5] x) => (int64 y) { y = ArgMax <keepdims = 0> (x) }"
    assert against(graph, [50, 0, -1e9, -1e9, -1e9], np.array(1))["verdict"] == "differs"


@pytest.mark.parametrize(("label", "verdict"), [(8, "ok"), (9, "differs")])
def test_a_classifiers_tie_excuses_only_the_tied_classes(against, label, verdict):
    graph = """g (float[1, 1] x) => (int64[1] y) {
        y, p = ai.onnx.ml.LinearClassifier <classlabels_ints = [7, 8, 9],
            coefficients = [1.0, 1.0, -5.0], intercepts = [0.0, 0.0, 0.0]> (x)
    }"""
    assert against(graph, [[1]], np.array([label]))["verdict"] == verdict


def test_noise_in_one_sample_excuses_no_other(scan):
    chaotic, calm = np.linspace(1e8, 2e8, 20, dtype="f"), np.ones(20, "f")
    np.savez("in.npz", **{"sample_0/x": chaotic, "sample_1/x": calm})
    np.savez("out.npz", **{"sample_0/y": np.sin(chaotic), "sample_1/y": -np.sin(calm)})
    path = save("g (float[20] x) => (float[20] y) { y = Sin(x) }")
    assert scan(path, NEW, "--inputs", "in.npz", "--expect", "out.npz").verdicts == ["differs"]


def test_randomness_does_not_excuse_an_optimisers_fault(scan):
    graph = PAD_THEN_POOL.replace(
        "[finish] y = Tanh(pooled)", "r = RandomNormalLike(x) y = Add(pooled, r)"
    )
    assert scan(save(graph), f"{MIDDLE},{NEW}", "--baseline", NEW).verdicts == [
        "differs",
        "unverified",
    ]


def test_a_node_with_its_own_seed_still_counts_as_random(against):
    graph = "g (float[50] x) => (float[50] y) { y = RandomNormalLike <seed = 1.0> (x) }"
    assert against(graph, [0] * 50, np.ones(50))["verdict"] == "unverified"


def test_a_runtime_that_draws_the_baselines_numbers_has_no_excuse_in_chance(scan):
    graph = FOREST.replace("(int64[N] label, float[N, 2] p)", "(float[N, 2] y)")
    graph = graph.removesuffix("}") + "r = RandomUniformLike(p) y = Add(p, r) }"
    assert scan(save(graph), f"{REGRESSED},{NEW}").verdicts == ["differs", "ok"]


@pytest.mark.parametrize(
    "graph",
    [
        "g (float[N, 2] x) => (float[N, 2] y) { z = Sub(x, x) y = Div(z, z) }",
        "g (float[8] x) => (float[M] y) { never = Greater(x, x) y = Compress(x, never) }",
    ],
)
def test_outputs_that_hold_nothing_verify_nothing(scan, graph):
    [row] = scan(save(graph), MIDDLE).json["runtimes"]
    assert row["verdict"] == "unverified"
    assert row["evidence"] == "runs"


def test_a_runtime_held_against_itself_is_unverified_unless_other_options_concur(scan):
    path = save(RELU)
    assert scan(path, MIDDLE, "--baseline", MIDDLE).rows[MIDDLE]["evidence"] == "runs"
    assert scan(path, "primary", "--session", "optimization=off").verdicts == ["ok"]


def test_a_model_that_never_ran_has_no_pin(ortmatrix, pythons):
    path = save("g (float[N] x) => (float[7, 11] y) <int64[2] s = {7, 11}> { y = Reshape(x, s) }")
    result = ortmatrix("scan", path, "--runtime", NEW, "--no-sweep")
    assert result.code == 0
    assert "Pin None: the model loads, but never ran" in result.words
    assert ortmatrix("scan", path, "--runtime", NEW, "--no-sweep", "--strict").code == 3


def test_a_rounding_step_that_amplifies_float_noise_is_named_as_rounding(scan):
    """Its input is an index, which no nudge moves."""
    graph = """g (int64[500] ids) => (float[500] y) <float big = {1e7}> {
        v = Gather(table, ids) e = Erf(v) scaled = Mul(e, big) whole = Round(scaled) y = Sin(whole)
    }"""
    path = save(graph, weights={"table": np.linspace(0.1, 0.9, 500, dtype="f")})
    row = scan(path, NEW, "--baseline", "reference").rows[NEW]
    assert row["verdict"] == "unverified"
    assert {difference["excuse"] for difference in row["differences"]} == {"rounding"}


def test_onnx_reference_can_be_the_baseline(scan):
    result = scan(save(FOREST), f"{MIDDLE},{REGRESSED}", "--baseline", "reference")
    assert result.verdicts == ["ok", "differs"]
    assert result.json["measurements"][0]["baseline"]["name"].startswith("onnx.reference")
