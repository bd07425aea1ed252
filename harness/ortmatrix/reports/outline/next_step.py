"""What to do next, where an answer leaves something to do.

A command is given only if it finds or mends the fault that it is printed for.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from ortmatrix.evidence.deployment import from_id
from ortmatrix.evidence.session import session_of
from ortmatrix.evidence.symptom import HEADER_CAUSES
from ortmatrix.judge.costs import cheaper_release
from ortmatrix.judge.gate.apis import unsupported_ports
from ortmatrix.judge.gate.baselines import pairs_where
from ortmatrix.judge.gate.needs import needed_rows, rows_by_need, rows_of
from ortmatrix.reports.matrix.matrix import Matrix, TargetResult
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.outline.extent import GAP_ACTIONS
from ortmatrix.reports.outline.figures import worry
from ortmatrix.reports.sentences.disputes import disputing_witness
from ortmatrix.reports.sentences.remedies import is_the_model_at_fault
from ortmatrix.reports.sentences.targets import open_cautions
from ortmatrix.wording import command_line, path_argument

_TEST = "Test the releases that are still missing."
_EXPLAIN = "Find the nodes at fault."
_FIX = "Write a converted copy. It is kept only if it passes the same tests."


@dataclass(frozen=True)
class NextStep:
    # With a command, what that does.
    words: str = ""
    command: str = ""


def next_step(matrix: Matrix, name: str = "") -> NextStep:
    """Choose what to do next. `name` tells the model from others of its scan."""
    if disputing_witness(matrix):  # The headline says how to settle that.
        return NextStep()
    unmet = [t for status in ("not_met", "unknown") for t in matrix.targets if t.status == status]
    steps = (step_for(target, matrix, name) for target in unmet)
    step = (
        next(filter(None, steps), None)
        if unmet
        else _for_rows(needed_rows(matrix), None, matrix, name)
    )
    return step or _ending(matrix)


def step_for(target: TargetResult, matrix: Matrix, name: str = "") -> NextStep | None:
    """Choose what to do about a target that is not met."""
    if not target.needs:
        return NextStep("Deploy on a platform that has a wheel.")
    if target.obstacle or (target.doubt and target.status == "unknown"):
        return NextStep(
            f"Add numpy<2 to {target.name} (in a script, to its last pip command), or require "
            "onnxruntime>=1.19 there."
        )
    if unsupported := [one for one in unsupported_ports(target, matrix.model) if one.is_sure]:
        if matrix.model.ir_version is None or not all(one.is_a_zip_map for one in unsupported):
            api = unsupported[0].api.title
            return NextStep(f"Export the model with inputs and outputs that {api} can pass.")
        return fix_step(
            _path(matrix), ["--target", target.name], matrix.measurements[0].run_flags, name
        )
    rows = rows_of(target, matrix)
    missing = [
        need for need, found in rows_by_need(target, target.needs, matrix).items() if not found
    ]
    if missing and target.status == "unknown":
        flags = _repeated("--runtime", missing)
        flags += ["--provider", target.provider] if target.provider else []
        flags += session_of(target.session).flags()
        if matrix.command:
            return command_step(_TEST, "run", *flags, "--", *matrix.command)
        return command_step(_TEST, "scan", _path(matrix), *flags)
    return _for_rows(rows, target, matrix, name)


def _for_rows(
    rows: Sequence[RuntimeResult], target: TargetResult | None, matrix: Matrix, name: str
) -> NextStep | None:
    if failing := _open_failures(rows):
        return _for_failures(failing, matrix, name)
    if matrix.command:
        return None
    if any(row.reason_kind == "disputed" for row in rows):
        return NextStep(
            "Scan the shards against one baseline: give each the same --expect, or scan their "
            "runtimes together."
        )
    if any(row.works and not row.run.ok for row in rows):
        if not all(measurement.run_asked for measurement in matrix.measurements):
            return NextStep(
                "Scan without --no-run: a model that loads can still give different answers."
            )
        return NextStep("The model never ran. Scan again with real inputs: --inputs FILE.")
    cautioned = [(row, caution) for row in rows for caution in open_cautions(row, matrix)]
    pressing = [pair for pair in cautioned if pair[1].kind != "edge_input"] or cautioned
    if pressing and matrix.model.ir_version is not None:
        row, caution = pressing[-1]
        flags = matrix.measurement_of(row).run_flags
        if caution.kind == "cpu" and caution.size:
            return fix_step(
                _path(matrix), _for_targets([target] if target else [], row), flags, name
            )
        if faster := cheaper_release(row, matrix, "run") if caution.kind == "slower" else None:
            flags = (*flags, "--baseline", faster.id)
        if faster or caution.kind in ("edge_input", "drift"):
            return command_step(_EXPLAIN, "explain", _path(matrix), "--runtime", row.id, *flags)
    return None


def _for_failures(failing: Sequence[RuntimeResult], matrix: Matrix, name: str) -> NextStep | None:
    if matrix.command:
        return _for_program(failing, matrix)
    in_doubt = [row for row in failing if not _is_sure_to_convert(row, matrix)]
    row = (in_doubt or failing)[-1]
    # With no graph, or no probe, there is nothing to experiment on.
    if matrix.model.ir_version is None or (
        row.load.status == "crash" and not (row.python or row.node)
    ):
        return None
    if is_the_model_at_fault(row, matrix):
        return None
    flags = matrix.measurement_of(row).run_flags
    if in_doubt:  # `explain` tries a conversion, and offers it if it works.
        return command_step(_EXPLAIN, "explain", _path(matrix), "--runtime", row.id, *flags)
    # One copy is shipped, so it should answer every target that a rewrite can.
    targets = [other for other in matrix.targets if _has_a_fix(other, matrix)]
    return fix_step(_path(matrix), _for_targets(targets, failing[0]), flags, name)


def _for_program(failing: Sequence[RuntimeResult], matrix: Matrix) -> NextStep | None:
    for row in reversed(failing):
        if row.samples and row.can_explain:
            flags = ("--runtime", row.id, *matrix.measurement_of(row).run_flags, *row.explain_flags)
            return command_step(_EXPLAIN, "explain", path_argument(row.samples), *flags)
    return None


def _is_sure_to_convert(row: RuntimeResult, matrix: Matrix) -> bool:
    """Whether only a ZipMap or the header is in the way, and the nodes load under an older one."""
    baseline = matrix.measurement_of(row).baseline
    if baseline is None or baseline.ran_on is None:
        return False
    if all(one.op == "ZipMap" for one in row.findings):
        return True
    opset, is_header = matrix.model.opsets.get("", 0), row.findings[0].cause in HEADER_CAUSES
    if row.scan:
        return is_header and min(opset, row.max_opset or opset) in row.scan.ok
    return is_header and opset <= (row.max_opset or 0)


def _has_a_fix(target: TargetResult, matrix: Matrix) -> bool:
    failing = _open_failures(rows_of(target, matrix))
    return bool(failing) and all(_is_sure_to_convert(row, matrix) for row in failing)


def _open_failures(rows: Sequence[RuntimeResult]) -> list[RuntimeResult]:
    return [row for row in rows if row.fails and row.findings and not row.accepted]


def _ending(matrix: Matrix) -> NextStep:
    rows = needed_rows(matrix)
    if pairs_where(matrix, None):
        return NextStep("Scan the shards again, so that their baselines can be compared.")
    if not matrix.command and any(row.verdict == "unverified" and not row.gaps for row in rows):
        return NextStep(GAP_ACTIONS["not_compared"])
    if text := worry(matrix):
        return NextStep(f"Check the figures: {text}")
    if matrix.strict and matrix.exit_code and all(row.works for row in rows):
        return NextStep("Fix or accept what is noted above: --strict lets none of it pass.")
    return NextStep()


def _path(matrix: Matrix) -> str:
    return path_argument(matrix.model.path or matrix.model.name)


def _for_targets(targets: Sequence[TargetResult], row: RuntimeResult) -> list[str]:
    """Return the flags that name the targets and the cores that --cpu gave them, or else a row."""
    names = [target.name for target in targets] or [row.id]
    cpus = (from_id(need).cpu for t in targets if "@" not in t.name for need in t.needs)
    return _repeated("--target", names) + _repeated("--cpu", filter(None, dict.fromkeys(cpus)))


def _repeated(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def fix_step(path: str, targets: list[str], flags: tuple[str, ...], name: str = "") -> NextStep:
    out = path_argument(f"{name or PurePath(path).stem}-fixed.onnx")
    return command_step(_FIX, "fix", path, *targets, "-o", out, *flags)


def command_step(purpose: str, *words: str) -> NextStep:
    return NextStep(purpose, command_line(["ortmatrix", *words]))
