"""What a model costs on each runtime, in time and memory."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

from ortmatrix.baseline.baseline import Baseline
from ortmatrix.errors import UnavailableError
from ortmatrix.probing.live_session import LiveSession
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.process import DiedError, ProbePool
from ortmatrix.probing.protocol import Environment, Trial
from ortmatrix.probing.values import Sample
from ortmatrix.results.matrix import Cost
from ortmatrix.wording import count

Result = TypeVar("Result")
# The lowest and highest of five bound their median with 94% confidence.
ROUNDS = 5
_SECONDS_A_ROUND = 0.1
# glibc would reserve 64 MB for each thread that happens to allocate.
_ONE_ARENA = {"MALLOC_ARENA_MAX": "1"}


@dataclass(frozen=True)
class _Round:
    load: float
    first_run: float
    run: float


def largest_sample(baseline: Baseline) -> Sample:
    return max(baseline.ordinary, key=lambda sample: os.path.getsize(sample.values.path))


class Bench:
    """Each figure comes from a new process, with none of the tuning that makes a scan quick."""

    def __init__(self, baseline: Baseline, prober: Prober) -> None:
        self.sample = largest_sample(baseline)
        self._trial = Trial(
            model=baseline.model, samples=(self.sample,), seed=baseline.seed, is_alone=True
        )
        self._prober = prober

    def costs(self, environments: Sequence[Environment], rounds: int = ROUNDS) -> list[Cost | None]:
        """None for one that did not get through every round."""
        workspace, numbers = self._prober.workspace, list(range(len(environments)))
        self._prober.pool.empty()
        # Interleaved, there and back, so that a busy spell of the machine moves all alike.
        turns = [n for turn in range(rounds) for n in (numbers[::-1] if turn % 2 else numbers)]
        title = (
            f"Timing {count(len(numbers), 'runtime')}, one at a time, in {count(rounds, 'round')}"
        )
        timed = workspace.stage(title, lambda n: self._in(environments[n], self._time), turns, 1)
        peaks = workspace.parallel(
            lambda one: self._in(one, self._peak, _ONE_ARENA), environments, self._prober.jobs
        )
        by_runtime = ([r for n, r in zip(turns, timed, strict=True) if n == m] for m in numbers)
        return list(map(_cost, by_runtime, peaks))

    def _in(
        self,
        environment: Environment,
        work: Callable[[LiveSession], Result | None],
        tuning: dict[str, str] | None = None,
    ) -> Result | None:
        prober = Prober(
            ProbePool(self._prober.workspace, tuning or {}), timeout=self._prober.timeout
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

    def _peak(self, live: LiveSession) -> int | None:
        for _ in range(2):  # The second run takes all its memory as one block.
            live.ask("time", inputs=self.sample.values.path, seconds=0)
        grown: int | None = live.ask("memory")["grown"]
        return grown


def _cost(timed: Sequence[_Round | None], peak: int | None) -> Cost | None:
    rounds = [one for one in timed if one]
    if len(rounds) < len(timed):
        return None
    runs = [one.run for one in rounds]
    return Cost(
        load_ms=_ms(median(one.load for one in rounds)),
        first_run_ms=_ms(median(one.first_run for one in rounds)),
        run_ms=_ms(median(runs)),
        run_ms_low=_ms(min(runs)),
        run_ms_high=_ms(max(runs)),
        peak_mb=None if peak is None else round(peak / 1e6, 1),
    )


def _ms(seconds: float) -> float:
    return float(f"{1000 * seconds:.4g}")
