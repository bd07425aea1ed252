"""The operators that make a release slower than another, by onnxruntime's profiler."""

from collections import Counter
from dataclasses import replace

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.measure.costs import ROUNDS, Bench
from ortmatrix.judge.costs import is_slower
from ortmatrix.reports.matrix.row import Caution
from ortmatrix.reports.sentences.cautions import slower_caution
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.wording import figure

_PROFILED_RUNS = 3
# Of all the time that was added.
_SHARE_WORTH_NAMING = 0.1


def slowness(
    runtime: Environment, other: Environment, baseline: Baseline, prober: Prober
) -> Caution | None:
    """Return a caution that names the slow operators, if the runtime is much slower."""
    bench = Bench(baseline, prober)
    for rounds in (1, ROUNDS):  # One is enough to clear most.
        ours, theirs = bench.costs([runtime, other], rounds)
        if not (ours and theirs and is_slower(ours, theirs)):
            return None
    assert ours and theirs
    caution = slower_caution(ours, theirs, other.build.version, bench.sample.shapes)
    trial = replace(baseline.trial((bench.sample,) * _PROFILED_RUNS), profile=True)

    def profile_of(environment: Environment) -> Counter[str]:
        spent: Counter[str] = Counter()
        for op, microseconds in prober.ask(environment, trial).profile:
            spent[op] += microseconds
        return spent

    after, before = profile_of(runtime), profile_of(other)
    growth = after - before
    grown = [
        f"{op}, from {_a_run(before[op])} ms to {_a_run(after[op])}"
        for op, added in growth.most_common()
        if added >= _SHARE_WORTH_NAMING * growth.total()
    ]
    named = (
        f"The operators that grew: {'; '.join(grown)}."
        if grown
        else "The profiler singles out no operator."
    )
    return replace(caution, summary=f"{caution.summary} {named}")


def _a_run(microseconds: int) -> str:
    return figure(microseconds / 1000 / _PROFILED_RUNS)
