"""The verdict on one runtime. A pass is what is left when every output has evidence for it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ortmatrix.evidence.rules import Figures, Rules
from ortmatrix.evidence.table import SKIPPED, Outcome, Reference, Run, Table
from ortmatrix.judge.column import Lookups, columns_of
from ortmatrix.judge.differences import Reading, worst_by_output
from ortmatrix.judge.excuses import NOISE
from ortmatrix.judge.outputs import Lack, OutputJudgement, judge_output
from ortmatrix.judge.runs import is_blamed, with_runs_sorted
from ortmatrix.judge.thresholds import NOTICEABLE
from ortmatrix.reports.matrix.row import EvidenceLevel, Reason, Verdict

_VERDICTS: dict[Reason, Verdict] = {
    "obstructed": "unavailable",
    "refused": "load_failed",
    "run_failed": "run_failed",
    "idle_provider": "run_failed",
    "unstable": "differs",
    "differs": "differs",
    "agrees": "ok",
    "exit_code": "run_failed",
    "program_hangs": "run_failed",
    "other_path": "differs",
}


def verdict_for(reason: Reason) -> Verdict:
    return _VERDICTS.get(reason, "unverified")


@dataclass(frozen=True)
class Ask:
    """A further measurement that could change the judgement."""

    reference: Reference
    # Those with a difference that is beyond what is allowed, and that nothing has explained yet.
    samples: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Judgement:
    reason: Reason
    level: EvidenceLevel
    # With its runs as they count.
    table: Table
    # The run that decided.
    sample: Run | None = None
    # By name, with the tensors behind them.
    outputs: Mapping[str, OutputJudgement] = field(default_factory=dict)
    # The outputs that have no evidence, and why.
    not_compared: Mapping[str, Lack] = field(default_factory=dict)
    # Until it is None, the rest is what holds if that cannot be measured.
    ask: Ask | None = None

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

    def readings_on(self, samples: Iterable[int]) -> list[Reading]:
        wanted = set(samples)
        return [r for one in self.outputs.values() for r in one.readings if r.cell.sample in wanted]

    @cached_property
    def differences(self) -> tuple[Reading, ...]:
        """Each output's worst on an ordinary sample, within the tolerance or not."""
        return worst_by_output(self.readings_on(self.ordinary))

    @property
    def faults(self) -> tuple[Reading, ...]:
        return tuple(one for one in self.differences if one.is_fault)

    def fault_on(self, run: Run) -> Reading | None:
        return next(
            (r for r in worst_by_output(self.readings_on([run.sample])) if r.is_fault), None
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

    def is_free_of(self, fault: "Judgement") -> bool:
        """Whether this run, under other options, shows that a fault is gone."""
        if fault.verdict == "differs":
            lacks = {self.not_compared.get(one.cell.output) for one in fault.faults}
            is_compared = lacks.isdisjoint(("absent", "unfetched", "no_baseline"))
            return self.reason in ("agrees", "itself", "not_compared") and is_compared
        if fault.verdict == "load_failed" and self.table.inputs != "sound":
            return self.works  # No runtime has run these inputs, so a load is all that can show.
        return self.works and self.reason not in ("inputs_refused", "cannot_feed")


def judge(table: Table, rules: Rules) -> Judgement:
    """Decide the verdict. Each step up, from loading to agreeing, needs evidence of its own."""
    if table.is_obstructed or not table.load.ok:
        reason: Reason = "obstructed" if table.is_obstructed else "refused"
        return Judgement(reason=reason, level="none", table=table)
    table, wanted = with_runs_sorted(table), Lookups()
    columns = columns_of(table, rules, table.runs, wanted)
    outputs = {column.name: judge_output(column, table) for column in columns}
    beyond = {r.cell.sample for one in outputs.values() for r in one.readings if r.is_beyond}
    unsettled = beyond & {sample for _, sample in wanted}
    found = Judgement(
        reason="agrees",
        level="agrees",
        table=table,
        outputs=outputs,
        not_compared={name: one.lack for name, one in outputs.items() if one.lack},
        ask=Ask(wanted[0][0], tuple(sorted(unsettled))) if wanted else None,
    )
    if table.inner:
        found = _with_inner(found, judge(table.inner, rules.without_limits()))
    if step := _on_running(found):
        return replace(found, level="loads", reason=step[0], sample=step[1], not_compared={})
    if step := _on_outputs(found):
        return replace(found, level="runs", reason=step[0], sample=step[1])
    return found


def _with_inner(found: Judgement, inner: Judgement) -> Judgement:
    """Let the tensors behind an output speak for it, where it is empty or constant."""
    lacks = dict(found.not_compared)
    for name, tensors in found.table.behind.items():
        own = {inner.outputs[one].lack for one in tensors if one in inner.outputs}
        if "non_finite" in own:
            lacks[name] = "non_finite"
        elif None in own and lacks.get(name) == "empty":
            del lacks[name]
    tensors_judged = {
        name: replace(one, readings=tuple(replace(r, is_inner=True) for r in one.readings))
        for name, one in inner.outputs.items()
    }
    cut = max(found.table.cut_ordinary, inner.table.cut_ordinary)
    return replace(
        found,
        table=replace(found.table, cut_ordinary=cut),
        outputs={**tensors_judged, **found.outputs},
        not_compared=lacks,
    )


def _on_running(found: Judgement) -> tuple[Reason, Run | None] | None:
    """Judge a failure to run. None if the ordinary samples ran, on the provider asked for."""
    table, runs = found.table, list(found.ordinary.values())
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


def _on_outputs(found: Judgement) -> tuple[Reason, Run | None] | None:
    """Judge a fault or a doubt. None if there is neither, and every output has its evidence."""
    table, readings = found.table, found.readings_on(found.ordinary)
    chosen: dict[Reason, list[Reading]] = {
        "unstable": [one for one in readings if one.is_fault and one.against == "repeat"],
        "differs": [one for one in readings if one.is_fault],
        "noise": [one for one in readings if one.excuse in NOISE],
    }
    lacks = set(found.not_compared.values())
    holds: dict[Reason, object] = {
        "unstable": chosen["unstable"],
        "differs": chosen["differs"],
        "out_of_time": table.cut_ordinary,
        "disputed": table.is_disputed,
        "no_baseline": table.baseline == "none" and lacks == {"no_baseline"},
        "noise": chosen["noise"],
        "baseline_crashed": not all(run.has_baseline for run in found.ordinary.values()),
        "itself": lacks == {"itself"},
        "not_compared": lacks or not table.outputs,
        "placement_unknown": table.has_provider and table.placement is None,
    }
    if (reason := next((reason for reason, does in holds.items() if does), None)) is None:
        return None
    worst = worst_by_output(chosen.get(reason, ()))
    return reason, found.ordinary[worst[0].cell.sample] if worst else None
