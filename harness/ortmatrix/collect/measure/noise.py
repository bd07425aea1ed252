"""How far a model's outputs move on the baseline alone, for reasons that are nobody's fault.

It is run with another seed, with its float inputs moved by a few ULPs, and with each value that it
rounds moved likewise. The changed runs are compared only with each other, so two releases that
round 2.5 differently do not pass as noise.
"""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Literal

import numpy as np

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.compare.cells import cells_between, cells_of
from ortmatrix.collect.measure.rounding import with_rounding_nudged
from ortmatrix.evidence.table import Cell
from ortmatrix.judge.thresholds import INPUT_ULPS, MORE_ROUNDING_ULPS, ROUNDING_ULPS
from ortmatrix.model.model import Model
from ortmatrix.model.randomness import reseeded
from ortmatrix.runtimes.probing.model_file import staged
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Answer, Trial
from ortmatrix.runtimes.probing.values import Sample, Value, Values

# Not 1: onnxruntime's generator gives the same numbers for the seeds 0 and 1.
_OTHER_SEED = 7919
NoiseKind = Literal["random", "rounding", "more_rounding", "sensitive"]


class Noise:
    """Measures the baseline's noise: each kind once for a sample, and only when asked."""

    def __init__(self, model: Model, baseline: Baseline, prober: Prober) -> None:
        self._model, self._baseline, self._prober = model, baseline, prober
        self._lock = threading.Lock()
        self._jitter: list[Cell] | None = None
        self._outputs: dict[tuple[NoiseKind, int], list[Values]] = {}

    def on(self, kind: NoiseKind, samples: Sequence[int]) -> list[Cell]:
        """Return how far this kind of noise moves these samples' outputs."""
        with self._lock:
            if new := [n for n in samples if (kind, n) not in self._outputs]:
                self._measure(kind, tuple(self._baseline.samples[n] for n in new))
        return _largest(
            cell
            for number in samples
            for one, other in combinations(self._runs_of(kind, number), 2)
            for cell in cells_of(one, other, number)
        )

    def jitter(self) -> list[Cell]:
        """Return how far the largest nudges, up and down, move each output."""
        trial, most = self._baseline.trial(self._baseline.ordinary), ROUNDING_ULPS[-1]
        with self._lock:
            if self._jitter is None:
                trials = self._rounding(trial, (most, -most))
                trials += self._sensitive(trial, (INPUT_ULPS[-1], -INPUT_ULPS[-1]))
                own, runs = self._baseline.outputs, (one.outputs or () for one in self._run(trials))
                self._jitter = _largest(c for run in runs for c in cells_between(own, run))
        return self._jitter

    def _measure(self, kind: NoiseKind, samples: tuple[Sample, ...]) -> None:
        answers = self._run(self._trials(kind, self._baseline.trial(samples)))
        for at, sample in enumerate(samples):
            ran = (answer.runs[at].outputs for answer in answers if at < len(answer.runs))
            self._outputs[kind, sample.number] = list(filter(None, ran))

    def _runs_of(self, kind: NoiseKind, sample: int) -> list[Values]:
        earlier = self._outputs.get(("rounding", sample), []) if kind == "more_rounding" else []
        return [*earlier, *self._outputs[kind, sample]]

    def _run(self, trials: Sequence[Trial]) -> list[Answer]:
        assert self._baseline.reference
        prober, environment = self._prober, self._baseline.reference.environment
        return prober.workspace.parallel(partial(prober.ask, environment), trials, prober.jobs)

    def _trials(self, kind: NoiseKind, trial: Trial) -> list[Trial]:
        if kind in ("rounding", "more_rounding"):
            return self._rounding(
                trial, ROUNDING_ULPS if kind == "rounding" else MORE_ROUNDING_ULPS
            )
        if kind == "sensitive":
            return self._sensitive(trial, INPUT_ULPS)
        other = reseeded(self._model.proto, _OTHER_SEED)
        file = staged(other, self._model, self._prober.workspace) if other else trial.model
        return [trial, replace(trial, model=file, seed=trial.seed + _OTHER_SEED)]

    def _rounding(self, trial: Trial, ulps: Sequence[int]) -> list[Trial]:
        variants = with_rounding_nudged(self._model.proto, ulps)
        files = (staged(proto, self._model, self._prober.workspace) for proto in variants)
        return [replace(trial, model=file) for file in files]

    def _sensitive(self, trial: Trial, ulps: Sequence[int]) -> list[Trial]:
        path = self._prober.workspace.new_path
        nudged = [
            tuple(
                Sample(Values.write(path(), _nudged(sample.values, n)), padding=sample.padding)
                for sample in trial.samples
            )
            for n in ulps
        ]
        return [replace(trial, samples=one) for one in nudged] if len(set(nudged)) > 1 else []


def _largest(cells: Iterable[Cell]) -> list[Cell]:
    """Keep the largest cell of each kind, for each output and sample."""
    ascending = sorted(cells, key=lambda cell: (cell.l2, cell.mismatches))
    return list({(cell.output, cell.sample, cell.kind): cell for cell in ascending}.values())


def _nudged(inputs: Values, ulps: int) -> dict[str, Value]:
    random = np.random.default_rng(0)

    def nudge(value: Value) -> Value:
        if isinstance(value, list):
            return [nudge(item) for item in value]
        if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
            return value
        sign = random.integers(0, 2, value.shape, np.int8) * 2 - 1
        with np.errstate(all="ignore"):
            moved = value + sign * ulps * np.spacing(value)
        return np.where(np.isfinite(moved) & (value != 0), moved, value).astype(value.dtype)

    return {name: nudge(value) for name, value in inputs.items()}
