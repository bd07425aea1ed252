"""The operators that make a release slower than another, by onnxruntime's profiler."""

from collections import Counter
from dataclasses import replace

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.measure.costs import ROUNDS, Bench
from ortmatrix.judge.costs import is_slower
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.tools.explain.result import Slowness

_PROFILED_RUNS = 3
# Of all the time that was added.
_SHARE_WORTH_NAMING = 0.1


def slowness(
    runtime: Environment, other: Environment, baseline: Baseline, prober: Prober
) -> Slowness | None:
    """Find the operators that grew, if the runtime is much slower than the other."""
    bench = Bench(baseline, prober)
    for rounds in (1, ROUNDS):  # One is enough to clear most.
        ours, theirs = bench.costs([runtime, other], rounds)
        if not (ours and theirs and is_slower(ours, theirs)):
            return None
    assert ours and theirs
    trial = replace(baseline.trial((bench.sample,) * _PROFILED_RUNS), profile=True)

    def profile_of(environment: Environment) -> Counter[str]:
        spent: Counter[str] = Counter()
        for op, microseconds in prober.ask(environment, trial).profile:
            spent[op] += microseconds
        return spent

    after, before = profile_of(runtime), profile_of(other)
    growth = after - before
    grown = {
        op: (_ms_a_run(before[op]), _ms_a_run(after[op]))
        for op, added in growth.most_common()
        if added >= _SHARE_WORTH_NAMING * growth.total()
    }
    shapes = bench.sample.values.shapes()
    return Slowness(
        cost=ours, other=other.build.version, other_cost=theirs, shapes=shapes, grown=grown
    )


def _ms_a_run(microseconds: int) -> float:
    return microseconds / 1000 / _PROFILED_RUNS
