"""What holds of the verdict and the exit code for any model, over small generated ones."""

import tempfile
from contextlib import chdir
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from support import MIDDLE, NEW, normal, run_directly, save, with_mock

# Each turns `a` into `b`. On 1.20 the first is sound, and the others wrong: the second always, the
# third when there are more rows than columns, and the last only on axes of 1 or 2.
CORES = {
    "sound": "b = Softmax(a)",
    "always": "p = Pad(a, corner) b = MaxPool <kernel_shape = [2, 2]> (p)",
    "many rows": 'n = Shape <end = 1> (a) w = Mul(n, ends) b = Pad <mode = "wrap"> (a, w)',
    "short axis": 'b = Pad <mode = "wrap"> (a, threes)',
}
CONSTANTS = """<int64[8] corner = {0,0,1,1,0,0,0,0}, int64[8] ends = {0,0,0,1,0,0,0,1},
    int64[8] threes = {0,0,0,3,0,0,0,3}, float offset = {%s}, float step = {0.1}, uint8[2] q = {1, 2}>"""
DEAD = [
    "dead = DequantizeLinear(q, step)",
    "dead = Cast <to = 10> (a)",
    "dead = RandomNormalLike(a)",
]
NAMES = [
    "masked_image",
    "attention_mask",
    "lengths",
    "position",
    "sample_rate",
    "use_cache",
    "scale",
]


@dataclass(frozen=True)
class Model:
    core: str
    before: str = "Identity"
    offset: float = 0
    name: str = "x"
    dead: str = ""

    def save(self):
        graph = f"""g (float[batch, 1, 4, length] {self.name}) => (float[?, ?, ?, ?] y) {CONSTANTS % self.offset} {{
            a = {self.before}({self.name}) {CORES[self.core]} y = Add(b, offset) {self.dead}
        }}"""
        return save(graph, f"{tempfile.mkdtemp(dir='.')}/model.onnx", ir=9, opset=19)


MODELS = st.builds(
    Model,
    core=st.sampled_from(list(CORES)),
    before=st.sampled_from(["Identity", "Neg", "Tanh"]),
    offset=st.sampled_from([0, 3]),
)
few = settings(max_examples=3, phases=[Phase.explicit, Phase.generate])


@pytest.fixture
def gate(scan):
    """The verdict on 1.20, and the exit codes without and with --strict."""

    def run(path, *flags):
        plain = scan(path, MIDDLE, "--target", MIDDLE, *flags)
        strict = scan(path, MIDDLE, "--target", MIDDLE, "--strict", *flags)
        return plain.verdicts[0], plain.code, strict.code

    return run


@pytest.fixture
def slow_baseline(pythons):
    """It says that each run took nearly half a second."""
    clock = "ticks = iter(range(10**9))\ntime.perf_counter = lambda: 0.45 * next(ticks)"
    return with_mock(pythons[NEW], clock)


@few
@given(model=MODELS)
@example(model=Model("many rows"))
@example(model=Model("short axis"))
def test_a_slow_machine_gives_the_same_answer_or_none(gate, slow_baseline, model):
    path = model.save()
    quick, slow = (gate(path, "--baseline", baseline) for baseline in (NEW, slow_baseline))
    assert slow in (quick, ("unverified", 3, 3))


@few
@given(model=MODELS, flags=st.sampled_from([(), ("--strict",), ("--strict", "--no-edges")]))
def test_fresh_cached_and_drawn_again_are_the_same(scan, ortmatrix, model, flags):
    path, stored = model.save(), "ortmatrix-report/model/matrix.json"
    fresh, cached = (scan(path, MIDDLE, "--target", MIDDLE, *flags) for _ in range(2))
    assert cached.rows[MIDDLE]["cached"]
    # Another spelling of the target has the stored evidence judged again.
    again = ortmatrix("report", stored, "--target", "1.20", "--format", "json")
    assert fresh.verdicts == cached.verdicts == again.verdicts
    assert fresh.code == cached.code == again.code


@few
@given(model=MODELS, dead=st.sampled_from(DEAD))
@example(model=Model("always", offset=3), dead=DEAD[0])
def test_a_dead_node_changes_nothing(gate, model, dead):
    assert gate(replace(model, dead=dead).save()) == gate(model.save())


@few
@given(model=MODELS, name=st.sampled_from(NAMES))
@example(model=Model("always"), name="masked_image")
def test_a_fault_shows_under_any_input_name(gate, model, name):
    assert gate(replace(model, name=name).save()) == gate(model.save())


@few
@given(model=MODELS, counts=st.tuples(st.integers(1, 8), st.integers(9, 30)))
@example(model=Model("short axis"), counts=(1, 30))
def test_more_samples_never_turn_a_failure_into_a_pass(gate, slow_baseline, model, counts):
    path = model.save()
    (_, *fewer), (_, *more) = (
        gate(path, "--samples", n, "--baseline", slow_baseline) for n in counts
    )
    assert all(after or not before for before, after in zip(fewer, more, strict=True))


@few
@given(gain=st.sampled_from([1, 1e3, 1e6, 1e8]), errors=st.permutations([0.01, 1, 1000]))
@example(gain=1e6, errors=[0.5, 1000])
def test_expected_outputs_that_are_further_off_never_pass(gate, pythons, gain, errors):
    graph = f"g (float[50] x) => (float[50] y) <float gain = {{{gain}}}> {{ m = Mul(x, gain) y = Sin(m) }}"
    with chdir(tempfile.mkdtemp(dir=".")):
        [right] = run_directly(pythons[MIDDLE], path := save(graph), x=normal(50))
        for error in errors[:2]:
            np.savez("out.npz", y=np.array(right) + error * normal(50, seed=1))
            assert gate(path, "--inputs", "direct.npz", "--expect", "out.npz") == ("differs", 1, 1)
