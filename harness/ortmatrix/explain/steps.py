"""`explain`, step by step."""

from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from ortmatrix.explain.investigation import Investigation
from ortmatrix.explain.lab import Lab
from ortmatrix.explain.reproducer import write_reproducer
from ortmatrix.explain.slicing import smallest_part
from ortmatrix.probing.bundle import Bundle
from ortmatrix.results.answers import Explanation
from ortmatrix.results.remedies import with_remedy
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.packages import Runtime
from ortmatrix.scan.case import Case
from ortmatrix.scan.plan import Plan
from ortmatrix.scan.steps import run_scan
from ortmatrix.scan.verdicts import as_sentence


def explain(
    case: Case, runtime: Runtime, environments: Environments, reproducer: Path | None
) -> Explanation:
    scan = run_scan(case, Plan((runtime,)), environments)
    [row], baseline = scan.matrix.runtimes, scan.judge.baseline
    notes = list(scan.matrix.measurements[0].notes)
    explanation = Explanation(
        runtime=row.id,
        verdict=row.verdict,
        findings=row.findings,
        reason=row.reason,
        baseline=baseline.name if baseline and baseline.facts else None,
        notes=tuple(notes),
    )
    if not row.fails or case.model.is_ort_format:
        notes += ["There is no fault to reproduce, so nothing was written."] if reproducer else []
        return replace(explanation, notes=tuple(notes))
    environments.workspace.progress.say(f"{case.model.path.name}: experimenting on {row.id}")
    prober = case.prober.for_experiments()
    witness = baseline.witness if baseline else None
    investigation = Investigation(
        row=row,
        lab=Lab(case.model, scan.environments[row.id], prober),
        judge=scan.judge,
        reference=Lab(case.model, witness.environment, prober) if witness else None,
    )
    findings = [with_remedy(as_sentence(f), row, scan.matrix) for f in investigation.findings()]
    written = None
    if reproducer:
        flags = [
            "--runtime",
            row.id,
            *_comparison_flags(case, scan.judge.tolerance.relative_l2, row.verdict),
        ]
        if evidence := _evidence(investigation):
            written = write_reproducer(*evidence, investigation.fault(), reproducer, flags)
        notes += [] if written else ["No smaller model failed the same way, so none was written."]
    return replace(
        explanation,
        findings=tuple(findings),
        experiments=prober.trials_answered,
        reproducer=written,
        notes=tuple(notes + investigation.notes),
    )


def _evidence(investigation: Investigation) -> tuple[ModelProto, Bundle | None] | None:
    if investigation.evidence or investigation.row.load.ok:
        return investigation.evidence
    # The header alone is at fault, which the first node shows as well as any.
    part = smallest_part(investigation.lab.model.proto, None, investigation.fault())
    return (part.proto, None) if part else None


def _comparison_flags(case: Case, tolerance: float, verdict: str) -> list[str]:
    """A part can have another default tolerance than the whole model."""
    flags = {"--provider": case.options.provider}
    if verdict == "differs":
        flags |= {"--baseline": case.options.baseline, "--tolerance": f"{tolerance:g}"}
    return [word for flag, value in flags.items() if value for word in (flag, value)]
