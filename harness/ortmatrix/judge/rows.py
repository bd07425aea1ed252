"""The row of one runtime, from its models and, for a program, from how its run went."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ortmatrix.evidence.evidence import RuntimeEvidence
from ortmatrix.evidence.model_run import Gap, ModelRun
from ortmatrix.evidence.program_run import ProgramRun
from ortmatrix.evidence.runtime import RuntimeFacts, fields_of
from ortmatrix.evidence.table import SKIPPED, Outcome
from ortmatrix.judge.cautions import cautions_of, gaps_of
from ortmatrix.judge.differences import Difference
from ortmatrix.judge.faults import faults_of
from ortmatrix.judge.gate.baselines import disputes
from ortmatrix.judge.judgement import Caution, Fault, Place, Row
from ortmatrix.judge.kinds import EvidenceLevel, Reason, verdict_for
from ortmatrix.judge.program import can_run_twice, program_doubts, program_faults, program_gaps
from ortmatrix.judge.verdict import ModelJudgement, judge_table

# The first of these that any part of a row has is the row's verdict.
_WORST_FIRST = ("load_failed", "run_failed", "differs", "unavailable", "unverified", "ok")


@dataclass(frozen=True, kw_only=True)
class Part:
    """One model's share of a row."""

    name: str
    run: ModelRun
    judgement: ModelJudgement
    faults: tuple[Fault, ...]
    cautions: tuple[Caution, ...]
    gaps: tuple[Gap, ...]

    @cached_property
    def first_wrong_output(self) -> Difference | None:
        """The worst fault of the earliest sample that has one, where outputs decide the verdict."""
        if self.judgement.verdict != "differs":
            return None
        found = map(self.judgement.fault_on, self.judgement.ordinary.values())
        return next(filter(None, found), None)

    @property
    def first_bad_sample(self) -> int | None:
        if wrong := self.first_wrong_output:
            return wrong.cell.sample
        return self.faults[0].sample if self.faults else None

    @property
    def order(self) -> int:
        """The place of its first bad call among all of a program's. A load comes before them."""
        sample = self.first_bad_sample
        return -1 if sample is None else self.run.samples[sample].order


@dataclass(frozen=True, kw_only=True)
class JudgedRow(Row):
    """A row with all that it was judged from, for the reports to put into words."""

    source: RuntimeEvidence
    # In the order in which they went wrong.
    parts: tuple[Part, ...]
    # The one that the verdict comes from, if any does.
    deciding: Part | None


class _Claim(NamedTuple):
    """A verdict that one model, the program's run or an obstacle supports."""

    reason: Reason
    level: EvidenceLevel
    part: Part | None = None


def judge_runtime(evidence: RuntimeEvidence) -> JudgedRow:
    """Judge a runtime. Its verdict is the worst that any of its parts supports."""
    program, obstacle = evidence.program, evidence.obstacle
    parts = [_part(name, run, is_named=bool(program)) for name, run in evidence.models.items()]
    parts.sort(key=lambda part: part.order)
    claims = [_Claim(part.judgement.reason, part.judgement.level, part) for part in parts]
    faults = [fault for part in parts for fault in part.faults]
    gaps = [gap for part in parts for gap in part.gaps]
    loads = [part.judgement.table.load for part in parts]
    if obstacle and obstacle.load.failed:
        claims.append(_Claim("refused", "none"))
        faults.append(Fault(reason="refused", causes=(obstacle.cause,)))
        loads.append(obstacle.load)
    elif obstacle or (program and program.ending.exit_code != 0 and not can_run_twice(program)):
        claims.append(_Claim("obstructed", "none"))
    is_obstructed = any(claim.reason == "obstructed" for claim in claims)
    # An obstacle makes a program's sessions raise, so how it went on from there says nothing.
    if program and not is_obstructed:
        own = list(program_faults(program, faults))
        claims += [_Claim(f.reason, "runs" if f.reason == "other_path" else "loads") for f in own]
        faults += own
        own_gaps = list(program_gaps(program, has_faults=bool(faults)))
        doubts = program_doubts(program, own_gaps, has_models=bool(parts))
        claims += [_Claim(*doubt) for doubt in doubts]
        gaps += own_gaps
    if is_obstructed and faults:
        gaps.append(Gap(kind="unavailable"))

    worst = min(claims, key=lambda claim: _WORST_FIRST.index(verdict_for(claim.reason)))
    first = _first_place(parts, faults, program) if program else None
    if first and verdict_for(worst.reason) == "differs" and first.output is None:
        worst = _Claim("other_path", "runs")
    faults.sort(key=lambda fault: fault.reason != worst.reason)
    return JudgedRow(
        **fields_of(evidence, RuntimeFacts),
        verdict=verdict_for(worst.reason),
        evidence=worst.level,
        reason_kind=worst.reason,
        load=_worst_outcome(loads),
        run=_worst_outcome([part.judgement.run for part in parts]),
        faults=tuple(faults),
        cautions=tuple(caution for part in parts for caution in part.cautions),
        gaps=tuple(gaps),
        cost=parts[0].run.cost if len(parts) == 1 else None,
        costs={part.name: part.run.cost for part in parts if part.run.cost and program},
        mode=program.mode if program else None,
        first=first,
        works_on=evidence.works_on or (),
        source=evidence,
        parts=tuple(parts),
        deciding=worst.part,
    )


def _part(name: str, run: ModelRun, *, is_named: bool) -> Part:
    if disputes(run.witness):
        run = replace(run, table=replace(run.table, is_disputed=True))
    judgement, model = judge_table(run.table, run.setup.rules), name if is_named else None
    return Part(
        name=name,
        run=run,
        judgement=judgement,
        faults=tuple(replace(one, model=model) for one in faults_of(run, judgement)),
        cautions=tuple(replace(one, model=model) for one in cautions_of(run, judgement)),
        gaps=tuple(replace(one, model=model) for one in gaps_of(run, judgement)),
    )


def _first_place(parts: list[Part], faults: list[Fault], program: ProgramRun) -> Place | None:
    """Return where a program first went wrong: at a model's fault, or by making another call."""
    part = next((part for part in parts if part.faults), None)
    divergence = program.divergence
    if divergence and any(fault.reason == "other_path" for fault in faults):
        is_first = part is None or (divergence.order is not None and divergence.order <= part.order)
        if is_first:
            return Place(model=divergence.model, call=divergence.call, input=divergence.input)
    return place_of(part) if part else None


def place_of(part: Part) -> Place:
    """Return the first call at which a model of a program goes wrong."""
    sample, wrong = part.first_bad_sample, part.first_wrong_output
    call = None if sample is None else part.run.samples[sample].call
    return Place(model=part.name, call=call, output=wrong.cell.output if wrong else None)


def _worst_outcome(outcomes: Sequence[Outcome]) -> Outcome:
    return min(outcomes, key=lambda outcome: not outcome.failed, default=SKIPPED)
