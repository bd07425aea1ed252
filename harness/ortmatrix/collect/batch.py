"""Scanning the models of one command. One that cannot be read does not hide the others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ortmatrix.collect.options.table import Options
from ortmatrix.collect.plan import Plan, with_ids
from ortmatrix.collect.stored import Collected, StoredScan
from ortmatrix.errors import OrtmatrixError, UnavailableError, from_os_error
from ortmatrix.evidence.deployment import ONNXRUNTIME, Deployment
from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.environment_store import EnvironmentStore, folder_name
from ortmatrix.runtimes.interpreters import wheel_launcher
from ortmatrix.runtimes.probing.pool import ProbePool
from ortmatrix.wording import count
from ortmatrix.workspace.machine import usable_cores
from ortmatrix.workspace.workspace import Workspace

_MOST_MODELS_AT_ONCE = 4
# About as many as fit into the time that the harness takes to get ready.
_STARTS_PER_CORE = 5


@dataclass(frozen=True)
class ModelToScan:
    model: Path
    options: Options
    plan: Plan


class Batch:
    def __init__(self, workspace: Workspace, catalogue: Catalogue) -> None:
        self._workspace, self._catalogue = workspace, catalogue
        self.results: dict[int, Collected] = {}
        self.errors: dict[int, OrtmatrixError] = {}

    def scan(
        self, models: Sequence[ModelToScan], check: Callable[[list[ModelFacts]], None]
    ) -> None:
        """Fill `results` and `errors`, by place in the list. A lone model's error is raised.

        `check` gets the facts of all models before any is measured.
        """
        stored = [self._stored(wanted) for wanted in models]
        for number, wanted in enumerate(models):
            if wanted.options.cache and (known := stored[number].recall()):
                self.results[number] = known
        if len(self.results) == len(models):
            check([known.evidence.model for known in self.results.values()])
            self._workspace.progress.say("Nothing has changed, so these results are cached.")
        else:
            self._measure(models, check, stored)
        self.results = dict(sorted(self.results.items()))

    def _stored(self, wanted: ModelToScan) -> StoredScan:
        listed = with_ids(wanted.options.accept, self._catalogue), self._catalogue.notes
        # The default baseline is the newest release, or offline the newest that is at hand.
        at_hand = self._workspace.offline and sorted(
            path.name for path in self._workspace.cache.environments.glob("*")
        )
        baseline = self._catalogue.versions([ONNXRUNTIME.name]), at_hand
        question = wanted.options.identity, wanted.plan, listed, baseline
        return StoredScan(wanted.model, question, self._workspace)

    def _measure(
        self,
        models: Sequence[ModelToScan],
        check: Callable[[list[ModelFacts]], None],
        stored: Sequence[StoredScan],
    ) -> None:
        pool = ProbePool(self._workspace)
        first = next(r for number, r in enumerate(models) if number not in self.results)
        _start_early(first.plan.deployments, pool, first.options.jobs)
        # Imported here, because these load onnx, which a cached scan does without.
        from ortmatrix.collect.for_folder import collect_for_folder
        from ortmatrix.collect.prepared_model import prepare_model
        from ortmatrix.runtimes.environments import Environments
        from ortmatrix.runtimes.probing.prober import Slots

        environments, prepared = Environments(pool, self._catalogue), {}
        for number, wanted in enumerate(models):
            with self._collecting(number, len(models)):
                if number not in self.results:
                    prepared[number] = prepare_model(wanted.model, wanted.options, environments)
        facts = [known.evidence.model for known in self.results.values()]
        if facts := facts + [one.facts for one in prepared.values()]:
            check(facts)

        def measure(number: int) -> None:
            with self._collecting(number, len(models)):
                self.results[number], is_repeatable = collect_for_folder(
                    prepared[number], models[number].plan, environments
                )
                stored[number].remember(self.results[number] if is_repeatable else None)
            del prepared[number]  # With it go its graph and its answers.

        if len(prepared) < 2 or any(wanted.options.bench for wanted in models):
            for number in list(prepared):
                measure(number)
            return
        deployments = dict.fromkeys(d for n in prepared for d in models[n].plan.deployments)
        slots = Slots(min(one.prober.jobs for one in prepared.values()))
        for number, one in prepared.items():
            prepared[number] = replace(one, prober=replace(one.prober, slots=slots))
        with environments.building(list(deployments)):
            self._together(
                measure, {number: models[number].model for number in prepared}, slots.size
            )

    def _together(self, measure: Callable[[int], None], paths: dict[int, Path], jobs: int) -> None:
        """Scan several models at once: one's runs fill the cores while another is compared."""
        progress = self._workspace.progress

        with progress.summary(f"Scanning {count(len(paths), 'model')}", len(paths)) as done:

            def reported(number: int) -> None:
                measure(number)
                done(paths[number].name)

            self._workspace.parallel(reported, list(paths), min(jobs + 1, _MOST_MODELS_AT_ONCE))

    @contextmanager
    def _collecting(self, number: int, total: int) -> Iterator[None]:
        try:
            yield
        except (OrtmatrixError, OSError) as error:
            if total == 1 or self._workspace.children.are_stopped:
                raise
            self.errors[number] = from_os_error(error) if isinstance(error, OSError) else error


def _start_early(deployments: Sequence[Deployment], pool: ProbePool, jobs: int | None) -> None:
    """Start the first releases' probes, on cores that would idle while onnx is imported.

    One whose environment turns out to need repair is simply never used.
    """
    wheels = [d for d in deployments if d.package == ONNXRUNTIME and not (d.cpu or d.interpreter)]
    # The newest is the default baseline, which is needed first.
    for deployment in [*wheels[-1:], *wheels[:-1]][: jobs or _STARTS_PER_CORE * usable_cores()]:
        if folder := next(EnvironmentStore(pool.workspace).finished(folder_name(deployment)), None):
            with suppress(UnavailableError):
                pool.warm(wheel_launcher(deployment, folder))
