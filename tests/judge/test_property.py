"""One property: a gross fault in one output never passes, and a sound runtime never fails."""

import tempfile
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from ortmatrix.collect.compare.cells import cells_of
from ortmatrix.evidence.model_facts import ValueInfo
from ortmatrix.evidence.rules import Traits
from ortmatrix.evidence.table import OK, Run, Table
from ortmatrix.judge.rules import rules_for
from ortmatrix.judge.verdict import judge
from ortmatrix.runtimes.probing.values import Values
from support import MIDDLE, NEW, normal, save, with_mock

SHAPES = {1: (24,), 2: (4, 6), 3: (2, 2, 6), 4: (1, 2, 2, 6)}
TYPES = {"float32": ("FLOAT", 1), "float16": ("FLOAT16", 10), "float64": ("DOUBLE", 11), "int64": ("INT64", 7)}  # fmt: skip
# Each is tight enough to forbid every fault that it can see.
LIMITS = {"l2": 0.05, "top1": 0.98, "cosine": 0.99}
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
    return Case(outputs, faulty, fault, draw(st.integers(1, 4)), limits)


def verdict_on(case, rules, change, folder):
    """Measure and judge a runtime whose outputs are `change`d. The model has no noise."""

    def cells(reference, outputs):
        for number, x in enumerate(case.inputs):
            theirs = Values.write(
                folder / f"{reference}{number}", {o.name: o.of(x) for o in outputs}
            )
            ours = {o.name: change(o, o.of(x)) for o in case.outputs}
            ours = Values.write(folder / f"ours{number}", ours)
            yield from cells_of(theirs, ours, number, frozenset() if case.limits else None)

    sides = {"baseline": case.outputs, "expected": [o for o in case.outputs if o.is_expected]}
    table = Table(
        load=OK,
        outputs=tuple(one.name for one in case.outputs),
        runs=tuple(Run(sample=number) for number in range(case.samples)),
        cells={reference: tuple(cells(reference, own)) for reference, own in sides.items()},
    )
    while (found := judge(table, rules)).ask:
        table = table.with_cells(found.ask.reference, ())
    return found.verdict


@settings(max_examples=400)
@given(case=cases(), tolerance=st.sampled_from([None, None, 0.005, 0.1]), packed=st.booleans())  # fmt: skip
def test_the_judge_passes_no_fault_and_fails_nothing_sound(tmp_path, case, tolerance, packed):
    traits = {
        o.name: Traits(is_half=o.dtype == "float16", has_integer_weights=packed)
        for o in case.outputs
    }
    infos = [
        ValueInfo(name=o.name, elem_type=TYPES[o.dtype][0], dims=SHAPES[o.rank])
        for o in case.outputs
    ]
    rules = rules_for(traits, infos, tolerance, case.limits)

    def rounded(output, y):
        return y if output.dtype == "int64" else np.nextafter(y, np.inf, dtype=y.dtype)

    def planted(output, y):
        return eval(case.fault) if output == case.faulty else rounded(output, y)

    assert verdict_on(case, rules, rounded, tmp_path) == "ok"
    assert verdict_on(case, rules, planted, tmp_path) == "differs" or case.is_allowed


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
            if is_warm or command in ("report", "diff"):
                ortmatrix(*scan)
            if command == "diff":
                found = ortmatrix("diff", "r", path, "--runtime", runtime, "--format", "json").json
                assert found["lost"] == found["gained"] == []
            arguments = {
                "report": ("report", *Path("r").rglob("matrix.json")),
                "fix": ("fix", path, "--target", runtime, "-o", "out.onnx", *flags),
            }.get(command, scan)
            assert ortmatrix(*arguments).code == (0 if is_sound else 1)
