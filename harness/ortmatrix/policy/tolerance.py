"""How far each output may be from the baseline's."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from ortmatrix.policy.thresholds import GROSS_FACTOR, WIDEST_EDGE_TOLERANCE
from ortmatrix.results.evidence import Difference
from ortmatrix.results.matrix import Measurement

_SEVERITY = ("values", "labels", "non_finite", "shape")


@dataclass(frozen=True)
class Tolerance:
    relative_l2: float
    # In a quantised model an 8-bit output is a measurement, not a label.
    is_quantised: bool = False
    # The outputs that a classifier, ArgMax or the like picks.
    labels: frozenset[str] = frozenset()

    @classmethod
    def of_scan(cls, how: Measurement) -> Self:
        return cls(how.tolerance or 0)

    def of(self, output: str) -> float:
        return self.relative_l2

    def on_edges(self) -> Self:
        wider = min(GROSS_FACTOR * self.relative_l2, WIDEST_EDGE_TOLERANCE)
        return replace(self, relative_l2=max(self.relative_l2, wider))

    def is_exceeded_by(self, difference: Difference) -> bool:
        return difference.kind != "values" or (difference.size or 0) > self.of(difference.output)

    def is_fault(self, difference: Difference) -> bool:
        return self.is_exceeded_by(difference) and not difference.excuse

    def worst_by_output(self, differences: Iterable[Difference]) -> tuple[Difference, ...]:
        """Each output's worst difference, the worst of them first."""

        def rank(d: Difference) -> tuple[bool, int, int, float]:
            return self.is_fault(d), _SEVERITY.index(d.kind), d.mismatches, d.size or 0

        worst: dict[str, Difference] = {}
        for difference in sorted(differences, key=rank, reverse=True):
            worst.setdefault(difference.output, difference)
        return tuple(worst.values())
