"""`explain`, step by step."""

from dataclasses import replace
from pathlib import Path

from ortmatrix.collect.plan import Plan
from ortmatrix.collect.prepared_model import PreparedModel
from ortmatrix.collect.steps import Scan, run_scan
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.reports.matrix.row import Caution, RuntimeResult
from ortmatrix.reports.sentences.remedies import with_remedy
from ortmatrix.reports.tool_results import Explanation
from ortmatrix.runtimes.environments import Environments
from ortmatrix.tools.explain.experiments import Experimenter
from ortmatrix.tools.explain.investigation import Investigation
from ortmatrix.tools.explain.onnx_reference import ask_onnx_reference
from ortmatrix.tools.explain.reproducer import write_reproducer
from ortmatrix.tools.explain.slowness import slowness
from ortmatrix.wording import statement


def explain(
    prepared: PreparedModel, deployment: Deployment, environments: Environments, out: Path | None
) -> Explanation:
    """Find what stands in a model's way on one runtime. `out` is for a reproducer."""
    scan = run_scan(prepared, Plan((deployment,)), environments)
    [row], [measurement] = scan.matrix.runtimes, scan.matrix.measurements
    explanation = Explanation(
        runtime=row.id,
        verdict=row.verdict,
        findings=row.findings,
        reason=row.reason,
        baseline=measurement.baseline.name if measurement.baseline else None,
        notes=measurement.notes,
        cautions=row.cautions,
    )
    if row.works and (slower := _slowness(scan, row)):
        explanation = replace(explanation, cautions=(*explanation.cautions, slower))
    investigation = _investigation(scan, row)
    if investigation is None:
        nothing = "There is no fault to reproduce, so nothing was written."
        return _noting(explanation, nothing) if out else explanation
    environments.workspace.progress.say(f"{prepared.model.path.name}: experimenting on {row.id}")
    if row.fails:
        found = (replace(f, summary=statement(f.summary)) for f in investigation.findings())
        explanation = replace(
            explanation, findings=tuple(with_remedy(f, row, scan.matrix) for f in found)
        )
    else:
        explanation = replace(explanation, cautions=investigation.located(explanation.cautions))
    explanation = _with_reference_opinion(explanation, investigation, scan)
    if out:
        explanation = _with_reproducer(explanation, investigation, scan, out)
    experiments = len(investigation.runtime.prober.ledger.answers)
    return _noting(replace(explanation, experiments=experiments), *investigation.notes)


def _noting(explanation: Explanation, *notes: str) -> Explanation:
    return replace(explanation, notes=(*explanation.notes, *notes))


def _slowness(scan: Scan, row: RuntimeResult) -> Caution | None:
    """Time the runtime beside the baseline's release, with the same session."""
    runtime, baseline = scan.rows[row.id].environment, scan.measurer.baseline
    if not (runtime and baseline and baseline.reference and row.run.ok):
        return None
    other = baseline.reference.environment
    other = replace(other, deployment=replace(other.deployment, session=runtime.session))
    is_comparable = runtime.build.package == other.build.package and (
        runtime.launcher.slowness == other.launcher.slowness == 1
    )
    if not is_comparable or runtime.build.version == other.build.version:
        return None
    return slowness(runtime, other, baseline, scan.prepared.prober.for_experiments())


def _investigation(scan: Scan, row: RuntimeResult) -> Investigation | None:
    """Set up the search for the failure, or else for the first edge sample that goes wrong."""
    model, measured, baseline = scan.prepared.model, scan.rows[row.id], scan.measurer.baseline
    if measured.seen is None or model.is_ort_format:
        return None
    found, cautioned = measured.seen.found, {caution.sample for caution in row.cautions}
    edges = [run for run in found.edges if run.sample in cautioned]
    if not row.fails and not edges:
        return None
    prober = scan.prepared.prober.for_experiments()
    reference = baseline.reference if baseline else None
    return Investigation(
        row=row,
        found=found,
        run=found.sample if row.fails else edges[0],
        runtime=Experimenter(model, measured.seen.subject.environment, prober),
        measurer=scan.measurer,
        reference=Experimenter(model, reference.environment, prober) if reference else None,
    )


def _with_reference_opinion(
    explanation: Explanation, investigation: Investigation, scan: Scan
) -> Explanation:
    run, baseline = investigation.run, scan.measurer.baseline
    if run is None or baseline is None or not run.outcome.ok or not baseline.has_outputs:
        return explanation
    sample = baseline.samples[run.sample]
    proto, inputs = investigation.smallest or (None, None)
    is_expected = any(one.against == "expected" for one in investigation.found.faults)
    if proto is None or inputs is None or is_expected:
        proto, inputs = scan.prepared.model.proto, sample.values
    expected = baseline.outputs_for(sample) if is_expected else None
    opinion = ask_onnx_reference(proto, inputs, expected, investigation.fault())
    return _noting(replace(explanation, reference_agrees_with=opinion.side), opinion.note)


def _with_reproducer(
    explanation: Explanation, investigation: Investigation, scan: Scan, out: Path
) -> Explanation:
    options, fault = scan.prepared.options, investigation.fault()
    flags = {"--runtime": explanation.runtime, "--provider": options.provider}
    if fault.failure is None:  # A part can have another default tolerance than the whole model.
        flags |= {"--baseline": options.baseline, "--tolerance": f"{fault.rules.other.tolerance:g}"}
    words = [word for flag, value in flags.items() if value for word in (flag, value)]
    smallest = investigation.smallest_to_reproduce()
    if written := smallest and write_reproducer(
        *smallest, fault, out, words + options.session.flags(), scan.prepared.files
    ):
        return replace(explanation, reproducer=written)
    return _noting(explanation, "No smaller model failed the same way, so none was written.")
