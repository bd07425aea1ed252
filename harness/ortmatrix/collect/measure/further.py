"""The further measurements that the judge can request. Those of the baseline are made once."""

import threading
from collections.abc import Iterable, Iterator
from functools import cached_property

from ortmatrix.collect.baseline.baseline import Baseline, ReferenceRuntime
from ortmatrix.collect.compare.cells import cells_between, cells_of
from ortmatrix.collect.measure.noise import Noise
from ortmatrix.collect.measure.observation import Observation
from ortmatrix.collect.measure.saturation import Saturation, measure_saturation
from ortmatrix.collect.measure.ties import Scores, measure_scores, tie_cell
from ortmatrix.collect.options.table import REFERENCE
from ortmatrix.evidence.rules import Rules
from ortmatrix.evidence.table import Cell
from ortmatrix.judge.verdict import CellRequest
from ortmatrix.model.model import Model
from ortmatrix.model.randomness import exposing_draws
from ortmatrix.runtimes.probing.model_file import staged
from ortmatrix.runtimes.probing.prober import Prober


class FurtherMeasurements:
    def __init__(self, model: Model, baseline: Baseline, rules: Rules, prober: Prober) -> None:
        self._model, self._baseline, self._rules, self._prober = model, baseline, rules, prober
        self._noise = Noise(model, baseline, prober)
        self._lock = threading.Lock()

    def answer(self, request: CellRequest, observation: Observation) -> Iterable[Cell]:
        """Measure the cells that were requested. There are none where that cannot be done."""
        baseline = self._baseline
        if (reference := baseline.reference) is None:
            return ()
        match request.reference:
            case "random" | "rounding" | "more_rounding" | "sensitive" as kind:
                return self._noise.on(kind, request.samples)
            case "jitter":
                return self._noise.jitter()
            case "other_level":
                return self._at_another_level(reference)
            case "draws":
                return self._draws(reference, observation)
            case "exact":
                return self.saturation.cells_for(observation.outputs) if self.saturation else ()
            case "ties":
                return self._score_gaps(request, observation)
        expected = dict(enumerate(baseline.expected))
        pairs = ((n, observation.outputs[n], expected[n]) for n in request.samples if n in expected)
        return (cell for n, ours, theirs in pairs for cell in cells_of(ours, theirs, n))

    @property
    def saturation(self) -> Saturation | None:
        with self._lock:
            return self._saturation

    def saturation_in(self, observation: Observation) -> float:
        """Return how far saturated products move the outputs, if this run's are those."""
        found = None if observation.environment.deployment.cpu else self.saturation
        own = found and observation.outputs.get(found.sample.number)
        return found.size if found and own and found.shows_in(own) else 0

    def _score_gaps(self, request: CellRequest, observation: Observation) -> Iterator[Cell]:
        with self._lock:
            theirs, baseline = self._scores, self._baseline
        if not (theirs.pickers and observation.proto):
            return
        trial, environment = observation.trial, observation.environment
        ours = measure_scores(observation.proto, self._model, trial, environment, self._prober)
        for number in request.samples:
            sides = (baseline.runs[number].outputs, *baseline.expected[number : number + 1])
            # The expected values come last, and so decide wherever they have the output.
            files, own = (
                {n: side for side in sides if side for n in side.names()},
                observation.outputs[number],
            )
            for name in theirs.pickers.keys() & files.keys() & set(own.names()):
                labels = files[name][name], own[name]
                if cell := tie_cell(name, number, labels, (theirs, ours), self._rules):
                    yield cell

    def _at_another_level(self, reference: ReferenceRuntime) -> Iterable[Cell]:
        if reference.environment.deployment.release == REFERENCE:  # It optimises nothing.
            return ()
        own = reference.environment.session.as_dict().get("optimization")
        level = "all" if own in ("off", "basic") else "basic"
        other, baseline = (
            reference.environment.with_session({"optimization": level}),
            self._baseline,
        )
        answer = self._prober.ask(other, baseline.trial(baseline.ordinary))
        return cells_between(baseline.outputs, answer.outputs or ())

    def _draws(self, reference: ReferenceRuntime, observation: Observation) -> Iterable[Cell]:
        """Compare the runtime's random numbers with the baseline's, if they can be observation."""
        exposed, names = exposing_draws(self._model.proto)
        # Another model than the baseline's can number its random nodes otherwise.
        if not names or observation.trial.model != self._baseline.model:
            return ()
        model = staged(exposed, self._model, self._prober.workspace)
        trial = self._baseline.trial(self._baseline.ordinary, model)
        theirs, ours = (
            self._prober.ask(one, trial).outputs or ()
            for one in (reference.environment, observation.environment)
        )
        return (cell for cell in cells_between(theirs, ours) if cell.output in names)

    @cached_property
    def _saturation(self) -> Saturation | None:
        is_quantised = any(rule.traits.is_quantised for rule in self._rules.by_value.values())
        return (
            measure_saturation(self._model, self._baseline, self._prober) if is_quantised else None
        )

    @cached_property
    def _scores(self) -> Scores:
        baseline, model = self._baseline, self._model
        assert baseline.reference
        trial = baseline.trial(baseline.samples)
        return measure_scores(
            model.proto, model, trial, baseline.reference.environment, self._prober
        )
