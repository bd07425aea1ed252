"""Filling in what the first release did not store. Nothing that it stored is changed."""

from dataclasses import replace

from ortmatrix.results.deployment import from_id
from ortmatrix.results.evidence import Evidence, SampleResult
from ortmatrix.results.matrix import EvidenceLevel, Matrix, Measurement, RuntimeResult, TargetResult


def migrated(matrix: Matrix) -> Matrix:
    matrix = replace(matrix, measurements=tuple(map(_measurement, matrix.measurements)))
    return replace(
        matrix,
        runtimes=tuple(_row(row, matrix.measurement_of(row)) for row in matrix.runtimes),
        targets=tuple(_target(target, matrix) for target in matrix.targets),
    )


def _measurement(how: Measurement) -> Measurement:
    named, given = "--baseline" in how.run_flags, {"--inputs", "--expect"} & set(how.run_flags)
    return replace(
        how,
        baseline=how.baseline and replace(how.baseline, named=named, ran_on=how.baseline.version),
        inputs=how.inputs and replace(how.inputs, generated=not given),
    )


def _row(row: RuntimeResult, how: Measurement) -> RuntimeResult:
    baseline = how.baseline
    is_the_baseline = (
        baseline is not None
        and baseline.named
        and (baseline.version, baseline.outputs_sha256) == (row.version, row.outputs_sha256)
    )
    if is_the_baseline and row.verdict == "ok":
        samples = (SampleResult(sample=0, compared=1),)
        observed = Evidence(load=row.load, samples=samples, baseline="itself")
        return replace(row, evidence="runs", observed=observed)
    level: EvidenceLevel = "agrees" if row.verdict == "ok" else "runs"
    level = level if row.run.ok else "loads" if row.load.ok else "none"
    return replace(row, evidence=level)


def _target(target: TargetResult, matrix: Matrix) -> TargetResult:
    rows = (row for row in matrix.runtimes if row.id in target.needs)
    chosen = (row.provider for row in rows if row.provider != from_id(row.id).provider)
    return replace(target, closed=target.platform is not None, provider=next(chosen, None))
