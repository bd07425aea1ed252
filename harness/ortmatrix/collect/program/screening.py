"""Whether an option helps at a program's failing calls, before the whole program is run with it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ortmatrix.collect.compare.cells import distance
from ortmatrix.collect.program.calls import SavedCall
from ortmatrix.collect.program.probe_sessions import with_options_of
from ortmatrix.collect.program.tester import KeptRun
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.session import Setting
from ortmatrix.judge.rows import JudgedRow
from ortmatrix.runtimes.probing.model_file import original_file
from ortmatrix.runtimes.probing.protocol import Environment, Trial
from ortmatrix.runtimes.probing.values import Sample

# An option helps if it brings the two sides this many times nearer.
_NEARER = 10


@dataclass(frozen=True)
class Screen:
    calls: Sequence[SavedCall]
    runtime: Environment
    baseline: Environment

    def is_helped_by(self, settings: Mapping[str, Setting]) -> bool:
        if not self._distance_as_it_is:
            return False
        distance = self._distance(settings)
        return distance < math.inf and distance <= self._distance_as_it_is / _NEARER

    @cached_property
    def _distance_as_it_is(self) -> float:
        return self._distance({})

    def _distance(self, settings: Mapping[str, Setting]) -> float:
        """Run the calls on both sides with these options. Infinite if either side fails."""
        worst = 0.0
        for call in self.calls:
            model = call.model
            assert model.prepared
            file, samples = original_file(model.prepared.model), (Sample(call.inputs),)
            trial = Trial(model=file, samples=samples, seed=model.seed)
            sides = (with_options_of(model, one) for one in (self.baseline, self.runtime))
            try:
                theirs, ours = (
                    model.prepared.prober.ask(one.with_session(settings), trial).outputs
                    for one in sides
                )
            except UnavailableError:
                return math.inf
            worst = max(worst, distance(theirs[0], ours[0]) if theirs and ours else math.inf)
        return worst


def telling_calls(row: JudgedRow, kept: KeptRun) -> list[SavedCall]:
    """Return each model's failing call or, where only the path differs, those that led there."""
    calls = [kept.failing_call(part) for part in row.parts if part.faults]
    if not calls:
        # What sends a program another way can have begun in any of its models.
        calls = [max(own, key=_size, default=None) for own in kept.calls.values()]
        calls = [call for call in (*calls, kept.last_in_step) if call and _size(call)]
    return [call for call in calls if call and call.model.is_intact]


def _size(call: SavedCall) -> float:
    theirs, ours = call.theirs.outputs, call.ours.outputs
    return distance(theirs, ours) if theirs and ours else 0
