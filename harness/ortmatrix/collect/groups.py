"""Which runtimes agree with each other, where they do not agree with the baseline."""

from collections.abc import Sequence

from ortmatrix.collect.compare.agreement import agree
from ortmatrix.collect.tester import ModelTest
from ortmatrix.judge.verdict import ModelJudgement
from ortmatrix.runtimes.probing.values import Values


def number_output_groups(tests: Sequence[ModelTest]) -> None:
    """Give each test of one model its group. The baseline's is 0."""
    ran = [test for test in tests if test.observation.ordinary_outputs]
    if not ran:
        return
    baseline, rules = ran[0].tester.measurer.baseline, ran[0].tester.measurer.rules
    assert baseline
    passing = [
        test.observation.ordinary_outputs
        for test in ran
        if not _is_apart(test.observation.judgement)
    ]
    # Two runtimes can both pass --expect or a limit, and yet differ from each other.
    is_loose = bool(baseline.expected or rules.limits)
    standard = list(filter(None, baseline.outputs))
    if is_loose and passing and not (standard and any(agree(standard, o, rules) for o in passing)):
        standard = passing[-1]
    leaders: list[list[Values]] = []
    for test in ran:
        outputs = test.observation.ordinary_outputs
        if not _is_apart(test.observation.judgement) and (
            not is_loose or agree(standard, outputs, rules)
        ):
            test.add(output_group=0)
            continue
        leader = next((other for other in leaders if agree(other, outputs, rules)), None)
        if leader is None:
            leaders.append(leader := outputs)
        test.add(output_group=leaders.index(leader) + 1)


def _is_apart(judgement: ModelJudgement) -> bool:
    return judgement.verdict == "differs" or judgement.reason in ("noise", "no_baseline")
