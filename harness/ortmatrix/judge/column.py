"""One output's cells. All that is said of an output is said from its own column alone."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from statistics import median_high

from ortmatrix.evidence.rules import Rule, Rules
from ortmatrix.evidence.table import Cell, Reference, Run, Table
from ortmatrix.judge.differences import Reading, floor_of, read

# Each reference that was looked for and is not yet measured, and the sample that it was for.
Lookups = list[tuple[Reference, int | None]]


class Column:
    def __init__(
        self,
        name: str,
        rule: Rule,
        cells: dict[Reference, list[Cell]],
        edges: Collection[int],
        measured: Collection[Reference],
        wanted: Lookups,
    ) -> None:
        self.name, self.rule, self.edges = name, rule, edges
        self._cells, self._measured, self._wanted = cells, measured, wanted

    def cells(self, reference: Reference, sample: int | None = None) -> list[Cell]:
        """Return the cells against a reference, and ask for them if they were not measured."""
        if reference not in self._measured:
            self._wanted.append((reference, sample))
        return [c for c in self._cells.get(reference, ()) if sample in (None, c.sample)]

    @cached_property
    def deciding(self) -> list[tuple[Reference, Cell]]:
        """For each sample, the cell against the user's values, or else against the baseline's."""
        order: tuple[Reference, ...] = ("baseline", "expected")
        by_sample = {c.sample: (one, c) for one in order for c in self._cells.get(one, ())}
        return list(by_sample.values())

    @cached_property
    def ordinary(self) -> list[tuple[Reference, Cell]]:
        return [pair for pair in self.deciding if pair[1].sample not in self.edges]

    @property
    def repeats(self) -> list[tuple[Reference, Cell]]:
        """The cells against its own earlier runs, and against other runtimes."""
        order: tuple[Reference, ...] = ("repeat", "peer")
        return [(one, cell) for one in order for cell in self._cells.get(one, ())]

    def read(self, pairs: Iterable[tuple[Reference, Cell]]) -> Iterator[Reading]:
        for against, cell in pairs:
            if found := read(cell, against, self.rule, self._floor, cell.sample in self.edges):
                yield found

    def readings(self, reference: Reference, sample: int | None = None) -> list[Reading]:
        return list(self.read((reference, cell) for cell in self.cells(reference, sample)))

    def agrees_with(self, reference: Reference, sample: int | None = None) -> bool:
        """Whether there are such cells, and all are within the tolerance."""
        beyond = (one.is_beyond for one in self.readings(reference, sample))
        return bool(self.cells(reference, sample)) and not any(beyond)

    def median(self, reference: Reference) -> float | None:
        """Return the distance on the median ordinary sample. None if there are no such cells."""
        sizes = {c.sample: 0.0 for c in self.cells(reference) if c.sample not in self.edges}
        for one in self.readings(reference):
            if one.kind == "values" and one.cell.sample in sizes:
                sizes[one.cell.sample] = max(sizes[one.cell.sample], one.size)
        return median_high(sizes.values()) if sizes else None

    @cached_property
    def distance(self) -> float | None:
        """The median distance from the baseline's runtime, even where the user's values decide."""
        return self.median("baseline") if "baseline" in self._cells else None

    @cached_property
    def _floor(self) -> float:
        scales = (cell.scale for _, cell in (*self.ordinary, *self.repeats))
        return floor_of(self.rule, max(scales, default=0))


def columns_of(table: Table, rules: Rules, runs: Sequence[Run], wanted: Lookups) -> list[Column]:
    by_output: defaultdict[str, dict[Reference, list[Cell]]] = defaultdict(dict)
    for reference, cells in table.cells.items():
        for cell in cells:
            by_output[cell.output].setdefault(reference, []).append(cell)
    edges = {run.sample for run in runs if run.is_edge}
    return [
        Column(name, rules.of(name), by_output[name], edges, table.cells.keys(), wanted)
        for name in table.outputs
    ]
