"""One output's cells. All that is said of an output is said from its own column alone."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from statistics import median_high

from ortmatrix.evidence.rules import Rule, Rules
from ortmatrix.evidence.table import Cell, Reference, Table
from ortmatrix.judge.differences import Difference, difference_in, floor_of


class Column:
    def __init__(
        self, name: str, rule: Rule, table: Table, cells: dict[Reference, list[Cell]]
    ) -> None:
        self.name, self.rule, self.table = name, rule, table
        self.edges = {run.sample for run in table.runs if run.is_edge}
        self._cells = cells

    def cells(self, reference: Reference, sample: int | None = None) -> list[Cell]:
        """Return the cells against a reference, for one sample or for all."""
        return [c for c in self._cells.get(reference, ()) if sample in (None, c.sample)]

    def first_unmeasured(self, references: Iterable[Reference]) -> Reference | None:
        return next((one for one in references if one not in self.table.cells), None)

    @cached_property
    def deciding(self) -> list[tuple[Reference, Cell]]:
        """For each sample, the cell against the user's values, or else against the baseline's."""
        order: tuple[Reference, ...] = ("baseline", "expected")
        by_sample = {c.sample: (one, c) for one in order for c in self.cells(one)}
        return list(by_sample.values())

    @cached_property
    def ordinary(self) -> list[tuple[Reference, Cell]]:
        """The deciding cells of the ordinary samples."""
        return [pair for pair in self.deciding if pair[1].sample not in self.edges]

    @cached_property
    def counted(self) -> list[Cell]:
        """The cells that the output's metrics are made of."""
        discarded_totals = [
            cell for cell in self.table.discarded_totals if cell.output == self.name
        ]
        return [cell for _, cell in self.ordinary] + discarded_totals

    @property
    def repeats(self) -> list[tuple[Reference, Cell]]:
        """The cells against its own earlier runs, and against other runtimes."""
        order: tuple[Reference, ...] = ("repeat", "peer")
        return [(one, cell) for one in order for cell in self.cells(one)]

    def differences_in(self, pairs: Iterable[tuple[Reference, Cell]]) -> list[Difference]:
        found = (
            difference_in(cell, against, self.rule, self._floor, cell.sample in self.edges)
            for against, cell in pairs
        )
        return [one for one in found if one]

    def differences(self, reference: Reference, sample: int | None = None) -> list[Difference]:
        return self.differences_in((reference, cell) for cell in self.cells(reference, sample))

    def agrees_with(self, reference: Reference, sample: int | None = None) -> bool:
        """Whether there are such cells, and all are within the tolerance."""
        beyond = (one.is_beyond for one in self.differences(reference, sample))
        return bool(self.cells(reference, sample)) and not any(beyond)

    def median(self, reference: Reference) -> float | None:
        """Return the distance on the median ordinary sample. None if there are no such cells."""
        sizes = {c.sample: 0.0 for c in self.cells(reference) if c.sample not in self.edges}
        for one in self.differences(reference):
            if one.kind == "values" and one.cell.sample in sizes:
                sizes[one.cell.sample] = max(sizes[one.cell.sample], one.size)
        return median_high(sizes.values()) if sizes else None

    @cached_property
    def distance(self) -> float | None:
        """The median distance from the baseline's runtime, even where the user's values decide."""
        return self.median("baseline")

    @cached_property
    def _floor(self) -> float:
        cells = (*self.counted, *(cell for _, cell in self.repeats))
        return floor_of(self.rule, max((cell.scale for cell in cells), default=0))


def columns_of(table: Table, rules: Rules) -> list[Column]:
    by_output: defaultdict[str, dict[Reference, list[Cell]]] = defaultdict(dict)
    for reference, cells in table.cells.items():
        for cell in cells:
            by_output[cell.output].setdefault(reference, []).append(cell)
    return [Column(name, rules.of(name), table, by_output[name]) for name in table.outputs]
