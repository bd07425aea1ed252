"""The record of how a scan was measured, and of what it left out."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.baseline.fingerprint import fingerprints
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.prepared_model import PreparedModel
from ortmatrix.collect.samples.data_files import saved_suffix
from ortmatrix.evidence.deployment import ONNXRUNTIME
from ortmatrix.evidence.measurement import BaselineFacts, InputFacts, Measurement
from ortmatrix.evidence.session import Session
from ortmatrix.evidence.versions import minor_of
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.runtimes.probing.gist import gist
from ortmatrix.version import VERSION
from ortmatrix.wording import did_you_mean, every, listing
from ortmatrix.workspace.files import digest_of
from ortmatrix.workspace.machine import this_host
from ortmatrix.workspace.paths import MATRIX


def measurement_of(
    prepared: PreparedModel,
    measurer: Measurer,
    rows: Sequence[RuntimeResult],
    command: str,
    notes: Sequence[str],
) -> Measurement:
    baseline, rules, options = measurer.baseline, measurer.rules, prepared.options
    notes = [*notes, *prepared.source.notes, *_unknown_optimizers(options.session)]
    notes += _baseline_notes(baseline, rows) if baseline else []
    behind = baseline.behind if baseline else {}
    inner = list(dict.fromkeys(name for names in behind.values() for name in names))
    rules = rules.only_for([*measurer.outputs, *inner])
    if inner:
        notes.append(
            f"On these samples, nothing varies in {listing(behind)}, so the tensors before that "
            f"were compared too: {listing(inner)}."
        )
    gaps = (gap.what for row in rows for gap in row.gaps)
    return Measurement(
        tool_version=VERSION,
        command=command,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        host=this_host(),
        run_asked=options.run,
        inputs=_input_facts(baseline, prepared) if baseline else None,
        baseline=_baseline_facts(baseline, measurer) if baseline else None,
        tolerance=rules.other.tolerance if baseline else None,
        tolerances={name: rule.tolerance for name, rule in rules.by_value.items() if baseline},
        limits=rules.limits if baseline else {},
        rules=rules if baseline else None,
        run_flags=options.run_flags(),
        notes=tuple(dict.fromkeys(notes)),
        not_exercised=(*dict.fromkeys(gaps), *(baseline.rejections if baseline else ())),
    )


def known_optimizers() -> list[str]:
    lines = (MATRIX / "optimizers.txt").read_text("utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def _unknown_optimizers(session: Session) -> Iterator[str]:
    for name in str(session.as_dict().get("disabled_optimizers", "")).split(","):
        if name and name not in (known := known_optimizers()):
            yield (
                f"ortmatrix knows no optimiser '{name}', and onnxruntime passes over names that it "
                f"lacks. {did_you_mean(name, known)}".strip()
            )


def _input_facts(baseline: Baseline, prepared: PreparedModel) -> InputFacts:
    ordinary = baseline.ordinary
    return InputFacts(
        source=baseline.source,
        samples=len(ordinary),
        seed=baseline.seed,
        sha256=digest_of([sample.values.sha256 for sample in ordinary]),
        file=f"inputs{saved_suffix(prepared.graph.input)}",
        generated=baseline.is_generated,
        edge_samples=len(baseline.samples) - len(ordinary),
    )


def _baseline_facts(baseline: Baseline, measurer: Measurer) -> BaselineFacts | None:
    if not baseline.has_outputs:
        return None
    build = baseline.reference.environment.build if baseline.reference else None
    is_a_release = build is not None and build.package.startswith(ONNXRUNTIME.name)
    outputs = filter(None, map(baseline.outputs_for, baseline.ordinary))
    return BaselineFacts(
        name=baseline.name,
        version=build.version if build and is_a_release and not baseline.expected else None,
        outputs_sha256=digest_of([values.sha256 for values in outputs]),
        named=baseline.is_named,
        ran_on=build.version if build and is_a_release else None,
        fingerprints=fingerprints(baseline, measurer.rules),
    )


def _baseline_notes(baseline: Baseline, rows: Sequence[RuntimeResult]) -> list[str]:
    if baseline.has_one_refusal and baseline.soundness == "sound":
        return [
            "No release runs the generated samples, and onnx.reference does, so they are valid."
        ]
    if not baseline.has_outputs:
        rejected = [row for row in rows if row.works and row.run.failed][-1:]
        return [f"{r.id} said of the generated inputs: {gist(r.run.message)}." for r in rejected]
    build = baseline.reference.environment.build if baseline.reference else None
    if baseline.expected:
        return []
    own = minor_of(build.version) if build else None
    ran = [row for row in rows if row.output_group is not None]
    others = [row for row in ran if row.output_group or row.cpu or minor_of(row.version) != own]
    if len(others) < 2 or any(row.verdict != "differs" for row in others):
        return []
    if any(finding.cause == "unstable" for row in others for finding in row.findings):
        return []
    together = ", and agree with each other" if len({r.output_group for r in others}) == 1 else ""
    which = every(len(others), "other runtime")
    return [f"The baseline stands alone: {which} differ from it{together}."]
