"""Testing one model on one runtime, wherever its samples come from."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from ortmatrix.collect.measure.cures import CureSearch
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.measure.observation import Observation
from ortmatrix.collect.measure.symptoms import BUFFER_MISMATCH, Header, header_of, symptom_of
from ortmatrix.errors import OrtmatrixError, ProviderUnavailableError, UnavailableError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.evidence import Obstacle, RuntimeEvidence
from ortmatrix.evidence.model_run import ModelRun, ModelSetup
from ortmatrix.evidence.symptom import Cause, Symptom
from ortmatrix.evidence.table import Outcome
from ortmatrix.judge.faults import faults_of
from ortmatrix.judge.rows import JudgedRow, judge_runtime
from ortmatrix.model.inference import axes_with_two_sizes
from ortmatrix.model.model import Model
from ortmatrix.runtimes.probing.model_file import original_file
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.process import WrongCpuError
from ortmatrix.runtimes.probing.protocol import Build, Environment
from ortmatrix.runtimes.probing.values import Sample
from ortmatrix.wording import listing
from ortmatrix.workspace.files import digest_of
from ortmatrix.workspace.machine import usable_cores

_NCHWC = "com.microsoft.nchwc"


@dataclass(frozen=True)
class Tester:
    # The file to test. `fix` tests a copy against the original's baseline.
    model: Model
    measurer: Measurer
    prober: Prober
    # Repeat the samples more often, as before a file is written on the strength of them.
    thorough: bool = False
    # The error that kept it from getting any samples.
    not_run: str = ""

    def test(self, environment: Environment) -> "ModelTest":
        trial = self.measurer.trial(original_file(self.model), environment, thorough=self.thorough)
        observation = self.measurer.measure(environment, trial, self.prober, self.model.proto)
        unrepeated: Literal["random", "one_core"] | None = None
        if not trial.repeats:
            unrepeated = "random"
        elif environment.session.as_dict().get("threads") != 1 and usable_cores() == 1:
            unrepeated = "one_core"
        return ModelTest(
            self, observation, replace(self.evidence_of(observation), unrepeated=unrepeated)
        )

    def works_on(self, environment: Environment) -> bool:
        """Whether it loads there, and passes on every sample that it has."""
        observation = self.test(environment).observation
        found = observation.judgement
        return found.works and (found.run.ok or not observation.trial.samples)

    def evidence_of(self, observation: Observation) -> ModelRun:
        """Return what was observed as plain data."""
        table, build, outputs = (
            observation.table,
            observation.environment.build,
            observation.ordinary_outputs,
        )
        samples = {sample.number: sample for sample in observation.trial.samples}
        load = table.load
        return ModelRun(
            setup=self._setup,
            table=table,
            samples={number: sample.facts for number, sample in samples.items()},
            load_symptom=symptom_of(load, "loading", self._header, build) if load.failed else None,
            symptoms={
                run.sample: self._symptom(run.outcome, samples[run.sample], build)
                for run in table.runs
                if run.outcome.failed
            },
            warnings=observation.answer.warnings,
            cached=observation.answer.cached,
            outputs_sha256=digest_of([values.sha256 for values in outputs]) if outputs else None,
        )

    @cached_property
    def _header(self) -> Header:
        return header_of(self.model.proto)

    @cached_property
    def _setup(self) -> ModelSetup:
        baseline = self.measurer.baseline
        return ModelSetup(
            rules=self.measurer.used_rules,
            operators=frozenset(self.model.op_types),
            is_tied_to_cpu=_NCHWC in self._header.used_domains,
            gaps=baseline.gaps if baseline else (),
            frozen=baseline.frozen if baseline else (),
            has_default_baseline=bool(baseline and baseline.needs_witness(self.measurer.outputs)),
            not_run=self.not_run,
        )

    def _symptom(self, outcome: Outcome, sample: Sample, build: Build) -> Symptom:
        symptom = symptom_of(outcome, "running", self._header, build)
        if BUFFER_MISMATCH in outcome.message:
            for name, sizes in axes_with_two_sizes(
                self.model.proto, sample.values.shapes()
            ).items():
                return Symptom(symptom.cause, "shared_axis", (name, listing(map(str, sizes))))
        return symptom


@dataclass
class ModelTest:
    """The evidence on one model in one runtime, with the means to measure more."""

    tester: Tester
    observation: Observation
    evidence: ModelRun

    def add(self, **evidence: Any) -> None:
        self.evidence = replace(self.evidence, **evidence)

    def compare_with_peers(
        self, nearest: Mapping[str, float], peers: Iterable["ModelTest"]
    ) -> None:
        others = [peer.observation for peer in peers if not peer.observation.table.is_random]
        self.observation = self.tester.measurer.among_peers(self.observation, nearest, others)
        self.add(table=self.observation.table)

    def seek_cure(self) -> None:
        tester, fault, cure = self.tester, self.observation.judgement, None
        search = CureSearch(original_file(tester.model), tester.measurer, tester.prober, fault)
        with suppress(
            UnavailableError
        ):  # The fault stands, whatever keeps a cure from being tried.
            if not self.observation.trial.is_live or self.shows_in_a_probe:
                cause = faults_of(self.evidence, fault)[0].causes[0]
                cure = search.find(self.observation.environment, cause)
        self.add(cures=(cure,) if cure else ())

    @cached_property
    def shows_in_a_probe(self) -> bool:
        """Whether a program's kept calls alone show the fault. If not, anything would cure it."""
        observation = self.observation
        has_hung = any(outcome.status == "timeout" for outcome in observation.answer.failures)
        if has_hung or not all(state.still_holds() for state in self.tester.model.states):
            return False
        again = self.tester.measurer.measure(
            observation.environment, replace(observation.trial, is_live=False)
        )
        return again.judgement.verdict == observation.judgement.verdict


@dataclass
class RuntimeTest:
    """All that has been measured on one runtime so far."""

    # Without its models, which are in `models`.
    facts: RuntimeEvidence
    # None for a runtime that never answered.
    environment: Environment | None = None
    models: dict[str, ModelTest] = field(default_factory=dict)

    @property
    def evidence(self) -> RuntimeEvidence:
        models = {name: test.evidence for name, test in self.models.items()}
        return replace(self.facts, models=models)

    def add_to_run(self, **evidence: Any) -> None:
        """Add to the evidence on a program's run."""
        assert self.facts.program
        self.facts = replace(self.facts, program=replace(self.facts.program, **evidence))


def runtime_facts(deployment: Deployment, build: Build | None = None) -> RuntimeEvidence:
    """Describe a runtime, with what its canary found if it has an environment."""
    build = build or Build(package=deployment.package.name, version="unknown")
    return RuntimeEvidence(
        id=deployment.id,
        package=build.package,
        version=deployment.version or build.version,
        provider=deployment.provider,
        cpu=deployment.cpu,
        emulated=deployment.cpu is not None,
        session=deployment.session.as_dict(),
        python=build.python,
        numpy=build.numpy,
        node=build.node,
        browser=build.browser,
        adapter=build.adapter,
        max_opset=build.max_opset or None,
    )


def obstacle_of(error: OrtmatrixError) -> Obstacle:
    if isinstance(error, WrongCpuError):
        return Obstacle(cause="crash", problem=error.problem, load=error.outcome)
    cause: Cause = "provider" if isinstance(error, ProviderUnavailableError) else "host"
    return Obstacle(cause=cause, problem=error.problem, remedy=error.remedy)


def judged_alone(tester: Tester, environment: Environment) -> JudgedRow:
    """Test a model on one runtime, with no peers, and return its row."""
    facts = runtime_facts(environment.deployment, environment.build)
    try:
        test = tester.test(environment)
    except UnavailableError as error:
        return judge_runtime(replace(facts, obstacle=obstacle_of(error)))
    if faults_of(test.evidence, test.observation.judgement):
        test.seek_cure()
    return judge_runtime(replace(facts, models={tester.model.path.name: test.evidence}))
