"""One matrix from the results of several machines."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from ortmatrix.errors import OrtmatrixError
from ortmatrix.results.conclusions import conclude
from ortmatrix.results.matrix import Matrix, ModelFacts, RuntimeResult, TargetResult

# When a runtime was measured twice, a failure outweighs a success, and either outweighs a blank.
_VERDICTS = ("unavailable", "unverified", "ok", "differs", "run_failed", "load_failed")


def merge(parts: Sequence[Matrix]) -> Matrix:
    _require_one_model([part.model for part in parts])
    merged = replace(parts[0], runtimes=(), measurements=())
    chosen: dict[Hashable, RuntimeResult] = {}
    groups = _Groups()
    for number, part in enumerate(parts):
        offset = len(merged.measurements)
        merged = replace(merged, measurements=merged.measurements + part.measurements)
        for row in part.runtimes:
            key = (row.id, row.version, part.series_of(row))
            moved = replace(
                row,
                measurement=row.measurement + offset,
                output_group=groups.number_for(row, part, number),
            )
            rivals = (moved, chosen.get(key, moved))
            chosen[key] = max(rivals, key=partial(_weight, matrix=merged))
    return conclude(replace(merged, runtimes=tuple(chosen.values()), targets=_targets(parts)))


def _weight(row: RuntimeResult, matrix: Matrix) -> tuple[int, bool, bool]:
    return _VERDICTS.index(row.verdict), row.run.ok, matrix.measurement_of(row).run_asked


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
    by_name: dict[str, TargetResult] = {}
    for target in (target for part in parts for target in part.targets):
        known = by_name.get(target.name, target)
        needs = tuple(dict.fromkeys(known.needs + target.needs))
        by_name[target.name] = replace(known, needs=needs)
    return tuple(by_name.values())


class _Groups:
    """Renumbers output groups, joining two only on evidence that their outputs agree."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._first_basis: Hashable = None

    def number_for(self, row: RuntimeResult, part: Matrix, part_number: int) -> int | None:
        if row.output_group is None:
            return None
        how = part.measurement_of(row)
        basis: Hashable = part_number
        if how.inputs and how.baseline:
            basis = (how.inputs.sha256, how.baseline, how.tolerance)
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
