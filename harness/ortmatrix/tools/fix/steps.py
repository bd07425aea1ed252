"""`fix`, step by step. Only a file that was seen to work is written to OUT."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from ortmatrix.collect.observations import RowMaker
from ortmatrix.collect.plan import Plan
from ortmatrix.collect.prepared_model import PreparedModel, prepare_model
from ortmatrix.collect.steps import Scan, measurer_for, run_scan
from ortmatrix.errors import OrtmatrixError
from ortmatrix.judge.gate.apis import Barred, barred_from
from ortmatrix.judge.gate.needs import needed_rows, rows_of
from ortmatrix.model.facts import model_facts
from ortmatrix.model.graph import copy_of, opsets_of
from ortmatrix.model.model import open_model
from ortmatrix.model.writing import weight_names, write_variant
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import Finding, RuntimeResult
from ortmatrix.reports.outline.next_step import step_for
from ortmatrix.reports.sentences import fix as results
from ortmatrix.reports.sentences.targets import barred_text
from ortmatrix.reports.tool_results import Repair
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.probing.control import FLOOR_OPSET
from ortmatrix.runtimes.probing.model_file import as_shipped
from ortmatrix.runtimes.selectors import PRIMARY
from ortmatrix.tools.explain.experiments import Experimenter
from ortmatrix.tools.fix.proof_samples import with_generated
from ortmatrix.tools.fix.rewrites.changes import Step, steps_of
from ortmatrix.tools.fix.rewrites.equivalents import REFUSED_BY_ALL, equivalent
from ortmatrix.tools.fix.rewrites.splicing import rewrite_nodes
from ortmatrix.tools.fix.search import Candidate, Search
from ortmatrix.tools.fix.verification import Objection, Verification, Verifier, objections_of
from ortmatrix.wording import sentence, statement
from ortmatrix.workspace.destinations import free_paths, require_replaceable
from ortmatrix.workspace.files import folder_beside, move_together


def repair(
    prepared: PreparedModel,
    plan: Plan,
    environments: Environments,
    out: Path,
    rejected: Path | None = None,
    allows_loss: bool = False,
) -> Repair:
    """Write a verified copy that works on the targets, or say why not.

    `rejected` is for a copy that fails verification.
    """
    prepared.model.require_graph("rewrite")
    for file in filter(None, (out, rejected)):
        require_replaceable(file, prepared.files)
        if file.suffix.lower() == ".ort":
            raise OrtmatrixError(
                f"onnxruntime reads a file with the suffix .ort as another format, so {file} "
                "would not load.",
                f"Name it {file.with_suffix('.onnx')}.",
            )
    # No older release is measured for a pin: the copy must work on what the target installs.
    targets = tuple(replace(target, fallbacks=()) for target in plan.targets)
    needs = tuple(dict.fromkeys(one for target in targets for one in target.needs))
    plan = Plan(needs, targets, plan.implied)
    scan = run_scan(prepared, plan, environments)
    start = _starting_point(scan, plan, environments)
    result = _without_rewriting(scan, start, environments) or _by_rewriting(
        scan, _with_generated_samples(start, scan, plan, environments), out, rejected, allows_loss
    )
    caveats = dict.fromkeys(target.caveat for target in scan.matrix.targets if target.caveat)
    return replace(result, notes=(*result.notes, *caveats))


def _barred(matrix: Matrix) -> list[Barred]:
    return [one for t in matrix.targets for one in barred_from(t, matrix.model) if one.is_sure]


def _saturates(rows: Sequence[RuntimeResult]) -> bool:
    return any(caution.kind == "cpu" and caution.size for row in rows for caution in row.cautions)


def _starting_point(scan: Scan, plan: Plan, environments: Environments) -> Candidate:
    """Return the model to rewrite: itself or, if no release runs it, a copy that one may run."""
    prepared, baseline = scan.prepared, scan.measurer.baseline
    proto = copy_of(prepared.model.proto)
    if baseline is None or baseline.reference:
        return Candidate(proto, scan.measurer)
    rows = [*scan.matrix.runtimes, _on_the_primary(scan, environments)]
    if not (steps := _make_runnable(proto, [finding for row in rows for finding in row.findings])):
        return Candidate(copy_of(prepared.model.proto), scan.measurer)
    path = environments.workspace.new_path() / prepared.model.path.name
    path.parent.mkdir()
    write_variant(proto, weight_names(prepared.model, path), path)
    runnable = prepare_model(path, replace(prepared.options, cache=False), environments)
    measurer = measurer_for(runnable, plan, environments)
    return Candidate(proto, measurer, steps, first_steps=len(steps))


def _with_generated_samples(
    start: Candidate, scan: Scan, plan: Plan, environments: Environments
) -> Candidate:
    """A copy that suits the user's few samples can still be wrong for every other size."""
    measurer, options = start.measurer, scan.prepared.options
    if measurer.baseline is None or not (options.inputs or options.expect):
        return start
    try:
        prepared = prepare_model(
            measurer.model.path, replace(options, inputs=None, expect=None), environments
        )
        generated = measurer_for(prepared, plan, environments).baseline
    except OrtmatrixError:  # They would be too large, or the user's own baseline runs none of them.
        return start
    baseline = generated and with_generated(
        measurer.baseline, generated, measurer.model, measurer.prober
    )
    return replace(start, measurer=replace(measurer, baseline=baseline or measurer.baseline))


def _on_the_primary(scan: Scan, environments: Environments) -> RuntimeResult:
    maker = RowMaker(scan.prepared.model, scan.measurer, scan.prepared.prober)
    return maker.result_on(environments.prepare(PRIMARY))


def _without_rewriting(scan: Scan, start: Candidate, environments: Environments) -> Repair | None:
    matrix, rows = scan.matrix, needed_rows(scan.matrix)
    unmet = [sentence(f"{t.name}: {t.reason}") for t in matrix.targets if not t.met]
    if not unmet:
        return None if _saturates(rows) else results.left_alone(matrix)
    refusal = results.nothing_written(matrix, unmet)
    if not all(target.needs for target in matrix.targets):
        return replace(refusal, remedy="Choose a target that has a wheel.")
    for target in matrix.targets:
        is_beyond_us = any(
            not one.is_a_zip_map for one in _barred(replace(matrix, targets=(target,)))
        )
        if (target.obstacle or is_beyond_us) and (step := step_for(target, matrix)):
            return replace(refusal, remedy=step.words)
    if missing := [
        row
        for row in rows
        if row.verdict == "unavailable" and not (start.steps and scan.rows[row.id].environment)
    ]:
        return replace(refusal, remedy=missing[0].findings[0].remedy, exit_code=3)
    if unstartable := [row for row in rows if scan.rows[row.id].environment is None]:
        return replace(refusal, remedy=f"No model runs there. {unstartable[0].findings[0].remedy}")
    if start.measurer.baseline is None or not start.measurer.baseline.has_outputs:
        remaining = (
            *unmet,
            *(one.text for one in objections_of([_on_the_primary(scan, environments)])),
        )
        return replace(
            refusal, remaining=remaining, remedy=results.NO_BASELINE, exit_code=matrix.exit_code
        )
    return None


def _by_rewriting(
    scan: Scan, start: Candidate, out: Path, rejected: Path | None, allows_loss: bool
) -> Repair:
    matrix, model, baseline = scan.matrix, scan.prepared.model, start.measurer.baseline
    prober, options = scan.prepared.prober.for_experiments(), scan.prepared.options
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
        start,
    ).run(for_exact_products=for_exact_products, for_tensors=bool(_barred(matrix)))
    if not candidate.steps:
        return results.refusal(matrix, candidate, Verification(rows, (), objections_of(rows)))
    # Beside OUT, so that the very files that were verified can be renamed into place.
    with folder_beside(out) as folder:
        files = write_variant(candidate.proto, weight_names(model, out), folder / out.name)
        copy = open_model(files[-1], prober.workspace)
        found = Verifier(copy, candidate, environments, prober, allows_loss, options.edges).verify()
        if for_exact_products and _saturates(found.rows):
            found = replace(found, objections=[Objection("Its 8-bit products still saturate.")])
        left = _barred(replace(matrix, model=model_facts(copy, copy.proto.graph)))
        found = replace(
            found,
            objections=[
                *found.objections,
                *(Objection(statement(barred_text(one))) for one in left),
            ],
        )
        as_shipped(model).require_unchanged()
        if not found.objections:
            move_together({file: out.parent / file.name for file in files})
            return results.success(matrix, found, out, [file.name for file in files[:-1]])
    refusal = results.refusal(matrix, candidate, found)
    return replace(refusal, rejected=_kept(candidate, scan, rejected)) if rejected else refusal


def _kept(candidate: Candidate, scan: Scan, wanted: Path) -> str:
    """Write a rejected copy, and return its path.

    Under a number if the name is taken, since nothing but OUT is ever replaced.
    """
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    path = next(free_paths(itertools.chain([wanted], numbered)))
    write_variant(candidate.proto, weight_names(scan.prepared.model, path), path)
    return str(path)


def _make_runnable(model: ModelProto, findings: list[Finding]) -> list[Step]:
    """Rewrite the forms that every release refuses. `findings` are those of the file itself."""
    ops, opset = set(REFUSED_BY_ALL), opsets_of(model).get("", FLOOR_OPSET)
    # Only the host can tell that a locale is missing.
    if not any(finding.cause == "host" for finding in findings):
        ops.discard("StringNormalizer")
    changes = rewrite_nodes(
        model,
        lambda node: node.op_type in ops,
        lambda alone: equivalent(alone, opset, is_for_all=True),
    )
    # Opening the model has already read its small tensors in.
    if any(finding.cause == "external_constant" for finding in findings):
        moved = "Moved the small constants into the file, where shape inference can read them."
        return [Step(moved), *steps_of(changes)]
    return steps_of(changes)
