"""The verdict on one model in one runtime. A pass needs evidence for every output."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ortmatrix.evidence.rules import Figures, Rules
from ortmatrix.evidence.table import SKIPPED, Outcome, Reference, Run, Table
from ortmatrix.judge.column import columns_of
from ortmatrix.judge.differences import Difference, worst_by_output
from ortmatrix.judge.excuses import NOISE
from ortmatrix.judge.kinds import EvidenceLevel, NoEvidence, Reason, Verdict, verdict_for
from ortmatrix.judge.outputs import OutputJudgement, judge_output
from ortmatrix.judge.runs import is_blamed, with_runs_counted
from ortmatrix.judge.thresholds import NOTICEABLE


@dataclass(frozen=True)
class CellRequest:
    """A further measurement that could change the judgement."""

    reference: Reference
    # Those with a difference that is beyond what is allowed, and that nothing has explained yet.
    samples: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class ModelJudgement:
    reason: Reason
    level: EvidenceLevel
    # With its runs as they count.
    table: Table
    deciding_run: Run | None = None
    # By name, with the tensors behind them.
    outputs: Mapping[str, OutputJudgement] = field(default_factory=dict)
    # The outputs that have no evidence, and why.
    not_compared: Mapping[str, NoEvidence] = field(default_factory=dict)
    # While there is one, the rest is what holds if that cannot be measured.
    request: CellRequest | None = None

    @property
    def verdict(self) -> Verdict:
        return verdict_for(self.reason)

    @property
    def works(self) -> bool:
        return self.verdict in ("ok", "unverified")

    @cached_property
    def ordinary(self) -> dict[int, Run]:
        return {run.sample: run for run in self.table.runs if not run.is_edge}

    @property
    def run(self) -> Outcome:
        """The outcome of the first ordinary sample to fail, else of the first."""
        outcomes = (run.outcome for run in self.ordinary.values())
        return min(outcomes, key=lambda outcome: not outcome.failed, default=SKIPPED)

    def differences_on(self, samples: Iterable[int]) -> list[Difference]:
        wanted = set(samples)
        return [
            r for one in self.outputs.values() for r in one.differences if r.cell.sample in wanted
        ]

    @cached_property
    def differences(self) -> tuple[Difference, ...]:
        """Each output's worst on an ordinary sample, within the tolerance or not."""
        return worst_by_output(self.differences_on(self.ordinary))

    @property
    def wrong_outputs(self) -> tuple[Difference, ...]:
        """Those of `differences` that are faults."""
        return tuple(one for one in self.differences if one.is_fault)

    def fault_on(self, run: Run) -> Difference | None:
        return next(
            (r for r in worst_by_output(self.differences_on([run.sample])) if r.is_fault), None
        )

    @cached_property
    def edges(self) -> tuple[Run, ...]:
        """The edge samples that go wrong. Where ordinary ones do, these say nothing more."""
        edges = (run for run in self.table.runs if run.is_edge and self.works)
        return tuple(run for run in edges if is_blamed(run) or self.fault_on(run))

    @property
    def metrics(self) -> Figures:
        return {name: one.metrics for name, one in self.outputs.items() if one.metrics}

    @property
    def drifts(self) -> dict[str, float]:
        return {name: one.drift for name, one in self.outputs.items() if one.drift and self.works}

    @property
    def nan_run(self) -> Run | None:
        """The first run that made NaN of finite inputs."""
        return next((run for run in self.table.runs if run.with_nan), None) if self.works else None

    @property
    def saturates(self) -> bool:
        return self.table.saturation > NOTICEABLE

    def is_free_of(self, fault: "ModelJudgement") -> bool:
        """Whether this run, under other options, shows that a fault is gone."""
        if fault.verdict == "differs":
            reasons = {self.not_compared.get(one.cell.output) for one in fault.wrong_outputs}
            is_compared = reasons.isdisjoint(("absent", "unfetched", "no_baseline"))
            return self.reason in ("agrees", "itself", "not_compared") and is_compared
        if fault.verdict == "load_failed" and self.table.inputs != "sound":
            return self.works  # No runtime has run these inputs, so a load is all that can show.
        return self.works and self.reason not in ("inputs_refused", "cannot_feed")


def judge_table(table: Table, rules: Rules) -> ModelJudgement:
    """Decide the verdict. Each step up, from loading to agreeing, needs evidence of its own."""
    if table.is_obstructed or not table.load.ok:
        reason: Reason = "obstructed" if table.is_obstructed else "refused"
        return ModelJudgement(reason=reason, level="none", table=table)
    table = with_runs_counted(table)
    outputs = {column.name: judge_output(column) for column in columns_of(table, rules)}
    judgement = ModelJudgement(
        reason="agrees",
        level="agrees",
        table=table,
        outputs=outputs,
        not_compared={name: one.no_evidence for name, one in outputs.items() if one.no_evidence},
        request=_next_request(outputs.values()),
    )
    if table.inner:
        judgement = _with_inner(judgement, judge_table(table.inner, rules.without_limits()))
    if step := _on_running(judgement):
        return replace(
            judgement, level="loads", reason=step[0], deciding_run=step[1], not_compared={}
        )
    if step := _on_outputs(judgement):
        return replace(judgement, level="runs", reason=step[0], deciding_run=step[1])
    return judgement


def _next_request(outputs: Iterable[OutputJudgement]) -> CellRequest | None:
    """Request the first reference that is needed, for every sample that may come to need it."""
    needs = [need for output in outputs for need in output.needs]
    if not needs:
        return None
    samples = {sample for _, sample in needs if sample is not None}
    return CellRequest(needs[0][0], tuple(sorted(samples)))


def _with_inner(judgement: ModelJudgement, inner: ModelJudgement) -> ModelJudgement:
    """Add the tensors before an empty or constant output, such as the scores before NMS."""
    reasons = dict(judgement.not_compared)
    for name, tensors in judgement.table.behind.items():
        own = {inner.outputs[one].no_evidence for one in tensors if one in inner.outputs}
        if "non_finite" in own:
            reasons[name] = "non_finite"
        elif None in own and reasons.get(name) == "empty":
            del reasons[name]
    tensors_judged = {
        name: replace(one, differences=tuple(replace(r, is_inner=True) for r in one.differences))
        for name, one in inner.outputs.items()
    }
    cut = max(judgement.table.cut_ordinary, inner.table.cut_ordinary)
    return replace(
        judgement,
        table=replace(judgement.table, cut_ordinary=cut),
        outputs={**tensors_judged, **judgement.outputs},
        not_compared=reasons,
    )


def _on_running(judgement: ModelJudgement) -> tuple[Reason, Run | None] | None:
    """Return why it did not run. None if the ordinary samples ran, on the provider asked for."""
    table, runs = judgement.table, list(judgement.ordinary.values())
    if table.placement and table.placement.total and not table.placement.taken:
        return "idle_provider", None
    if not runs:
        return "out_of_time" if table.cut_ordinary else "not_run", None
    failed = [run for run in runs if run.outcome.failed]
    blamed = [run for run in failed if is_blamed(run, table.inputs == "sound")]
    if blamed and table.inputs != "refused":
        return "run_failed", blamed[0]
    if failed and table.inputs != "sound":
        return "inputs_refused", failed[0]
    unfed = next((run for run in runs if run.outcome.status == "skipped"), None)
    return ("cannot_feed", unfed) if unfed else None


def _on_outputs(judgement: ModelJudgement) -> tuple[Reason, Run | None] | None:
    """Return the worst fault or doubt about the outputs. None if all of them agree."""
    table, differences = judgement.table, judgement.differences_on(judgement.ordinary)
    chosen: dict[Reason, list[Difference]] = {
        "unstable": [one for one in differences if one.is_fault and one.against == "repeat"],
        "differs": [one for one in differences if one.is_fault],
        "noise": [one for one in differences if one.excuse in NOISE],
    }
    reasons = set(judgement.not_compared.values())
    holds: dict[Reason, object] = {
        "unstable": chosen["unstable"],
        "differs": chosen["differs"],
        "out_of_time": table.cut_ordinary,
        "disputed": table.is_disputed,
        "no_baseline": table.baseline == "none" and reasons == {"no_baseline"},
        "noise": chosen["noise"],
        "baseline_crashed": not all(run.has_baseline for run in judgement.ordinary.values()),
        "itself": reasons == {"itself"},
        "not_compared": reasons or not table.outputs,
        "placement_unknown": table.has_provider and table.placement is None,
    }
    if (reason := next((reason for reason, does in holds.items() if does), None)) is None:
        return None
    worst = worst_by_output(chosen.get(reason, ()))
    return reason, judgement.ordinary[worst[0].cell.sample] if worst else None
