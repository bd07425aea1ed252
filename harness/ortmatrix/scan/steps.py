"""A scan, step by step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ortmatrix.diagnosis.messages import gist
from ortmatrix.errors import UnavailableError
from ortmatrix.model.facts import model_facts
from ortmatrix.outputs.baseline import Baseline
from ortmatrix.outputs.data_files import saved_suffix
from ortmatrix.outputs.judge import Judge
from ortmatrix.probing.protocol import Environment
from ortmatrix.probing.subject import as_shipped
from ortmatrix.results.conclusions import conclude
from ortmatrix.results.matrix import InputFacts, Matrix, Measurement, RuntimeResult
from ortmatrix.results.pins import minor_of
from ortmatrix.runtimes.environments import Environments
from ortmatrix.scan.case import Case, appoint_judge
from ortmatrix.scan.plan import Plan
from ortmatrix.scan.sweep import NEWEST_OPSET, Sweeper
from ortmatrix.scan.verdicts import Examiner, Measured
from ortmatrix.version import VERSION
from ortmatrix.wording import count
from ortmatrix.workspace.machine import this_host


@dataclass(frozen=True)
class Scan:
    case: Case
    matrix: Matrix
    judge: Judge
    # By runtime id; only those that could be measured.
    environments: dict[str, Environment]


def run_scan(case: Case, plan: Plan, environments: Environments, command: str = "") -> Scan:
    model, options = case.model, case.options
    prepared = environments.prepare_all(plan.runtimes, options.provider, options.jobs)
    judge = appoint_judge(case, environments, [e for e in prepared if isinstance(e, Environment)])
    title = f"{model.path.name}: trying the file on {count(len(prepared), 'runtime')}"
    measured = Examiner(model, judge, case.prober).examine_all(plan.runtimes, prepared, title)
    rows, notes = [item.row for item in measured], [*environments.catalogue.notes, *case.feed.notes]
    if options.sweep and not model.is_ort_format:
        rows = _swept(case, measured, notes)
    as_shipped(model).require_unchanged()
    notes += _baseline_notes(judge.baseline, rows)
    matrix = Matrix(
        model=model_facts(model, case.graph),
        runtimes=tuple(rows),
        targets=tuple(target.unjudged() for target in plan.targets),
        measurements=(_measurement(case, judge, command, notes),),
    )
    usable = {item.row.id: item.environment for item in measured if item.environment}
    return Scan(case, conclude(matrix), judge, usable)


def _swept(case: Case, measured: Sequence[Measured], notes: list[str]) -> list[RuntimeResult]:
    sweeper, jobs = Sweeper(case.model, case.prober), case.prober.jobs
    ready = [item for item in measured if item.environment]
    # The last runtimes share the cores that would otherwise stand idle.
    last = ready[-(len(ready) % jobs or 1) :]

    def swept(item: Measured) -> RuntimeResult:
        if item.environment is None:
            return item.row
        try:
            sweep = sweeper.sweep(
                item.environment,
                ir_version=min(case.model.proto.ir_version, item.environment.build.max_ir),
                max_opset=NEWEST_OPSET,
                own=item.row.load,
                lanes=jobs // len(last) if item in last else 1,
            )
        except UnavailableError as error:
            notes.append(f"The sweep on {item.row.id} could not be measured. {error}")
            return item.row
        return replace(item.row, scan=sweep)

    title = f"{case.model.path.name}: sweeping opsets 1 to {NEWEST_OPSET}"
    return case.prober.workspace.stage(title, swept, measured, jobs)


def _baseline_notes(baseline: Baseline | None, rows: Sequence[RuntimeResult]) -> list[str]:
    if baseline is None:
        return []
    if baseline.facts is None:
        rejected = [row for row in rows if row.works and row.run.failed]
        said = (
            f"{row.id} said of the generated inputs: {gist(row.run.message)}." for row in rejected
        )
        return list(said)[-1:]
    version = baseline.facts.version or ""
    ran = [row for row in rows if row.output_group is not None]
    others = [row for row in ran if row.output_group or minor_of(row.version) != minor_of(version)]
    if len(others) < 2 or any(row.verdict != "differs" for row in others):
        return []
    together = ", and agree with each other" if len({r.output_group for r in others}) == 1 else ""
    return [
        f"The baseline stands alone: all {len(others)} other runtimes differ from it{together}."
    ]


def _measurement(case: Case, judge: Judge, command: str, notes: Sequence[str]) -> Measurement:
    baseline, inputs = judge.baseline, None
    if baseline:
        inputs = InputFacts(
            source=baseline.inputs.source,
            samples=len(baseline.inputs.bundle),
            seed=baseline.seed,
            sha256=baseline.inputs.bundle.sha256,
            file=f"inputs{saved_suffix(case.graph.input)}",
        )
    return Measurement(
        tool_version=VERSION,
        command=command,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        host=this_host(),
        run_asked=case.options.run,
        inputs=inputs,
        baseline=baseline.facts if baseline else None,
        tolerance=judge.tolerance.relative_l2 if baseline else None,
        run_flags=case.options.run_flags(),
        notes=tuple(notes),
    )
