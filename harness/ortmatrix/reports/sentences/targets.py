"""A target's standing in words."""

from collections.abc import Sequence

from ortmatrix.evidence.session import session_of
from ortmatrix.judge.criteria import Tool
from ortmatrix.judge.gate.acceptance import is_open
from ortmatrix.judge.gate.apis import UnsupportedPort
from ortmatrix.judge.gate.needs import why_unmet
from ortmatrix.judge.gate.targets import TargetStanding
from ortmatrix.reports.matrix.matrix import Matrix, TargetResult
from ortmatrix.reports.matrix.row import CautionResult, RuntimeResult
from ortmatrix.wording import listing, statement

_PIN_PLACES: dict[Tool, str] = {
    "npm": "package.json",
    "maven": "Maven's dependency on onnxruntime",
    "gradle": "the block of Gradle's dependency on onnxruntime",
    "nuget": "NuGet's reference to onnxruntime",
    "cargo": "Cargo.toml",
    "cocoapods": "the Podfile, and holds for onnxruntime-objc too",
    "swiftpm": "the dependency on onnxruntime in Package.swift",
}


def standing_text(
    target: TargetResult, standing: TargetStanding[RuntimeResult], matrix: Matrix
) -> str:
    if not target.needs:
        return "no release can be installed there"
    if target.obstacle:
        return target.obstacle
    if unsupported := next((one for one in standing.unsupported if one.is_sure), None):
        return unsupported_text(unsupported)
    if failing := standing.failing:
        verb = how_it_fails(failing[-1])
        ids = listing(dict.fromkeys(row.id for row in failing if how_it_fails(row) == verb))
        return f"{verb} on {ids}: {unmet_text(failing[-1], matrix)}"
    doubts = [target.doubt] if target.doubt else []
    doubts += [_missing(need, matrix) for need in standing.missing]
    doubts += [f"{row.id} {unmet_text(row, matrix)}" for row in standing.doubtful]
    if doubts:
        return doubts[0] + (f" (and {len(doubts) - 1} more)" if doubts[1:] else "")
    return _how_it_is_met(target, standing.rows)


def how_it_fails(row: RuntimeResult) -> str:
    """Return the verb for a row. A wrong answer and a refusal never share one."""
    if row.verdict == "unavailable":
        return "could not be tested"
    if row.works or row.verdict == "differs":
        if any(one.is_fault and one.is_shared for one in row.differences) and not row.works:
            return "gives other outputs than your expected values"
        return "does not pass" if row.works else "gives different answers"
    if row.reason_kind == "exit_code":
        has_other_outputs = "output_differs" in row.causes
        return "gives different answers and fails" if has_other_outputs else "ends with an error"
    verbs = {"crash": "crashes the process", "timeout": "hangs"}
    outcome = row.run if row.load.ok else row.load
    return verbs.get(outcome.status, "won't run" if row.load.ok else "won't load")


def unmet_text(row: RuntimeResult, matrix: Matrix) -> str:
    match why_unmet(row, matrix):
        case "caution":
            return f"a caution, under --strict, when {open_cautions(row, matrix)[0].when}"
        case "unmeasured":
            return f"could not be measured: {row.reason}"
        case "disputed":
            return f"ran the model, but {row.reason}"
        case "never_ran":
            return f"loads the model but has not run it: {row.reason}"
        case "unverified":
            return f"is not verified, which --strict asks for: {row.reason}"
        case "edges_cut":
            return "ran out of time on the edge samples, which --strict asks for"
    return row.reason


def hidden_by(row: RuntimeResult) -> str:
    """Say what could not be measured behind a failure, and so is not known to be harmless."""
    if not row.load.ok:
        return "the model stops loading there, so a second fault would not show"
    return "" if row.run.ok else "the run stops there, so a second fault would not show"


def caveat_text(
    target: TargetResult, standing: TargetStanding[RuntimeResult], matrix: Matrix
) -> str:
    measured_on = {matrix.platform_of(row) for row in standing.rows}
    elsewhere = ""
    if target.platform and measured_on - {target.platform}:
        elsewhere = f"It was tested on {listing(sorted(measured_on))}, not on {target.platform}."
    unsure = (one for one in standing.unsupported if not one.is_sure)
    api = next(
        (f"{statement(unsupported_text(one))} Use the C API for this model." for one in unsure), ""
    )
    return " ".join(filter(None, (target.note, elsewhere, api)))


def unsupported_text(unsupported: UnsupportedPort) -> str:
    port = unsupported.port
    kind = f"a scalar {port.elem_type}" if port.dims == () else port.elem_type
    what = f"the {unsupported.role} '{port.name}' ({kind})"
    until = f" before {unsupported.passes_from}" if unsupported.passes_from else ""
    verb = "take" if unsupported.role == "input" else "return"
    return f"{unsupported.api.title} cannot {verb} {what}{until}"


def pin_text(tool: Tool) -> str:
    return f"It goes in {_PIN_PLACES[tool]}."


def _missing(need: str, matrix: Matrix) -> str:
    has_other_settings = any(row.id == need for row in matrix.runtimes)
    how = " with its provider and session" if has_other_settings else ""
    return f"{need} was not measured{how}"


def _how_it_is_met(target: TargetResult, rows: Sequence[RuntimeResult]) -> str:
    working = [row for row in rows if row.works]
    where = listing(dict.fromkeys(row.deployment.release for row in working))
    where += ", the newest release that it can install" if target.fallbacks else ""
    if cores := listing(dict.fromkeys(row.cpu for row in working if row.cpu)):
        where += f", on an emulated {cores.replace(', ', ' and ')}"
    where += f", with {session_of(target.session)}" if target.session else ""
    levels = {row.evidence for row in working}
    text = f"works on {where}"
    if "runs" in levels:
        text = f"nothing failed on {where}. To require verification, add --strict"
    if "loads" in levels:
        text = f"loads on {where}; not run"
    accepted = listing(dict.fromkeys(row.id for row in rows if row.fails))
    parts = [text if working else "", accepted and f"what is wrong on {accepted} is accepted"]
    parts += dict.fromkeys(hidden_by(row) for row in rows if row.fails)
    return "; ".join(filter(None, parts))


def open_cautions(row: RuntimeResult, matrix: Matrix) -> list[CautionResult]:
    """Return the cautions that are not accepted."""
    return [caution for caution in row.cautions if is_open(caution, row, matrix)]
