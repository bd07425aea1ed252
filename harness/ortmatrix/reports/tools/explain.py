"""What `explain` has found, in words."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from ortmatrix.reports.making import matrix_of
from ortmatrix.reports.matrix.row import CautionResult, Finding, RuntimeResult
from ortmatrix.reports.sentences.cautions import slower_text, when_timed
from ortmatrix.reports.sentences.remedies import with_remedy
from ortmatrix.reports.sentences.session_advice import session_advice
from ortmatrix.reports.sentences.symptoms import finding_of
from ortmatrix.reports.tools.results import Explanation
from ortmatrix.tools.explain.result import (
    Blocker,
    Explained,
    FaultRange,
    Location,
    Reproducer,
    Slowness,
)
from ortmatrix.wording import (
    count,
    figure,
    listing,
    sentence,
    shapes_text,
    statement,
)

_MOST_NODES_NAMED = 12
_SIDES = {
    "baseline": "agrees with the baseline, not with {}",
    "runtime": "agrees with {}, not with the baseline",
    "both": "lies between the two, within the tolerance of each",
    "neither": "agrees with neither",
}


def explanation_of(found: Explained, *, wants_reproducer: bool) -> Explanation:
    matrix = matrix_of(found.evidence, found.judgement)
    [row], [measurement] = matrix.runtimes, matrix.measurements
    findings = (replace(one, summary=statement(one.summary)) for one in _findings(found, row))
    cautions = [_located_caution(caution, found) for caution in row.cautions]
    if found.slowness:
        cautions.append(_slowness_caution(found.slowness))
    return Explanation(
        runtime=row.id,
        verdict=row.verdict,
        findings=tuple(with_remedy(finding, row, matrix) for finding in findings),
        reason=row.reason,
        baseline=measurement.baseline.name if measurement.baseline else None,
        experiments=found.experiments,
        reproducer=found.bug_report.reproducer if found.bug_report else None,
        notes=(*measurement.notes, *_notes(found, row.id, wants_reproducer)),
        cautions=tuple(cautions),
        reference_agrees_with=found.opinion.side if found.opinion else None,
        **asdict(found.bug_report.releases if found.bug_report else FaultRange()),
    )


def _findings(found: Explained, row: RuntimeResult) -> list[Finding]:
    if found.blockers:
        *others, last = map(_blocker_finding, found.blockers)
        return [*others, *_located([last], found.location)]
    if not row.fails:
        return list(row.findings)
    # Those after the cure are about other faults, which were not looked into.
    end = row.findings.index(row.main_finding) + 1
    findings = _located(list(row.findings[:end]), found.location)
    if name := found.optimizer:
        advice = session_advice({"disabled_optimizers": name}, row.deployment.package)
        findings[-1] = replace(
            findings[-1],
            summary=f"{sentence(findings[-1].summary)} Switching off {name} alone cures it",
            workaround=f"{findings[-1].workaround} Or {advice}.",
        )
    return [*findings, *row.findings[end:]]


def _blocker_finding(blocker: Blocker) -> Finding:
    finding = finding_of(blocker.symptom)
    summary = finding.summary
    if blocker.written_for:
        summary += (
            f": the model declares too low an opset for it, which needs {blocker.written_for}"
        )
    if blocker.nodes:
        summary += f". At {blocker.nodes[0].text}"
    if others := blocker.nodes[1:]:
        summary += f" and {count(len(others), 'other node')}"
    return replace(finding, summary=summary, nodes=tuple(node.name for node in blocker.nodes))


def _located(findings: list[Finding], location: Location | None) -> list[Finding]:
    if location is None or not (where := _where(location)):
        return findings
    if len(location.nodes) <= _MOST_NODES_NAMED:
        names = tuple(node.name for node in location.nodes)
        findings = [replace(finding, op=location.op, nodes=names) for finding in findings]
    first, *others = findings
    return [replace(first, summary=f"{sentence(first.summary)} {where}"), *others]


def _located_caution(caution: CautionResult, found: Explained) -> CautionResult:
    where = _where(found.location) if found.location else ""
    traced = found.caution and (found.caution.kind, found.caution.sample)
    if where and (caution.kind, caution.sample) == traced:
        return replace(caution, summary=f"{caution.summary} {where}.")
    return caution


def _where(location: Location) -> str:
    nodes = [node.text for node in location.nodes]
    if not nodes or location.is_random:
        return ""
    if len(nodes) > _MOST_NODES_NAMED:
        return f"It builds up over {count(len(nodes), 'node')}, ending at {nodes[-1]}"
    if nodes[1:]:
        return f"It needs these nodes together: {listing(nodes, len(nodes))}"
    return f"{nodes[0]} alone shows it"


def _slowness_caution(found: Slowness) -> CautionResult:
    grown = [f"{op}, from {figure(a)} ms to {figure(b)}" for op, (a, b) in found.grown.items()]
    named = "The profiler singles out no operator."
    if grown:
        named = f"The operators that grew: {'; '.join(grown)}."
    summary = f"{slower_text(found.cost, found.other_cost, found.other)} {named}"
    when = when_timed(shapes_text(found.shapes))
    return CautionResult(kind="slower", subject="run", when=when, summary=summary)


def _notes(found: Explained, runtime: str, wants_reproducer: bool) -> Iterator[str]:
    if (opinion := found.opinion) and opinion.side:
        side = _SIDES[opinion.side].format(runtime)
        yield f"onnx.reference {side}. It is only a second opinion, and can be wrong."
    elif opinion:
        yield sentence(
            f"onnx.reference cannot run this, so it takes no side: {opinion.error}".strip(": ")
        )
    if wants_reproducer and not found.experiments:
        yield "There is no fault to reproduce, so nothing was written."
    elif wants_reproducer and not found.bug_report:
        yield "The fault did not show again in a copy of the model, so nothing was written."
    elif found.bug_report and not found.bug_report.reproducer.script:
        yield "A script of Python and NumPy alone does not show this fault, so none was written."
    if location := found.location:
        if not location.nodes:
            yield "The fault did not survive cutting the graph, so no node is named."
        if location.is_first_of_several:
            yield "This is the first divergence. Later nodes differ on their own too."
        if location.is_random:
            yield "The graph first diverges at a random node, so no node is named."


def may_be_fixable(explanation: Explanation) -> bool:
    saturates = any(caution.kind == "cpu" and caution.size for caution in explanation.cautions)
    return saturates or explanation.verdict in ("load_failed", "run_failed", "differs")


def releases_text(found: Explanation) -> str:
    """Say where the fault begins and ends, naming only releases that were measured."""
    if not found.first_bad:
        return ""
    since = f"{found.first_bad} is the oldest release that was seen to have the fault."
    if found.last_good:
        since = f"{found.last_good} passes, and the fault begins in {found.first_bad}."
    until = "No later release that was tried passes."
    return f"{since} {f'It is gone in {found.fixed_in}.' if found.fixed_in else until}"


def holdings_text(made: Reproducer) -> str:
    held = {"some of your weights": made.holds_weights, "data from your inputs": made.holds_data}
    if names := [name for name, holds in held.items() if holds]:
        return f"It holds {' and '.join(names)}, since the fault did not show without."
    return "It holds none of your weights or data: only names, shapes and single constants."
