"""A scan, step by step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ortmatrix.collect.baseline.choice import find_baseline
from ortmatrix.collect.baseline.search import BaselineSearch
from ortmatrix.collect.description import measurement_of
from ortmatrix.collect.measure.costs import Bench, largest_sample
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.measure.sweep import NEWEST_OPSET, Sweeper
from ortmatrix.collect.observations import Row, RowMaker
from ortmatrix.collect.plan import Plan, with_ids
from ortmatrix.collect.prepared_model import PreparedModel
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.measurement import Measurement
from ortmatrix.judge.gate.targets import older_releases_to_emulate
from ortmatrix.reports.matrix.conclusions import conclude
from ortmatrix.reports.matrix.local_paths import without_local_paths
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.sentences.cautions import cost_cautions
from ortmatrix.runtimes.environments import EnvironmentOrError, Environments
from ortmatrix.runtimes.probing.model_file import as_shipped
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.wording import count

# Older releases to emulate in search of a pin, where an Arm target's own one fails.
_MOST_OLDER_RELEASES = 3
Runtimes = dict[Deployment, EnvironmentOrError]


@dataclass(frozen=True)
class Scan:
    prepared: PreparedModel
    # With its rows judged, and with no remedy, pin or gate yet.
    unconcluded: Matrix
    # The newest known release of each package.
    newest: Mapping[str, str]
    measurer: Measurer
    # By id.
    rows: dict[str, Row]
    # False where an Arm target had to do without its emulator.
    has_every_row: bool

    @cached_property
    def matrix(self) -> Matrix:
        return conclude(self.unconcluded, self.newest)

    @property
    def environments(self) -> list[Environment]:
        return [row.environment for row in self.rows.values() if row.environment]


def run_scan(
    prepared: PreparedModel, plan: Plan, environments: Environments, command: str = ""
) -> Scan:
    steps = _Steps(prepared, plan.under(prepared.options), environments)
    runtimes = steps.prepare_runtimes(steps.plan.deployments, steps.plan.implied)
    maker = steps.find_baseline(runtimes)
    rows = steps.measure(runtimes, maker)
    rows = steps.emulate_older_releases(rows, maker)
    rows = maker.among_peers(rows)
    rows = steps.diagnose(rows, maker)
    rows = steps.measure_costs(rows, maker)
    matrix = steps.record(rows, maker, command)
    newest = environments.catalogue.newest({row.package for row in matrix.runtimes})
    by_id = {row.result.id: row for row in rows}
    return Scan(prepared, matrix, newest, maker.measurer, by_id, steps.has_every_row)


def measurer_for(prepared: PreparedModel, plan: Plan, environments: Environments) -> Measurer:
    """Take only the steps of a scan that settle its samples and its baseline."""
    steps = _Steps(prepared, plan.under(prepared.options), environments)
    return steps.find_baseline(steps.prepare_runtimes(steps.plan.deployments, ())).measurer


@dataclass
class _Steps:
    prepared: PreparedModel
    plan: Plan
    environments: Environments
    notes: list[str] = field(default_factory=list)
    has_every_row: bool = True

    def __post_init__(self) -> None:
        self._model, self._options = self.prepared.model, self.prepared.options
        self._prober, self._workspace = self.prepared.prober, self.environments.workspace
        self._accept = with_ids(self._options.accept, self.environments.catalogue)

    def prepare_runtimes(
        self, chosen: Sequence[Deployment], implied: Sequence[Deployment]
    ) -> Runtimes:
        """Build or find each environment. Emulated ones come first, since they take longest."""
        deployments = sorted([*chosen, *implied], key=lambda deployment: not deployment.cpu)
        found = self.environments.prepare_all(deployments, self._options.jobs)
        runtimes = dict(zip(deployments, found, strict=True))
        for deployment in implied:
            if isinstance(error := runtimes[deployment], UnavailableError):
                self.notes.append(f"{deployment.release} was not measured on Arm. {error}")
                self.has_every_row = False
                del runtimes[deployment]
        return runtimes

    def find_baseline(self, runtimes: Runtimes) -> RowMaker:
        """Settle the samples, and the outputs to compare with."""
        model, source = self._model, self.prepared.source
        search = BaselineSearch(
            prober=self._prober,
            model=as_shipped(model),
            source=source,
            options=self._options,
            is_random=self.prepared.is_random,
        )
        usable = [one for one in runtimes.values() if isinstance(one, Environment)]
        baseline = (
            None if source.not_run else find_baseline(model, search, self.environments, usable)
        )
        if baseline and (baseline.cut_ordinary or baseline.cut_edges):  # No row on these is whole.
            self._prober = replace(self._prober, store=None)
        measurer = Measurer(
            model=model,
            baseline=baseline,
            rules=self.prepared.rules,
            prober=self._prober,
            outputs=tuple(output.name for output in self.prepared.facts.outputs),
        )
        return RowMaker(model, measurer, self._prober, not_run=source.not_run)

    def measure(self, runtimes: Runtimes, maker: RowMaker) -> list[Row]:
        """Run the samples on each runtime. The same start of it then serves its sweep."""
        model, jobs = self._model, self._prober.jobs
        swept = [one for one in runtimes if one in self.plan.deployments]
        is_sweeping = swept and self._options.sweep and not model.is_ort_format
        sweeper = Sweeper(model, self._prober) if is_sweeping else None
        # The last runtimes share the cores that would otherwise stand idle.
        last = [one for one in list(runtimes)[len(runtimes) // jobs * jobs :] if not one.cpu]

        def measure_one(deployment: Deployment) -> Row:
            row = maker.measured(deployment, runtimes[deployment])
            lanes = jobs // len(last) if deployment in last else 1
            return self._swept(row, sweeper, lanes) if sweeper and deployment in swept else row

        title = f"{model.path.name}: trying the file on {count(len(runtimes), 'runtime')}"
        title += f", and opset stamps 1 to {NEWEST_OPSET}" if sweeper else ""
        return self._workspace.stage(title, measure_one, list(runtimes), jobs)

    def emulate_older_releases(self, rows: list[Row], maker: RowMaker) -> list[Row]:
        """Look for an older release to pin, where an Arm target's own one fails."""
        for _ in range(_MOST_OLDER_RELEASES if self.plan.implied else 0):
            if older := older_releases_to_emulate(
                self._matrix(rows, Measurement(run_asked=self._options.run))
            ):
                deployments = Plan(older).under(self._options).deployments
                rows = rows + self.measure(self.prepare_runtimes((), deployments), maker)
        return rows

    def diagnose(self, rows: list[Row], maker: RowMaker) -> list[Row]:
        """Find each failure's cause and cure, and which runtimes agree with each other."""
        with self._workspace.progress.if_slow(f"{self._model.path.name}: looking for causes"):
            return maker.grouped(self._workspace.parallel(maker.diagnosed, rows, self._prober.jobs))

    def measure_costs(self, rows: list[Row], maker: RowMaker) -> list[Row]:
        """Time each runtime under --bench. Times on an emulator or a software adapter mislead."""
        running = {
            row.result.id: row.environment
            for row in rows
            if row.environment and row.result.run.ok and row.environment.launcher.slowness == 1
        }
        if not (self._options.bench and running and (baseline := maker.measurer.baseline)):
            return rows
        found = Bench(baseline, self._prober).costs(list(running.values()))
        costs = dict(zip(running, found, strict=True))
        self.notes += [f"{name} failed while it was timed." for name in costs if not costs[name]]
        return [row.changed(cost=costs.get(row.result.id)) for row in rows]

    def record(self, rows: list[Row], maker: RowMaker, command: str) -> Matrix:
        """Put the rows into a matrix, which says how all this was measured."""
        as_shipped(self._model).require_unchanged()
        results, baseline = [row.result for row in rows], maker.measurer.baseline
        notes = [*self.environments.catalogue.notes, *self.notes]
        measurement = measurement_of(self.prepared, maker.measurer, results, command, notes)
        if baseline and any(result.cost for result in results):
            measurement = replace(measurement, timed_on=largest_sample(baseline).shapes)
        matrix = self._matrix(rows, measurement)
        costed = (replace(r, cautions=(*r.cautions, *cost_cautions(r, matrix))) for r in results)
        matrix = replace(matrix, runtimes=tuple(costed))
        return without_local_paths(matrix, self._workspace.scratch, self.prepared.local_folders)

    def _matrix(self, rows: list[Row], measurement: Measurement) -> Matrix:
        return Matrix(
            model=self.prepared.facts,
            runtimes=tuple(row.result for row in rows),
            targets=self.plan.unjudged_targets(self._options),
            measurements=(measurement,),
            accept=self._accept,
            strict="met" if self._options.strict else None,
        )

    def _swept(self, row: Row, sweeper: Sweeper, lanes: int) -> Row:
        if (environment := row.environment) is None:
            return row
        try:
            sweep = sweeper.sweep(
                environment,
                ir_version=min(self._model.proto.ir_version, environment.build.max_ir),
                max_opset=NEWEST_OPSET,
                own=row.result.load,
                lanes=lanes,
            )
        except UnavailableError as error:
            self.notes.append(f"The sweep on {row.result.id} could not be measured. {error}")
            return row
        return row.changed(scan=sweep)
