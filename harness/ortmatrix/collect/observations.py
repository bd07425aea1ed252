"""Each deployment's row: does the file as shipped load, run and agree?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ortmatrix.collect.compare.agreement import agree
from ortmatrix.collect.measure.measurer import Measurer, Observation
from ortmatrix.errors import ProviderUnavailableError, UnavailableError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.rules import Rules
from ortmatrix.evidence.table import Table
from ortmatrix.judge.verdict import Judgement, judge
from ortmatrix.model.model import Model
from ortmatrix.reports.matrix.row import Finding, Gap, RuntimeResult
from ortmatrix.reports.sentences.findings import Diagnoser
from ortmatrix.reports.sentences.reasons import differences_in, gaps_in, not_compared_in
from ortmatrix.runtimes.environments import EnvironmentOrError
from ortmatrix.runtimes.probing.model_file import as_shipped
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.process import WrongCpuError
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.runtimes.probing.values import Values
from ortmatrix.workspace.files import digest_of
from ortmatrix.workspace.machine import usable_cores


@dataclass(frozen=True)
class Row:
    """A row of the matrix, with what later steps need to go on from it."""

    result: RuntimeResult
    # None for a runtime that never answered.
    seen: Observation | None = None
    # For the ordinary samples, if all of them ran.
    outputs: Sequence[Values] = ()

    @property
    def environment(self) -> Environment | None:
        return self.seen.subject.environment if self.seen else None

    def changed(self, **fields: Any) -> "Row":
        return replace(self, result=replace(self.result, **fields))


@dataclass(frozen=True)
class RowMaker:
    model: Model
    measurer: Measurer
    prober: Prober
    # Repeat the samples more often, as before a file is written on the strength of them.
    thorough: bool = False
    # Why there are no inputs.
    not_run: str = ""

    def measured(self, deployment: Deployment, environment: EnvironmentOrError) -> Row:
        """Run the samples, and show the verdict at once."""
        try:
            if isinstance(environment, UnavailableError):
                raise environment
            trial = self.measurer.trial(as_shipped(self.model), environment, thorough=self.thorough)
            seen = self.measurer.measure(environment, trial, self.prober, self.model.proto)
            row = self._row(result_for(environment), seen)
        except UnavailableError as error:
            row = Row(without_a_probe(deployment, error, self.measurer.rules))
        result = row.result
        said = result.verdict + (" (cached)" if result.cached else "")
        self.prober.workspace.progress.item(result.id, said)
        return row

    def among_peers(self, rows: Sequence[Row]) -> list[Row]:
        """Judge again each row that could drift, or takes a sample that the baseline refuses."""
        nearest: dict[str, float] = {}
        for seen in (row.seen for row in rows if row.seen and row.result.works):
            for name, output in seen.found.outputs.items():
                if output.distance is not None and output.lack is None:
                    nearest[name] = min(output.distance, nearest.get(name, output.distance))
        others = [row.seen.subject for row in rows if row.seen and not row.seen.table.is_random]

        def needs_peers(seen: Observation) -> bool:
            tables = filter(None, (seen.table, seen.table.inner))
            return bool(seen.subject.despite_refusal) or any("jitter" in t.cells for t in tables)

        return [
            self._row(row.result, self.measurer.beside(row.seen, nearest, others))
            if row.seen and needs_peers(row.seen)
            else row
            for row in rows
        ]

    def diagnosed(self, row: Row) -> Row:
        """Add the cautions, and for a failure its cause and the options that cure it."""
        if row.seen is None:
            return row
        environment, found = row.seen.subject.environment, row.seen.found
        row = row.changed(cautions=tuple(self._diagnoser.cautions(environment, found)))
        if found.works:
            return row
        try:
            reason, findings = self._diagnoser.diagnose(environment, found)
        except UnavailableError as error:
            return Row(without_a_probe(environment.deployment, error, self.measurer.rules))
        return row.changed(reason=reason, findings=findings)

    def result_on(self, environment: Environment) -> RuntimeResult:
        return self.diagnosed(self.measured(environment.deployment, environment)).result

    def grouped(self, rows: Sequence[Row]) -> list[Row]:
        """Number the outputs that are not the baseline's, by which of them agree."""
        baseline, rules = self.measurer.baseline, self.measurer.rules
        # Two runtimes can both pass --expect or a limit, and yet differ from each other.
        is_loose = baseline is not None and bool(baseline.expected or rules.limits)
        passing = [row.outputs for row in rows if row.result.output_group == 0]
        own = list(filter(None, baseline.outputs)) if baseline else []
        first = own if any(agree(own, one, rules) for one in passing if is_loose and own) else None
        standard = first or next(reversed(passing), ())
        leaders: list[Sequence[Values]] = []
        grouped = []
        for row in rows:
            is_apart = row.result.output_group is None or (
                is_loose and not agree(standard, row.outputs, rules)
            )
            if row.outputs and is_apart:
                alike = (other for other in leaders if agree(other, row.outputs, rules))
                if (leader := next(alike, None)) is None:
                    leaders.append(leader := row.outputs)
                row = row.changed(output_group=leaders.index(leader) + 1)
            grouped.append(row)
        return grouped

    @cached_property
    def _diagnoser(self) -> Diagnoser:
        return Diagnoser(self.model, self.measurer, self.prober)

    def _row(self, start: RuntimeResult, seen: Observation) -> Row:
        found = seen.found
        ordinary = (seen.subject.outputs.get(number) for number in found.ordinary)
        outputs = list(filter(None, ordinary)) if found.run.ok else []
        is_apart = found.verdict == "differs" or found.reason in ("noise", "no_baseline")
        result = replace(
            with_judgement(start, seen.table, found),
            reason=self.not_run if found.reason == "not_run" else self._diagnoser.reason(found),
            output_group=0 if outputs and not is_apart else None,
            outputs_sha256=digest_of([values.sha256 for values in outputs]) if outputs else None,
            warnings=seen.answer.warnings,
            gaps=tuple(self._gaps(seen)),
            cached=seen.answer.cached,
        )
        return Row(result, seen, outputs)

    def _gaps(self, seen: Observation) -> Iterator[Gap]:
        if not (seen.table.load.ok and (baseline := self.measurer.baseline)):
            return
        yield from gaps_in(seen.found)
        yield from baseline.gaps
        has_threads = seen.subject.environment.session.as_dict().get("threads") != 1
        if seen.found.run.ok and not seen.subject.trial.repeats:
            what = (
                "The model is random, so a fault that shows only on a second run would be missed. "
                "To test that, scan an export without its random operators."
            )
            yield Gap(kind="not_repeated", what=what)
        elif seen.found.run.ok and has_threads and usable_cores() == 1:
            what = "With one core, a race between threads cannot show. Scan on two or more."
            yield Gap(kind="not_repeated", what=what)


def with_judgement(result: RuntimeResult, table: Table, found: Judgement) -> RuntimeResult:
    failures = (run.outcome.status for run in found.ordinary.values() if run.outcome.failed)
    return replace(
        result,
        verdict=found.verdict,
        evidence=found.level,
        reason_kind=found.reason,
        load=table.load,
        run=found.run,
        run_failures=tuple(dict.fromkeys(failures)),
        differences=differences_in(found),
        not_compared=not_compared_in(found),
        placement=table.placement,
        metrics=found.metrics,
        facts=table.without_examples(),
    )


def result_for(environment: Environment) -> RuntimeResult:
    """Begin the row of a runtime that answers."""
    deployment, build = environment.deployment, environment.build
    return replace(
        _bare_result(deployment),
        package=build.package,
        version=deployment.version or build.version,
        python=build.python,
        numpy=build.numpy,
        node=build.node,
        browser=build.browser,
        adapter=build.adapter,
        max_opset=build.max_opset,
    )


def without_a_probe(deployment: Deployment, error: UnavailableError, rules: Rules) -> RuntimeResult:
    """Make the row of a runtime that never answered: this machine's fault, or it died starting."""
    table = Table(is_obstructed=True)
    finding = Finding(cause="host", summary=error.problem, workaround=error.remedy)
    if isinstance(error, ProviderUnavailableError):
        finding = replace(finding, cause="provider")
    if isinstance(error, WrongCpuError):
        table = Table(load=error.outcome)
        finding = Finding(cause="crash", summary=error.problem)
    result = with_judgement(_bare_result(deployment), table, judge(table, rules))
    return replace(result, reason=error.problem.rstrip("."), findings=(finding,))


def _bare_result(deployment: Deployment) -> RuntimeResult:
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
