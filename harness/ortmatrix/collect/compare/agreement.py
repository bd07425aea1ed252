"""Comparing two runs with the tolerances alone."""

from collections.abc import Sequence

from ortmatrix.collect.compare.cells import cells_between
from ortmatrix.evidence.rules import Rules
from ortmatrix.evidence.table import OK, Run, Table
from ortmatrix.judge.verdict import ModelJudgement, judge_table
from ortmatrix.runtimes.probing.values import Values


def judge_between(
    expected: Sequence[Values | None],
    given: Sequence[Values | None],
    rules: Rules,
    runs: Sequence[Run] = (),
) -> ModelJudgement:
    """Judge by the tolerance alone: nothing further is measured, so nothing has an excuse."""
    cells = tuple(cells_between(expected, given))
    table = Table(
        load=OK,
        outputs=tuple(dict.fromkeys(cell.output for cell in cells)),
        runs=tuple(runs) or tuple(Run(sample=number) for number in range(len(given))),
        cells={"baseline": cells},
    )
    return judge_table(table, rules.without_limits())


def agree(expected: Sequence[Values | None], given: Sequence[Values | None], rules: Rules) -> bool:
    return expected == given or not judge_between(expected, given, rules).wrong_outputs
