"""The row of a program in words: its models' rows, and how its run went."""

from collections.abc import Mapping
from dataclasses import replace

from ortmatrix.evidence.program_run import Divergence, ProgramRun, output_of
from ortmatrix.evidence.table import Table
from ortmatrix.judge.judgement import Fault
from ortmatrix.judge.rows import JudgedRow, Part
from ortmatrix.reports.matrix.row import Finding, RuntimeResult
from ortmatrix.reports.sentences.findings import obstacle_finding
from ortmatrix.wording import clip, count, statement

_OWN_FAULTS = ("exit_code", "program_hangs", "other_path")


def with_program(
    result: RuntimeResult, row: JudgedRow, run: ProgramRun, models: Mapping[str, RuntimeResult]
) -> RuntimeResult:
    """Complete a program's row. `models` has the row of each of its models, in words."""
    models = {part.name: _naming_the_call(models[part.name], part) for part in row.parts}
    failing = {name: one for name, one in models.items() if one.fails}
    own = [_own_finding(fault, run) for fault in row.faults if fault.reason in _OWN_FAULTS]
    findings = [*own, *(finding for one in models.values() for finding in one.findings)]
    if obstacle := row.source.obstacle:
        findings.append(obstacle_finding(obstacle))
    return replace(
        result,
        reason=_reason(row, run, models),
        findings=tuple(findings),
        differences=tuple(d for one in failing.values() for d in one.differences if d.is_fault),
        not_compared=tuple(name for one in models.values() for name in one.not_compared),
        metrics={
            output_of(output, name): figures
            for name, one in models.items()
            for output, figures in one.metrics.items()
        },
        facts=Table(models={name: one.facts for name, one in models.items()}),
        exit_code=run.exit_code,
        calls=run.calls,
        samples=run.samples,
        explain_flags=run.explain_flags,
        parts={name: replace(one, facts=Table()) for name, one in failing.items()},
    )


def _naming_the_call(result: RuntimeResult, part: Part) -> RuntimeResult:
    """Say which model and call a model's row is about. A wrong output's sentence does already."""
    calls = part.run.samples
    differences = (replace(d, sample=calls[d.sample].call or 0) for d in result.differences)
    result = replace(result, differences=tuple(differences))
    if result.verdict == "differs":
        return result
    place = part.name
    if result.first and result.first.call:
        place += f", call {result.first.call}"
    named = (
        replace(f, summary=f"{place}: {f.summary}", model=part.name) for f in result.findings[:1]
    )
    return replace(
        result, reason=f"{place}: {result.reason}", findings=(*named, *result.findings[1:])
    )


def _reason(row: JudgedRow, run: ProgramRun, models: Mapping[str, RuntimeResult]) -> str:
    """Tell the run's story: what decided its verdict, and what went wrong before or after that."""
    has_diverged = any(fault.reason == "other_path" for fault in row.faults)
    diverged = _divergence_text(run.divergence) if run.divergence and has_diverged else ""
    if row.deciding and row.verdict != "ok":
        reason = models[row.deciding.name].reason
        return f"{reason}. After that, {diverged}" if diverged else reason
    if row.source.obstacle:
        return row.source.obstacle.problem.rstrip(".")
    match row.reason_kind:
        case "other_path":
            return diverged
        case "exit_code" | "program_hangs":
            before = next((one.reason for one in models.values() if one.fails), diverged)
            ending = _ending_text(run)
            return f"{ending}; before that, {before}" if before else ending
        case "unchecked" if run.exit_code is None:
            return "the program made far more calls than on the baseline, and was stopped"
        case "unchecked":
            return f"{count(run.unchecked, 'result')} could not be checked against the baseline"
        case "not_run":
            return "the program opens its models, and completes no call"
    verb = "agrees" if run.calls == 1 else "agree"
    return f"{count(run.calls, 'call')} to {count(len(models), 'model')} {verb}"


def _own_finding(fault: Fault, run: ProgramRun) -> Finding:
    if fault.reason == "other_path" and run.divergence:
        return Finding(cause=fault.causes[0], summary=statement(_divergence_text(run.divergence)))
    return Finding(cause=fault.causes[0], summary=statement(_ending_text(run)))


def _ending_text(run: ProgramRun) -> str:
    if run.has_hung:
        return "the program hangs outside its sessions, and was stopped"
    said = f" ({clip(run.last_line.strip(' ='), 200)})" if run.last_line else ""
    return f"the program exits with {run.exit_code} instead of 0{said}"


def _divergence_text(place: Divergence) -> str:
    start = "a different model output sent the program on another path"
    if place.input:
        what = f"the input '{place.input}' is {place.given}, "
        what += f"where on the baseline it was {place.expected}"
        return f"{start}: in its call {place.call} to {place.model}, {what}"
    if place.calls == place.baseline_calls:
        return f"{start}: call {place.call} of {place.model} has other inputs than on the baseline"
    made = count(place.calls, "call")
    return f"{start}: it makes {made} to {place.model} instead of {place.baseline_calls:,}"
