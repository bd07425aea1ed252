"""Collecting the evidence on a model or a program, step by step.

Only the `Source` differs between the two. All else is written once, here.
"""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

from ortmatrix.collect.baseline.candidates import Candidates
from ortmatrix.collect.groups import number_output_groups
from ortmatrix.collect.measure.costs import Bench
from ortmatrix.collect.nearest import nearest, on_each_side
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.plan import Plan
from ortmatrix.collect.tester import ModelTest, RuntimeTest, obstacle_of, runtime_facts
from ortmatrix.collect.witness import witness_for
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.evidence import Evidence
from ortmatrix.evidence.measurement import Cost
from ortmatrix.evidence.runtime import RuntimeFacts
from ortmatrix.judge.criteria import Criteria
from ortmatrix.judge.gate.baselines import disputes
from ortmatrix.judge.judgement import Judgement
from ortmatrix.judge.requests import (
    AskWitness,
    ComparePeers,
    MoreRuntimes,
    ProgramRequest,
    Request,
    SeekCure,
    SeekReleases,
    requests_of,
)
from ortmatrix.judge.rows import JudgedRow
from ortmatrix.judge.steps import judge
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.workspace.paths import PROBES


class Source(Protocol):
    """Where the samples come from: from_model.py, or program/source.py."""

    options: Options
    # How many runtimes are measured at once.
    jobs: int

    def start(self, candidates: Candidates) -> None:
        """Settle the samples and the baseline."""

    def title(self, runtimes: int) -> str:
        """Say, for the progress, what is about to be done on so many runtimes."""

    def measure(self, environment: Environment) -> RuntimeTest:
        """Put the samples to one runtime. Raises UnavailableError."""

    def works_on(self, environment: Environment, failing: RuntimeTest) -> bool:
        """Measure a runtime that gets no row, as a way out of another's failure."""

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
    # The releases that were measured as a way out, and have no row.
    _works: dict[Deployment, bool] = field(default_factory=dict)
    _baseline_costs: dict[str, Cost] = field(default_factory=dict)

    def run(self) -> Self:
        deployments = self._in_order([*self.plan.deployments, *self.plan.implied])
        with self.environments.building(deployments, self.source.options.jobs):
            self.source.start(self.candidates)
            self._measure(deployments, optional=self._in_order(self.plan.implied))
        self._answer_the_judge()
        self.source.finish()
        self._group_outputs()
        self._measure_costs()
        return self

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates(self.environments, self._in_order(self.plan.deployments))

    @cached_property
    def criteria(self) -> Criteria:
        return self.plan.criteria(self.source.options, self.environments.catalogue)

    def evidence(self) -> Evidence:
        common, workspace = self.source.describe(), self.environments.workspace
        notes = [*self.environments.catalogue.notes, *self._notes, *common.measurement.notes]
        baseline = common.measurement.baseline
        if baseline:
            witnesses = (
                test.evidence.witness for one in self.tests.values() for test in one.models.values()
            )
            witness = max(filter(None, witnesses), key=disputes, default=None)
            baseline = replace(baseline, witness=witness, costs=self._baseline_costs)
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
        known = self.environments.catalogue.versions({one.package for one in evidence.runtimes})
        return judge(evidence, self.criteria, known)

    def test_of(self, row: RuntimeFacts) -> RuntimeTest:
        return self.tests[row.deployment]

    def _in_order(self, deployments: Sequence[Deployment]) -> list[Deployment]:
        """Apply the user's options. Emulated runtimes come first, since they take longest."""
        applied = map(self.source.options.applied_to, deployments)
        return sorted(applied, key=lambda deployment: not deployment.cpu)

    def _measure(
        self, deployments: Sequence[Deployment], optional: Collection[Deployment] = ()
    ) -> None:
        """Measure each runtime as soon as it is built. An optional one may get no row."""

        def measure(deployment: Deployment) -> RuntimeTest | None:
            environment = None
            try:
                return self.source.measure(environment := self.environments.prepare(deployment))
            except UnavailableError as error:
                if environment is None and deployment in optional:
                    self._notes.append(f"{deployment.release} was not measured on Arm. {error}")
                    self.declined.add(deployment.id)
                    return None
                return RuntimeTest(replace(runtime_facts(deployment), obstacle=obstacle_of(error)))

        title, workspace = self.source.title(len(deployments)), self.environments.workspace
        tests = workspace.stage(title, measure, deployments, self.source.jobs)
        self.tests |= {one: test for one, test in zip(deployments, tests, strict=True) if test}

    def _answer_the_judge(self) -> None:
        workspace = self.environments.workspace
        with workspace.progress.if_slow("Looking for causes"):
            while requests := requests_of(self.judgement(), self.declined):
                # Searches for releases share what they find, so they take turns.
                jobs = 1 if isinstance(requests[0], SeekReleases) else self.source.jobs
                workspace.parallel(self._answer, requests, jobs)

    def _answer(self, request: Request) -> None:
        match request:
            case MoreRuntimes(deployments):
                self._measure(more := self._in_order(deployments), optional=more)
            case ComparePeers(deployment, model, nearest):
                peers = self._tests_by_model()[model]
                self.tests[deployment].models[model].compare_with_peers(nearest, peers)
            case AskWitness(model):
                tests = self._tests_by_model()[model]
                witness = replace(witness_for(tests, self.candidates), model=model)
                for test in tests:
                    test.add(witness=witness)
            case SeekCure(deployment, model):
                self.tests[deployment].models[model].seek_cure()
            case SeekReleases(deployment):
                failing = self.tests[deployment]
                found = self._nearest_releases(request) if self.plan.seeks_releases else ()
                failing.facts = replace(failing.facts, works_on=tuple(found))
            case _:
                self.source.answer(request, self.tests)

    def _nearest_releases(self, request: SeekReleases) -> Iterator[str]:
        failing = self.tests[request.deployment]

        def works(release: Deployment) -> bool:
            if release not in self._works:
                self._works[release] = False
                if environment := self.candidates.prepared(release):
                    with suppress(UnavailableError):
                        self._works[release] = self.source.works_on(environment, failing)
            return self._works[release]

        others = [one for one in self._in_order(self.candidates.releases) if one not in self.tests]
        older, newer = on_each_side(failing.facts.version, others)
        for outwards, is_wanted in ((older, request.older), (newer, request.newer)):
            if is_wanted and (found := nearest(outwards, works)):
                yield found.id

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
