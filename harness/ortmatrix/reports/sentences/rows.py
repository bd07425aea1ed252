"""A judged row in words."""

from dataclasses import replace
from typing import Any

from ortmatrix.evidence.hand_over import OpsetRange, opset_range
from ortmatrix.evidence.model_run import Sweep
from ortmatrix.evidence.runtime import RuntimeFacts, fields_of
from ortmatrix.evidence.table import Table
from ortmatrix.judge.judgement import Judgement, Row
from ortmatrix.judge.rows import JudgedRow, Part, place_of
from ortmatrix.reports.matrix.row import Refusal, RuntimeResult, SweepResult
from ortmatrix.reports.sentences.cautions import caution_result
from ortmatrix.reports.sentences.findings import obstacle_finding, reason_and_findings
from ortmatrix.reports.sentences.gaps import gap_result
from ortmatrix.reports.sentences.program import with_program
from ortmatrix.reports.sentences.reasons import differences_in, not_compared_in
from ortmatrix.reports.sentences.symptoms import symptom_text


def result_of(row: JudgedRow, judgement: Judgement[Row] | None = None) -> RuntimeResult:
    """Put a row into words. Cautions on cost name other rows, and so need the `judgement`."""
    cautions = (caution_result(one, row, judgement) for one in row.cautions)
    worded: dict[str, Any] = {"cautions": tuple(cautions), "gaps": tuple(map(gap_result, row.gaps))}
    result = RuntimeResult(**fields_of(row, Row) | worded)
    if program := row.source.program:
        models = {part.name: _with_model(_bare(row, part), part) for part in row.parts}
        return with_program(result, row, program, models)
    if obstacle := row.source.obstacle:
        table = Table(load=obstacle.load, is_obstructed=not obstacle.load.failed)
        findings = (obstacle_finding(obstacle),)
        return replace(result, reason=obstacle.problem.rstrip("."), findings=findings, facts=table)
    return _with_model(result, row.parts[0])


def _bare(row: JudgedRow, part: Part) -> RuntimeResult:
    """Begin the row of one of a program's models."""
    judgement = part.judgement
    return RuntimeResult(
        **fields_of(row, RuntimeFacts),
        verdict=judgement.verdict,
        evidence=judgement.level,
        reason_kind=judgement.reason,
        load=judgement.table.load,
        run=judgement.run,
        faults=part.faults,
        first=place_of(part) if part.faults else None,
    )


def _with_model(result: RuntimeResult, part: Part) -> RuntimeResult:
    run, judgement = part.run, part.judgement
    failures = (one.outcome.status for one in judgement.ordinary.values() if one.outcome.failed)
    reason, findings = reason_and_findings(part, result.deployment)
    return replace(
        result,
        reason=reason,
        findings=findings,
        differences=differences_in(judgement),
        not_compared=not_compared_in(judgement),
        metrics=judgement.metrics,
        run_failures=tuple(dict.fromkeys(failures)),
        output_group=run.output_group,
        outputs_sha256=run.outputs_sha256,
        placement=run.table.placement,
        scan=_sweep_result(run.sweep) if run.sweep else None,
        warnings=run.warnings,
        cached=run.cached,
        facts=run.table.without_examples(),
    )


def _sweep_result(sweep: Sweep) -> SweepResult:
    refusals = (
        Refusal(
            opset=one.opset,
            status=one.status,
            reason=symptom_text(one.symptom),
            message=one.message,
        )
        for one in sweep.refusals
    )
    opsets = fields_of(opset_range(sweep), OpsetRange)
    return SweepResult(ir_version=sweep.ir_version, refusals=tuple(refusals), **opsets)
