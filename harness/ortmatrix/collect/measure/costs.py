"""What a model costs on each runtime, in time and memory.

The releases are timed in turn, round after round, so that a busy moment affects all alike. In a
round, a new process loads the model, runs it once, and then runs it for a moment. Memory is the
rise of the peak, reserved or resident, in a process of its own. That process then makes several
stretches of runs on new input objects, as a server does, to show a leak.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import TypeVar

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.measurement import Cost
from ortmatrix.model.workload import LIGHT
from ortmatrix.runtimes.probing.live_session import LiveSession
from ortmatrix.runtimes.probing.pool import ProbePool
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.process import DiedError
from ortmatrix.runtimes.probing.protocol import Environment, Trial
from ortmatrix.runtimes.probing.values import Sample
from ortmatrix.wording import count

Result = TypeVar("Result")
# The lowest and highest of five bound their median with 94% confidence.
ROUNDS = 5
_SECONDS_A_ROUND = 0.1
_MOST_GROWTH_RUNS = 3000
# glibc would reserve 64 MB for each thread that happens to allocate.
_ONE_ARENA = "glibc.malloc.arena_max=1"


@dataclass(frozen=True)
class _Round:
    load: float
    first_run: float
    run: float


@dataclass(frozen=True)
class _Memory:
    peak: int | None = None
    growth: int | None = None
    runs: int | None = None


def largest_sample(baseline: Baseline) -> Sample:
    return max(baseline.ordinary, key=_size)


def _size(sample: Sample) -> int:
    return os.path.getsize(sample.values.path)


class Bench:
    """Measures time and memory, each in a new process without a scan's tuning."""

    def __init__(self, baseline: Baseline, prober: Prober) -> None:
        self.sample = largest_sample(baseline)
        self._trial = Trial(
            model=baseline.model, samples=(self.sample,), seed=baseline.seed, is_alone=True
        )
        self._prober = prober
        self._growth_runs = max(3, min(_MOST_GROWTH_RUNS, int(LIGHT / max(baseline.work, 1))))
        self._smallest = (
            min(baseline.ordinary, key=_size)
            if baseline.work > LIGHT / _MOST_GROWTH_RUNS
            else self.sample
        )

    def costs(self, environments: Sequence[Environment], rounds: int = ROUNDS) -> list[Cost | None]:
        """Measure each environment's cost. None for one that did not get through every round."""
        workspace, numbers = self._prober.workspace, list(range(len(environments)))
        self._prober.pool.empty()
        # Interleaved, there and back, so that a busy spell of the machine moves all alike.
        turns = [n for turn in range(rounds) for n in (numbers[::-1] if turn % 2 else numbers)]
        title = (
            f"Timing {count(len(numbers), 'runtime')}, one at a time, in {count(rounds, 'round')}"
        )
        timed = workspace.stage(title, lambda n: self._in(environments[n], self._time), turns, 1)
        peaks = workspace.parallel(
            lambda one: self._in(one, self._memory, _ONE_ARENA), environments, self._prober.jobs
        )
        by_runtime = ([r for n, r in zip(turns, timed, strict=True) if n == m] for m in numbers)
        return list(map(_cost, by_runtime, peaks))

    def _in(
        self,
        environment: Environment,
        work: Callable[[LiveSession], Result | None],
        tuning: str = "",
    ) -> Result | None:
        prober = Prober(
            ProbePool(self._prober.workspace, tuning, may_fork=False),
            timeout=self._prober.timeout,
        )
        with suppress(DiedError, UnavailableError):
            return prober.drive(
                environment, self._trial, lambda live: work(live) if live.opening.load.ok else None
            )
        return None

    def _time(self, live: LiveSession) -> _Round | None:
        first = live.run(self.sample)
        if first.outputs is None:
            return None
        first.outputs.discard()
        times = live.ask("time", inputs=self.sample.values.path, seconds=_SECONDS_A_ROUND)["times"]
        return _Round(live.opening.seconds, first.seconds, median(times))

    def _memory(self, live: LiveSession) -> _Memory:
        for _ in range(2):  # The second run takes all its memory as one block.
            live.ask("time", inputs=self.sample.values.path, seconds=0)
        peak, runs = live.ask("memory")["grown"], self._growth_runs
        # The first stretch only lets the allocators settle.
        sizes = [
            live.ask("grow", inputs=self._smallest.values.path, runs=runs)["resident"]
            for _ in range(4)
        ]
        if None in sizes:
            return _Memory(peak)
        return _Memory(peak, min(after - before for before, after in pairwise(sizes)), runs)


def _cost(timed: Sequence[_Round | None], memory: _Memory | None) -> Cost | None:
    rounds = [one for one in timed if one]
    if len(rounds) < len(timed):
        return None
    runs, loads, memory = (
        [one.run for one in rounds],
        [one.load for one in rounds],
        memory or _Memory(),
    )
    return Cost(
        load_ms=_ms(median(loads)),
        first_run_ms=_ms(median(one.first_run for one in rounds)),
        run_ms=_ms(median(runs)),
        run_ms_low=_ms(min(runs)),
        run_ms_high=_ms(max(runs)),
        peak_mb=None if memory.peak is None else round(memory.peak / 1e6, 1),
        load_ms_low=_ms(min(loads)),
        load_ms_high=_ms(max(loads)),
        growth_kb=None if memory.growth is None else round(memory.growth / 1e3),
        growth_runs=memory.runs,
    )


def _ms(seconds: float) -> float:
    return float(f"{1000 * seconds:.4g}")
