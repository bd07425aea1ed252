"""One model's calls in one run. Each is compared, and those that a verdict rests on are kept."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ortmatrix.collect.compare.cells import cell_of
from ortmatrix.collect.program.calls import Call, EvenSelection, SavedCall, saved
from ortmatrix.evidence.rules import Rules
from ortmatrix.evidence.table import SKIPPED, Cell, Status
from ortmatrix.judge.differences import difference_in, floor_of
from ortmatrix.judge.limits import metrics_of
from ortmatrix.runtimes.probing.protocol import Reply
from ortmatrix.runtimes.probing.values import unpacked
from ortmatrix.workspace.workspace import Workspace

_MOST_SUSPECTS = 32
_MOST_REFUSED = 2
# For the median by which a drift is told, and for the witness.
_MOST_SELECTED, _SELECTED_BYTES = 32, 32 << 20


class CallComparison:
    def __init__(self, rules: Rules, workspace: Workspace) -> None:
        # Calls that the baseline could not answer, or that were suspects beyond those kept.
        self.unchecked = 0
        self._rules, self._workspace = rules, workspace
        limits = rules.limits.values()
        self._metrics = frozenset(key for own in limits for key in own) if limits else None
        self._even_selection = EvenSelection[SavedCall](_MOST_SELECTED, _SELECTED_BYTES)
        self._suspects: list[SavedCall] = []
        self.refused_by_baseline: list[SavedCall] = []
        self._failures: dict[Status, SavedCall] = {}
        # By output: the first call in which it holds real values, the worst, and the sum of all.
        self._with_values: dict[str, SavedCall] = {}
        self._worst: dict[str, tuple[float, SavedCall]] = {}
        self._sums: dict[str, Cell] = {}

    @property
    def outputs(self) -> tuple[str, ...]:
        """Those that the program asked for."""
        return tuple(self._sums)

    @property
    def kept(self) -> list[SavedCall]:
        calls = {*self._even_selection.take(), *self._suspects, *self._failures.values()}
        calls |= {*self._with_values.values(), *(call for _, call in self._worst.values())}
        return sorted(calls, key=lambda call: call.number)

    def add(self, call: Call, theirs: Reply | None) -> None:
        """Compare a call with the baseline's answer to the same inputs."""
        ours, files = call.reply, list[SavedCall]()

        def save() -> SavedCall:
            files[:] = files or [saved(call, theirs or Reply(SKIPPED), self._workspace)]
            return files[0]

        if theirs is None:
            self.unchecked += 1
        elif ours.run.ok and theirs.run.ok:
            for cell in self._cells(call, theirs):
                self._note(cell, save)
            self._even_selection.offer(save, len(call.inputs) + len(ours.outputs))
        elif ours.run.ok:
            if len(self.refused_by_baseline) < _MOST_REFUSED:
                self.refused_by_baseline.append(save())
        elif theirs.run.ok or ours.run.status in ("crash", "timeout"):
            self._failures[ours.run.status] = self._failures.get(ours.run.status) or save()

    def discarded_totals(self, known: Sequence[Cell]) -> Iterator[Cell]:
        """Yield a cell for each output that sums up all calls but those with `known` cells."""
        for name, total in self._sums.items():
            figures, rows = dict(total.figures), dict(total.rows)
            for key in total.rows:
                own = [cell for cell in known if cell.output == name and key in cell.rows]
                hits = round(
                    figures.pop(key) * rows[key] - sum(c.figures[key] * c.rows[key] for c in own)
                )
                if left := rows.pop(key) - sum(cell.rows[key] for cell in own):
                    figures[key], rows[key] = hits / left, left
            yield replace(total, figures=figures, rows=rows)

    def _cells(self, call: Call, theirs: Reply) -> Iterator[Cell]:
        is_same = call.reply.outputs == theirs.outputs and self._metrics is None
        names = [name for name in call.names if not (is_same and name in self._with_values)]
        if names:
            expected, given = unpacked(theirs.outputs), unpacked(call.reply.outputs)
            yield from (cell_of(n, expected.get(n), given.get(n), self._metrics) for n in names)

    def _note(self, cell: Cell, save: Callable[[], SavedCall]) -> None:
        name, rule = cell.output, self._rules.of(cell.output)
        total = self._sums[name] = _summed(self._sums.get(name, Cell(output=name, sample=0)), cell)
        if cell.blank is None and name not in self._with_values:
            self._with_values[name] = save()
        if (
            difference := difference_in(cell, "baseline", rule, floor_of(rule, total.scale), False)
        ) is None:
            return
        is_suspect = difference.is_beyond and not (
            rule.limits_replace and difference.kind == "values"
        )
        if (is_suspect or rule.limits) and difference.size > self._worst.get(name, (-1,))[0]:
            self._worst[name] = difference.size, save()
        if is_suspect and len(self._suspects) == _MOST_SUSPECTS:
            self.unchecked += 1
        elif is_suspect and save() not in self._suspects:
            self._suspects.append(save())


def _summed(total: Cell, cell: Cell) -> Cell:
    """Keep the largest scale, which sets the floor, and join the figures."""
    if cell.scale <= total.scale and not cell.figures:
        return total
    figures = {key: value for key, value in metrics_of([total, cell]).items() if key != "l2"}
    rows = {key: total.rows.get(key, 0) + cell.rows.get(key, 0) for key in total.rows | cell.rows}
    return replace(total, scale=max(total.scale, cell.scale), figures=figures, rows=rows)
