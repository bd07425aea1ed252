"""Why one model does not work on one runtime, and what was seen to cure that."""

from collections.abc import Mapping
from dataclasses import replace

from ortmatrix.evidence.deployment import CPU, Deployment, Package
from ortmatrix.evidence.evidence import Obstacle
from ortmatrix.evidence.model_run import Cure
from ortmatrix.evidence.session import Setting, session_of
from ortmatrix.judge.differences import worst_by_output
from ortmatrix.judge.judgement import Fault
from ortmatrix.judge.rows import Part
from ortmatrix.reports.matrix.row import Finding
from ortmatrix.reports.sentences.reasons import (
    difference_text,
    on_shapes,
    reason_text,
    wrong_call_text,
)
from ortmatrix.reports.sentences.session_advice import session_advice
from ortmatrix.reports.sentences.symptoms import finding_of
from ortmatrix.wording import count, listing, statement

_CURES = {
    "optimization=off": "with optimisation off",
    "optimization=basic": "at level 'basic'",
    "optimization=extended": "at level 'extended'",
    "threads=1": "on one thread",
    "": "on the CPU",
}


def reason_and_findings(part: Part, deployment: Deployment) -> tuple[str, tuple[Finding, ...]]:
    """Return the row's reason, which is its first fault and the cure, and each fault's finding."""
    run, judgement = part.run, part.judgement
    if judgement.works:
        return run.setup.not_run if judgement.reason == "not_run" else reason_text(judgement), ()
    if judgement.reason == "obstructed":
        symptoms = filter(None, (run.load_symptom, *run.symptoms.values()))
        findings = [finding_of(next(one for one in symptoms if one.cause == "host"))]
        reason = findings[0].summary
    else:
        # One finding names all the outputs that are wrong in the same way.
        kinds = {(f.reason, f.output is None and f.sample): f for f in reversed(part.faults)}
        faults = [fault for fault in part.faults if fault in kinds.values()]
        first, *others = (_finding(fault, part, deployment) for fault in faults)
        reason, findings = first.summary, [first, *others]
        if run.cure:
            reason += f"; {cure_text(run.cure)}"
            findings = [*_with_cure(first, faults[0], run.cure, deployment), *others]
    return reason, tuple(replace(one, summary=statement(one.summary)) for one in findings)


def obstacle_finding(obstacle: Obstacle) -> Finding:
    return Finding(cause=obstacle.cause, summary=obstacle.problem, workaround=obstacle.remedy)


def run_failure(part: Part, sample: int) -> Finding:
    finding = finding_of(part.run.symptoms[sample])
    return replace(finding, summary=finding.summary + _on_shapes(part, sample))


def cure_text(cure: Cure) -> str:
    option = str(session_of(cure.settings))
    if cure.result == "differs":
        return f"{option} ends that error, but the outputs then differ"
    return f"it {cure.result} {_CURES.get(option, f'with {option}')}"


def advice_for(settings: Mapping[str, Setting], package: Package) -> str:
    """Say how to apply a cure. One with no settings is the CPU in place of a provider."""
    if settings:
        return session_advice(settings, package)
    return "run it on the CPU, with the provider 'wasm'" if package.is_in_browser else f"use {CPU}"


def _finding(fault: Fault, part: Part, deployment: Deployment) -> Finding:
    run, placement = part.run, part.run.table.placement
    if fault.reason == "refused" and run.load_symptom:
        finding = finding_of(run.load_symptom)
    elif fault.reason == "idle_provider" and placement:
        nodes = count(placement.total, "node")
        finding = Finding(
            cause="provider",
            summary=f"{deployment.provider} took none of {nodes}; all ran on the CPU",
            workaround="Run it on the CPU, or export with operators that the provider has.",
        )
    elif fault.reason == "run_failed" and fault.sample is not None:
        finding = run_failure(part, fault.sample)
    else:
        finding = Finding(cause=fault.causes[0], summary=_wrong_outputs(fault, part))
    return replace(finding, op=fault.op, model=fault.model)


def _wrong_outputs(fault: Fault, part: Part) -> str:
    every = part.judgement.differences_on(part.judgement.ordinary)
    own = [one for one in every if one.is_fault and one.cell.output == fault.output]
    if fault.reason == "unstable":
        own = [one for one in own if one.against == "repeat"]
    call = part.run.samples[own[0].cell.sample].call
    if call is not None:  # In a program, the first wrong call can have caused the others.
        first = min(own, key=lambda one: one.cell.sample)
        return wrong_call_text(first, part.name, part.run.samples[first.cell.sample].call)
    [worst] = worst_by_output(own)
    text = difference_text(worst) + _on_shapes(part, worst.cell.sample)
    others = [f"'{f.output}'" for f in part.faults if f.reason == fault.reason and f != fault]
    verb = "differ" if others[1:] else "differs"
    return f"{text}; {listing(others)} {verb} too" if others else text


def _on_shapes(part: Part, sample: int) -> str:
    """Name a sample's shapes if they can be the cause: if a sample of other shapes passes."""
    samples, judgement = part.run.samples, part.judgement
    passing = (r for r in judgement.ordinary.values() if r.outcome.ok and not judgement.fault_on(r))
    if any(samples[run.sample].shapes != samples[sample].shapes for run in passing):
        return on_shapes(samples[sample].shapes)
    return ""


def _with_cure(symptom: Finding, fault: Fault, cure: Cure, deployment: Deployment) -> list[Finding]:
    words, is_in_browser = cure_text(cure), deployment.package.is_in_browser
    if cure.result == "differs":
        return [replace(symptom, summary=f"{symptom.summary}; {words}")]
    advice = advice_for(cure.settings, deployment.package)
    cured = replace(
        symptom,
        cause=fault.causes[-1],
        workaround=f"To keep this release, {advice}. That was tested, and works.",
        session=cure.settings,
    )
    if cure.culprit is None:
        return [replace(cured, summary=f"{symptom.summary}; {words}")]
    culprit = "onnxruntime's graph optimisation"
    if cure.culprit == "provider":
        culprit = "this WebGPU build" if is_in_browser else deployment.provider
    if fault.causes[1:]:
        return [symptom, replace(cured, op=None, summary=f"the cause is {culprit}: {words}")]
    return [replace(cured, summary=f"the cause is {culprit} ({symptom.summary}): {words}")]
