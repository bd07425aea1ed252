"""The verdict on one answer."""

import threading
from dataclasses import dataclass, replace

from ortmatrix.model.model import Model
from ortmatrix.outputs.baseline import Baseline
from ortmatrix.outputs.comparison import compare, worst_by_output
from ortmatrix.outputs.noise import RANDOM, Noise, measure_noise
from ortmatrix.outputs.ties import Ties, measure_ties
from ortmatrix.outputs.tolerance import WORTH_A_NOTE, Tolerance
from ortmatrix.probing.bundle import Bundle
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.protocol import Answer, Level, Trial
from ortmatrix.probing.subject import Subject
from ortmatrix.results.matrix import Difference, Verdict
from ortmatrix.wording import listing

NO_INPUTS = "no generated input ran; pass real ones with --inputs FILE"


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    # Empty for a failure, whose reason is in the runtime's message.
    reason: str = ""
    differences: tuple[Difference, ...] = ()
    not_compared: tuple[str, ...] = ()
    agrees: bool = False
    is_random: bool = False


class Judge:
    """Holds answers against one baseline, whose noise and ties it measures once, when needed."""

    def __init__(
        self,
        model: Model,
        baseline: Baseline | None,
        tolerance: Tolerance,
        prober: Prober,
        not_run: str = "",
    ) -> None:
        self.baseline = baseline
        self.tolerance = tolerance
        self._model = model
        self._prober = prober
        self._not_run = not_run
        self._lock = threading.Lock()
        self._noise: Noise | None = None
        self._ties: Ties | None = None

    def trial(self, subject: Subject, level: Level = "all") -> Trial:
        if self.baseline is None:
            return Trial(subject=subject, level=level)
        return self.baseline.trial(subject, level)

    def judge(self, answer: Answer, *, shares_seed: bool = False) -> Judgement:
        """`shares_seed`: this runtime is known to draw the baseline's random numbers."""
        baseline = self.baseline
        if not answer.load.ok:
            return Judgement("load_failed")
        if baseline is None:
            return Judgement("unverified", self._not_run)
        if answer.run.status == "skipped":
            return Judgement("unverified", f"not run: {answer.run.message}")
        if answer.run.status == "error" and baseline.inputs.is_generated and not baseline.witness:
            return Judgement("unverified", NO_INPUTS)
        if answer.outputs is None or not answer.run.ok:
            return Judgement("run_failed")
        if baseline.outputs is None:
            return Judgement("unverified", "no baseline ran, so there is nothing to compare with")
        return self._on_outputs(baseline, baseline.outputs, answer.outputs, shares_seed)

    def is_cure(self, answer: Answer, *, of_difference: bool) -> bool:
        """Whether a trial with other options is free of the fault, and of any new one."""
        judgement = self.judge(answer)
        works = judgement.verdict in ("ok", "unverified") and not answer.failure
        return works and (judgement.agrees or not of_difference)

    def _on_outputs(
        self, baseline: Baseline, expected: Bundle, outputs: Bundle, shares_seed: bool
    ) -> Judgement:
        comparison = compare(expected, outputs, self.tolerance)
        if not comparison.compared:
            reason = f"no output could be compared: {listing(comparison.not_compared)}"
            return Judgement(
                "unverified", reason, not_compared=comparison.not_compared, agrees=True
            )
        tied = [d for d in comparison.differences if self._is_tie(baseline, d, expected, outputs)]
        differences = [d for d in comparison.differences if d not in tied]
        beyond = [d for d in differences if self.tolerance.is_exceeded_by(d)]
        found = Judgement("ok", "", worst_by_output(differences), comparison.not_compared)
        if not beyond:
            return replace(found, reason=_remarks(found, tied), agrees=True)
        noise = self._measured_noise(baseline)
        excuses = {d: noise.explanation(d, shares_seed=shares_seed) for d in beyond}
        if real := worst_by_output(d for d in beyond if not excuses[d]):
            where = f" (sample {real[0].sample} {real[0].worst})" if real[0].worst else ""
            reason = f"{real[0].output}: {real[0].detail}{where}"
            return replace(found, verdict="differs", reason=reason)
        worst = worst_by_output(beyond)[0]
        reason = f"noise hides any difference in {worst.output}: {excuses[worst]}"
        return replace(
            found, verdict="unverified", reason=reason, is_random=RANDOM in excuses.values()
        )

    def _measured_noise(self, baseline: Baseline) -> Noise:
        with self._lock:
            if self._noise is None and baseline.witness:
                arguments = (baseline, baseline.witness, self.tolerance, self._prober)
                self._noise = measure_noise(self._model, *arguments)
        return self._noise or Noise()

    def _is_tie(
        self, baseline: Baseline, difference: Difference, expected: Bundle, outputs: Bundle
    ) -> bool:
        if difference.kind != "labels" or baseline.witness is None:
            return False
        with self._lock:
            if self._ties is None:
                arguments = (baseline, baseline.witness, self.tolerance, self._prober)
                self._ties = measure_ties(self._model, *arguments)
        return self._ties.explain(difference, expected, outputs)


def _remarks(found: Judgement, tied: list[Difference]) -> str:
    remarks = []
    if found.differences and (found.differences[0].size or 0) > WORTH_A_NOTE:
        remarks.append(f"within the tolerance, but more than {WORTH_A_NOTE:g} from the baseline")
    if tied:
        remarks.append(f"{tied[0].output} breaks a near-tie the other way")
    if found.not_compared:
        remarks.append(f"not compared: {listing(found.not_compared)}")
    return "; ".join(remarks)
