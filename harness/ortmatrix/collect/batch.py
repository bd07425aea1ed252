"""Scanning the models of one command. One that cannot be read does not hide the others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ortmatrix.collect.options.table import Options
from ortmatrix.collect.plan import Plan, with_ids
from ortmatrix.collect.stored import ReportContents, StoredScan
from ortmatrix.errors import OrtmatrixError, UnavailableError, from_os_error
from ortmatrix.evidence.deployment import ONNXRUNTIME, Deployment
from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.reports.matrix.conclusions import conclude_together
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.environment_store import EnvironmentStore, folder_name
from ortmatrix.runtimes.interpreters import wheel_launcher
from ortmatrix.runtimes.probing.pool import ProbePool
from ortmatrix.wording import count
from ortmatrix.workspace.machine import usable_cores
from ortmatrix.workspace.workspace import Workspace

_MOST_MODELS_AT_ONCE = 4
# About as many as fit into the time that the harness takes to get ready.
_STARTS_PER_CORE = 2


@dataclass(frozen=True)
class Request:
    model: Path
    options: Options
    plan: Plan


class Batch:
    def __init__(self, workspace: Workspace, catalogue: Catalogue, command: str) -> None:
        self._workspace, self._catalogue, self._command = workspace, catalogue, command
        self.results: dict[int, ReportContents] = {}
        self.errors: dict[int, OrtmatrixError] = {}

    def scan(self, requests: Sequence[Request], check: Callable[[list[ModelFacts]], None]) -> None:
        """Fill `results` and `errors`, by request number. A lone model's error is raised.

        `check` gets the facts of all models before any is measured.
        """
        stored = [self._stored(request) for request in requests]
        for number, request in enumerate(requests):
            if request.options.cache and (known := stored[number].recall(self._command)):
                self.results[number] = known
        if len(self.results) == len(requests):
            check([known.matrix.model for known in self.results.values()])
            self._workspace.progress.say("Nothing has changed, so these results are cached.")
        else:
            self._measure(requests, check, stored)
        matrices = [contents.matrix for contents in self.results.values()]
        packages = {row.package for matrix in matrices for row in matrix.runtimes}
        concluded = conclude_together(matrices, self._catalogue.newest(packages))
        pairs = zip(self.results.items(), concluded, strict=True)
        self.results = dict(sorted((n, replace(c, matrix=matrix)) for (n, c), matrix in pairs))

    def _stored(self, request: Request) -> StoredScan:
        listed = with_ids(request.options.accept, self._catalogue), self._catalogue.notes
        question = request.options.identity, request.plan, listed
        return StoredScan(request.model, question, self._workspace)

    def _measure(
        self,
        requests: Sequence[Request],
        check: Callable[[list[ModelFacts]], None],
        stored: Sequence[StoredScan],
    ) -> None:
        pool = ProbePool(self._workspace)
        first = next(r for number, r in enumerate(requests) if number not in self.results)
        _start_early(first.plan.deployments, pool, first.options.jobs)
        # Imported here, because these load onnx, which a cached scan does without.
        from ortmatrix.collect.from_model import scan_for_report
        from ortmatrix.collect.prepared_model import prepare_model
        from ortmatrix.runtimes.environments import Environments
        from ortmatrix.runtimes.probing.prober import Slots

        environments, prepared = Environments(pool, self._catalogue), {}
        for number, request in enumerate(requests):
            with self._collecting(number, len(requests)):
                if number not in self.results:
                    prepared[number] = prepare_model(request.model, request.options, environments)
        facts = [known.matrix.model for known in self.results.values()]
        if facts := facts + [one.facts for one in prepared.values()]:
            check(facts)

        def measure(number: int) -> None:
            with self._collecting(number, len(requests)):
                self.results[number], is_repeatable = scan_for_report(
                    prepared[number], requests[number].plan, environments, self._command
                )
                stored[number].remember(self.results[number] if is_repeatable else None)
            del prepared[number]  # With it go its graph and its answers.

        if len(prepared) < 2 or any(request.options.bench for request in requests):
            for number in list(prepared):
                measure(number)
            return
        deployments = dict.fromkeys(d for n in prepared for d in requests[n].plan.deployments)
        slots = Slots(min(one.prober.jobs for one in prepared.values()))
        environments.prepare_all([d for d in deployments if not environments.is_built(d)], None)
        for number, one in prepared.items():
            prepared[number] = replace(one, prober=replace(one.prober, slots=slots))
        self._together(measure, {number: requests[number].model for number in prepared}, slots.size)

    def _together(self, measure: Callable[[int], None], models: dict[int, Path], jobs: int) -> None:
        """Scan several models at once: one's runs fill the cores while another is compared."""
        progress = self._workspace.progress

        with progress.summary(f"Scanning {count(len(models), 'model')}", len(models)) as done:

            def reported(number: int) -> None:
                measure(number)
                done(models[number].name)

            self._workspace.parallel(reported, list(models), min(jobs + 1, _MOST_MODELS_AT_ONCE))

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
    for deployment in wheels[: jobs or _STARTS_PER_CORE * usable_cores()]:
        if folder := next(EnvironmentStore(pool.workspace).finished(folder_name(deployment)), None):
            with suppress(UnavailableError):
                pool.warm(wheel_launcher(deployment, folder))
