"""A scan, step by step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ortmatrix.errors import UnavailableError
from ortmatrix.measurer import Observer
from ortmatrix.policy.conclusions import conclude
from ortmatrix.policy.costs import with_cost_cautions
from ortmatrix.policy.standing import is_proven
from ortmatrix.probing.model_file import as_shipped
from ortmatrix.probing.protocol import Environment
from ortmatrix.results.deployment import Deployment, from_id
from ortmatrix.results.local_paths import without_local_paths
from ortmatrix.results.matrix import Matrix
from ortmatrix.runtimes.environments import Environments, Prepared
from ortmatrix.scan.baseline_choice import observer_for
from ortmatrix.scan.bench import Bench
from ortmatrix.scan.measurement import measurement_of
from ortmatrix.scan.plan import Plan, with_ids
from ortmatrix.scan.prepared_model import PreparedModel
from ortmatrix.scan.rows import Measured, RowMaker
from ortmatrix.scan.sweep import NEWEST_OPSET, Sweeper
from ortmatrix.wording import count

# Older releases to emulate in search of a pin, where an Arm target's own one fails.
_MOST_OLDER_RELEASES = 3


@dataclass(frozen=True)
class Scan:
    prepared: PreparedModel
    matrix: Matrix
    observer: Observer
    # By row id.
    measured: dict[str, Measured]
    # False where an Arm target had to do without its emulator.
    has_every_row: bool

    @property
    def environments(self) -> list[Environment]:
        return [item.environment for item in self.measured.values() if item.environment]


def run_scan(
    prepared: PreparedModel, plan: Plan, environments: Environments, command: str = ""
) -> Scan:
    plan, notes = plan.under(prepared.options), list[str]()
    accept = with_ids(prepared.options.accept, environments.catalogue)
    ready = _prepare(plan.deployments, plan.implied, prepared, environments, notes)
    observer = observer_for(
        prepared, environments, [e for _, e in ready if isinstance(e, Environment)]
    )
    maker = RowMaker(prepared.model, observer, prepared.prober)

    def concluded(measured: Sequence[Measured], timed_on: str | None = None) -> Matrix:
        rows = tuple(item.row for item in measured)
        newest = environments.catalogue.newest({row.package for row in rows})
        every_note = [*environments.catalogue.notes, *notes]
        how = measurement_of(prepared, observer, measured, command, every_note)
        matrix = Matrix(
            model=prepared.facts,
            runtimes=rows,
            targets=plan.unjudged_targets(prepared.options),
            measurements=(replace(how, timed_on=timed_on),),
            accept=accept,
            strict="met" if prepared.options.strict else None,
        )
        return conclude(with_cost_cautions(matrix), newest)

    measured = _measure(ready, plan, prepared, maker, notes)
    for _ in range(_MOST_OLDER_RELEASES if plan.implied else 0):
        if older := _older_to_emulate(concluded(measured)):
            plan = replace(plan, implied=Plan(older).under(prepared.options).deployments)
            more = _prepare((), plan.implied, prepared, environments, notes)
            measured += _measure(more, plan, prepared, maker, notes)
    measured, timed_on = maker.grouped(measured), None
    if prepared.options.bench and observer.baseline:
        bench = Bench(observer.baseline, prepared.prober)
        measured = _with_costs(measured, bench, notes)
        timed_on = bench.sample.shapes if any(item.row.cost for item in measured) else None
    as_shipped(prepared.model).require_unchanged()
    matrix = without_local_paths(
        concluded(measured, timed_on), environments.workspace.scratch, prepared.local_folders
    )
    by_id = {item.row.id: item for item in measured}
    return Scan(prepared, matrix, observer, by_id, all(one.id in by_id for one in plan.implied))


def _prepare(
    chosen: Sequence[Deployment],
    implied: Sequence[Deployment],
    prepared: PreparedModel,
    environments: Environments,
    notes: list[str],
) -> list[tuple[Deployment, Prepared]]:
    """Emulated ones first, since they take longest."""
    deployments = sorted([*chosen, *implied], key=lambda deployment: not deployment.cpu)
    found = environments.prepare_all(deployments, prepared.options.jobs)
    ready = []
    for deployment, environment in zip(deployments, found, strict=True):
        if deployment in implied and isinstance(environment, UnavailableError):
            notes.append(f"{deployment.release} was not measured on Arm. {environment}")
        else:
            ready.append((deployment, environment))
    return ready


def _measure(
    ready: Sequence[tuple[Deployment, Prepared]],
    plan: Plan,
    prepared: PreparedModel,
    maker: RowMaker,
    notes: list[str],
) -> list[Measured]:
    """One start of a runtime serves its verdict and its sweep."""
    model, prober = prepared.model, prepared.prober
    sweeper = Sweeper(model, prober) if prepared.options.sweep and not model.is_ort_format else None
    # The last runtimes share the cores that would otherwise stand idle.
    last = [deployment for deployment, _ in ready[-(len(ready) % prober.jobs or 1) :]]

    def swept(item: Measured) -> Measured:
        environment = item.environment
        if sweeper is None or environment is None or environment.deployment in plan.implied:
            return item
        deployment = environment.deployment
        has_spare_cores = deployment in last and len(ready) % prober.jobs and not deployment.cpu
        try:
            sweep = sweeper.sweep(
                environment,
                ir_version=min(model.proto.ir_version, environment.build.max_ir),
                max_opset=NEWEST_OPSET,
                own=item.row.load,
                lanes=prober.jobs // len(last) if has_spare_cores else 1,
            )
        except UnavailableError as error:
            notes.append(f"The sweep on {item.row.id} could not be measured. {error}")
            return item
        return replace(item, row=replace(item.row, scan=sweep))

    title = f"{model.path.name}: trying the file on {count(len(ready), 'runtime')}"
    title += f", and opset stamps 1 to {NEWEST_OPSET}" if sweeper else ""
    return prober.workspace.stage(
        title, lambda pair: maker.measure(*pair, swept), ready, prober.jobs
    )


def _with_costs(measured: Sequence[Measured], bench: Bench, notes: list[str]) -> list[Measured]:
    """An emulator's times say nothing of the real CPU's."""
    running = {
        item.row.id: item.environment
        for item in measured
        if item.environment and item.row.run.ok and not item.row.emulated
    }
    costs = dict(zip(running, bench.costs(list(running.values())), strict=True)) if running else {}
    notes += [f"{name} failed while it was timed." for name, cost in costs.items() if cost is None]
    return [replace(item, row=replace(item.row, cost=costs.get(item.row.id))) for item in measured]


def _older_to_emulate(matrix: Matrix) -> tuple[Deployment, ...]:
    """For each Arm target that fails and has no pin yet, the next release that works here."""
    ids = {row.id for row in matrix.runtimes}
    working = {row.id for row in matrix.runtimes if is_proven(row, matrix)}
    older: list[Deployment] = []
    for target in matrix.targets:
        cpus = [from_id(need).cpu for need in target.on_cpus if need in ids]
        if cpus and target.status == "not_met" and target.pin is None:
            untried = [r for r in target.fallbacks if r in working and f"{r}@{cpus[0]}" not in ids]
            older += [from_id(f"{release}@{cpu}") for release in untried[-1:] for cpu in cpus]
    return tuple(dict.fromkeys(older))
