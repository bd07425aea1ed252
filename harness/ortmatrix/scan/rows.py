"""Each deployment's row: does the file as shipped load, run and agree?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ortmatrix.baseline.saturation import EXACT_PRODUCTS
from ortmatrix.compare.comparison import agree
from ortmatrix.diagnosis.findings import Diagnoser
from ortmatrix.diagnosis.session_code import session_advice
from ortmatrix.errors import ProviderUnavailableError, UnavailableError
from ortmatrix.files import digest_of
from ortmatrix.measurer import Observer
from ortmatrix.model.model import Model
from ortmatrix.policy.assess import Assessment, Policy, assess, condensed
from ortmatrix.policy.reasons import reason_text
from ortmatrix.probing.model_file import as_shipped
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.process import WrongCpuError
from ortmatrix.probing.protocol import Environment
from ortmatrix.probing.values import Values
from ortmatrix.results.deployment import Deployment
from ortmatrix.results.evidence import Evidence
from ortmatrix.results.matrix import Caution, Finding, RuntimeResult
from ortmatrix.runtimes.environments import Prepared


@dataclass(frozen=True)
class Measured:
    row: RuntimeResult
    environment: Environment | None = None
    assessment: Assessment | None = None
    # For the ordinary samples, if all of them ran.
    outputs: Sequence[Values] = ()


@dataclass(frozen=True)
class RowMaker:
    model: Model
    observer: Observer
    prober: Prober
    # Repeat the samples for longer, as before a file is written on the strength of them.
    thorough: bool = False

    def measure(
        self,
        deployment: Deployment,
        environment: Prepared,
        meanwhile: Callable[[Measured], Measured] = lambda measured: measured,
    ) -> Measured:
        """The verdict is shown at once. `meanwhile` then gets the probe, before the diagnosis."""
        measured = self._verdict(deployment, environment)
        row, progress = measured.row, self.prober.workspace.progress
        progress.item(row.id, row.verdict + (" (cached)" if row.cached else ""))
        try:
            return self._diagnosed(meanwhile(measured))
        except UnavailableError as error:
            return Measured(_without_a_probe(deployment, error))

    def grouped(self, measured: Sequence[Measured]) -> list[Measured]:
        """Number the outputs that are not the baseline's, by which of them agree."""
        leaders: list[Sequence[Values]] = []
        grouped = []
        for item in measured:
            if item.outputs and item.row.output_group is None:
                alike = (other for other in leaders if self._agree(other, item.outputs))
                if (leader := next(alike, None)) is None:
                    leaders.append(leader := item.outputs)
                item = replace(item, row=replace(item.row, output_group=leaders.index(leader) + 1))
            grouped.append(item)
        return grouped

    def _agree(self, one: Sequence[Values], other: Sequence[Values]) -> bool:
        return all(agree(a, b, self.observer.tolerance) for a, b in zip(one, other, strict=False))

    @cached_property
    def _diagnoser(self) -> Diagnoser:
        return Diagnoser(self.model, self.observer, self.prober)

    def _verdict(self, deployment: Deployment, environment: Prepared) -> Measured:
        try:
            if isinstance(environment, UnavailableError):
                raise environment
            trial = self.observer.trial(as_shipped(self.model), environment, thorough=self.thorough)
            answer = self.prober.ask(environment, trial)
            evidence = self.observer.observe(environment, trial, answer)
        except UnavailableError as error:
            return Measured(_without_a_probe(deployment, error))
        found, build = assess(evidence, self.observer.policy), environment.build
        ordinary = (answer.runs[result.sample].outputs for result in evidence.ordinary)
        outputs = list(filter(None, ordinary)) if evidence.run.ok else []
        is_apart = found.verdict == "differs" or found.reason in ("noise", "no_baseline")
        row = replace(
            _bare_row(deployment),
            package=build.package,
            version=deployment.version or build.version,
            verdict=found.verdict,
            evidence=found.level,
            reason=reason_text(found, evidence),
            load=evidence.load,
            run=evidence.run,
            output_group=0 if outputs and not is_apart else None,
            outputs_sha256=digest_of([values.sha256 for values in outputs]) if outputs else None,
            differences=found.differences,
            not_compared=evidence.not_compared,
            placement=evidence.placement,
            python=build.python,
            numpy=build.numpy,
            node=build.node,
            max_opset=build.max_opset,
            cached=answer.cached,
            observed=condensed(evidence, self.observer.policy),
        )
        return Measured(row, environment, found, outputs)

    def _diagnosed(self, measured: Measured) -> Measured:
        row, environment, found = measured.row, measured.environment, measured.assessment
        if environment is None or found is None or row.observed is None:
            return measured
        cautions = [self._diagnoser.edge_caution(environment, edge) for edge in found.edges]
        row = replace(row, cautions=(*self._saturation_caution(measured), *cautions))
        if row.works or row.observed is None:
            return replace(measured, row=row)
        diagnosis = self._diagnoser.diagnose(environment, row.observed, found)
        return replace(
            measured, row=replace(row, reason=diagnosis.reason, findings=diagnosis.findings)
        )

    def _saturation_caution(self, measured: Measured) -> list[Caution]:
        saturation = self.observer.saturation if measured.outputs else None
        if saturation is None or saturation.sample.number >= len(measured.outputs):
            return []
        if measured.row.emulated or not saturation.shows_in(
            measured.outputs[saturation.sample.number]
        ):
            return []
        advice = session_advice(EXACT_PRODUCTS, measured.row.deployment.package)
        summary = (
            f"Products of uint8 and int8 saturate here, which moves the outputs by "
            f"{saturation.size:.2g} (relative L2), on {saturation.sample.shapes}. Other CPUs give "
            "the exact answer, and so does a copy from `ortmatrix fix`. Or try the option that "
            f"cures the baseline: {advice}."
        )
        return [Caution(kind="cpu", when="the CPU has AVX2 without VNNI", summary=summary)]


def _bare_row(deployment: Deployment) -> RuntimeResult:
    return RuntimeResult(
        id=deployment.id,
        package=deployment.package.name,
        version=deployment.version or "unknown",
        provider=deployment.provider,
        cpu=deployment.cpu,
        emulated=deployment.cpu is not None,
        session=deployment.session.as_dict(),
        verdict="unavailable",
    )


def _without_a_probe(deployment: Deployment, error: UnavailableError) -> RuntimeResult:
    """No probe answered: through this machine's fault, or because the release dies as it starts."""
    evidence = Evidence(is_obstructed=True)
    finding = Finding(cause="host", summary=error.problem, workaround=error.remedy)
    if isinstance(error, ProviderUnavailableError):
        finding = replace(finding, cause="provider")
    if isinstance(error, WrongCpuError):
        evidence, finding = (
            Evidence(load=error.outcome),
            Finding(cause="crash", summary=error.problem),
        )
    return replace(
        _bare_row(deployment),
        verdict=assess(evidence, Policy(0)).verdict,
        load=evidence.load,
        reason=error.problem.rstrip("."),
        findings=(finding,),
        observed=evidence,
    )
