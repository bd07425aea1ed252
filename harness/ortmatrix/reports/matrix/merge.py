"""One matrix from the results of several machines."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.evidence.session import session_of
from ortmatrix.judge.gate.baselines import disputed_scans
from ortmatrix.reports.matrix.matrix import Matrix, TargetResult
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.wording import command_line, listing

# When a runtime was measured twice, a failure outweighs a success, and either outweighs a blank.
_VERDICTS = ("unavailable", "unverified", "ok", "differs", "run_failed", "load_failed")


def merge(parts: Sequence[Matrix]) -> Matrix:
    """Join the facts of several results, for the gate to judge."""
    _require_one_program(parts)
    _require_one_model([part.model for part in parts])
    merged = replace(parts[0], runtimes=(), measurements=())
    chosen: dict[Hashable, RuntimeResult] = {}
    groups = _Groups()
    for number, part in enumerate(parts):
        offset = len(merged.measurements)
        merged = replace(merged, measurements=merged.measurements + part.measurements)
        for row in part.runtimes:
            key = (row.deployment, row.version, part.platform_of(row))
            moved = replace(
                row,
                measurement=row.measurement + offset,
                output_group=groups.number_for(row, part, number),
            )
            rivals = (moved, chosen.get(key, moved))
            chosen[key] = max(rivals, key=partial(_weight, matrix=merged))
    merged = replace(
        merged,
        runtimes=tuple(chosen.values()),
        targets=_targets(parts),
        accept=tuple(dict.fromkeys(entry for part in parts for entry in part.accept)),
        strict=next((part.strict for part in parts if part.strict), None),
    )
    disputed = disputed_scans(merged)
    rows = (_as_disputed(r) if r.measurement in disputed else r for r in merged.runtimes)
    return replace(merged, runtimes=tuple(rows))


def _as_disputed(row: RuntimeResult) -> RuntimeResult:
    return replace(row, facts=replace(row.facts, is_disputed=True))


def _weight(row: RuntimeResult, matrix: Matrix) -> tuple[int, ...]:
    asked = matrix.measurement_of(row).run_asked
    return _VERDICTS.index(row.verdict), row.run.ok, asked, len(row.cautions)


def _require_one_program(parts: Sequence[Matrix]) -> None:
    """The path of the Python that starts it can differ from one machine to the next."""
    commands = {(part.model.name, part.command[1:]): part.command for part in parts}
    if len(commands) > 1 and any(commands.values()):
        names = (
            f"`{command_line(words)}`" if words else name for (name, _), words in commands.items()
        )
        raise OrtmatrixError(
            f"These are results of different programs: {listing(names)}.",
            "Merge the results of one command at a time.",
        )


def _require_one_model(models: Sequence[ModelFacts]) -> None:
    first = models[0]
    for other in models[1:]:
        if other.sha256 != first.sha256:
            how = f"{first.name} has SHA-256 {first.sha256[:12]}, {other.name} {other.sha256[:12]}"
        elif other.weights != first.weights:
            how = f"the weight files of {first.name} are not the same"
        else:
            continue
        raise OrtmatrixError(
            f"These are results of different models: {how}.",
            "Merge the results of one model at a time.",
        )


def _targets(parts: Sequence[Matrix]) -> tuple[TargetResult, ...]:
    joined: dict[Hashable, TargetResult] = {}
    for target in (target for part in parts for target in part.targets):
        key = (target.name, target.provider, session_of(target.session))
        known = joined.get(key, target)
        joined[key] = replace(
            known,
            needs=tuple(dict.fromkeys(known.needs + target.needs)),
            on_cpus=tuple(dict.fromkeys(known.on_cpus + target.on_cpus)),
        )
    return tuple(joined.values())


class _Groups:
    """Renumbers output groups, joining two only on evidence that their outputs agree."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._first_basis: Hashable = None

    def number_for(self, row: RuntimeResult, part: Matrix, part_number: int) -> int | None:
        if row.output_group is None:
            return None
        measurement = part.measurement_of(row)
        basis: Hashable = part_number
        if measurement.inputs and measurement.baseline:
            # Each part may have another witness of the same baseline.
            baseline = replace(measurement.baseline, witness=None)
            basis = (measurement.inputs.sha256, baseline, measurement.tolerance)
        if self._first_basis is None:
            self._first_basis = basis
            self._numbers[basis, "baseline"] = 0
        evidence: list[Hashable] = [(part_number, row.output_group)]
        if row.output_group == 0:
            evidence.append((basis, "baseline"))
        elif row.outputs_sha256:
            evidence.append((basis, row.outputs_sha256))
        known = [self._numbers[key] for key in evidence if key in self._numbers]
        number = known[0] if known else max(self._numbers.values()) + 1
        for key in evidence:
            self._numbers.setdefault(key, number)
        return number
