"""Answers that need not be measured again."""

from contextlib import suppress
from dataclasses import dataclass, replace

from ortmatrix.files import copy_atomically
from ortmatrix.probing.bundle import Bundle
from ortmatrix.probing.protocol import Answer
from ortmatrix.workspace.cache import MAX_ENTRY_BYTES, Cache, recall, remember


@dataclass(frozen=True)
class _Entry:
    key: str
    answer: Answer
    outputs_sha256: str | None


@dataclass(frozen=True)
class Store:
    cache: Cache
    # False for --no-cache: fresh answers are still stored.
    reuse: bool = True

    def get(self, key: str) -> Answer | None:
        entry = recall(self.cache.results / key, _Entry) if self.reuse else None
        if entry is None or entry.key != key:
            return None
        if entry.outputs_sha256 is None:
            return replace(entry.answer, cached=True)
        outputs = self._intact_outputs(entry.outputs_sha256)
        return None if outputs is None else replace(entry.answer, outputs=outputs, cached=True)

    def put(self, key: str, answer: Answer) -> None:
        digest = None
        if (outputs := answer.outputs) is not None:
            digest = outputs.sha256
            if outputs.path.stat().st_size > MAX_ENTRY_BYTES:
                return
            with suppress(OSError):
                if self._intact_outputs(digest) is None:
                    copy_atomically(outputs.path, self.cache.results / f"{digest}.outputs")
        remember(self.cache.results / key, _Entry(key, replace(answer, outputs=None), digest))

    def _intact_outputs(self, sha256: str) -> Bundle | None:
        try:
            bundle = Bundle.at(self.cache.results / f"{sha256}.outputs")
        except OSError:
            return None
        return bundle if bundle.sha256 == sha256 else None
