"""The one thing to do next, with which every report ends."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from ortmatrix.evidence.deployment import from_id
from ortmatrix.evidence.session import session_of
from ortmatrix.judge.costs import cheaper_release
from ortmatrix.judge.gate.apis import unsupported_ports
from ortmatrix.judge.gate.baselines import pairs_where
from ortmatrix.judge.gate.needs import needed_rows, rows_by_need, rows_of
from ortmatrix.reports.matrix.matrix import Matrix, TargetResult
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.outline.extent import GAP_ACTIONS, open_gaps
from ortmatrix.reports.outline.figures import worry
from ortmatrix.reports.sentences.disputes import disputing_witness
from ortmatrix.reports.sentences.remedies import is_fixable, is_the_model_at_fault
from ortmatrix.reports.sentences.targets import open_cautions
from ortmatrix.wording import command_line, path_argument

_TEST = "Test the releases that are still missing:"
_EXPLAIN = "Follow the remedy. Optionally, the command below finds the nodes at fault."
_FIX = "Follow the remedy. The command below converts the model, if you choose that."


@dataclass(frozen=True)
class NextStep:
    # With a command, what that is for.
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
    if blocked := [row for row in rows if row.verdict == "unavailable" and row.findings]:
        return NextStep(blocked[0].findings[0].remedy)
    if matrix.command:
        is_in_doubt = any(row.verdict == "unverified" or open_cautions(row, matrix) for row in rows)
        words = "To test each model further, record its calls and scan them: "
        command = command_line(["ortmatrix", "record", "-o", "calls", "--", *matrix.command])
        return NextStep(f"{words}`{command}`") if is_in_doubt else None
    if any(gap.kind == "out_of_time" for row in rows for gap in row.gaps):
        return NextStep("The time limit cut some samples. Scan again with a larger --timeout.")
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
    pressing = [pair for pair in cautioned if matrix.strict or pair[1].kind != "edge_input"]
    if pressing:
        row, caution = pressing[-1]
        flags = matrix.measurement_of(row).run_flags
        if caution.kind == "cpu" and caution.size and matrix.model.ir_version is not None:
            return fix_step(
                _path(matrix), _for_targets([target] if target else [], row), flags, name
            )
        if faster := cheaper_release(row, matrix, "run") if caution.kind == "slower" else None:
            flags = (*flags, "--baseline", faster.id)
        if caution.kind == "drift" and caution.size:  # Tight enough to make it a difference.
            most, has_limits = f"{caution.size / 2:.1g}", matrix.measurement_of(row).limits
            flags += ("--limit", f"l2={most}") if has_limits else ("--tolerance", most)
        if faster or caution.kind in ("edge_input", "drift"):
            return command_step(_EXPLAIN, "explain", _path(matrix), "--runtime", row.id, *flags)
    return None


def _for_failures(failing: Sequence[RuntimeResult], matrix: Matrix, name: str) -> NextStep:
    if matrix.command:
        return _for_program(failing[-1], matrix)
    unfixable = _unfixable(failing)
    row = (unfixable or failing)[-1]
    # With no graph, or no probe, there is nothing to experiment on.
    if matrix.model.ir_version is None or (
        row.load.status == "crash" and not row.python and not row.node
    ):
        return NextStep(row.main_finding.remedy)
    if is_the_model_at_fault(row, matrix):
        return NextStep(
            "Check that the expected values belong to these inputs. Then compare the exported "
            "model with its source."
        )
    flags = matrix.measurement_of(row).run_flags
    baseline = matrix.measurement_of(row).baseline
    if unfixable or (row.findings[0].pattern == "everywhere" and not baseline):
        return command_step(_EXPLAIN, "explain", _path(matrix), "--runtime", row.id, *flags)
    # One copy is shipped, so it should answer every target that a rewrite can.
    targets = [other for other in matrix.targets if _has_a_fix(other, matrix)]
    return fix_step(_path(matrix), _for_targets(targets, failing[0]), flags, name)


def _for_program(row: RuntimeResult, matrix: Matrix) -> NextStep:
    if row.samples is None:
        return NextStep(f"Read what the program printed on {row.id}, in the report's folder.")
    flags = (*matrix.measurement_of(row).run_flags, *row.explain_flags)
    return command_step(
        _EXPLAIN, "explain", path_argument(row.samples), "--runtime", row.id, *flags
    )


def _has_a_fix(target: TargetResult, matrix: Matrix) -> bool:
    failing = _open_failures(rows_of(target, matrix))
    return bool(failing) and not _unfixable(failing)


def _unfixable(rows: Sequence[RuntimeResult]) -> list[RuntimeResult]:
    return [row for row in rows if not any(map(is_fixable, row.findings))]


def _open_failures(rows: Sequence[RuntimeResult]) -> list[RuntimeResult]:
    return [row for row in rows if row.fails and row.findings and not row.accepted]


def _ending(matrix: Matrix) -> NextStep:
    rows = needed_rows(matrix)
    if any(row.verdict == "unverified" for row in rows) or pairs_where(matrix, None):
        return NextStep(
            "Do not rely on it yet. Scan with real inputs (--inputs FILE) and your own outputs "
            "for them (--expect FILE), so that every output is compared."
        )
    if matrix.exit_code:
        return NextStep("Fix or accept what is noted above: --strict lets none of it pass.")
    if text := worry(matrix):
        return NextStep(f"Check the figures first: {text}")
    if gaps := [gap for row in rows for gap in open_gaps(row) if row.works]:
        return NextStep(
            f"First test what is listed as untested. {GAP_ACTIONS[gaps[0].kind]}".strip()
        )
    if cautioned := [row for row in rows if open_cautions(row, matrix)]:
        return _for_caution(cautioned[-1], matrix)
    if not matrix.targets:
        return NextStep(
            "Put the pin in your requirements. To test where you deploy, add --target; "
            "`ortmatrix targets` lists the choices."
        )
    return NextStep("Release it, with the report.")


def _for_caution(row: RuntimeResult, matrix: Matrix) -> NextStep:
    if not any(caution.kind == "edge_input" for caution in open_cautions(row, matrix)):
        return NextStep("Deal with the caution first, or accept it in pyproject.toml.")
    flags = matrix.measurement_of(row).run_flags
    purpose = "If the caution can occur in real use, find the nodes that cause it:"
    return command_step(purpose, "explain", _path(matrix), "--runtime", row.id, *flags)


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
