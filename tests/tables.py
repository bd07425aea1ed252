"""Rows and matrices made by hand, for tests that need no runtime."""

from ortmatrix.policy.assess import assess
from ortmatrix.policy.tolerance import Tolerance
from ortmatrix.results.deployment import from_id
from ortmatrix.results.evidence import OK, Difference, Evidence, Outcome, SampleResult
from ortmatrix.results.matrix import (
    Caution,
    Finding,
    Host,
    Matrix,
    Measurement,
    ModelFacts,
    RuntimeResult,
)

A, B, C = "1.30.0", "1.31.1", "1.32.0"
MACHINES = tuple(
    Measurement(host=Host(os="Linux", arch=a), tolerance=1e-4) for a in ("x86_64", "arm64")
)


def row(release, state="ok", *, cpu=None, caution=None, outputs=("y",), **fields):
    wrong = tuple(
        Difference(output=n, sample=0, kind="values", size=1, detail="off") for n in outputs
    )
    agreeing = (SampleResult(sample=0, compared=1),)
    evidence, cause = {
        "ok": (Evidence(load=OK, samples=agreeing), None),
        "unverified": (Evidence(load=OK, samples=agreeing, baseline="itself"), None),
        "never_ran": (Evidence(load=OK, not_run="not run"), None),
        "differs": (Evidence(load=OK, samples=(SampleResult(sample=0, compared=1, differences=wrong),)), "output_differs"),
        "load_failed": (Evidence(load=Outcome(status="error")), "ir_too_new"),
        "unavailable": (Evidence(is_obstructed=True), "host"),
    }[state]  # fmt: skip
    found, deployment = assess(evidence, Tolerance(1e-4)), from_id(release)
    return RuntimeResult(
        id=f"{release}@{cpu}" if cpu else release,
        package=deployment.package.name,
        version=deployment.version,
        cpu=cpu,
        emulated=bool(cpu),
        verdict=found.verdict,
        evidence=found.level,
        load=evidence.load,
        run=evidence.run,
        differences=found.differences,
        findings=(Finding(cause=cause, summary=state),) if cause else (),
        cautions=(Caution(kind=caution, when="N is 0", summary="It fails."),) if caution else (),
        observed=evidence,
        max_opset=20,
        **{"provider": deployment.provider, **fields},
    )


def matrix_of(rows, **fields):
    model = ModelFacts(name="m.onnx", sha256="0", ir_version=8)
    return Matrix(**{"model": model, "runtimes": tuple(rows), "measurements": MACHINES, **fields})
