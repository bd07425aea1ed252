"""Answers that need not be measured again."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ortmatrix.runtimes.probing.protocol import Answer
from ortmatrix.runtimes.probing.values import Values
from ortmatrix.workspace.cache import MAX_ENTRY_BYTES, Cache, Record, remember
from ortmatrix.workspace.files import write_atomically


@dataclass(frozen=True)
class Store:
    cache: Cache
    # False for --no-cache: fresh answers are still stored.
    reuse: bool = True
    # Releases mostly give the same outputs, so each is looked for in the cache once.
    _stored: set[Values] = field(default_factory=set, compare=False)

    def recall(self, key: str, kind: type[Record]) -> Record | None:
        return self.cache.use(self.cache.results / key, kind) if self.reuse else None

    def remember(self, key: str, record: object) -> None:
        remember(self.cache.results / key, record)

    def get(self, key: str) -> Answer | None:
        answer = self.recall(key, Answer)
        with suppress(OSError):
            return answer and replace(_with_each_file(answer, self._intact), cached=True)
        return None

    def put(self, key: str, answer: Answer) -> None:
        files = [values for run in answer.runs for values in (run.outputs, *run.later) if values]
        with suppress(OSError):
            if sum(os.path.getsize(values.path) for values in files) <= MAX_ENTRY_BYTES:
                self.remember(key, _with_each_file(answer, self._kept))

    def _place(self, values: Values) -> Path:
        return self.cache.results / f"{values.sha256}.outputs"

    def _intact(self, values: Values) -> Values:
        stored = Values.at(self._place(values))
        if stored != values:
            raise OSError("damaged")
        self.cache.touch(self._place(values))
        return stored

    def _kept(self, values: Values) -> Values:
        if values not in self._stored:
            try:
                self._intact(values)
            except OSError:
                write_atomically(self._place(values), Path(values.path))
            self._stored.add(values)
        return replace(values, path=str(self._place(values)))


def _with_each_file(answer: Answer, change: Callable[[Values], Values]) -> Answer:
    runs = (
        replace(
            run, outputs=run.outputs and change(run.outputs), later=tuple(map(change, run.later))
        )
        for run in answer.runs
    )
    return replace(answer, runs=tuple(runs))
