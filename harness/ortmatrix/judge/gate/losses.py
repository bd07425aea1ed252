"""Which runtimes and targets a new model loses or gains against an old one."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from ortmatrix.collect.options.table import OPTIONS
from ortmatrix.evidence.measurement import Measurement
from ortmatrix.judge.gate.acceptance import open_cautions
from ortmatrix.judge.gate.needs import is_proven, needed_rows, status_of
from ortmatrix.reports.matrix.matrix import Matrix, TargetResult
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.tool_results import ModelDiff

Kind = Literal["lost", "gained", "not_compared", "kept"]
_SETTINGS = [option.flag for option in OPTIONS.values() if option.changes == "comparison"]
# "new_row", "old_row": that row says why. "unlike": see `Shift.unlike`.
Why = Literal["new_row", "old_row", "unlike", "stopped_running", "only_new", "only_old"]


@dataclass(frozen=True)
class Shift:
    # The new model's, if it has one.
    row: RuntimeResult
    kind: Kind
    why: Why = "new_row"
    was: RuntimeResult | None = None
    # The flags, or else "sessions", "providers", "releases" or "platforms", that were not the same.
    unlike: tuple[str, ...] = ()


def shifts(old: Matrix, new: Matrix) -> Iterator[Shift]:
    before, after = _by_deployment(old), _by_deployment(new)
    for key, row in after.items():
        if key in before:
            yield _shift(before[key], old, row, new)
        else:
            yield _alone(row, new, old, "only_new")
    unmatched = {row.id for key, row in after.items() if key not in before}
    for key, row in before.items():
        if key not in after and row.id not in unmatched:
            yield _alone(row, old, new, "only_old")


def lost_targets(old: Matrix, new: Matrix, lost: list[Shift]) -> list[TargetResult]:
    """Return the targets that were met, and now need a runtime that is lost."""
    was_met = {target.name for target in old.targets if target.met}
    names = {name for shift in lost for name in (shift.row.id, shift.row.deployment.release)}
    return [t for t in new.targets if t.name in was_met and not t.met and names & set(t.needs)]


def _by_deployment(matrix: Matrix) -> dict[Hashable, RuntimeResult]:
    return {(row.deployment, row.version, matrix.platform_of(row)): row for row in matrix.runtimes}


def _shift(was: RuntimeResult, old: Matrix, now: RuntimeResult, new: Matrix) -> Shift:
    before, after = status_of(was, old), status_of(now, new)
    # Whether a file loads depends on no input, baseline or tolerance.
    if now.verdict == "load_failed" and was.verdict != "unavailable":
        return Shift(now, "lost" if (was.works or was.accepted) and not now.accepted else "kept")
    measurements = old.measurement_of(was), new.measurement_of(now)
    if unlike := _unlike_settings(*measurements):
        return Shift(now, "not_compared", "unlike", unlike=tuple(unlike))
    if is_proven(was, old) and not now.accepted:
        if now.fails:
            return Shift(now, "lost")
        if now.run.failed and now.works and was.run.ok and old.model.inputs == new.model.inputs:
            return Shift(now, "lost", "stopped_running")
    if "unknown" in (before, after):
        return Shift(now, "not_compared", "new_row" if after == "unknown" else "old_row", was)
    if (before, after) == ("met", "not_met"):
        has_edges = {"--no-edges" not in measurement.run_flags for measurement in measurements}
        if len(has_edges) > 1 and {one.kind for one in open_cautions(now, new)} == {"edge_input"}:
            return Shift(now, "not_compared", "unlike", unlike=("--no-edges",))
        return Shift(now, "lost")
    if (was.verdict, now.verdict) == ("ok", "unverified"):
        return Shift(now, "not_compared")
    return Shift(now, "gained" if was.fails and is_proven(now, new) else "kept")


def _unlike_settings(one: Measurement, other: Measurement) -> list[str]:
    def settings(measurement: Measurement) -> dict[str, object]:
        pairs = list(pairwise(measurement.run_flags))
        given = {name: sorted(value for flag, value in pairs if flag == name) for name in _SETTINGS}
        # A file can move, so its path says nothing.
        inputs = (
            measurement.inputs and not measurement.inputs.generated and measurement.inputs.sha256
        )
        return given | {"--inputs": inputs, "--expect": bool(given["--expect"])}

    if one.run_asked != other.run_asked:
        return ["--no-run"]
    ours, theirs = settings(one), settings(other)
    return [flag for flag in ours if (ours[flag] or None) != (theirs[flag] or None)]


def _alone(row: RuntimeResult, own: Matrix, other: Matrix, why: Why) -> Shift:
    twin = next((found for found in other.runtimes if found.id == row.id), None)
    if twin is None:
        return Shift(row, "not_compared", why)
    settings = {
        "sessions": row.session != twin.session,
        "providers": row.provider != twin.provider,
        "releases": row.version != twin.version,
        "platforms": own.platform_of(row) != other.platform_of(twin),
    }
    unlike = tuple(setting for setting, is_unlike in settings.items() if is_unlike)
    return Shift(row, "not_compared", "unlike", unlike=unlike)


def left_open(every: list[Shift], new: Matrix) -> list[str]:
    """Return the needed runtimes that the new model could have lost unseen."""
    needed = needed_rows(new)
    ids = {row.deployment.release for row in new.runtimes} | {row.id for row in new.runtimes}
    absent = [need for target in new.targets for need in target.needs if need not in ids]
    return absent + [s.row.id for s in every if s.kind == "not_compared" and s.row in needed]


def diff_exit_code(found: ModelDiff, *, same_outputs: bool) -> int:
    if found.lost or (same_outputs and found.outputs):
        return 1
    is_open = same_outputs and (found.outputs is None or found.outputs_gone)
    return 3 if found.unmeasured or is_open else 0
