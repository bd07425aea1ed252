"""`explain`, step by step."""

from dataclasses import replace
from pathlib import Path

from ortmatrix.collect.experiments.experimenter import Experimenter
from ortmatrix.collect.experiments.onnx_reference import ask_onnx_reference
from ortmatrix.collect.from_model import Scan, scan_model_file
from ortmatrix.collect.plan import Plan
from ortmatrix.collect.prepared_model import PreparedModel
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.measurement import ReferenceOpinion
from ortmatrix.judge.judgement import Caution
from ortmatrix.judge.rows import JudgedRow
from ortmatrix.judge.rules import tightened
from ortmatrix.runtimes.environments import Environments
from ortmatrix.tools.explain.investigation import Investigation
from ortmatrix.tools.explain.reproducer import write_reproducer
from ortmatrix.tools.explain.result import Explained, Slowness
from ortmatrix.tools.explain.slowness import slowness


def explain(
    prepared: PreparedModel, deployment: Deployment, environments: Environments, out: Path | None
) -> Explained:
    """Find what stands in a model's way on one runtime. `out` is for a reproducer."""
    scan = scan_model_file(prepared, Plan((deployment,)), environments)
    [row] = scan.judgement.runtimes
    slower = _slowness(scan, row) if row.works else None
    explained = Explained(evidence=scan.evidence, judgement=scan.judgement, slowness=slower)
    if (investigation := _investigation(scan, row)) is None:
        return explained
    environments.workspace.progress.say(f"{prepared.model.path.name}: experimenting on {row.id}")
    investigation.investigate()
    return replace(
        explained,
        blockers=tuple(investigation.blockers),
        location=investigation.location,
        caution=_caution_to_trace(row),
        optimizer=investigation.optimizer,
        opinion=_reference_opinion(investigation, scan),
        bug_report=write_reproducer(investigation, scan, out) if out else None,
        experiments=len(investigation.runtime.prober.ledger.answers),
    )


def _slowness(scan: Scan, row: JudgedRow) -> Slowness | None:
    """Time the runtime beside the baseline's release, with the same session."""
    runtime, baseline = scan.environment_of(row), scan.measurer.baseline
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


def _caution_to_trace(row: JudgedRow) -> Caution | None:
    cautions = [one for one in row.cautions if one.kind in ("drift", "edge_input") and row.works]
    return min(cautions, key=lambda one: one.kind != "drift", default=None)


def _investigation(scan: Scan, row: JudgedRow) -> Investigation | None:
    """Set up the search for the failure, or else for a drift or an edge sample that goes wrong."""
    model, environment, baseline = (
        scan.prepared.model,
        scan.environment_of(row),
        scan.measurer.baseline,
    )
    if environment is None or model.is_ort_format:
        return None
    found, measurer, caution = row.parts[0].judgement, scan.measurer, _caution_to_trace(row)
    run = found.deciding_run
    if caution and caution.kind == "drift" and caution.size:
        # Tight enough to make it a difference.
        measurer = replace(measurer, rules=tightened(measurer.rules, caution.size / 2))
        drifting = (one for one in found.differences_on(found.ordinary) if one.kind == "values")
        run = found.ordinary[max(drifting, key=lambda one: one.size).cell.sample]
    elif caution:
        run = next(run for run in found.edges if run.sample == caution.sample)
    elif not row.fails:
        return None
    prober = scan.prepared.prober.for_experiments()
    reference = baseline.reference if baseline else None
    return Investigation(
        row=row,
        found=found,
        run=run,
        runtime=Experimenter(model, environment, prober),
        measurer=measurer,
        reference=Experimenter(model, reference.environment, prober) if reference else None,
    )


def _reference_opinion(investigation: Investigation, scan: Scan) -> ReferenceOpinion | None:
    run, baseline = investigation.run, scan.measurer.baseline
    if run is None or baseline is None or not run.outcome.ok or not baseline.has_outputs:
        return None
    sample = baseline.samples[run.sample]
    proto, inputs = investigation.smallest or (None, None)
    is_expected = any(one.against == "expected" for one in investigation.found.wrong_outputs)
    if proto is None or inputs is None or is_expected:
        proto, inputs = scan.prepared.model.proto, sample.values
    expected = baseline.outputs_for(sample) if is_expected else None
    return ask_onnx_reference(proto, inputs, expected, investigation.fault())
