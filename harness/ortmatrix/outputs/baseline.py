"""The inputs that every runtime gets, and the outputs that theirs are held against."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ortmatrix.errors import UnavailableError
from ortmatrix.probing.bundle import Bundle, Sample, is_float
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.protocol import Answer, Environment, Level, Trial
from ortmatrix.probing.subject import Subject
from ortmatrix.results.matrix import SKIPPED, BaselineFacts


@dataclass(frozen=True)
class Witness:
    """A runtime, at one optimisation level, that can stand as the baseline."""

    label: str
    environment: Environment
    level: Level = "all"

    @property
    def name(self) -> str:
        build = self.environment.build
        remarks = filter(None, (self.label, "optimisation off" if self.level == "off" else ""))
        details = ", ".join(remarks)
        return f"{build.package} {build.version}" + (f" ({details})" if details else "")


@dataclass(frozen=True)
class Inputs:
    bundle: Bundle
    source: str
    is_generated: bool


@dataclass(frozen=True, kw_only=True)
class Baseline:
    inputs: Inputs
    # The model on which `witness` gave `outputs`; `fix` holds another model against them.
    subject: Subject
    seed: int
    outputs: Bundle | None = None
    witness: Witness | None = None
    expected_from: str | None = None

    @property
    def name(self) -> str:
        return self.expected_from or (self.witness.name if self.witness else "no baseline")

    @property
    def facts(self) -> BaselineFacts | None:
        if self.outputs is None:
            return None
        runs_on = self.witness if not self.expected_from else None
        version = runs_on.environment.build.version if runs_on else None
        return BaselineFacts(name=self.name, version=version, outputs_sha256=self.outputs.sha256)

    def trial(self, subject: Subject, level: Level = "all") -> Trial:
        return Trial(subject=subject, inputs=self.inputs.bundle, seed=self.seed, level=level)


@dataclass(frozen=True, kw_only=True)
class BaselineSearch:
    prober: Prober
    # The first choice of inputs, with nothing run yet.
    start: Baseline
    # Plainer inputs, made only if they are needed.
    plainer: Sequence[Callable[[], Inputs]]

    def find(self, preferred: Sequence[Witness], others: Sequence[Witness]) -> Baseline:
        """The first witness that runs the model; `start` if none does."""
        has_tried_plainer = False
        for witness in self._in_turn(preferred, others):
            answer = self._ask(witness, self.start)
            if not answer.load.ok:
                continue
            found = self._accept(witness, self.start, answer, allow_nan=False)
            if not found and not has_tried_plainer:
                has_tried_plainer = True
                found = self._with_plainer(witness, answer)
            if found := found or self._accept(witness, self.start, answer, allow_nan=True):
                return found
        return self.start

    def _in_turn(
        self, preferred: Sequence[Witness], others: Sequence[Witness]
    ) -> Iterator[Witness]:
        yield from preferred
        # The scan needs each of these answers anyway, so they are fetched side by side.
        self.prober.workspace.parallel(lambda w: self._ask(w, self.start), others, self.prober.jobs)
        yield from others

    def _ask(self, witness: Witness, baseline: Baseline) -> Answer:
        try:
            trial = baseline.trial(baseline.subject, witness.level)
            return self.prober.ask_one(witness.environment, trial)
        except UnavailableError:
            return Answer(load=SKIPPED)

    def _with_plainer(self, witness: Witness, first: Answer) -> Baseline | None:
        for make in self.plainer[-1:] if first.run.status == "timeout" else self.plainer:
            attempt = replace(self.start, inputs=make())
            if found := self._accept(
                witness, attempt, self._ask(witness, attempt), allow_nan=False
            ):
                return found
        return None

    def _accept(
        self, witness: Witness, attempt: Baseline, answer: Answer, *, allow_nan: bool
    ) -> Baseline | None:
        """Of generated inputs, keep the samples that the witness takes and makes sense of."""
        inputs = attempt.inputs
        if inputs.is_generated and answer.outputs is not None:
            ran = zip(answer.accepted, answer.outputs, strict=True)
            kept = {number for number, outputs in ran if allow_nan or not _has_nan(outputs)}
            if not kept:
                return None
            if len(kept) < len(inputs.bundle):
                samples = (sample for number, sample in enumerate(inputs.bundle) if number in kept)
                bundle = Bundle.write(self.prober.workspace.new_path(), samples)
                attempt = replace(attempt, inputs=replace(inputs, bundle=bundle))
                answer = self._ask(witness, attempt)
        return replace(attempt, outputs=answer.outputs, witness=witness) if answer.run.ok else None


def _has_nan(outputs: Sample) -> bool:
    """Releases carry NaN through a graph in different ways, which is no fault of theirs."""
    return any(
        isinstance(value, np.ndarray) and is_float(value) and bool(np.isnan(value).any())
        for value in outputs.values()
    )
