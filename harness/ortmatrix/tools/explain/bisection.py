"""The releases at which a fault begins and ends, by running its script on each of a few."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from onnx import ModelProto

from ortmatrix.collect.baseline.candidates import Candidates
from ortmatrix.collect.experiments.experimenter import Experimenter
from ortmatrix.collect.measure.symptoms import header_of, symptom_of
from ortmatrix.collect.nearest import nearest, on_each_side
from ortmatrix.evidence.deployment import CPU, ONNXRUNTIME, Deployment
from ortmatrix.evidence.table import Outcome
from ortmatrix.runtimes.probing.process import probe_variables
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.tools.explain.result import FaultRange
from ortmatrix.tools.explain.script import LOADED
from ortmatrix.workspace.children import Ended

# The script has a time limit of its own, which this only backs up.
_SPARE_SECONDS = 60


@dataclass
class Bisection:
    script: Path
    example: ModelProto
    faulty: Experimenter
    candidates: Candidates
    _endings: dict[Deployment, Hashable] = field(default_factory=dict)

    @cached_property
    def on_the_faulty(self) -> Ended:
        return self._run(self.faulty.environment)

    def find_range(self) -> FaultRange:
        """Bisect on each side. A release that fails in another way is neither good nor bad."""
        environment = self.faulty.environment
        is_wheel = environment.build.package == ONNXRUNTIME.name and not environment.deployment.cpu
        if not is_wheel or environment.deployment.provider != CPU:
            return FaultRange()
        own, fault = environment.build.version, self._ending_of(self.on_the_faulty, environment)
        older, newer = on_each_side(own, self.candidates.releases)
        before = nearest(older, lambda one: self._ending_on(one) != fault)
        fixed = nearest(newer, lambda one: self._ending_on(one) is None)
        since = older[: older.index(before)] if before else older
        return FaultRange(
            last_good=before.version if before and self._ending_on(before) is None else None,
            first_bad=since[-1].version if since else own,
            fixed_in=fixed.version if fixed else None,
        )

    def _ending_on(self, release: Deployment) -> Hashable:
        if release not in self._endings:
            self._endings[release] = "unavailable"
            if environment := self.candidates.prepared(release):
                self._endings[release] = self._ending_of(self._run(environment), environment)
        return self._endings[release]

    def _run(self, environment: Environment) -> Ended:
        launcher, prober = environment.launcher, self.faulty.prober
        return prober.workspace.children.run(
            [*launcher.command[:-1], self.script],
            timeout=launcher.time_limit(prober.timeout) + _SPARE_SECONDS,
            env=probe_variables(launcher.tunables),
        )

    def _ending_of(self, ended: Ended, environment: Environment) -> Hashable:
        """Sort a run by how far it got and how it failed. None if it passed."""
        if ended.code == 0:
            return None
        if ended.code != 1 or "AssertionError" in ended.output:
            return LOADED in ended.output, "differs" if ended.code == 1 else "crash"
        if LOADED in ended.output:
            return True, "error"
        refusal = Outcome(status="error", message=ended.output.rpartition("Traceback")[2])
        return False, symptom_of(
            refusal, "loading", header_of(self.example), environment.build
        ).cause
