"""Rows and matrices made by hand, for tests that need no runtime."""

from dataclasses import replace

from ortmatrix.evidence.deployment import from_id
from ortmatrix.evidence.evidence import RuntimeEvidence
from ortmatrix.evidence.measurement import Host
from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.evidence.model_run import ModelRun, ModelSetup, SampleFacts
from ortmatrix.evidence.rules import Rule, Rules
from ortmatrix.evidence.symptom import Symptom
from ortmatrix.evidence.table import OK, Cell, Outcome, Run, Table
from ortmatrix.judge.rows import judge_runtime
from ortmatrix.reports.matrix.matrix import Matrix, MeasurementResult
from ortmatrix.reports.matrix.row import CautionResult
from ortmatrix.reports.sentences.rows import result_of

A, B, C = "1.30.0", "1.31.1", "1.32.0"
MACHINES = tuple(
    MeasurementResult(host=Host(os="Linux", arch=a), tolerance=1e-4) for a in ("x86_64", "arm64")
)


RULES = Rules(Rule(tolerance=1e-4))


def row(release, state="ok", *, cpu=None, caution=None, outputs=("y",), table=None, **fields):
    def ran(**facts):
        cells = tuple(Cell(output=name, sample=0, scale=1, **facts) for name in outputs)
        return Table(load=OK, outputs=outputs, runs=(Run(sample=0),), cells={"baseline": cells})

    usual, cause = {
        "ok": (ran(), None),
        "unverified": (replace(ran(), baseline="itself"), None),
        "never_ran": (Table(load=OK, outputs=outputs), None),
        "differs": (ran(kind="values", error=1), None),
        "load_failed": (Table(load=Outcome(status="error")), Symptom("ir_too_new", "ir_too_new", ("9", "8"))),
        "unavailable": (Table(is_obstructed=True), Symptom("host", "out_of_memory")),
    }[state]  # fmt: skip
    deployment, table = from_id(release), table or usual
    symptoms = {"error": Symptom("run_error", "run_error", ("no",)), "crash": Symptom("crash", "crash", ("running", "SIGSEGV"))}  # fmt: skip
    run = ModelRun(
        setup=ModelSetup(rules=RULES),
        table=table,
        samples={one.sample: SampleFacts() for one in table.runs},
        symptoms={r.sample: symptoms[r.outcome.status] for r in table.runs if r.outcome.failed},
        load_symptom=cause,
    )
    evidence = RuntimeEvidence(
        id=f"{release}@{cpu}" if cpu else release,
        package=deployment.package.name,
        version=deployment.version,
        provider=deployment.provider,
        cpu=cpu,
        emulated=bool(cpu),
        max_opset=20,
        models={"m.onnx": run},
    )
    if caution:
        fields["cautions"] = (CautionResult(kind=caution, when="N is 0", summary="It fails."),)
    return replace(result_of(judge_runtime(evidence)), **fields)


def matrix_of(rows, **fields):
    model = ModelFacts(name="m.onnx", sha256="0", ir_version=8)
    return Matrix(**{"model": model, "runtimes": tuple(rows), "measurements": MACHINES, **fields})
