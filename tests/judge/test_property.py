"""Properties of the judge: a gross fault never passes, and a sound runtime never fails."""

import tempfile
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from ortmatrix import save_samples
from ortmatrix.collect.compare.cells import cells_of
from ortmatrix.evidence.evidence import Evidence, Obstacle, RuntimeEvidence
from ortmatrix.evidence.measurement import Measurement, Witness
from ortmatrix.evidence.model_facts import ModelFacts, ValueInfo
from ortmatrix.evidence.model_run import ModelRun, ModelSetup, SampleFacts
from ortmatrix.evidence.program_run import Ending, ProgramRun
from ortmatrix.evidence.rules import Traits
from ortmatrix.evidence.table import OK, Run, Table
from ortmatrix.judge.criteria import Acceptance, Criteria, TargetVerdict
from ortmatrix.judge.rules import rules_for
from ortmatrix.judge.steps import judge
from ortmatrix.judge.verdict import judge_table
from ortmatrix.reports.making import gated_again
from ortmatrix.runtimes.probing.values import Values
from support import (
    KNOWN,
    MIDDLE,
    NEW,
    OLD,
    PAD_THEN_POOL,
    REGRESSED,
    normal,
    quantised_gemm,
    save,
    with_mock,
)
from tables import matrix_of, row

SHAPES = {1: (24,), 2: (4, 6), 3: (2, 2, 6), 4: (1, 2, 2, 6)}
TYPES = {"float32": ("FLOAT", 1), "float16": ("FLOAT16", 10), "float64": ("DOUBLE", 11), "int64": ("INT64", 7)}  # fmt: skip
# Each is tight enough to forbid every fault that it can see.
LIMITS = {"l2": 0.05, "top1": 0.98, "cosine": 0.99}
ABSENT = object()
# As code, since a mock runtime plants them too. The last keeps each row's class and direction.
FAULTS = ["-y", "y[..., ::-1]", "y * 0", "y * 3"]


@dataclass(frozen=True)
class Output:
    name: str
    dtype: str
    rank: int
    scale: float
    is_expected: bool

    @property
    def gain(self):
        return {"int64": 1e3, "float16": min(max(self.scale, 1e-2), 1e2)}.get(
            self.dtype, self.scale
        )

    def of(self, x):
        return (x * np.float32(self.gain)).reshape(SHAPES[self.rank]).astype(self.dtype)

    def fits(self, metric):
        ranks = {"top1": (2, 3), "cosine": (2, 3, 4)}.get(metric, SHAPES)
        return self.dtype != "int64" and self.rank in ranks


@dataclass(frozen=True)
class Case:
    outputs: tuple
    faulty: Output
    fault: str
    samples: int
    limits: dict
    noisy: Output | None

    @property
    def inputs(self):
        return [normal(24, seed=seed) for seed in range(self.samples)]

    @property
    def is_allowed(self):
        """Whether a limit that is for the faulty output alone cannot see the fault."""

        def is_its_own(key):
            name, _, metric = key.rpartition(":")
            fitting = [one for one in self.outputs if one.fits(metric)]
            return name == self.faulty.name if name else fitting == [self.faulty]

        return self.fault == "y * 3" and any(is_its_own(k) for k in self.limits if "l2" not in k)


@st.composite
def cases(draw):
    def output(name):
        scale = draw(st.sampled_from([1, 1e-9, 1e-6, 1e-3, 300, 1e8]))
        dtype, rank = (draw(st.sampled_from(list(among))) for among in (TYPES, SHAPES))
        return Output(name, dtype, rank, scale, draw(st.booleans()))

    outputs = tuple(output(f"y{number}") for number in range(draw(st.integers(1, 4))))
    keys = [
        f"{name}{m}" for m in LIMITS for o in outputs if o.fits(m) for name in ("", f"{o.name}:")
    ]
    chosen = draw(st.lists(st.sampled_from(keys), max_size=2)) if keys else []
    limits = {key: LIMITS[key.rpartition(":")[2]] for key in chosen}
    faulty, fault = draw(st.sampled_from(outputs)), draw(st.sampled_from(FAULTS))
    noisy = draw(st.sampled_from([None, *(one for one in outputs if one != faulty)]))
    return Case(outputs, faulty, fault, draw(st.integers(1, 4)), limits, noisy)


def judged(case, rules, change, folder):
    """Measure and judge a runtime whose outputs are `change`d, answering each request.

    The baseline's own noise is that of rounding, but for the output that `case` calls noisy.
    """

    def saved(name, outputs, x, alter=lambda _, y: y):
        values = {o.name: alter(o, o.of(x)) for o in outputs}
        return Values.write(folder / name, {n: y for n, y in values.items() if y is not ABSENT})

    def cells(reference, outputs, alter):
        for number, x in enumerate(case.inputs):
            theirs = saved(f"{reference}{number}", outputs, x)
            ours = saved(f"{reference}-ours{number}", case.outputs, x, alter)
            yield from cells_of(theirs, ours, number, frozenset() if case.limits else None)

    sides = {"baseline": case.outputs, "expected": [o for o in case.outputs if o.is_expected]}
    table = Table(
        load=OK,
        outputs=tuple(one.name for one in case.outputs),
        runs=tuple(Run(sample=number) for number in range(case.samples)),
        cells={name: tuple(cells(name, own, change)) for name, own in sides.items()},
    )
    while request := judge_table(table, rules).request:
        answer = ()
        if request.reference in ("rounding", "more_rounding", "sensitive", "jitter", "other_level"):
            answer = cells(request.reference, case.outputs, lambda o, y: -y if o == case.noisy else rounded(o, y))  # fmt: skip
        table = table.with_cells(request.reference, answer)
    samples = {number: SampleFacts(call=number + 1) for number in range(case.samples)}
    return ModelRun(setup=ModelSetup(rules=rules), table=table, samples=samples)


def rounded(output, y):
    return y if output.dtype == "int64" else np.nextafter(y, np.inf, dtype=y.dtype)


def rules_of(case, tolerance=None, packed=False):
    traits = {
        o.name: Traits(is_half=o.dtype == "float16", has_integer_weights=packed)
        for o in case.outputs
    }
    infos = [
        ValueInfo(name=o.name, elem_type=TYPES[o.dtype][0], dims=SHAPES[o.rank])
        for o in case.outputs
    ]
    return rules_for(traits, infos, tolerance, case.limits)


def with_fault(case, fault):
    return lambda output, y: eval(fault) if output == case.faulty else rounded(output, y)


def judgement_on(run, program=None, obstacle=None, accept=()):
    runtime = RuntimeEvidence(
        id=NEW, package="onnxruntime", version=NEW, models={"m": run}, program=program, obstacle=obstacle
    )  # fmt: skip
    evidence = Evidence(model=ModelFacts(name="m", sha256=""), measurement=Measurement(), runtimes=(runtime,))  # fmt: skip
    criteria = Criteria(targets=(TargetVerdict(name=NEW, needs=(NEW,)),), accept=tuple(accept))
    return judge(evidence, criteria, KNOWN)


@settings(max_examples=300)
@given(case=cases(), tolerance=st.sampled_from([None, None, 0.005, 0.1]), packed=st.booleans(), program=st.sampled_from([None, ProgramRun()]))  # fmt: skip
def test_the_judge_passes_no_fault_and_fails_nothing_sound(
    tmp_path, case, tolerance, packed, program
):
    def verdict(change):
        run = judged(case, rules_of(case, tolerance, packed), change, tmp_path)
        return judgement_on(run, program).runtimes[0].verdict

    assert verdict(rounded) == "ok"
    # The noise of one output excuses nothing in another.
    assert verdict(with_fault(case, case.fault)) == "differs" or case.is_allowed


@settings(max_examples=60)
@given(case=cases(), fault=st.sampled_from(["y * np.nan", "y[:0]", "ABSENT"]))
def test_an_output_that_is_nan_empty_or_absent_is_never_ok(tmp_path, case, fault):
    run = judged(case, rules_of(case), with_fault(case, fault), tmp_path)
    assert judgement_on(run).runtimes[0].verdict == (
        "unverified" if fault == "ABSENT" else "differs"
    )


@settings(max_examples=40)
@given(case=cases())
def test_noise_as_large_as_a_difference_is_neither_a_fault_nor_a_pass(tmp_path, case):
    assume(not case.limits and not case.faulty.is_expected)
    case = replace(case, noisy=case.faulty)
    [noisy] = judgement_on(judged(case, rules_of(case), with_fault(case, "-y"), tmp_path)).runtimes
    assert (noisy.verdict, noisy.reason_kind) == ("unverified", "noise")


@settings(max_examples=60)
@given(case=cases(), exit_code=st.sampled_from([0, 1]), is_obstructed=st.booleans(), data=st.data())
def test_accepting_one_fault_never_hides_another(tmp_path, case, exit_code, is_obstructed, data):
    assume(not case.limits)
    case = replace(case, noisy=None)
    wrong = data.draw(st.sets(st.sampled_from(case.outputs), min_size=1))
    accepted = data.draw(st.sets(st.sampled_from(case.outputs)))
    run = judged(case, rules_of(case), lambda o, y: -y if o in wrong else y, tmp_path)
    entries = [
        Acceptance(runtime=NEW, reason="Known.", ids=(NEW,), output=o.name) for o in accepted
    ]
    obstacle = Obstacle(problem="No memory.") if is_obstructed else None
    found = judgement_on(run, ProgramRun(ending=Ending(exit_code)), obstacle, entries)
    if not wrong <= accepted:
        assert found.exit_code == 1
    else:
        assert found.exit_code == (3 if is_obstructed else exit_code)


def model_of(case):
    ports, constants, nodes = [], [], []
    for o in case.outputs:
        shape, (kind, number) = ", ".join(map(str, SHAPES[o.rank])), TYPES[o.dtype]
        ports.append(f"{kind.lower()}[{shape}] {o.name}")
        constants.append(
            f"float g{o.name} = {{{o.gain:.9f}}}, int64[{o.rank}] s{o.name} = {{{shape}}}"
        )
        nodes.append(
            f"m{o.name} = Mul(x, g{o.name}) r{o.name} = Reshape(m{o.name}, s{o.name}) "
            f"{o.name} = Cast <to = {number}> (r{o.name})"
        )
    return (
        f"g (float[24] x) => ({', '.join(ports)}) <{', '.join(constants)}> {{ {' '.join(nodes)} }}"
    )


PLANTING = """
run = Session.run
def planted(self, names, *more):
    names = names or [one.name for one in self.get_outputs()]
    return [({fault}).copy() if n == "{name}" else y for n, y in zip(names, run(self, names, *more))]
Session.run = planted
"""


@settings(max_examples=8, phases=[Phase.generate])
@given(case=cases(), command=st.sampled_from(["scan", "report", "diff", "fix"]), has_inputs=st.booleans(), is_warm=st.booleans(), session=st.sampled_from(["threads=1", "optimization=off"]))  # fmt: skip
def test_no_command_passes_a_fault_or_fails_what_is_sound(
    ortmatrix, pythons, case, command, has_inputs, is_warm, session
):
    assume(not case.is_allowed)
    with chdir(tempfile.mkdtemp(dir=".")):
        path = save(model_of(case))
        flags = ["--session", session, *(f"--limit={k}={v}" for k, v in case.limits.items())]
        if has_inputs:
            np.savez("in.npz", x=(x := case.inputs[0]))
            np.savez(
                "out.npz", **(known := {o.name: o.of(x) for o in case.outputs if o.is_expected})
            )
            flags += ["--inputs", "in.npz", *(["--expect", "out.npz"] if known else [])]
        else:
            flags += ["--samples", case.samples]
        mock = with_mock(pythons[NEW], PLANTING.format(fault=case.fault, name=case.faulty.name))
        for runtime, is_sound in ((MIDDLE, True), (mock, False)):
            scan = ("scan", path, "--target", runtime, "--no-sweep", "--out", "r", *flags)
            if is_warm or command == "report":
                ortmatrix(*scan)
            if command == "diff":
                old = save(model_of(case).replace(f"{case.faulty.name} = Cast", "unused = Cast").replace(f" {case.faulty.name},", " unused,").replace(f" {case.faulty.name}) <", " unused) <"), "old.onnx")  # fmt: skip
                found = ortmatrix("diff", old, path, "--runtime", runtime, "--no-sweep", "--format", "json").json  # fmt: skip
                assert found["lost"] == ([] if is_sound else [str(runtime)])
            arguments = {
                "report": ("report", *Path("r").rglob("matrix.json")),
                "fix": ("fix", path, "--target", runtime, "-o", "out.onnx", *flags),
            }.get(command, scan)
            assert ortmatrix(*arguments).code == (0 if is_sound else 1)


CALLS = """
    session = ort.InferenceSession('model.onnx')
    for x in np.load('calls.npy'):
        session.run(None, {'x': x})
"""
MODELS = {
    "faulty drift": (quantised_gemm(), (8, 16)),
    "slight drift": (quantised_gemm(bias=225), (8, 16)),
    "wrong values": (PAD_THEN_POOL, (1, 1, 3, 3)),
    "makes NaN": ("g (float[N, 3] x) => (float[N, 3] y) { y = Sqrt(x) }", (4, 3)),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_same_samples_get_the_same_answer_from_every_source(ortmatrix, app, scan, run, name):
    graph, shape = MODELS[name]
    path, samples = save(graph), normal(3, *shape, seed=len(name))
    np.save("calls.npy", samples)
    save_samples(path, "given", [{"x": x} for x in samples])
    ortmatrix("record", "-o", "calls", *app(CALLS))
    runtimes = f"{REGRESSED},{NEW}"

    def answer(result):
        rows = result.json["runtimes"]
        tables = [row["facts"]["models"].get("model.onnx", row["facts"]) for row in rows]
        return [
            (row["verdict"], [one["kind"] for one in row["cautions"]], sorted(table["peers"]))
            for row, table in zip(rows, tables, strict=True)
        ]

    as_inputs = answer(scan(path, runtimes, "--inputs", "given"))
    assert as_inputs[0] != ("ok", [], [])
    # A scan of the folder itself would add generated samples.
    Path("calls/model/recording.json").unlink()
    assert answer(scan(path, runtimes, "--inputs", "calls/model")) == as_inputs
    assert answer(run(CALLS, runtimes)) == as_inputs


@settings(max_examples=100)
@given(states=st.dictionaries(st.sampled_from(KNOWN["onnxruntime"]), st.sampled_from(["ok", "ok", "differs", "load_failed", "unavailable", "never_ran"])))  # fmt: skip
def test_every_known_release_that_a_pin_admits_has_a_row_that_works(states):
    matrix = gated_again(
        matrix_of([row(release, state) for release, state in states.items()]), KNOWN
    )
    admitted = SpecifierSet(matrix.supported or "<0").filter(KNOWN["onnxruntime"])
    assert set(admitted) == {release for release, state in states.items() if state == "ok"}


@settings(max_examples=40)
@given(case=cases(), is_newer=st.booleans(), program=st.sampled_from([None, ProgramRun()]))
def test_a_fault_in_the_baselines_own_release_is_never_ok(tmp_path, case, is_newer, program):
    """A runtime that shares the fault agrees with the baseline. The witness does not."""
    witness = Witness(version=OLD, is_newer=is_newer, differs_in=(case.faulty.name,), reference_agrees_with="runtime")  # fmt: skip
    run = replace(judged(case, rules_of(case), rounded, tmp_path), witness=witness)
    found = judgement_on(run, program)
    assert (found.runtimes[0].verdict, found.exit_code, found.supported) == ("unverified", 3, None)
