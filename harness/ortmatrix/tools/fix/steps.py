"""`fix`, step by step. Only a file that was seen to work is written to OUT."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from onnx import ModelProto

from ortmatrix.collect.baseline.joining import with_generated
from ortmatrix.collect.experiments.experimenter import Experimenter
from ortmatrix.collect.from_model import Scan, measurer_for, scan_model_file
from ortmatrix.collect.plan import Plan
from ortmatrix.collect.prepared_model import PreparedModel, prepare_model
from ortmatrix.collect.tester import judged_alone
from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.evidence import Evidence
from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.evidence.symptom import Cause
from ortmatrix.judge.criteria import TargetVerdict
from ortmatrix.judge.gate.apis import UnsupportedPort, unsupported_ports
from ortmatrix.judge.gate.baselines import disputes
from ortmatrix.judge.gate.needs import needed_rows, rows_of
from ortmatrix.judge.gate.targets import standing_of
from ortmatrix.judge.judgement import Judgement, Row
from ortmatrix.judge.rows import JudgedRow
from ortmatrix.model.facts import model_facts
from ortmatrix.model.graph import copy_of, opsets_of
from ortmatrix.model.model import open_model
from ortmatrix.model.writing import weight_names, write_variant
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.probing.control import FLOOR_OPSET
from ortmatrix.runtimes.probing.model_file import original_file
from ortmatrix.runtimes.selectors import PRIMARY
from ortmatrix.tools.fix.rewrites.changes import Step, steps_of
from ortmatrix.tools.fix.rewrites.equivalents import REFUSED_BY_ALL, equivalent
from ortmatrix.tools.fix.rewrites.splicing import rewrite_nodes
from ortmatrix.tools.fix.search import Candidate, Search
from ortmatrix.tools.fix.verification import Verification, Verifier
from ortmatrix.workspace.destinations import free_paths, require_replaceable
from ortmatrix.workspace.files import folder_beside, move_together


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """What `fix` did. reports/tools/fix.py puts it into words."""

    # Of the original.
    evidence: Evidence
    judgement: Judgement[JudgedRow]
    outcome: Literal[
        "left_alone", "barred", "unavailable", "unstartable", "no_baseline", "disputed",
        "no_rewrite",
        "rejected", "written"
    ]  # fmt: skip
    # The row that shows an outcome for which nothing was tried.
    row: JudgedRow | None = None
    verification: Verification | None = None
    # Why no rewrite could go further.
    obstacle: str = ""
    # The verified copy, after its weights; or the copy that failed verification.
    files: Sequence[Path] = ()

    @property
    def exit_code(self) -> int:
        if self.outcome == "no_baseline":
            return self.judgement.exit_code
        return {"left_alone": 0, "written": 0, "unavailable": 3, "disputed": 3}.get(self.outcome, 1)


def repair(
    prepared: PreparedModel,
    plan: Plan,
    environments: Environments,
    out: Path,
    rejected: Path | None = None,
    allows_loss: bool = False,
) -> Attempt:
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
    scan = scan_model_file(prepared, plan, environments)
    start = _starting_point(scan, plan, environments)
    return _without_rewriting(scan, start, environments) or _by_rewriting(
        scan, _with_generated_samples(start, scan, plan, environments), out, rejected, allows_loss
    )


def _unsupported(targets: Sequence[TargetVerdict], model: ModelFacts) -> list[UnsupportedPort]:
    return [one for target in targets for one in unsupported_ports(target, model) if one.is_sure]


def _causes(row: JudgedRow) -> list[Cause]:
    symptoms = (
        s for part in row.parts for s in (part.run.load_symptom, *part.run.symptoms.values())
    )
    return [symptom.cause for symptom in symptoms if symptom]


def _attempt(scan: Scan, **found: Any) -> Attempt:
    return Attempt(evidence=scan.evidence, judgement=scan.judgement, **found)


def _saturates(rows: Sequence[Row]) -> bool:
    return any(caution.kind == "cpu" and caution.size for row in rows for caution in row.cautions)


def _starting_point(scan: Scan, plan: Plan, environments: Environments) -> Candidate:
    """Return the model to rewrite: itself or, if no release runs it, a copy that one may run."""
    prepared, baseline = scan.prepared, scan.measurer.baseline
    proto = copy_of(prepared.model.proto)
    if baseline is None or baseline.reference:
        return Candidate(proto, scan.measurer)
    rows = [*scan.judgement.runtimes, _on_the_primary(scan, environments)]
    if not (steps := _make_runnable(proto, {cause for row in rows for cause in _causes(row)})):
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
    if measurer.baseline is None or scan.prepared.more or not (options.inputs or options.expect):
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


def _on_the_primary(scan: Scan, environments: Environments) -> JudgedRow:
    return judged_alone(scan.source.tester, environments.prepare(PRIMARY))


def _without_rewriting(scan: Scan, start: Candidate, environments: Environments) -> Attempt | None:
    """Return the outcome, where no rewrite is needed or none could help."""
    targets, rows = scan.judgement.targets, needed_rows(scan.judgement)
    # No copy can settle a doubt about what gets installed.
    sure = (standing_of(replace(target, doubt=""), scan.judgement) for target in targets)
    if all(one.status == "met" for one in sure):
        return None if _saturates(rows) else _attempt(scan, outcome="left_alone")
    if (baseline := scan.evidence.measurement.baseline) and disputes(baseline.witness):
        return _attempt(scan, outcome="disputed")
    is_unsupported = not all(one.is_a_zip_map for one in _unsupported(targets, scan.evidence.model))
    if is_unsupported or any(target.obstacle or not target.needs for target in targets):
        return _attempt(scan, outcome="barred")
    for row in rows:
        if row.verdict == "unavailable" and not (start.steps and scan.environment_of(row)):
            return _attempt(scan, outcome="unavailable", row=row)
    if row_with_no_probe := next((row for row in rows if not scan.environment_of(row)), None):
        return _attempt(scan, outcome="unstartable", row=row_with_no_probe)
    if start.measurer.baseline is None or not start.measurer.baseline.has_outputs:
        return _attempt(scan, outcome="no_baseline", row=_on_the_primary(scan, environments))
    return None


def _by_rewriting(
    scan: Scan, start: Candidate, out: Path, rejected: Path | None, allows_loss: bool
) -> Attempt:
    judgement, model, baseline = scan.judgement, scan.prepared.model, start.measurer.baseline
    prober, options = scan.prepared.prober.for_experiments(), scan.prepared.options
    # In the order that the targets name them, which `verified_on` keeps.
    rows = list(
        {r.id: r for target in judgement.targets for r in rows_of(target, judgement)}.values()
    )
    environments = [one for row in rows if (one := scan.environment_of(row))]
    standard = baseline.reference.environment if baseline and baseline.reference else None
    prober.workspace.progress.say(f"{model.path.name}: rewriting")
    # A caution alone is answered only where nothing else is in the way: uint8 weights are slower.
    for_exact_products = all(row.works or _saturates([row]) for row in rows) and _saturates(rows)
    candidate = Search(
        [Experimenter(model, environment, prober) for environment in environments],
        Experimenter(model, standard, prober) if standard else None,
        start,
    ).run(
        for_exact_products=for_exact_products,
        for_tensors=bool(_unsupported(judgement.targets, judgement.model)),
    )
    if not candidate.steps:
        return _attempt(scan, outcome="no_rewrite", obstacle=candidate.obstacle)
    # Beside OUT, so that the very files that were verified can be renamed into place.
    with folder_beside(out) as folder:
        files = write_variant(candidate.proto, weight_names(model, out), folder / out.name)
        copy = open_model(files[-1], prober.workspace)
        found = Verifier(copy, candidate, environments, prober, allows_loss, options.edges).verify()
        found = replace(
            found,
            still_saturates=for_exact_products and _saturates(found.rows),
            unsupported=_unsupported(judgement.targets, model_facts(copy, copy.proto.graph)),
        )
        original_file(model).require_unchanged()
        if found.passes:
            move_together(moves := {file: out.parent / file.name for file in files})
            return _attempt(scan, outcome="written", verification=found, files=[*moves.values()])
    kept = [_kept(candidate, scan, rejected)] if rejected else []
    return _attempt(
        scan, outcome="rejected", verification=found, obstacle=candidate.obstacle, files=kept
    )


def _kept(candidate: Candidate, scan: Scan, wanted: Path) -> Path:
    """Write a rejected copy, and return its path.

    Under a number if the name is taken, since nothing but OUT is ever replaced.
    """
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    path = next(free_paths(itertools.chain([wanted], numbered)))
    write_variant(candidate.proto, weight_names(scan.prepared.model, path), path)
    return path


def _make_runnable(model: ModelProto, causes: Collection[Cause]) -> list[Step]:
    """Rewrite the forms that every release refuses. `causes` are those of the file's failures."""
    ops, opset = set(REFUSED_BY_ALL), opsets_of(model).get("", FLOOR_OPSET)
    # Only the host can tell that a locale is missing.
    if "host" not in causes:
        ops.discard("StringNormalizer")
    changes = rewrite_nodes(
        model,
        lambda node: node.op_type in ops,
        lambda alone: equivalent(alone, opset, is_for_all=True),
    )
    # Opening the model has already read its small tensors in.
    if "external_constant" in causes:
        moved = "Moved the small constants into the file, where shape inference can read them."
        return [Step(moved), *steps_of(changes)]
    return steps_of(changes)
