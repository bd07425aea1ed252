"""Options under which a fault is gone. Each is tried in a new process, as a user would run it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.measure.symptoms import BUFFER_MISMATCH
from ortmatrix.errors import OptionUnavailableError
from ortmatrix.evidence.deployment import CPU
from ortmatrix.evidence.model_run import Cure
from ortmatrix.evidence.symptom import HEADER_CAUSES, Cause
from ortmatrix.judge.verdict import ModelJudgement
from ortmatrix.model.workload import LIGHT
from ortmatrix.runtimes.probing.model_file import ModelFile
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Environment

_OFF = Cure(settings={"optimization": "off"}, culprit="optimizer")
_LEVELS = (
    Cure(settings={"optimization": "extended"}, culprit="optimizer"),
    Cure(settings={"optimization": "basic"}, culprit="optimizer"),
    _OFF,
)
_NO_REUSE = Cure(settings={"mem_reuse": False})
_STEADYING = (Cure(settings={"threads": 1}), _NO_REUSE, Cure(settings={"mem_pattern": False}))
# The mildest first.
EVERY_CURE = (*_LEVELS[:-1], *_STEADYING, _OFF)


@dataclass(frozen=True)
class CureSearch:
    model: ModelFile
    measurer: Measurer
    prober: Prober
    fault: ModelJudgement

    def find(self, environment: Environment, cause: Cause) -> Cure | None:
        """Find the mildest session option under which the fault is gone."""
        # A runtime reads the header before it optimises anything.
        if cause in (*HEADER_CAUSES, "host", "provider"):
            return None
        for cure in self._candidates(environment, cause):
            if self.is_cured_by(environment.with_session(cure.settings)):
                baseline = self.measurer.baseline
                has_run = baseline is not None and baseline.soundness == "sound"
                return cure if has_run else replace(cure, result="loads")
        if BUFFER_MISMATCH in self.fault.run.message:
            found = self._retried(environment.with_session(_NO_REUSE.settings), is_screening=False)
            if found and found.verdict == "differs":
                return replace(_NO_REUSE, result="differs")
        if environment.deployment.provider != CPU and self.is_cured_by(
            environment.with_provider(CPU)
        ):
            return Cure(culprit="provider")
        return None

    def is_cured_by(self, environment: Environment) -> bool:
        """Whether it is free of the fault, and of any new one, on every ordinary sample."""
        for is_screening in dict.fromkeys([self._is_worth_screening, False]):
            found = self._retried(environment, is_screening=is_screening)
            if found is None or not found.is_free_of(self.fault):
                return False
        return True

    def _candidates(self, environment: Environment, cause: Cause) -> Iterable[Cure]:
        cures: tuple[Cure, ...] = (*_LEVELS, *_STEADYING)
        if cause == "timeout":  # Each hang costs the whole time limit.
            cures = (_OFF,)
        elif not self.fault.table.load.ok:
            cures = _LEVELS
        elif BUFFER_MISMATCH in self.fault.run.message:
            cures = (_NO_REUSE, *_LEVELS)
        elif self._resists_every_cure(environment):
            cures = ()
        elif cause == "unstable":
            cures = (*_STEADYING, *_LEVELS)
        own = environment.session.as_dict()
        return (cure for cure in cures if not cure.settings.items() <= own.items())

    def _resists_every_cure(self, environment: Environment) -> bool:
        """Whether the fault stays with every cure applied at once, as a faulty kernel's does."""
        everything = {k: v for cure in (_OFF, *_STEADYING) for k, v in cure.settings.items()}
        if not environment.launcher.takes_paths:  # JavaScript has no such option.
            del everything["mem_reuse"]
        found = self._retried(environment.with_session(everything), is_screening=True)
        return found is not None and found.verdict == self.fault.verdict

    @property
    def _is_worth_screening(self) -> bool:
        """Whether one more process, for the sample that failed, is cheaper than trying all."""
        return self.measurer.baseline is not None and self.measurer.baseline.work > LIGHT / 5

    def _retried(self, environment: Environment, *, is_screening: bool) -> ModelJudgement | None:
        """Run the samples again with these options. None if the runtime cannot take them."""
        measurer, failed = self.measurer, self.fault.deciding_run
        trial = measurer.trial(self.model, environment, thorough=self.fault.reason == "unstable")
        samples = [sample for sample in trial.samples if sample.edge is None]
        if is_screening and failed and not (measurer.baseline and measurer.baseline.is_random):
            samples = [sample for sample in samples if sample.number == failed.sample]
        trial = replace(trial, samples=tuple(samples))
        try:
            seen = measurer.measure(environment, trial, self.prober)
        except OptionUnavailableError:
            return None
        return measurer.among_peers(seen, self.fault.table.peers).judgement
