"""`fix`, step by step. Only a file that was seen to work is written to OUT."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ortmatrix.destinations import free_paths, require_replaceable
from ortmatrix.explain.experiments import Experimenter
from ortmatrix.files import folder_beside, move_together
from ortmatrix.fix import answers
from ortmatrix.fix.search import Candidate, Search
from ortmatrix.fix.verification import objections_of, verify
from ortmatrix.model.model import open_model
from ortmatrix.model.writing import weight_names, write_variant
from ortmatrix.policy.needs import needed_rows, rows_of
from ortmatrix.probing.model_file import as_shipped
from ortmatrix.results.answers import Repair
from ortmatrix.results.matrix import RuntimeResult
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.selectors import PRIMARY
from ortmatrix.scan.plan import Plan
from ortmatrix.scan.prepared_model import PreparedModel
from ortmatrix.scan.rows import RowMaker
from ortmatrix.scan.steps import Scan, run_scan
from ortmatrix.wording import sentence


def repair(
    prepared: PreparedModel,
    plan: Plan,
    environments: Environments,
    out: Path,
    rejected: Path | None = None,
) -> Repair:
    """`rejected` is for a copy that fails verification."""
    prepared.model.require_graph("rewrite")
    for file in filter(None, (out, rejected)):
        require_replaceable(file, prepared.files)
    # No older release is measured for a pin: the copy must work on what the target installs.
    targets = tuple(replace(target, fallbacks=()) for target in plan.targets)
    needs = tuple(dict.fromkeys(one for target in targets for one in target.needs))
    scan = run_scan(prepared, Plan(needs, targets, plan.implied), environments)
    result = _without_rewriting(scan, environments) or _by_rewriting(scan, out, rejected)
    caveats = dict.fromkeys(target.caveat for target in scan.matrix.targets if target.caveat)
    return replace(result, notes=(*result.notes, *caveats))


def _saturates(rows: Sequence[RuntimeResult]) -> bool:
    return any(caution.kind == "cpu" for row in rows for caution in row.cautions)


def _without_rewriting(scan: Scan, environments: Environments) -> Repair | None:
    matrix, prepared, rows = scan.matrix, scan.prepared, needed_rows(scan.matrix)
    unmet = [sentence(f"{t.name}: {t.reason}") for t in matrix.targets if not t.met]
    if not unmet:
        return None if _saturates(rows) else answers.left_alone(matrix)
    refusal = answers.nothing_written(matrix, unmet)
    if not all(target.needs for target in matrix.targets):
        return replace(refusal, remedy="Choose a target that has a wheel.")
    if missing := [row for row in rows if row.verdict == "unavailable"]:
        return replace(refusal, remedy=missing[0].findings[0].remedy, exit_code=3)
    if unstartable := [row for row in rows if scan.rows[row.id].environment is None]:
        return replace(refusal, remedy=f"No model runs there. {unstartable[0].findings[0].remedy}")
    if scan.measurer.baseline is None or not scan.measurer.baseline.has_outputs:
        maker = RowMaker(prepared.model, scan.measurer, prepared.prober)
        primary = maker.result_on(environments.prepare(PRIMARY))
        remaining = (*unmet, *objections_of([primary]))
        return replace(
            refusal, remaining=remaining, remedy=answers.NO_BASELINE, exit_code=matrix.exit_code
        )
    return None


def _by_rewriting(scan: Scan, out: Path, rejected: Path | None) -> Repair:
    matrix, model, baseline = scan.matrix, scan.prepared.model, scan.measurer.baseline
    prober = scan.prepared.prober.for_experiments()
    # In the order that the targets name them, which `verified_on` keeps.
    rows = list({r.id: r for target in matrix.targets for r in rows_of(target, matrix)}.values())
    environments = [one for row in rows if (one := scan.rows[row.id].environment)]
    standard = baseline.reference.environment if baseline and baseline.reference else None
    prober.workspace.progress.say(f"{model.path.name}: rewriting")
    # A caution alone is answered only where nothing else is in the way: uint8 weights are slower.
    for_exact_products = all(row.works or _saturates([row]) for row in rows) and _saturates(rows)
    candidate = Search(
        [Experimenter(model, environment, prober) for environment in environments],
        Experimenter(model, standard, prober) if standard else None,
        scan.measurer,
    ).run(for_exact_products=for_exact_products)
    if not candidate.steps:
        return answers.refusal(matrix, candidate, rows, objections_of(rows))
    # Beside OUT, so that the very files that were verified can be renamed into place.
    with folder_beside(out) as folder:
        files = write_variant(candidate.proto, weight_names(model, out), folder / out.name)
        found = verify(
            open_model(files[-1], prober.workspace), candidate, model, environments, prober
        )
        objections = found.objections
        if for_exact_products and _saturates(found.rows):
            objections = ["Its 8-bit products still saturate."]
        as_shipped(model).require_unchanged()
        if not objections:
            move_together({file: out.parent / file.name for file in files})
            return answers.success(matrix, candidate, found, out, [f.name for f in files[:-1]])
    refusal = answers.refusal(matrix, candidate, found.rows, objections)
    return replace(refusal, rejected=_kept(candidate, scan, rejected)) if rejected else refusal


def _kept(candidate: Candidate, scan: Scan, wanted: Path) -> str:
    """Under a number if the name is taken, since nothing but OUT is ever replaced."""
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    path = next(free_paths(itertools.chain([wanted], numbered)))
    write_variant(candidate.proto, weight_names(scan.prepared.model, path), path)
    return str(path)
