"""`fix`, step by step. Only a file that was seen to work is written."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from ortmatrix.explain.lab import Lab
from ortmatrix.model.model import Model, open_model
from ortmatrix.model.reading import MAX_FILE_BYTES
from ortmatrix.model.weights import embed
from ortmatrix.model.writing import weight_names, write_variant
from ortmatrix.outputs.comparison import agree
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.subject import as_shipped
from ortmatrix.results.answers import Repair
from ortmatrix.results.matrix import RuntimeResult
from ortmatrix.results.remedies import FIXABLE
from ortmatrix.retarget.search import Candidate, find_candidate
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.packages import Runtime
from ortmatrix.runtimes.selectors import PRIMARY
from ortmatrix.scan.case import Case
from ortmatrix.scan.plan import Plan
from ortmatrix.scan.steps import Scan, run_scan
from ortmatrix.scan.verdicts import Examiner
from ortmatrix.targets.target import Target
from ortmatrix.wording import command_line, count, listing, path_argument, sentence

_HEADER_PROOF = (
    "Not every output could be compared on {}. The proof there is only this: no node or weight "
    "changed, the copy runs, and on the baseline it agrees with the original."
)


def repair(case: Case, targets: Sequence[Target], out: Path, environments: Environments) -> Repair:
    model = case.model
    model.require_graph("rewrite")
    case.refuse_as_output(out)
    runtimes = tuple(dict.fromkeys(runtime for target in targets for runtime in target.needs))
    scan = run_scan(case, Plan(runtimes, tuple(targets)), environments)
    caveats = tuple(dict.fromkeys(t.caveat for t in scan.matrix.targets if t.caveat))
    if early := _without_rewriting(scan, environments):
        return replace(early, notes=caveats)
    prober = case.prober.for_experiments()
    labs = [Lab(model, environment, prober) for environment in scan.environments.values()]
    environments.workspace.progress.say(f"{model.path.name}: rewriting")
    candidate = find_candidate(labs, scan.judge)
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
    matrix, name = scan.matrix, scan.case.model.path.name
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
    if scan.judge.baseline is None or scan.judge.baseline.outputs is None:
        remedy = (
            "The original ran on no baseline, so there is nothing to verify a copy against. Pass "
            "--inputs FILE, with --expect FILE if it opens nowhere. If it is invalid, "
            "export it again."
        )
        primary = Examiner(scan.case.model, scan.judge, scan.case.prober).examine(
            PRIMARY, environments.prepare(PRIMARY)
        )
        remaining = (*unmet, *_failures([primary.row]))
        return replace(refusal, remaining=remaining, remedy=remedy, exit_code=matrix.exit_code)
    return None


def _verify_and_write(
    scan: Scan, candidate: Candidate, runtimes: Sequence[Runtime], out: Path, labs: Sequence[Lab]
) -> Repair:
    model, prober = scan.case.model, labs[0].prober
    out.parent.mkdir(parents=True, exist_ok=True)
    # Beside OUT, so that the very files that were verified can be renamed into place.
    folder = Path(tempfile.mkdtemp(prefix=".ortmatrix-", dir=out.parent))
    try:
        files = write_variant(candidate.proto, weight_names(model, out), folder / out.name)
        copy = open_model(files[-1], prober.workspace)
        prepared = [scan.environments[runtime.id] for runtime in runtimes]
        title = f"{out.name}: verifying on {count(len(runtimes), 'runtime')}"
        measured = Examiner(copy, scan.judge, prober).examine_all(runtimes, prepared, title)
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
    original, baseline = scan.case.model.proto, scan.judge.baseline
    if proto.graph != original.graph or not baseline or not baseline.witness:
        return False
    level, environment = baseline.witness.level, baseline.witness.environment
    before = scan.case.prober.ask_one(environment, baseline.trial(baseline.subject, level)).outputs
    after = prober.ask_one(environment, baseline.trial(as_shipped(copy), level))
    if before is None or after.outputs is None or not after.run.ok:
        return False
    return agree(before, after.outputs, scan.judge.tolerance)


def _success(
    scan: Scan, candidate: Candidate, rows: Sequence[RuntimeResult], out: Path, weights: list[str]
) -> Repair:
    baseline, notes = scan.judge.baseline, []
    if baseline and (compared := list(filter(_is_verified, rows))):
        worst = max((d.size or 0 for row in compared for d in row.differences), default=0)
        notes.append(
            f"On {count(len(baseline.inputs.bundle), 'sample')} it agrees with the original on "
            f"{baseline.name}: relative L2 at most {worst:.2g}, within "
            f"{scan.judge.tolerance.relative_l2:g}."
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


def _refusal(scan: Scan, candidate: Candidate, labs: Sequence[Lab], remaining: list[str]) -> Repair:
    failing = [row for row in scan.matrix.runtimes if row.fails]
    remedy = failing[0].findings[-1].workaround if failing else ""
    if any(row.findings[0].cause in FIXABLE for row in failing):
        opset = min(lab.environment.build.max_opset for lab in labs)
        ir_version = min(lab.environment.build.max_ir for lab in labs)
        remedy = (
            f"Export again at opset {opset} or lower and IR {ir_version} or lower (PyTorch: "
            f"opset_version={opset}; skl2onnx: target_opset={opset}), without what remains."
        )
    model = path_argument(str(scan.case.model.path))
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
