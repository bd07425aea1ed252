"""The judge: from all the evidence on a model or a program to its judgement."""

from collections.abc import Sequence
from dataclasses import replace

from ortmatrix.evidence.evidence import Evidence
from ortmatrix.judge.costs import cost_cautions
from ortmatrix.judge.criteria import Criteria
from ortmatrix.judge.gate.acceptance import used_entries
from ortmatrix.judge.gate.pins import Releases
from ortmatrix.judge.gate.steps import apply_gate
from ortmatrix.judge.judgement import Judgement
from ortmatrix.judge.rows import JudgedRow, judge_runtime


def judge(evidence: Evidence, criteria: Criteria, known: Releases) -> Judgement[JudgedRow]:
    """Return every fault, caution and gap of each row, with the pins, targets and exit code.

    The result is final when `requests_of` finds nothing more to measure.
    """
    judgement = Judgement(
        model=evidence.model,
        runtimes=tuple(map(judge_runtime, evidence.runtimes)),
        targets=criteria.targets,
        measurements=(evidence.measurement,),
        accept=criteria.accept,
        strict="met" if criteria.strict else None,
    )
    rows = (
        replace(row, cautions=(*row.cautions, *cost_cautions(row, judgement)))
        for row in judgement.runtimes
    )
    return apply_gate(replace(judgement, runtimes=tuple(rows)), known)


def judge_together(
    models: Sequence[tuple[Evidence, Criteria]], known: Releases
) -> list[Judgement[JudgedRow]]:
    """Judge the models of one job. An accept entry is unused only if none of them needs it."""
    judgements = [judge(evidence, criteria, known) for evidence, criteria in models]
    used = [used_entries(one) for one in judgements]
    for number, one in enumerate(judgements):
        by_others = set().union(*used[:number], *used[number + 1 :])
        if not by_others.isdisjoint(one.accept):
            marked = (replace(e, serves_others=e in by_others) for e in one.accept)
            judgements[number] = apply_gate(replace(one, accept=tuple(marked)), known)
    return judgements
