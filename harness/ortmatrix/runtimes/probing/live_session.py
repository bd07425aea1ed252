"""A model held open in a probe. A crash or a hang costs the one sample that caused it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from ortmatrix.errors import OptionUnavailableError
from ortmatrix.evidence.gist import warnings_in
from ortmatrix.evidence.table import OK, Outcome
from ortmatrix.runtimes.probing.pool import ProbePool
from ortmatrix.runtimes.probing.process import DiedError, Probe
from ortmatrix.runtimes.probing.protocol import Answer, Environment, Reply, SampleRun, Trial
from ortmatrix.runtimes.probing.values import Sample, Values, varied

_MOST_DEATHS = 6
_MOST_VARIANTS = 8
_MOST_WARNINGS = 100
# An edge sample can make a model loop, so it gets a share of the time limit, and at least this
# many seconds, or this many times what the first sample took.
_EDGE_SHARE, _EDGE_SECONDS, _EDGE_FACTOR = 1 / 6, 20, 20


class LiveSession:
    def __init__(
        self,
        pool: ProbePool,
        environment: Environment,
        trial: Trial,
        timeout: float,
        max_memory: int | None,
    ) -> None:
        self._pool, self._environment, self._trial = pool, environment, trial
        self._timeout = environment.launcher.time_limit(timeout)
        self._max_memory = max_memory
        self._probe: Probe | None = None
        self._death: Reply | None = None
        self._first_seconds = 0.0
        self._warnings: dict[str, None] = {}
        self.opening = self._open()

    def run(self, sample: Sample) -> SampleRun:
        if self._probe is None and (load := self._open().load).failed:
            return SampleRun(run=load)
        path, limit = self._pool.workspace.new_path(".outputs"), self._timeout
        if sample.edge:
            least = max(_EDGE_SECONDS, _EDGE_FACTOR * self._first_seconds)
            limit = min(limit, max(_EDGE_SHARE * limit, least))
        try:
            said = self.ask("run", limit, inputs=sample.values.path, outputs=path)
        except DiedError as death:
            return SampleRun(run=death.outcome, seconds=limit)
        ran = msgspec.convert(said, SampleRun)
        self._first_seconds = self._first_seconds or ran.seconds
        self._read_log(is_wanted=not sample.edge)
        if not ran.run.ok:
            return ran
        outputs = Values.at(path)
        return replace(ran, outputs=sample.padding.cleared(outputs) if sample.padding else outputs)

    def call(self, names: Sequence[str], options: Mapping[str, Any], inputs: bytes) -> Reply:
        """Answer a program's call. After a crash or a hang, each later one gets that answer too."""
        if self._probe is None:
            return self._death or Reply(self.opening.load)
        line = {"command": "call", "names": names, "options": options, "size": len(inputs)}
        try:
            said, outputs = self._probe.exchange(
                msgspec.json.encode(line) + b"\n", inputs, self._timeout
            )
        except DiedError as death:
            self._probe, self._death = None, Reply(death.outcome, self._timeout)
            return self._death
        run = OK if outputs else msgspec.convert(said["run"], Outcome)
        return Reply(run, said.get("seconds", 0), outputs)

    def ask(self, command: str, limit: float | None = None, **arguments: object) -> dict[str, Any]:
        assert self._probe
        self._probe.max_memory = self._max_memory
        try:
            return self._probe.ask(command, limit or self._timeout, **arguments)
        except BaseException:
            self.abandon()
            raise

    def complete(self) -> Answer:
        return replace(self._run_trial(), warnings=tuple(self._warnings)[:_MOST_WARNINGS])

    def _run_trial(self) -> Answer:
        """Run the ordinary samples, repeat them, run the edge samples, and free the session.

        Edge samples come last, so that any harm they do touches no verdict.
        """
        if not self.opening.load.ok:
            return self.opening
        ordinary = [sample for sample in self._trial.samples if sample.edge is None]
        edges, runs = self._trial.samples[len(ordinary) :], self._run_each(ordinary)
        if runs and all(run.outputs for run in runs):
            self._repeat(ordinary, runs)
        if all(run.outputs for run in runs):
            runs += self._run_each(edges)
            self._repeat_refused(runs)
        if (ending := self.close()).ok:
            return replace(self.opening, runs=tuple(runs))
        if not runs:
            return Answer(load=ending)
        death = SampleRun(run=_noted(ending, "as the session was freed"))
        is_an_edge_at_fault = len(runs) > len(ordinary) and self._survives(ordinary)
        runs = (
            [*runs[:-1], death] if is_an_edge_at_fault else [death] * min(len(runs), len(ordinary))
        )
        return replace(self.opening, runs=tuple(runs))

    def close(self) -> Outcome:
        """Free the session, and add to `opening` what the runtime tells only then."""
        if self._probe is None:
            return OK
        try:
            said = self.ask("close")
        except DiedError as death:
            return death.outcome
        self._pool.give_back(self._probe)
        self._probe = None
        closing = msgspec.convert(said | {"load": {"status": "ok"}}, Answer)
        placed = self.opening.placed or closing.placed
        self.opening = replace(self.opening, placed=placed, profile=closing.profile)
        return OK

    def abandon(self) -> None:
        if self._probe:
            self._probe.stop()
            self._probe = None

    def _open(self) -> Answer:
        launcher = self._environment.launcher
        self._probe = self._pool.take(launcher, to_run=self._trial.runs)
        if not self._probe.is_new:
            # A death counts only in a new process: an earlier model can have corrupted this one.
            with suppress(DiedError):
                return self._load(self._probe)
            self._probe = self._pool.start(launcher)
        try:
            return self._load(self._probe)
        except DiedError as death:
            return Answer(load=death.outcome)

    def _load(self, probe: Probe) -> Answer:
        try:
            said = self.ask("open", None, **self._trial.as_step(self._environment.deployment))
        except DiedError as death:
            if death.outcome.status == "crash":
                raise
            return Answer(load=death.outcome)
        self._read_log(is_wanted=not self._trial.stamp)
        if "unable" not in said and said["load"]["status"] == "ok":
            probe.has_held_a_model = True
        else:
            self._pool.give_back(probe)
            self._probe = None
        if "unable" in said:
            raise OptionUnavailableError(said["unable"])
        return msgspec.convert(said, Answer)

    def _read_log(self, *, is_wanted: bool) -> None:
        if self._probe and (log := self._probe.new_log()) and is_wanted:
            self._warnings |= dict.fromkeys(warnings_in(log))

    def _survives(self, samples: Sequence[Sample]) -> bool:
        """Whether a new session can be freed after these samples alone."""
        return all(run.outputs for run in self._run_each(samples)) and self.close().ok

    def _run_each(self, samples: Sequence[Sample]) -> list[SampleRun]:
        runs: list[SampleRun] = []
        for sample in samples:
            runs.append(self.run(sample))
            deaths = sum(run.run.status == "crash" for run in runs)
            if runs[-1].run.status == "timeout" or (deaths == _MOST_DEATHS and not sample.edge):
                break
        return runs

    def _repeat(self, samples: list[Sample], runs: list[SampleRun]) -> None:
        """Run each input again after the others, as a server does."""
        spacer = self._upset_buffers(samples) if self._trial.repeats else None
        for turn in range(self._trial.repeats):
            index = turn % len(samples)
            first = runs[index]
            if sum(len(run.later) for run in runs) == _MOST_VARIANTS:
                return
            if spacer and not self._runs(spacer):
                spacer = None
            again = self.run(samples[index])
            if again.outputs is None:
                outcome = _noted(again.run, "on a later run of the same session")
                runs[index] = replace(again, run=outcome)
                return
            if again.outputs in (first.outputs, *first.later):
                again.outputs.discard()
            else:
                runs[index] = replace(first, later=(*first.later, again.outputs))

    def _upset_buffers(self, samples: Sequence[Sample]) -> Sample | None:
        """Keep a repeat from finding its own old buffers, where a faulty kernel would look right.

        Samples of one shape get a larger one run after them. A lone sample gets another one
        returned, to run before each repeat. The model need not take either.
        """

        def variant(times: int) -> Sample:
            values = {name: varied(value, times) for name, value in samples[0].values.items()}
            return Sample(
                Values.write(self._pool.workspace.new_path(), values), edge="it is varied"
            )

        is_open = (
            not isinstance(dim, int)
            for port in self.opening.takes
            for dim in port.dims[:1] or [None]
        )
        if len({str(sample.values.shapes()) for sample in samples}) == 1 and any(is_open):
            self._runs(variant(2))
        return variant(1) if len({sample.values for sample in samples}) == 1 else None

    def _runs(self, sample: Sample) -> bool:
        if outputs := self.run(sample).outputs:
            outputs.discard()
        return outputs is not None

    def _repeat_refused(self, runs: list[SampleRun]) -> None:
        """Run again what the baseline refuses and this runtime answers, after another sample."""
        samples = self._trial.samples if self._trial.repeats else ()
        for index, (sample, first) in enumerate(zip(samples, runs, strict=False)):
            if sample.kind == "refused" and first.outputs:
                between = samples[0], samples[1 % len(samples)]
                again = (self.run(one).outputs for one in (between[0], sample, between[1], sample))
                later = {one for one in list(again)[1::2] if one and one != first.outputs}
                runs[index] = replace(first, later=tuple(later))


def _noted(outcome: Outcome, when: str) -> Outcome:
    return replace(outcome, message=f"{outcome.message} ({when})")
