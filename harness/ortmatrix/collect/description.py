"""The record of how a model was measured."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.baseline.fingerprint import fingerprints
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.prepared_model import PreparedModel
from ortmatrix.collect.samples.data_files import saved_suffix
from ortmatrix.collect.samples.recording import is_recording, read_recording
from ortmatrix.evidence.deployment import ONNXRUNTIME
from ortmatrix.evidence.measurement import BaselineFacts, InputFacts, Measurement
from ortmatrix.evidence.rules import Rules
from ortmatrix.evidence.session import Session
from ortmatrix.version import VERSION
from ortmatrix.wording import did_you_mean
from ortmatrix.workspace.files import digest_of
from ortmatrix.workspace.machine import this_host
from ortmatrix.workspace.paths import MATRIX


def measurement_of(options: Options, rules: Rules | None, notes: Iterable[str]) -> Measurement:
    """Describe a measurement made now and here. `rules` is None if no outputs were compared."""
    return Measurement(
        tool_version=VERSION,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        host=this_host(),
        run_asked=options.run,
        tolerance=rules.other.tolerance if rules else None,
        tolerances={name: rule.tolerance for name, rule in rules.by_value.items()} if rules else {},
        limits=rules.limits if rules else {},
        rules=rules,
        run_flags=options.run_flags(),
        notes=(*notes, *_unknown_optimizers(options.session)),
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


def input_facts(baseline: Baseline, prepared: PreparedModel) -> InputFacts:
    ordinary, inputs = baseline.ordinary, prepared.options.inputs
    recording = (
        read_recording(inputs) if isinstance(inputs, Path) and is_recording(inputs) else None
    )
    return InputFacts(
        source=baseline.source,
        samples=len(ordinary),
        seed=baseline.seed,
        sha256=digest_of([sample.values.sha256 for sample in ordinary]),
        file=f"inputs{saved_suffix(prepared.graph.input)}",
        generated=baseline.is_generated,
        recorded=len(prepared.source.given) if recording else 0,
        of_calls=recording.calls if recording else None,
        edge_samples=len(baseline.samples) - len(ordinary),
    )


def baseline_facts(baseline: Baseline, measurer: Measurer) -> BaselineFacts | None:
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
