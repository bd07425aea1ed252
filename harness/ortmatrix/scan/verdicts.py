"""Each runtime's row: does the file as shipped load, run and agree?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ortmatrix.diagnosis import findings
from ortmatrix.diagnosis.messages import Header
from ortmatrix.errors import ProviderUnavailableError, UnavailableError
from ortmatrix.model.model import Model
from ortmatrix.outputs.comparison import agree
from ortmatrix.outputs.judge import Judge, Judgement
from ortmatrix.probing.bundle import Bundle
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.protocol import Answer, Environment
from ortmatrix.probing.subject import as_shipped
from ortmatrix.results.matrix import CPU, Finding, RuntimeResult
from ortmatrix.runtimes.packages import Runtime
from ortmatrix.wording import listing, sentence

Prepared = Environment | UnavailableError


@dataclass(frozen=True)
class Measured:
    row: RuntimeResult
    environment: Environment | None = None
    outputs: Bundle | None = None


@dataclass(frozen=True)
class Examiner:
    model: Model
    judge: Judge
    prober: Prober

    def examine_all(
        self, runtimes: Sequence[Runtime], prepared: Sequence[Prepared], title: str
    ) -> list[Measured]:
        workspace = self.prober.workspace

        def announced(pair: tuple[Runtime, Prepared]) -> Measured:
            measured = self.examine(*pair)
            row = measured.row
            workspace.progress.item(row.id, row.verdict + (" (cached)" if row.cached else ""))
            return measured

        pairs = list(zip(runtimes, prepared, strict=True))
        return self._grouped(workspace.stage(title, announced, pairs, self.prober.jobs))

    def examine(self, runtime: Runtime, environment: Prepared) -> Measured:
        if isinstance(environment, UnavailableError):
            return Measured(_unavailable(runtime, environment))
        try:
            return self._examine(runtime, environment)
        except UnavailableError as error:
            return Measured(_unavailable(runtime, error))

    def _examine(self, runtime: Runtime, environment: Environment) -> Measured:
        subject = as_shipped(self.model)
        answer = self.prober.ask_one(environment, self.judge.trial(subject))
        judgement, build = self.judge.judge(answer), environment.build
        if judgement.is_random:  # If it agrees unoptimised, chance is not what differs.
            plain = self.prober.ask_one(environment, self.judge.trial(subject, "off"))
            judgement = self.judge.judge(answer, shares_seed=self.judge.judge(plain).agrees)
        outputs = answer.outputs if answer.run.ok else None
        row = RuntimeResult(
            id=runtime.id,
            package=build.package,
            version=runtime.version or build.version,
            verdict=judgement.verdict,
            reason=judgement.reason,
            load=answer.load,
            run=answer.run,
            output_group=0 if judgement.agrees else None,
            differences=judgement.differences,
            not_compared=judgement.not_compared,
            outputs_sha256=None if outputs is None else outputs.sha256,
            provider=environment.provider,
            placement=findings.placement_of(answer, environment.provider),
            python=build.python,
            numpy=build.numpy,
            node=build.node,
            cached=answer.cached,
        )
        if row.fails:
            row = _with_findings(row, self._findings(answer, judgement, environment))
        elif row.placement and row.placement.total and not row.placement.taken:
            idle = findings.idle_provider_finding(row.placement, row.provider)
            idle = idle if idle.op in self.model.op_types else replace(idle, op=None)
            row = _with_findings(replace(row, verdict="run_failed", reason=""), [idle])
        elif placed := row.placement:
            rest = f"; on the CPU: {listing(placed.fell_back)}" if placed.fell_back else ""
            took = f"took {placed.taken} of {placed.total} nodes{rest}"
            row = replace(row, reason="; ".join(filter(None, (row.reason, took))))
        elif row.provider != CPU and row.verdict == "ok":
            reason = f"it does not tell whether {row.provider} took any node"
            row = replace(row, verdict="unverified", reason=reason)
        return Measured(row, environment, outputs)

    @cached_property
    def _header(self) -> Header:
        return findings.header_of(self.model.proto)

    def _findings(
        self, answer: Answer, judgement: Judgement, environment: Environment
    ) -> list[Finding]:
        if judgement.verdict == "differs":
            first = findings.difference_finding(judgement, self.judge)
        else:
            first = findings.symptom(answer, self._header, environment)
        if first.op is None and first.cause in ("crash", "run_error", "output_differs"):
            suspects = self.model.op_types - {"Constant", "Identity"}
            first = replace(first, op=next(iter(suspects)) if len(suspects) == 1 else None)
        subject = as_shipped(self.model)
        level = findings.curing_level(first, subject, environment, self.judge, self.prober)
        if level:
            return findings.with_optimizer(first, level, environment)
        arguments = (subject, environment, self.judge, self.prober)
        return findings.provider_findings(first, *arguments) or [first]

    def _grouped(self, measured: list[Measured]) -> list[Measured]:
        """Number the outputs that are not the baseline's, by which of them agree."""
        leaders: list[Bundle] = []
        grouped = []
        for item in measured:
            if item.outputs is not None and item.row.output_group is None:
                alike = (o for o in leaders if agree(o, item.outputs, self.judge.tolerance))
                if (leader := next(alike, None)) is None:
                    leaders.append(leader := item.outputs)
                item = replace(item, row=replace(item.row, output_group=leaders.index(leader) + 1))
            grouped.append(item)
        return grouped


def _with_findings(row: RuntimeResult, found: Sequence[Finding]) -> RuntimeResult:
    reason = row.reason or found[0].summary
    if len(found) > 1:
        reason += "; " + found[1].summary.rpartition("; ")[2]
    return replace(row, reason=reason, findings=tuple(map(as_sentence, found)))


def as_sentence(finding: Finding) -> Finding:
    text = finding.summary
    return replace(finding, summary=sentence(text[:1].upper() + text[1:]))


def _unavailable(runtime: Runtime, error: UnavailableError) -> RuntimeResult:
    provider = error.provider if isinstance(error, ProviderUnavailableError) else None
    finding = Finding(
        cause="provider" if provider else "host", summary=error.problem, workaround=error.remedy
    )
    return RuntimeResult(
        id=runtime.id,
        package=runtime.package.name,
        version=runtime.version or "unknown",
        provider=provider or runtime.package.provider,
        verdict="unavailable",
        reason=error.problem.rstrip("."),
        findings=(finding,),
    )
