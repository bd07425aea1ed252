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
from ortmatrix.judge.rows import JudgedRow
from ortmatrix.runtimes.environments import Environments
from ortmatrix.tools.explain.investigation import Investigation
from ortmatrix.tools.explain.reproducer import write_reproducer
from ortmatrix.tools.explain.result import Explained, Reproducer, Slowness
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
        sample=investigation.run.sample if investigation.run else None,
        optimizer=investigation.optimizer,
        opinion=_reference_opinion(investigation, scan),
        reproducer=_reproducer(investigation, scan, out) if out else None,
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


def _investigation(scan: Scan, row: JudgedRow) -> Investigation | None:
    """Set up the search for the failure, or else for the first edge sample that goes wrong."""
    model, environment, baseline = (
        scan.prepared.model,
        scan.environment_of(row),
        scan.measurer.baseline,
    )
    if environment is None or model.is_ort_format:
        return None
    found, cautioned = row.parts[0].judgement, {caution.sample for caution in row.cautions}
    edges = [run for run in found.edges if run.sample in cautioned]
    if not row.fails and not edges:
        return None
    prober = scan.prepared.prober.for_experiments()
    reference = baseline.reference if baseline else None
    return Investigation(
        row=row,
        found=found,
        run=found.deciding_run if row.fails else edges[0],
        runtime=Experimenter(model, environment, prober),
        measurer=scan.measurer,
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


def _reproducer(investigation: Investigation, scan: Scan, out: Path) -> Reproducer | None:
    options, fault = scan.prepared.options, investigation.fault()
    flags = {"--runtime": investigation.row.id, "--provider": options.provider}
    if fault.failure is None:  # A part can have another default tolerance than the whole model.
        flags |= {"--baseline": options.baseline, "--tolerance": f"{fault.rules.other.tolerance:g}"}
    words = [word for flag, value in flags.items() if value for word in (flag, value)]
    smallest = investigation.smallest_to_reproduce()
    return smallest and write_reproducer(
        *smallest, fault, out, words + options.session.flags(), scan.prepared.files
    )
