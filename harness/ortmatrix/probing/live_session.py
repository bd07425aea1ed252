"""A model held open in a probe. A crash or a hang costs the one sample that caused it."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from ortmatrix.errors import OptionUnavailableError
from ortmatrix.probing.process import DiedError, Probe, ProbePool
from ortmatrix.probing.protocol import Answer, Environment, SampleRun, Trial
from ortmatrix.probing.values import Sample, Values
from ortmatrix.results.evidence import Outcome

_MOST_DEATHS = 6
_MOST_REPEATS = 300
_MOST_VARIANTS = 8
_EDGE_SECONDS = 20


class LiveSession:
    def __init__(
        self, pool: ProbePool, environment: Environment, trial: Trial, timeout: float
    ) -> None:
        self._pool, self._environment, self._trial = pool, environment, trial
        self._timeout = environment.launcher.patience(timeout)
        self._probe: Probe | None = None
        self.opening = self._open()

    def run(self, sample: Sample, limit: float | None = None) -> SampleRun:
        if self._probe is None and (load := self._open().load).failed:
            return SampleRun(run=load)
        path = self._pool.workspace.new_path(".outputs")
        try:
            said = self.ask("run", limit, inputs=sample.values.path, outputs=path)
        except DiedError as death:
            return SampleRun(run=death.outcome)
        ran = msgspec.convert(said, SampleRun)
        return replace(ran, outputs=Values.at(path)) if ran.run.ok else ran

    def ask(self, command: str, limit: float | None = None, **arguments: object) -> dict[str, Any]:
        assert self._probe
        try:
            return self._probe.ask(command, min(limit or self._timeout, self._timeout), **arguments)
        except BaseException:
            self.abandon()
            raise

    def complete(self) -> Answer:
        """Edge samples come last, so that what they do to the process touches no verdict."""
        if not self.opening.load.ok:
            return self.opening
        ordinary = [sample for sample in self._trial.samples if sample.edge is None]
        runs = self._run_each(ordinary, None)
        if all(run.outputs for run in runs) and self._trial.repeat_seconds:
            self._repeat(ordinary, runs)
        if all(run.outputs for run in runs):
            limit = self._environment.launcher.patience(_EDGE_SECONDS)
            runs += self._run_each(list(self._trial.samples[len(ordinary) :]), limit)
        return self.close(replace(self.opening, runs=tuple(runs)))

    def close(self, answer: Answer) -> Answer:
        """A crash on the way out belongs to what was done last."""
        if self._probe is None:
            return answer
        try:
            said = self.ask("close")
        except DiedError as death:
            if not answer.runs:
                return Answer(load=death.outcome)
            return replace(answer, runs=(*answer.runs[:-1], SampleRun(run=death.outcome)))
        self._pool.give_back(self._probe)
        self._probe = None
        closing = msgspec.convert(said | {"load": {"status": "ok"}}, Answer)
        return replace(answer, placed=closing.placed, profile=closing.profile)

    def abandon(self) -> None:
        if self._probe:
            self._probe.stop()
            self._probe = None

    def _open(self) -> Answer:
        launcher = self._environment.launcher
        self._probe = self._pool.take(launcher, to_run=bool(self._trial.samples))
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
        if "unable" not in said and said["load"]["status"] == "ok":
            probe.has_held_a_model = True
        else:
            self._pool.give_back(probe)
            self._probe = None
        if "unable" in said:
            raise OptionUnavailableError(said["unable"])
        return msgspec.convert(said, Answer)

    def _run_each(self, samples: list[Sample], limit: float | None) -> list[SampleRun]:
        runs: list[SampleRun] = []
        for sample in samples:
            runs.append(self.run(sample, limit))
            deaths = sum(run.run.status == "crash" for run in runs)
            if runs[-1].run.status == "timeout" or deaths == _MOST_DEATHS:
                break
        return runs

    def _repeat(self, samples: list[Sample], runs: list[SampleRun]) -> None:
        """As a server does: each input again after the others, and cheap ones many times."""
        end = time.monotonic() + self._trial.repeat_seconds
        for turn in range(_MOST_REPEATS):
            index = turn % len(samples)
            first = runs[index]
            is_late = turn > 0 and time.monotonic() + first.seconds > end
            if is_late or sum(len(run.later) for run in runs) == _MOST_VARIANTS:
                return
            again = self.run(samples[index])
            if again.outputs is None:
                runs[index] = SampleRun(run=_on_repeating(again.run))
                return
            if again.outputs in (first.outputs, *first.later):
                again.outputs.discard()
            else:
                runs[index] = replace(first, later=(*first.later, again.outputs))


def _on_repeating(outcome: Outcome) -> Outcome:
    return replace(outcome, message=f"{outcome.message} (on a later run of the same session)")
