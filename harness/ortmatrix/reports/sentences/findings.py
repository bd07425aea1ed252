"""Why one runtime does not work, and what its cautions are."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from onnx import ModelProto

from ortmatrix.collect.measure.cures import Cure, CureSearch
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.measure.saturation import EXACT_PRODUCTS
from ortmatrix.collect.measure.symptoms import BUFFER_MISMATCH, Header, read_failure
from ortmatrix.evidence.deployment import CPU
from ortmatrix.evidence.table import Placement, Run
from ortmatrix.judge.verdict import Judgement
from ortmatrix.model.graph import op_types_in, opsets_of, used_domains
from ortmatrix.model.inference import axes_with_two_sizes, input_types_of
from ortmatrix.model.model import Model
from ortmatrix.reports.matrix.row import Cause, Caution, Finding
from ortmatrix.reports.sentences.cautions import (
    TIED_TO_THIS_CPU,
    drift_cautions,
    frozen_caution,
    nan_caution,
)
from ortmatrix.reports.sentences.reasons import (
    difference_of,
    difference_text,
    on_shapes,
    reason_text,
)
from ortmatrix.reports.sentences.session_code import session_advice
from ortmatrix.runtimes.probing.model_file import as_shipped
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Environment, is_host_fault
from ortmatrix.wording import count, listing, percent, statement

_NCHWC = "com.microsoft.nchwc"
_SYMPTOMS = ("crash", "timeout", "run_error", "output_differs")


def header_of(model: ModelProto) -> Header:
    return Header(
        ir_version=model.ir_version,
        opsets=opsets_of(model),
        used_domains=used_domains(model),
        op_types=op_types_in(model),
        input_types=cache(partial(input_types_of, model)),
    )


@dataclass(frozen=True)
class Diagnoser:
    model: Model
    measurer: Measurer
    prober: Prober

    def reason(self, found: Judgement) -> str:
        return reason_text(found, self._shapes(found, found.sample))

    def diagnose(
        self, environment: Environment, found: Judgement, *, seeks_cure: bool = True
    ) -> tuple[str, tuple[Finding, ...]]:
        """Return the row's reason, which is the symptom and what cures it, and its findings."""
        symptom = self._symptom(environment, found)
        reason = self.reason(found) if found.verdict == "differs" else symptom.summary
        search = CureSearch(as_shipped(self.model), self.measurer, self.prober, found)
        cure = search.find(environment, symptom) if seeks_cure else None
        findings = [symptom] if cure is None else _with_cure(symptom, cure, environment)
        reason += f"; {cure.words}" if cure else ""
        return reason, tuple(replace(f, summary=statement(f.summary)) for f in findings)

    def cautions(self, environment: Environment, found: Judgement) -> Iterator[Caution]:
        further = self.measurer.further
        if found.saturates and further and (saturation := further.saturation):
            advice = session_advice(EXACT_PRODUCTS, environment.deployment.package)
            summary = (
                "Products of uint8 and int8 overflow (saturate) on such a CPU, which moves the "
                f"outputs by {percent(saturation.size)}. Other CPUs give the exact answer, and so "
                f"does a copy from `ortmatrix fix`. Or {advice}."
            )
            when = "the CPU has AVX2 without VNNI"
            yield Caution(kind="cpu", when=when, summary=summary, size=saturation.size)
        if found.table.load.ok and _NCHWC in self._header.used_domains:
            yield TIED_TO_THIS_CPU
        if (baseline := self.measurer.baseline) and found.run.ok:
            yield from (frozen_caution(*axis) for axis in baseline.frozen)
        if baseline and (run := found.nan_run):
            sample = baseline.samples[run.sample]
            yield nan_caution(run, sample.edge, sample.shapes)
        # A condition can be tried on two shapes, and gets one caution.
        edges = (self._edge_caution(environment, found, run) for run in found.edges)
        yield from {caution.when: caution for caution in edges}.values()
        yield from drift_cautions(found, self.measurer.rules)

    def _edge_caution(self, environment: Environment, found: Judgement, run: Run) -> Caution:
        assert self.measurer.baseline
        sample, size = self.measurer.baseline.samples[run.sample], None
        if worst := None if run.outcome.failed else found.fault_on(run):
            summary = difference_text(worst, sample.shapes, is_edge=True)
            if sample.kind == "refused":
                summary = (
                    f"the baseline refuses such inputs. This runtime takes them, and {summary}"
                )
            size = difference_of(worst).size if worst.kind == "values" else None
        else:
            summary = self._run_failure(environment, found, run).summary
        return Caution(
            kind="edge_input",
            when=sample.edge or f"the inputs are as small as {sample.shapes}",
            summary=statement(summary),
            size=size,
            sample=run.sample,
            status=run.outcome.status,
        )

    def _shapes(self, found: Judgement, run: Run | None) -> str:
        """Return a sample's shapes if they can be the cause: if a sample of other shapes passes."""
        if not (run and (baseline := self.measurer.baseline)):
            return ""
        passing = (r for r in found.ordinary.values() if r.outcome.ok and not found.fault_on(r))
        shapes = baseline.samples[run.sample].shapes
        return shapes if any(baseline.samples[r.sample].shapes != shapes for r in passing) else ""

    @cached_property
    def _header(self) -> Header:
        return header_of(self.model.proto)

    def _symptom(self, environment: Environment, found: Judgement) -> Finding:
        baseline, sample, table = self.measurer.baseline, found.sample, found.table
        if found.reason == "obstructed":
            outcomes = (table.load, *(run.outcome for run in table.runs))
            fault = next(filter(is_host_fault, outcomes))
            return read_failure(fault, "running", self._header, environment.build)
        if found.reason == "idle_provider" and table.placement:
            return self._idle_provider(table.placement, environment.deployment.provider)
        if sample is None or baseline is None:
            finding = read_failure(table.load, "loading", self._header, environment.build)
        elif found.reason == "run_failed":
            finding = self._run_failure(environment, found, sample)
        else:
            cause: Cause = "unstable" if found.reason == "unstable" else "output_differs"
            finding = Finding(cause=cause, summary=self.reason(found))
        suspects = self.model.op_types - {"Constant", "Identity"}
        is_alone = len(suspects) == 1 and finding.cause in (*_SYMPTOMS, "unstable")
        return replace(finding, op=min(suspects)) if is_alone and not finding.op else finding

    def _run_failure(self, environment: Environment, found: Judgement, run: Run) -> Finding:
        finding = read_failure(run.outcome, "running", self._header, environment.build)
        baseline = self.measurer.baseline
        if baseline and BUFFER_MISMATCH in run.outcome.message:
            shapes = baseline.samples[run.sample].values.shapes()
            for name, sizes in axes_with_two_sizes(self.model.proto, shapes).items():
                summary = (
                    f"the axis name '{name}' stands for two sizes ({listing(map(str, sizes))}), "
                    "so the runtime reuses a buffer that does not fit"
                )
                finding = replace(finding, summary=summary, op=None)
        return replace(finding, summary=finding.summary + on_shapes(self._shapes(found, run)))

    def _idle_provider(self, placement: Placement, provider: str) -> Finding:
        own = [op for op in placement.fell_back if op in self.model.op_types]
        return Finding(
            cause="provider",
            op=own[0] if len(placement.fell_back) == 1 and own else None,
            summary=f"{provider} took none of {count(placement.total, 'node')}; all ran on the CPU",
            workaround="Run it on the CPU, or export with operators that the provider has.",
        )


def _with_cure(symptom: Finding, cure: Cure, environment: Environment) -> list[Finding]:
    deployment = environment.deployment
    if not cure.settings and cure.cause is None:
        return [replace(symptom, summary=f"{symptom.summary}; {cure.words}")]
    on_the_cpu = (
        "run it on the CPU, with the provider 'wasm'"
        if deployment.package.is_in_browser
        else f"use {CPU}"
    )
    advice = session_advice(cure.settings, deployment.package) if cure.settings else on_the_cpu
    cured = replace(
        symptom,
        workaround=f"To keep this release, {advice}. That was tested, and works.",
        session=cure.settings,
    )
    if cure.cause is None:
        # Where one thread or no reuse of memory gives the right answers, it is unstable.
        cause = "unstable" if symptom.cause == "output_differs" else symptom.cause
        return [replace(cured, cause=cause, summary=f"{symptom.summary}; {cure.words}")]
    name = "this WebGPU build" if deployment.package.is_in_browser else deployment.provider
    culprit = name if cure.cause == "provider" else "onnxruntime's graph optimisation"
    if symptom.cause in (*_SYMPTOMS, "unstable"):
        summary = f"the cause is {culprit}: {cure.words}"
        return [symptom, replace(cured, cause=cure.cause, op=None, summary=summary)]
    # The refusal is about a graph that the culprit made, so its own cause would mislead.
    summary = f"the cause is {culprit} ({symptom.summary}): {cure.words}"
    return [replace(cured, cause=cure.cause, summary=summary)]
