"""A model file as the source: its samples are generated, given by the user, or recorded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ortmatrix.collect.baseline.candidates import Candidates
from ortmatrix.collect.baseline.choice import find_baseline
from ortmatrix.collect.baseline.coverage import untried_by
from ortmatrix.collect.baseline.joining import with_generated
from ortmatrix.collect.baseline.search import BaselineSearch
from ortmatrix.collect.description import baseline_facts, input_facts, measurement_of
from ortmatrix.collect.measure.costs import largest_sample
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.measure.sweep import NEWEST_OPSET, Sweeper
from ortmatrix.collect.plan import Plan
from ortmatrix.collect.prepared_model import PreparedModel
from ortmatrix.collect.steps import Collector
from ortmatrix.collect.tester import ModelTest, RuntimeTest, Tester, runtime_facts
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.evidence import Evidence, Sampling
from ortmatrix.evidence.measurement import Measurement
from ortmatrix.evidence.runtime import RuntimeFacts
from ortmatrix.judge.judgement import Judgement
from ortmatrix.judge.requests import ProgramRequest
from ortmatrix.judge.rows import JudgedRow
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.probing.model_file import original_file
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.wording import count, shapes_text


class ModelSource:
    def __init__(self, prepared: PreparedModel, plan: Plan, environments: Environments) -> None:
        self.prepared, self.options, self.jobs = prepared, prepared.options, prepared.prober.jobs
        self._model, self._environments = prepared.model, environments
        self._notes = list(prepared.source.notes)
        is_sweeping = self.options.sweep and not self._model.is_ort_format
        self._swept = [self.options.applied_to(one) for one in plan.deployments if is_sweeping]

    def start(self, candidates: Candidates) -> None:
        prepared, prober, baseline = self.prepared, self.prepared.prober, None
        if not prepared.source.not_run:
            search = BaselineSearch(
                prober=prober,
                model=original_file(self._model),
                source=prepared.source,
                options=self.options,
                is_random=prepared.is_random,
            )
            baseline = find_baseline(self._model, search, self._environments, candidates)
            if prepared.more and baseline.reference:
                more = replace(search, source=prepared.more).find([baseline.reference])
                more = replace(more, gaps=tuple(untried_by(self._model, more, prober)))
                baseline = with_generated(baseline, more, self._model, prober)
            if baseline.cut_ordinary or baseline.cut_edges:  # No answer on these is whole.
                prober = replace(prober, store=None)
        self.measurer = Measurer(
            model=self._model,
            baseline=baseline,
            rules=prepared.rules,
            prober=prober,
            outputs=tuple(output.name for output in prepared.facts.outputs),
        )
        self.tester = Tester(self._model, self.measurer, prober, not_run=prepared.source.not_run)
        self._sweeper = Sweeper(self._model, prober) if self._swept else None

    def title(self, runtimes: int) -> str:
        return f"Testing {self._model.path.name} on {count(runtimes, 'runtime')}"

    def measure(self, environment: Environment) -> RuntimeTest:
        """Run the samples. The same start of the runtime then serves its sweep."""
        deployment, test = environment.deployment, self.tester.test(environment)
        if self._sweeper and deployment in self._swept:
            try:
                sweep = self._sweeper.sweep(
                    environment,
                    ir_version=min(self._model.proto.ir_version, environment.build.max_ir),
                    max_opset=NEWEST_OPSET,
                    own=test.observation.table.load,
                    lanes=self._lanes_for(deployment),
                )
                test.add(sweep=sweep)
            except UnavailableError as error:
                self._notes.append(f"The sweep on {deployment.id} could not be measured. {error}")
        facts = runtime_facts(deployment, environment.build)
        return RuntimeTest(facts, environment, {self.prepared.facts.name: test})

    def works_on(self, environment: Environment, failing: RuntimeTest) -> bool:
        return self.tester.works_on(environment)

    def answer(self, request: ProgramRequest, tests: Mapping[Deployment, RuntimeTest]) -> None:
        raise AssertionError("The judge requests that only of a program.")

    def finish(self) -> None:
        """A scan changes none of the user's files."""

    def timed_baseline(self, test: ModelTest) -> Environment | None:
        """It runs with optimisation off, so its time would mislead."""
        return None

    def describe(self) -> Evidence:
        original_file(self._model).require_unchanged()
        files = [*(file.absolute() for file in self._model.files), self._model.path.resolve()]
        measurement, sampling = self._measurement, Sampling()
        if baseline := self.measurer.baseline:
            is_valid = baseline.has_one_refusal and baseline.soundness == "sound"
            sampling = replace(
                baseline.sampling, is_valid_by_reference=is_valid, behind=baseline.behind
            )
        return Evidence(
            model=self.prepared.facts,
            measurement=replace(measurement, notes=(*self._notes, *measurement.notes)),
            sampling=sampling,
            local_folders=tuple(str(file.parent) for file in files),
        )

    @cached_property
    def _measurement(self) -> Measurement:
        if (baseline := self.measurer.baseline) is None:
            return measurement_of(self.options, None, ())
        timed_on = shapes_text(largest_sample(baseline).values.shapes())
        return replace(
            measurement_of(self.options, self.measurer.used_rules, ()),
            inputs=input_facts(baseline, self.prepared),
            baseline=baseline_facts(baseline, self.measurer),
            timed_on=timed_on if self.options.bench else None,
        )

    def _lanes_for(self, deployment: Deployment) -> int:
        """Let the last runtimes share the cores that would otherwise stand idle."""
        last = self._swept[len(self._swept) // self.jobs * self.jobs :]
        return self.jobs // len(last) if deployment in last and not deployment.cpu else 1


@dataclass(frozen=True)
class Scan:
    """A model that has been measured, with the means to measure more."""

    source: ModelSource
    collector: Collector

    @property
    def prepared(self) -> PreparedModel:
        return self.source.prepared

    @property
    def measurer(self) -> Measurer:
        return self.source.measurer

    @cached_property
    def evidence(self) -> Evidence:
        return self.collector.evidence()

    @cached_property
    def judgement(self) -> Judgement[JudgedRow]:
        return self.collector.judgement()

    def environment_of(self, row: RuntimeFacts) -> Environment | None:
        return self.collector.test_of(row).environment


def scan_model_file(prepared: PreparedModel, plan: Plan, environments: Environments) -> Scan:
    source = ModelSource(prepared, plan, environments)
    return Scan(source, Collector(source, plan, environments).run())


def measurer_for(prepared: PreparedModel, plan: Plan, environments: Environments) -> Measurer:
    """Settle a model's samples and its baseline, and measure nothing else."""
    deployments = [prepared.options.applied_to(one) for one in plan.deployments]
    source = ModelSource(prepared, Plan(()), environments)
    source.start(Candidates(environments, deployments))
    return source.measurer
