"""Which runtimes and targets a new model loses or gains against an old one."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, Literal, TypeVar

from ortmatrix.evidence.measurement import Measurement
from ortmatrix.judge.criteria import TargetVerdict
from ortmatrix.judge.gate.acceptance import is_open
from ortmatrix.judge.gate.needs import is_proven, needed_rows, status_of
from ortmatrix.judge.judgement import AnyRow, Judgement, Row
from ortmatrix.judge.kinds import TargetStatus

Kind = Literal["lost", "gained", "not_compared", "kept"]
# Results that were measured with unlike values of these cannot be compared.
COMPARISON_FLAGS = (
    "--inputs", "--expect", "--baseline", "--samples", "--seed", "--tolerance", "--limit", "--dim",
    "--shape",
)  # fmt: skip
_Row = TypeVar("_Row", bound=Row)
# "new_row", "old_row": that row says why. "unlike": see `RowChange.unlike`.
Why = Literal["new_row", "old_row", "unlike", "stopped_running", "only_new", "only_old"]


@dataclass(frozen=True)
class RowChange(Generic[AnyRow]):
    # The new model's, if it has one.
    row: AnyRow
    kind: Kind
    why: Why = "new_row"
    was: AnyRow | None = None
    # The flags, or else "sessions", "providers", "releases" or "platforms", that were not the same.
    unlike: tuple[str, ...] = ()


def row_changes(old: Judgement[AnyRow], new: Judgement[AnyRow]) -> Iterator[RowChange[AnyRow]]:
    before, after = _by_deployment(old), _by_deployment(new)
    for key, row in after.items():
        if key in before:
            yield _change(before[key], old, row, new)
        else:
            yield _alone(row, new, old, "only_new")
    unmatched = {row.id for key, row in after.items() if key not in before}
    for key, row in before.items():
        if key not in after and row.id not in unmatched:
            yield _alone(row, old, new, "only_old")


def lost_targets(
    old: Judgement[Row], new: Judgement[Row], lost: Sequence[RowChange[Row]]
) -> list[TargetVerdict]:
    """Return the targets that were met, and now need a runtime that is lost."""
    was_met = {target.name for target in old.targets if target.met}
    names = {name for change in lost for name in (change.row.id, change.row.deployment.release)}
    return [t for t in new.targets if t.name in was_met and not t.met and names & set(t.needs)]


def _by_deployment(judgement: Judgement[AnyRow]) -> dict[Hashable, AnyRow]:
    return {
        (row.deployment, row.version, judgement.platform_of(row)): row for row in judgement.runtimes
    }


def _change(was: _Row, old: Judgement[Row], now: _Row, new: Judgement[Row]) -> RowChange[_Row]:
    before, after = status_of(was, old), status_of(now, new)
    # Whether a file loads depends on no input, baseline or tolerance.
    if now.verdict == "load_failed" and was.verdict != "unavailable":
        return RowChange(
            now, "lost" if (was.works or was.accepted) and not now.accepted else "kept"
        )
    measurements = old.measurement_of(was), new.measurement_of(now)
    if unlike := _unlike_settings(*measurements):
        return RowChange(now, "not_compared", "unlike", unlike=tuple(unlike))
    if is_proven(was, old) and not now.accepted:
        if now.fails:
            return RowChange(now, "lost")
        if now.run.failed and now.works and was.run.ok and old.model.inputs == new.model.inputs:
            return RowChange(now, "lost", "stopped_running")
    if "unknown" in (before, after):
        return RowChange(now, "not_compared", "new_row" if after == "unknown" else "old_row", was)
    if (before, after) == ("met", "not_met"):
        has_edges = {"--no-edges" not in measurement.run_flags for measurement in measurements}
        kinds = {one.kind for one in now.cautions if is_open(one, now, new)}
        if len(has_edges) > 1 and kinds == {"edge_input"}:
            return RowChange(now, "not_compared", "unlike", unlike=("--no-edges",))
        return RowChange(now, "lost")
    if (was.verdict, now.verdict) == ("ok", "unverified"):
        return RowChange(now, "not_compared")
    return RowChange(now, "gained" if was.fails and is_proven(now, new) else "kept")


def _unlike_settings(one: Measurement, other: Measurement) -> list[str]:
    def settings(measurement: Measurement) -> dict[str, object]:
        pairs = list(pairwise(measurement.run_flags))
        given = {
            name: sorted(value for flag, value in pairs if flag == name)
            for name in COMPARISON_FLAGS
        }
        # A file can move, so its path says nothing.
        inputs = (
            measurement.inputs and not measurement.inputs.generated and measurement.inputs.sha256
        )
        return given | {"--inputs": inputs, "--expect": bool(given["--expect"])}

    if one.run_asked != other.run_asked:
        return ["--no-run"]
    ours, theirs = settings(one), settings(other)
    return [flag for flag in ours if (ours[flag] or None) != (theirs[flag] or None)]


def _alone(row: _Row, own: Judgement[Row], other: Judgement[Row], why: Why) -> RowChange[_Row]:
    twin = next((found for found in other.runtimes if found.id == row.id), None)
    if twin is None:
        return RowChange(row, "not_compared", why)
    settings = {
        "sessions": row.session != twin.session,
        "providers": row.provider != twin.provider,
        "releases": row.version != twin.version,
        "platforms": own.platform_of(row) != other.platform_of(twin),
    }
    unlike = tuple(setting for setting, is_unlike in settings.items() if is_unlike)
    return RowChange(row, "not_compared", "unlike", unlike=unlike)


def left_open(every: Sequence[RowChange[Row]], new: Judgement[Row]) -> list[str]:
    """Return the needed runtimes that the new model could have lost unseen."""
    needed = needed_rows(new)
    ids = {row.deployment.release for row in new.runtimes} | {row.id for row in new.runtimes}
    absent = [need for target in new.targets for need in target.needs if need not in ids]
    return absent + [s.row.id for s in every if s.kind == "not_compared" and s.row in needed]


def diff_exit_code(
    changes: Sequence[RowChange[Row]], new: Judgement[Row], outputs: TargetStatus
) -> int:
    """Return the exit code of `diff`. `outputs` is how --same-outputs came out, or "met"."""
    if outputs == "not_met" or any(change.kind == "lost" for change in changes):
        return 1
    return 3 if outputs == "unknown" or left_open(changes, new) else 0
