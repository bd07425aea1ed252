"""Rows and matrices made by hand, for tests that need no runtime."""

from dataclasses import replace

from ortmatrix.collect.observations import with_judgement
from ortmatrix.evidence.deployment import from_id
from ortmatrix.evidence.measurement import Host, Measurement
from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.evidence.rules import Rule, Rules
from ortmatrix.evidence.table import OK, Cell, Outcome, Run, Table
from ortmatrix.judge.verdict import judge
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import Caution, Finding, RuntimeResult

A, B, C = "1.30.0", "1.31.1", "1.32.0"
MACHINES = tuple(
    Measurement(host=Host(os="Linux", arch=a), tolerance=1e-4) for a in ("x86_64", "arm64")
)


RULES = Rules(Rule(tolerance=1e-4))


def row(release, state="ok", *, cpu=None, caution=None, outputs=("y",), **fields):
    def ran(**facts):
        cells = tuple(Cell(output=name, sample=0, scale=1, **facts) for name in outputs)
        return Table(load=OK, outputs=outputs, runs=(Run(sample=0),), cells={"baseline": cells})

    table, cause = {
        "ok": (ran(), None),
        "unverified": (replace(ran(), baseline="itself"), None),
        "never_ran": (Table(load=OK, outputs=outputs), None),
        "differs": (ran(kind="values", error=1), "output_differs"),
        "load_failed": (Table(load=Outcome(status="error")), "ir_too_new"),
        "unavailable": (Table(is_obstructed=True), "host"),
    }[state]
    deployment = from_id(release)
    start = RuntimeResult(
        id=f"{release}@{cpu}" if cpu else release,
        package=deployment.package.name,
        version=deployment.version,
        cpu=cpu,
        emulated=bool(cpu),
        verdict="unavailable",
        findings=(Finding(cause=cause, summary=state),) if cause else (),
        cautions=(Caution(kind=caution, when="N is 0", summary="It fails."),) if caution else (),
        max_opset=20,
        **{"provider": deployment.provider, **fields},
    )
    return with_judgement(start, table, judge(table, RULES))


def matrix_of(rows, **fields):
    model = ModelFacts(name="m.onnx", sha256="0", ir_version=8)
    return Matrix(**{"model": model, "runtimes": tuple(rows), "measurements": MACHINES, **fields})
