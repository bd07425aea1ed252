"""Collecting the evidence on a model or a program, step by step.

Only the `Source` differs between the two. All else is written once, here.
"""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

from ortmatrix.collect.groups import number_output_groups
from ortmatrix.collect.measure.costs import Bench
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.plan import Plan
from ortmatrix.collect.tester import ModelTest, RuntimeTest, obstacle_of, runtime_facts
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.evidence import Evidence
from ortmatrix.evidence.measurement import Cost
from ortmatrix.evidence.runtime import RuntimeFacts
from ortmatrix.judge.criteria import Criteria
from ortmatrix.judge.judgement import Judgement
from ortmatrix.judge.requests import (
    ComparePeers,
    MoreRuntimes,
    ProgramRequest,
    Request,
    SeekCure,
    requests_of,
)
from ortmatrix.judge.rows import JudgedRow, judge_runtime
from ortmatrix.judge.steps import judge
from ortmatrix.runtimes.environments import EnvironmentOrError, Environments
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.wording import VERDICT_WORDS
from ortmatrix.workspace.paths import PROBES

Runtimes = dict[Deployment, EnvironmentOrError]


class Source(Protocol):
    """Where the samples come from: from_model.py, or program/source.py."""

    options: Options
    # How many runtimes are measured at once.
    jobs: int

    def start(self, environments: Sequence[Environment]) -> None:
        """Settle the samples and the baseline, given the selected runtimes that can be had."""

    def title(self, runtimes: int) -> str:
        """Say, for the progress, what is about to be done on so many runtimes."""

    def measure(self, environment: Environment) -> RuntimeTest:
        """Put the samples to one runtime. Raises UnavailableError."""

    def answer(self, request: ProgramRequest, tests: Mapping[Deployment, RuntimeTest]) -> None:
        """Make a measurement that only a program has."""

    def finish(self) -> None:
        """Leave the user's files as they should be."""

    def timed_baseline(self, test: ModelTest) -> Environment | None:
        """Return the baseline's runtime, if that is to be timed beside the others."""

    def describe(self) -> Evidence:
        """Return all the evidence that belongs to no one runtime."""


@dataclass
class Collector:
    """One model's or program's measurements, as they are being made."""

    source: Source
    plan: Plan
    environments: Environments
    tests: dict[Deployment, RuntimeTest] = field(default_factory=dict)
    # The ids of emulated runtimes that were wanted only for a target, and could not be had.
    declined: set[str] = field(default_factory=set)
    _notes: list[str] = field(default_factory=list)
    _baseline_costs: dict[str, Cost] = field(default_factory=dict)

    def run(self) -> Self:
        runtimes = self._prepare_runtimes(self.plan.deployments, self.plan.implied)
        self.source.start([one for one in runtimes.values() if isinstance(one, Environment)])
        self._measure(runtimes)
        self._answer_the_judge()
        self.source.finish()
        self._group_outputs()
        self._measure_costs()
        return self

    @cached_property
    def criteria(self) -> Criteria:
        return self.plan.criteria(self.source.options, self.environments.catalogue)

    def evidence(self) -> Evidence:
        common, workspace = self.source.describe(), self.environments.workspace
        notes = [*self.environments.catalogue.notes, *self._notes, *common.measurement.notes]
        baseline = common.measurement.baseline
        if baseline:
            baseline = replace(baseline, costs=self._baseline_costs)
        ours = (workspace.cache.folder, PROBES, sys.prefix, Path.home())
        return replace(
            common,
            runtimes=tuple(test.evidence for test in self.tests.values()),
            measurement=replace(
                common.measurement, baseline=baseline, notes=tuple(dict.fromkeys(notes))
            ),
            scratch=str(workspace.scratch),
            local_folders=(*common.local_folders, *map(str, ours)),
        )

    def judgement(self) -> Judgement[JudgedRow]:
        evidence = self.evidence()
        newest = self.environments.catalogue.newest({one.package for one in evidence.runtimes})
        return judge(evidence, self.criteria, newest)

    def test_of(self, row: RuntimeFacts) -> RuntimeTest:
        return self.tests[row.deployment]

    def _prepare_runtimes(
        self, chosen: Sequence[Deployment], implied: Sequence[Deployment]
    ) -> Runtimes:
        """Build or find each environment. Emulated ones come first, since they take longest."""
        options = self.source.options
        deployments = sorted([*chosen, *implied], key=lambda deployment: not deployment.cpu)
        found = self.environments.prepare_all(
            [options.applied_to(d) for d in deployments], options.jobs
        )
        runtimes = {}
        for deployment, environment in zip(deployments, found, strict=True):
            if deployment in implied and isinstance(environment, UnavailableError):
                self._notes.append(f"{deployment.release} was not measured on Arm. {environment}")
                self.declined.add(deployment.id)
            else:
                runtimes[options.applied_to(deployment)] = environment
        return runtimes

    def _measure(self, runtimes: Runtimes) -> None:
        workspace = self.environments.workspace

        def measure(deployment: Deployment) -> RuntimeTest:
            try:
                if isinstance(environment := runtimes[deployment], UnavailableError):
                    raise environment
                test = self.source.measure(environment)
            except UnavailableError as error:
                test = RuntimeTest(replace(runtime_facts(deployment), obstacle=obstacle_of(error)))
                workspace.progress.item(
                    deployment.id, VERDICT_WORDS[judge_runtime(test.evidence).verdict]
                )
            return test

        title = self.source.title(len(runtimes))
        tests = workspace.stage(title, measure, list(runtimes), self.source.jobs)
        self.tests |= zip(runtimes, tests, strict=True)

    def _answer_the_judge(self) -> None:
        workspace = self.environments.workspace
        with workspace.progress.if_slow("Looking for causes"):
            while requests := requests_of(self.judgement(), self.declined):
                workspace.parallel(self._answer, requests, self.source.jobs)

    def _answer(self, request: Request) -> None:
        match request:
            case MoreRuntimes(deployments):
                self._measure(self._prepare_runtimes((), deployments))
            case ComparePeers(deployment, model, nearest):
                peers = self._tests_by_model()[model]
                self.tests[deployment].models[model].compare_with_peers(nearest, peers)
            case SeekCure(deployment, model):
                self.tests[deployment].models[model].seek_cure()
            case _:
                self.source.answer(request, self.tests)

    def _group_outputs(self) -> None:
        for tests in self._tests_by_model().values():
            number_output_groups(tests)

    def _measure_costs(self) -> None:
        """Time each runtime under --bench. Times on an emulator or a software adapter mislead."""
        for name, tests in self._tests_by_model().items() if self.source.options.bench else ():
            timed = [
                test
                for test in tests
                if test.observation.judgement.run.ok
                and test.observation.environment.launcher.slowness == 1
            ]
            if not (timed and (baseline := timed[0].tester.measurer.baseline)):
                continue
            own = self.source.timed_baseline(timed[0])
            environments = [test.observation.environment for test in timed] + ([own] if own else [])
            costs = Bench(baseline, timed[0].tester.prober).costs(environments)
            if own and (cost := costs.pop()):
                self._baseline_costs[name] = cost
            for test, cost in zip(timed, costs, strict=True):
                test.add(cost=cost)
                if cost is None:
                    runtime = test.observation.environment.deployment.id
                    self._notes.append(f"{runtime} failed while it was timed.")

    def _tests_by_model(self) -> dict[str, list[ModelTest]]:
        by_model = defaultdict(list)
        for runtime in self.tests.values():
            for name, test in runtime.models.items():
                by_model[name].append(test)
        return by_model
