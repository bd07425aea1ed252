"""The samples that a graph's constants, masks, axes, strides and branches call for."""

import numpy as np
import pytest

from generated import generator_for, pooled, samples
from ortmatrix.model.randomness import is_random
from support import FOREST, RELU, model

ATTENTION = """g (float[B, T, T] x, {mask} m) => (float[B, T, T] y) <float low = {{-10000}}> {{
    {masked}
    y = Softmax(scores)
}}"""


def test_values_equal_the_constants_that_they_are_compared_with():
    graph = "g (float[N] x) => (bool[N] y) <float cut = {0.37}> { y = Greater(x, cut) }"
    assert np.float32(0.37) in pooled(samples(graph), "x")


def test_a_tree_that_tests_equality_gets_its_categories():
    graph = FOREST.replace("BRANCH_LEQ", "BRANCH_EQ").replace("(scaled)", "(x)")
    values = pooled(samples(graph), "x")
    assert 3 in values and (values != 3).any()


def test_a_lookup_gets_its_nan_key_and_an_unknown_one():
    proto = model(
        "g (float[N] x) => (int64[N] y) { y = ai.onnx.ml.LabelEncoder <keys_floats = [0.5], "
        f"values_int64s = {list(range(201))}> (x) }}",
        imports='"ai.onnx.ml" : 4',
    )
    keys = proto.graph.node[0].attribute[0].floats
    keys.extend([*np.arange(1.5, 200), np.nan])
    generator = generator_for(proto)
    recipes = generator.ordinary(generator.base)
    values = pooled(list(map(generator.make, recipes)), "x")
    assert np.isnan(values).any()
    assert not np.isin(values[~np.isnan(values)], list(keys)).all()


@pytest.mark.parametrize(
    ("mask", "masked", "hides"),
    [
        ("float[B, 1, T]", "scores = Add(m, x)", lambda m: m < -1000),
        ("bool[B, T, T]", "scores = Where(m, x, low)", lambda m: ~m),
        ("bool[B, T, T]", "scores = Where(m, low, x)", lambda m: m),
    ],
)
def test_a_mask_of_any_rank_hides_some_places_in_its_own_convention(mask, masked, hides):
    graph = (
        ATTENTION.format(mask=mask, masked=masked).replace(" m)", " mask)").replace("m,", "mask,")
    )
    hidden = [hides(sample["mask"]) for sample in samples(graph)]
    assert any(one.any() for one in hidden)
    assert not any(one.all(axis=-1).any() for one in hidden)


def test_each_pair_of_axes_differs_in_some_sample():
    graph = "g (float[N, q] a, float[N, k] b, float[N, v] c) => (float[N, q] y) { y = Relu(a) }"
    sizes = [{name: array.shape[1] for name, array in sample.items()} for sample in samples(graph)]
    assert all(any(one[a] != one[b] for one in sizes) for a, b in ("ab", "ac", "bc"))


def test_samples_cover_each_remainder_of_a_stride():
    graph = """g (float[1, 1, w] x) => (float[] y) {
        y = AveragePool <kernel_shape = [2], strides = [7], ceil_mode = 1> (x)
    }"""
    assert {sample["x"].shape[2] % 7 for sample in samples(graph)} == set(range(7))


def test_value_edges_fill_a_vector_and_pass_the_range_of_float16():
    generator = generator_for(RELU)
    made = [generator.make(recipe)["x"] for recipe in generator.edges(generator.base)]
    assert any(len(x) > 16 and np.isnan(x).any() for x in made)
    assert any(len(x) > 16 and np.nanmax(x) > np.finfo(np.float16).max for x in made)


def test_both_branches_of_an_if_on_computed_values_are_taken():
    graph = """g (float[N, 4] x) => (float[N, 4] y) <float cut = {40}> {
        mean = ReduceMean <keepdims = 0> (x)
        is_high = Greater(mean, cut)
        y = If(is_high) <then_branch = t () => (float[N, 4] a) { a = Neg(x) },
                         else_branch = e () => (float[N, 4] b) { b = Abs(x) }>
    }"""
    assert {bool(sample["x"].mean() > 40) for sample in samples(graph)} == {True, False}


@pytest.mark.parametrize(("training", "expected"), [(0, False), (1, True)])
def test_a_dropout_is_random_only_in_training(training, expected):
    graph = f"""g (float[3] x) => (float[3] y) <float ratio = {{0.5}}, bool on = {{{training}}}> {{
        y = Dropout(x, ratio, on)
    }}"""
    assert is_random(model(graph)) == expected
