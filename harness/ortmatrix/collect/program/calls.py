"""A program's calls, and keeping a few of very many."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.runtimes.probing.protocol import Reply, SampleRun
from ortmatrix.runtimes.probing.values import Values
from ortmatrix.workspace.workspace import Workspace

Item = TypeVar("Item")


class Call(NamedTuple):
    model: ProgramModel
    # Among that model's calls, from 1; and among all of the run.
    number: int
    order: int
    names: Sequence[str]
    options: dict[str, Any]
    # Packed as in a file of values.
    inputs: bytes
    reply: Reply
    caller: int = 0


@dataclass(frozen=True, eq=False)
class SavedCall:
    """A call in files, which go when nothing refers to it any more."""

    model: ProgramModel
    number: int
    order: int
    inputs: Values
    ours: SampleRun
    # The baseline's answer to the same inputs.
    theirs: SampleRun


def saved(call: Call, theirs: Reply, workspace: Workspace) -> SavedCall:
    files: list[tuple[bytes, Values]] = []

    def file_of(packed: bytes) -> Values:
        if not any(content == packed for content, _ in files):
            files.append((packed, Values.save(workspace.new_path(), packed)))
        return next(values for content, values in files if content == packed)

    ours, baseline = (
        SampleRun(
            run=one.run, seconds=one.seconds, outputs=file_of(one.outputs) if one.outputs else None
        )
        for one in (call.reply, theirs)
    )
    result = SavedCall(call.model, call.number, call.order, file_of(call.inputs), ours, baseline)
    weakref.finalize(result, _discard, [values for _, values in files])
    return result


def _discard(files: Sequence[Values]) -> None:
    for values in files:
        with suppress(OSError):
            values.discard()


class EvenSelection(Generic[Item]):
    """Keeps items at even distances from a stream of unknown length, the first among them."""

    def __init__(self, most: int, most_bytes: int) -> None:
        self._most, self._most_bytes = most, most_bytes
        self._kept: list[tuple[Item, int]] = []
        self._seen, self._stride = 0, 1

    def offer(self, make: Callable[[], Item], size: int) -> None:
        """Offer the stream's next item, which is made only if it is kept."""
        while self._kept and self._seen % self._stride == 0 and not self._has_room_for(size):
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        if self._seen % self._stride == 0:
            self._kept.append((make(), size))
        self._seen += 1

    def _has_room_for(self, size: int) -> bool:
        total = size + sum(own for _, own in self._kept)
        return len(self._kept) < self._most and total <= self._most_bytes

    def take(self, most: int | None = None) -> list[Item]:
        items = [item for item, _ in self._kept]
        if most is None or most >= len(items):
            return items
        return [items[n * (len(items) - 1) // max(most - 1, 1)] for n in range(most)]
