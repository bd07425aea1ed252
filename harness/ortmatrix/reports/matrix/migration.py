"""Filling in what earlier releases did not store. Nothing that they stored is changed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from ortmatrix.evidence.deployment import from_id
from ortmatrix.evidence.measurement import Measurement
from ortmatrix.evidence.symptom import Cause
from ortmatrix.evidence.table import OK, Outcome, Run, Status, Table
from ortmatrix.evidence.versions import minor_of
from ortmatrix.judge.criteria import Binding
from ortmatrix.judge.judgement import Fault
from ortmatrix.judge.kinds import EvidenceLevel, Reason
from ortmatrix.reports.matrix.matrix import Matrix, MeasurementResult, TargetResult
from ortmatrix.reports.matrix.row import CautionResult, DifferenceResult, RuntimeResult
from ortmatrix.targets.apis import bindings_of

# A runtime was said to share a difference from --expect if it was this much nearer the baseline.
_NEARER = 4
# The names that stood for Triton's versions, and a version that has the limits of each.
_TRITONS = {"triton-before-26.03": "26.02", "triton": "26.03"}
_RUN_CAUSES: dict[Status, Cause] = {"error": "run_error", "crash": "crash", "timeout": "timeout"}


@dataclass(frozen=True)
class _ObservedSample:
    sample: int
    edge: str | None = None
    run: Outcome = OK
    on_repeating: tuple[DifferenceResult, ...] = ()


@dataclass(frozen=True)
class _Observed:
    """The parts of a row's `observed` that still matter."""

    samples: tuple[_ObservedSample, ...] = ()
    baseline: str = "independent"
    cut_ordinary: int = 0
    distances: dict[str, float] = field(default_factory=dict)


def migrated(matrix: Matrix, stored: dict[str, Any]) -> Matrix:
    """Bring a stored matrix up to date.

    `stored` is the file's JSON, whose keys tell which release wrote it.
    """
    if not all("evidence" in row for row in stored["runtimes"]):
        matrix = _with_evidence(matrix)
    if not all("gaps" in row for row in stored["runtimes"]):
        matrix = _with_options(matrix)
    if not all("facts" in row for row in stored["runtimes"]):
        rows = tuple(_with_facts(row, matrix.measurement_of(row)) for row in matrix.runtimes)
        matrix = replace(matrix, runtimes=rows)
    if not all("faults" in row for row in stored["runtimes"]):
        matrix = _with_keys(matrix)
    return replace(matrix, targets=tuple(map(_with_bindings, matrix.targets)))


def _with_bindings(target: TargetResult) -> TargetResult:
    """Add the limits of a target's APIs, which earlier releases stored only by name."""
    if target.bindings:
        return target
    uses = target.apis or ({"objc": target.objc} if target.objc != "no" else {})
    releases = dict.fromkeys(from_id(need).version for need in target.needs)
    bindings: list[Binding] = []
    for name, use in uses.items():
        if name in _TRITONS:
            named = re.findall(r"(?i)^triton:(\d\d\.\d\d)", target.name)
            bindings += bindings_of({"triton": use}, named or [_TRITONS[name]])
        else:
            bindings += bindings_of({name: use}, releases)
    return replace(target, apis=uses, bindings=tuple(bindings))


def _with_keys(matrix: Matrix) -> Matrix:
    """Add what the gate and the reports go by, where earlier releases had only sentences."""

    def keyed(row: RuntimeResult) -> RuntimeResult:
        cautions = (replace(one, subject=one.when) for one in row.cautions)
        gaps = (replace(gap, names=(gap.what,)) for gap in row.gaps)
        faults = tuple(_faults(row))
        return replace(row, faults=faults, cautions=tuple(cautions), gaps=tuple(gaps))

    gaps = {gap.what for row in matrix.runtimes for gap in row.gaps}
    measurements = (
        replace(one, left_out=tuple(text for text in one.not_exercised if text not in gaps))
        for one in matrix.measurements
    )
    return replace(
        matrix, runtimes=tuple(map(keyed, matrix.runtimes)), measurements=tuple(measurements)
    )


def _faults(row: RuntimeResult) -> Iterator[Fault]:
    if not row.fails:
        return
    if row.calls is not None:
        for name, part in row.parts.items():
            yield from (replace(fault, model=name) for fault in _faults(part))
        for finding in (finding for finding in row.findings if finding.model is None):
            is_path = finding.cause == "output_differs"
            model = row.first.model if row.first and is_path else None
            reason: Reason = "other_path" if is_path else "exit_code"
            yield Fault(reason=reason, causes=(finding.cause,), model=model)
        return
    causes = tuple(dict.fromkeys(finding.cause for finding in row.findings))
    wrong = [one for one in row.differences if one.is_fault]
    if row.verdict != "differs" or not wrong:
        yield Fault(
            reason=row.reason_kind, causes=causes, op=next((f.op for f in row.findings), None)
        )
        for status in row.run_failures[1:]:
            yield Fault(reason="run_failed", causes=(_RUN_CAUSES[status],))
    has_race = "unstable" in causes and any(one.is_unsteady for one in wrong)
    for one in wrong:
        is_explained = row.verdict == "differs" and (one.is_unsteady or not has_race)
        yield Fault(
            reason="differs",
            causes=causes if is_explained else ("output_differs",),
            output=one.output,
            size=one.size if one.kind == "values" else None,
        )


def _with_facts(row: RuntimeResult, measurement: Measurement) -> RuntimeResult:
    """Read `observed` into the fields that replace it.

    It holds no cells, and so the table names no outputs, and the stored verdict stands.
    """
    seen = msgspec.convert(row.observed or {}, _Observed)
    ordinary = [one for one in seen.samples if one.edge is None]
    unsteady = {d.output for one in ordinary for d in one.on_repeating}

    def judged(d: DifferenceResult) -> DifferenceResult:
        tolerance = measurement.tolerances.get(d.output, measurement.tolerance or 0)
        is_beyond = d.kind != "values" or d.limit is not None or (d.size or 0) > tolerance
        is_near = d.kind == "values" and _NEARER * seen.distances.get(d.output, 0) < (d.size or 0)
        return replace(
            d,
            is_fault=is_beyond and not d.excuse,
            is_unsteady=d.output in unsteady,
            is_shared=seen.baseline == "expected" and is_near,
        )

    def placed(caution: CautionResult) -> CautionResult:
        own = next((one for one in seen.samples if one.edge == caution.when), None)
        return replace(caution, sample=own.sample, status=own.run.status) if own else caution

    reasons: dict[Reason, object] = {
        "unstable": unsteady and any(finding.cause == "unstable" for finding in row.findings),
        "differs": row.verdict == "differs",
        "out_of_time": row.works and seen.cut_ordinary,
        "disputed": row.works and seen.baseline == "disputed",
    }
    runs = () if row.run.status == "skipped" else (Run(sample=0, outcome=row.run),)
    return replace(
        row,
        reason_kind=next((reason for reason, holds in reasons.items() if holds), "unstated"),
        run_failures=tuple(dict.fromkeys(one.run.status for one in ordinary if one.run.failed)),
        differences=tuple(map(judged, row.differences)),
        cautions=tuple(map(placed, row.cautions)),
        facts=Table(load=row.load, runs=runs, cut_ordinary=seen.cut_ordinary),
    )


def _with_options(matrix: Matrix) -> Matrix:
    def with_flag(measurement: MeasurementResult) -> MeasurementResult:
        has_no_edges = (
            "--no-edges" in measurement.command.split()
            and "--no-edges" not in measurement.run_flags
        )
        return (
            replace(measurement, run_flags=(*measurement.run_flags, "--no-edges"))
            if has_no_edges
            else measurement
        )

    notes = " ".join(note for measurement in matrix.measurements for note in measurement.notes)
    accept = (
        replace(entry, serves_others=f"('{entry.reason}') excuses nothing" not in notes)
        for entry in matrix.accept
    )
    measurements = tuple(map(with_flag, matrix.measurements))
    return replace(matrix, measurements=measurements, accept=tuple(accept))


def _with_evidence(matrix: Matrix) -> Matrix:
    matrix = replace(matrix, measurements=tuple(map(_measurement, matrix.measurements)))
    return replace(
        matrix,
        runtimes=tuple(_row(row, matrix.measurement_of(row)) for row in matrix.runtimes),
        targets=tuple(_target(target, matrix) for target in matrix.targets),
        unscanned=tuple(_unscanned(matrix)),
    )


def _unscanned(matrix: Matrix) -> Iterator[str]:
    minors = sorted({minor_of(r.version) for r in matrix.runtimes if r.package == "onnxruntime"})
    try:
        allowed = SpecifierSet(matrix.supported or "<0")
    except InvalidSpecifier:
        return
    for major, minor in (
        ((minors[0][0], n) for n in range(minors[0][1], minors[-1][1])) if minors else ()
    ):
        if (major, minor) not in minors and f"{major}.{minor}" in allowed:
            yield f"{major}.{minor}"


def _measurement(measurement: MeasurementResult) -> MeasurementResult:
    named, given = (
        "--baseline" in measurement.run_flags,
        {"--inputs", "--expect"} & set(measurement.run_flags),
    )
    return replace(
        measurement,
        baseline=measurement.baseline
        and replace(measurement.baseline, named=named, ran_on=measurement.baseline.version),
        inputs=measurement.inputs and replace(measurement.inputs, generated=not given),
    )


def _row(row: RuntimeResult, measurement: Measurement) -> RuntimeResult:
    baseline = measurement.baseline
    is_the_baseline = (
        baseline is not None
        and baseline.named
        and (baseline.version, baseline.outputs_sha256) == (row.version, row.outputs_sha256)
    )
    if is_the_baseline and row.verdict == "ok":
        return replace(row, evidence="runs")
    level: EvidenceLevel = "agrees" if row.verdict == "ok" else "runs"
    level = level if row.run.ok else "loads" if row.load.ok else "none"
    return replace(row, evidence=level)


def _target(target: TargetResult, matrix: Matrix) -> TargetResult:
    rows = (row for row in matrix.runtimes if row.id in target.needs)
    chosen = (row.provider for row in rows if row.provider != from_id(row.id).provider)
    return replace(target, closed=target.platform is not None, provider=next(chosen, None))
