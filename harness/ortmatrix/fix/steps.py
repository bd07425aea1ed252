"""`fix`, step by step. Only a file that was seen to work is written."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from ortmatrix.compare.comparison import agree
from ortmatrix.explain.experiments import Experimenter
from ortmatrix.fix.search import Candidate, find_candidate
from ortmatrix.model.model import Model, open_model
from ortmatrix.model.reading import MAX_FILE_BYTES
from ortmatrix.model.weights import embed
from ortmatrix.model.writing import weight_names, write_variant
from ortmatrix.policy.remedies import FIXABLE
from ortmatrix.probing.model_file import as_shipped
from ortmatrix.probing.prober import Prober
from ortmatrix.results.answers import Repair
from ortmatrix.results.deployment import Deployment
from ortmatrix.results.matrix import RuntimeResult
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.selectors import PRIMARY
from ortmatrix.scan.plan import Plan
from ortmatrix.scan.prepared_model import PreparedModel
from ortmatrix.scan.rows import RowMaker
from ortmatrix.scan.steps import Scan, run_scan
from ortmatrix.wording import command_line, count, listing, path_argument, sentence

_HEADER_PROOF = (
    "Not every output could be compared on {}. The proof there is only this: no node or weight "
    "changed, the copy runs, and on the baseline it agrees with the original."
)


def repair(case: PreparedModel, plan: Plan, out: Path, environments: Environments) -> Repair:
    model = case.model
    model.require_graph("rewrite")
    case.refuse_as_output(out)
    runtimes = tuple(dict.fromkeys(one for target in plan.targets for one in target.needs))
    scan = run_scan(case, replace(plan, deployments=runtimes), environments)
    caveats = tuple(dict.fromkeys(t.caveat for t in scan.matrix.targets if t.caveat))
    if early := _without_rewriting(scan, environments):
        return replace(early, notes=caveats)
    prober = case.prober.for_experiments()
    labs = [Experimenter(model, environment, prober) for environment in scan.environments]
    environments.workspace.progress.say(f"{model.path.name}: rewriting")
    candidate = find_candidate(labs, scan.observer)
    lacks_second_file = model.weight_files and not all(lab.reads_external_weights for lab in labs)
    if lacks_second_file and model.total_bytes < MAX_FILE_BYTES:
        embed(candidate.proto)
        candidate.steps.append("Moved the weights into the file: the target reads no other.")
    if candidate.obstacle:
        return _refusal(scan, candidate, labs, [sentence(f"No rewrite fits: {candidate.obstacle}")])
    if not candidate.steps:
        return _refusal(scan, candidate, labs, _failures(scan.matrix.runtimes))
    result = _verify_and_write(scan, candidate, runtimes, out, labs)
    return replace(result, notes=result.notes + caveats)


def _without_rewriting(scan: Scan, environments: Environments) -> Repair | None:
    matrix, name = scan.matrix, scan.prepared.model.path.name
    names = listing(target.name for target in matrix.targets)
    unmet = tuple(sentence(f"{t.name}: {t.reason}") for t in matrix.targets if not t.met)
    if not unmet:
        return Repair(
            out=None,
            verified_on=tuple(row.id for row in matrix.runtimes if row.verdict == "ok"),
            summary=f"{name} already works on {names}, so nothing was written.",
            remedy="Use it as it is.",
            exit_code=0,
        )
    refusal = _nothing_written(scan, unmet)
    if not all(target.needs for target in matrix.targets):
        return replace(refusal, remedy="Choose a target that has a wheel.")
    if missing := [row for row in matrix.runtimes if row.verdict == "unavailable"]:
        return replace(refusal, remedy=missing[0].findings[0].remedy, exit_code=3)
    if scan.observer.baseline is None or not scan.observer.baseline.has_outputs:
        remedy = (
            "The original ran on no baseline, so there is nothing to verify a copy against. Pass "
            "--inputs FILE, with --expect FILE if it opens nowhere. If it is invalid, "
            "export it again."
        )
        primary = RowMaker(scan.prepared.model, scan.observer, scan.prepared.prober).measure(
            PRIMARY, environments.prepare(PRIMARY)
        )
        remaining = (*unmet, *_failures([primary.row]))
        return replace(refusal, remaining=remaining, remedy=remedy, exit_code=matrix.exit_code)
    return None


def _verify_and_write(
    scan: Scan,
    candidate: Candidate,
    runtimes: Sequence[Deployment],
    out: Path,
    labs: Sequence[Experimenter],
) -> Repair:
    model, prober = scan.prepared.model, labs[0].prober
    out.parent.mkdir(parents=True, exist_ok=True)
    # Beside OUT, so that the very files that were verified can be renamed into place.
    folder = Path(tempfile.mkdtemp(prefix=".ortmatrix-", dir=out.parent))
    try:
        files = write_variant(candidate.proto, weight_names(model, out), folder / out.name)
        copy = open_model(files[-1], prober.workspace)
        maker = RowMaker(copy, scan.observer, prober, thorough=True)
        measured = [maker.measure(one.deployment, one) for one in scan.environments]
        rows = [item.row for item in measured]
        doubtful = [row for row in rows if not _is_verified(row)]
        do_all_run = all(row.works and row.run.ok for row in doubtful)
        if doubtful and not (
            do_all_run and _is_same_but_for_header(scan, candidate.proto, copy, prober)
        ):
            return _refusal(scan, candidate, labs, _failures(rows))
        as_shipped(model).require_unchanged()
        for file in files:
            file.replace(out.parent / file.name)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return _success(scan, candidate, rows, out, [file.name for file in files[:-1]])


def _is_verified(row: RuntimeResult) -> bool:
    return row.verdict == "ok" and not row.not_compared


def _is_same_but_for_header(scan: Scan, proto: ModelProto, copy: Model, prober: Prober) -> bool:
    original, baseline = scan.prepared.model.proto, scan.observer.baseline
    if proto.graph != original.graph or not baseline or not baseline.reference:
        return False
    trial = baseline.trial(baseline.ordinary, as_shipped(copy))
    after = prober.ask(baseline.reference.environment, trial).outputs or []
    pairs = zip(baseline.runs, after, strict=False)
    tolerance = scan.observer.tolerance
    return bool(after) and all(
        run.outputs and agree(run.outputs, new, tolerance) for run, new in pairs
    )


def _success(
    scan: Scan, candidate: Candidate, rows: Sequence[RuntimeResult], out: Path, weights: list[str]
) -> Repair:
    baseline, notes = scan.observer.baseline, []
    if baseline and (compared := list(filter(_is_verified, rows))):
        worst = max((d.size or 0 for row in compared for d in row.differences), default=0)
        notes.append(
            f"On {count(len(baseline.ordinary), 'sample')} it agrees with the original on "
            f"{baseline.name}: relative L2 at most {worst:.2g}, within "
            f"{scan.observer.tolerance.relative_l2:g}."
        )
    if noisy := [f"{row.id} ({row.reason})" for row in rows if not _is_verified(row)]:
        notes.append(_HEADER_PROOF.format(listing(noisy)))
    notes += [f"Keep its weights beside it: {listing(weights)}."] if weights else []
    again = command_line(["ortmatrix", "scan", path_argument(str(out))])
    return Repair(
        out=str(out),
        steps=tuple(candidate.steps),
        verified_on=tuple(row.id for row in rows),
        summary=f"{out.name} works on {listing(target.name for target in scan.matrix.targets)}.",
        remedy=f"See where else it works: `{again}`.",
        notes=tuple(notes),
        exit_code=0,
    )


def _failures(rows: Sequence[RuntimeResult]) -> list[str]:
    return [sentence(f"{row.id}: {row.reason}") for row in rows if not _is_verified(row)]


def _refusal(
    scan: Scan, candidate: Candidate, labs: Sequence[Experimenter], remaining: list[str]
) -> Repair:
    failing = [row for row in scan.matrix.runtimes if row.fails]
    remedy = failing[0].findings[-1].workaround if failing else ""
    if any(row.findings[0].cause in FIXABLE for row in failing):
        opset = min(lab.environment.build.max_opset for lab in labs)
        ir_version = min(lab.environment.build.max_ir for lab in labs)
        remedy = (
            f"Export again at opset {opset} or lower and IR {ir_version} or lower (PyTorch: "
            f"opset_version={opset}; skl2onnx: target_opset={opset}), without what remains."
        )
    model = path_argument(str(scan.prepared.model.path))
    explain = command_line(
        ["ortmatrix", "explain", model, "--runtime", (failing or scan.matrix.runtimes)[0].id]
    )
    return replace(
        _nothing_written(scan, remaining),
        steps=tuple(candidate.steps),
        remedy=f"{remedy or 'Export again without the nodes at fault.'} `{explain}` names them.",
    )


def _nothing_written(scan: Scan, remaining: Sequence[str]) -> Repair:
    names = listing(target.name for target in scan.matrix.targets)
    summary = f"No fix for {names} could be verified, so nothing was written."
    return Repair(out=None, summary=summary, remaining=tuple(remaining), exit_code=1)
