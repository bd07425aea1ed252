"""The row of a program in words: its models' rows, and how its run went."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ortmatrix.evidence.program_run import Divergence, Ending, ProgramRun, output_of
from ortmatrix.evidence.table import Table
from ortmatrix.judge.judgement import Fault
from ortmatrix.judge.rows import JudgedRow, Part
from ortmatrix.reports.matrix.row import Finding, RuntimeResult
from ortmatrix.reports.sentences.findings import obstacle_finding
from ortmatrix.reports.sentences.program_cures import with_cures
from ortmatrix.wording import clip, count, listing, statement

_MAKE_IT_REPEAT = "Have the command remove what it leaves behind, so that it can run again."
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
    elif row.reason_kind == "obstructed" and not row.deciding:
        findings.append(
            Finding(
                cause="host", summary=statement(_runs_once_text(run)), workaround=_MAKE_IT_REPEAT
            )
        )
    result = replace(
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
        exit_code=run.ending.exit_code,
        calls=sum(run.calls.values()),
        replaced=tuple(run.replaced),
        printed=run.printed or (),
        private=tuple(filter(None, _private_pieces(run))),
        samples=run.samples,
        explain_flags=run.explain_flags,
        can_explain=run.shows_in_a_probe,
        parts={name: replace(one, facts=Table()) for name, one in failing.items()},
    )
    return with_cures(result, run)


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
    diverged = _divergence_text(run) if has_diverged else ""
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
        case "unchecked" if run.ending.exit_code is None:
            return "the program made far more calls than on the baseline, and was stopped"
        case "unchecked":
            return f"{count(run.unchecked, 'result')} could not be checked against the baseline"
        case "obstructed":
            return _runs_once_text(run)
        case "unreached":
            names = listing(gap.names[0] for gap in row.gaps if gap.kind == "unreached")
            return f"the program left out some of its calls to {names}"
        case "unseen":
            return "it starts a Python that may have used onnxruntime unseen"
        case "engine_only":
            return "only its engine was tested, and not its Python API"
        case "not_run":
            return "the program opens its models, and completes no call"
    calls = sum(run.calls.values())
    verb = "agrees" if calls == 1 else "agree"
    return f"{count(calls, 'call')} to {count(len(models), 'model')} {verb}"


def _own_finding(fault: Fault, run: ProgramRun) -> Finding:
    if fault.reason == "other_path":
        return Finding(cause=fault.causes[0], summary=statement(_divergence_text(run)))
    return Finding(cause=fault.causes[0], summary=statement(_ending_text(run)))


def _ending_text(run: ProgramRun) -> str:
    if run.has_hung:
        return "the program hangs outside its sessions, and was stopped"
    text = f"the program {_exit_text(run.ending)}"
    if run.replaced:
        swaps = (f"{name} {new} in place of {old}" for name, (old, new) in run.replaced.items())
        text += f"; this release needs {listing(swaps, 3)}"
    return text


def _runs_once_text(run: ProgramRun) -> str:
    assert run.repeats
    return (
        f"the program cannot run twice: again on the baseline, it {_exit_text(run.repeats.ending)}"
    )


def _exit_text(ending: Ending) -> str:
    if ending.exit_code is None:
        return "hangs"
    exception = f" after {ending.exception}" if ending.exception else ""
    return f"exits with {ending.exit_code}{exception}{_quoted(ending)}"


def _quoted(ending: Ending) -> str:
    return f" ({clip(ending.message, 200)})" if ending.message else ""


def _divergence_text(run: ProgramRun) -> str:
    place, start = run.divergence, "a model's output differs a little, and the program then"
    assert place
    made, usual = run.calls.get(place.model, 0), run.baseline_calls.get(place.model, 0)
    if place.input:
        what = f"passes another '{place.input}' in call {place.call} to {place.model}"
        return f"{start} {what}{_inputs(place)}"
    if made == usual:
        return f"{start} passes other inputs in call {place.call} to {place.model}"
    return f"{start} makes {count(made, 'call')} to {place.model} instead of {usual:,}"


def _inputs(place: Divergence) -> str:
    return f" (it is {place.given}, where on the baseline it was {place.expected})"


def _private_pieces(run: ProgramRun) -> Iterator[str]:
    """Yield what the row's sentences quote of the program's text and values."""
    for ending in (run.ending, run.repeats.ending if run.repeats else Ending()):
        if not re.search(r"(?i:onnx ?runtime)|\bORT\b", ending.message):
            yield _quoted(ending)
    if run.divergence and run.divergence.input:
        yield _inputs(run.divergence)
