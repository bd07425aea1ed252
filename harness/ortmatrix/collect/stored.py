"""A whole scan in the cache, under the same kind of key as each of its trials.

Stored trials already spare the runtimes. This spares the import of onnx too, which alone takes
half a second, so nothing here may import it.
"""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ortmatrix.evidence.evidence import Evidence
from ortmatrix.evidence.hand_over import HandOver
from ortmatrix.judge.criteria import Criteria
from ortmatrix.workspace.cache import MAX_ENTRY_BYTES, remember
from ortmatrix.workspace.files import FileState, file_sha256, write_atomically
from ortmatrix.workspace.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Collected:
    """All that was collected on one model, for the judge and for its report folder."""

    evidence: Evidence
    criteria: Criteria
    hand_over: HandOver | None
    saved_inputs: str | None
    # Only the model names its weights, so their key is kept here, to be checked on recall.
    model_key: str
    runtime_files: tuple[FileState, ...]

    @property
    def weight_files(self) -> list[Path]:
        model = self.evidence.model
        return [Path(model.path).parent / weights.location for weights in model.weights]


class StoredScan:
    def __init__(self, model: Path, question: object, workspace: Workspace) -> None:
        """`question` is all else that the scan's result depends on."""
        self._model, self._workspace = model, workspace
        self._asked = str(model), model, question, sys.executable
        self._record = workspace.cache.results / workspace.key(self._asked)

    def recall(self) -> Collected | None:
        scan = self._workspace.cache.use(self._record, Collected)
        with suppress(OSError):
            if scan and self._still_holds(scan):
                self._mark_as_used(scan)
                return replace(scan, evidence=_as_cached(scan.evidence))
        return None

    def remember(self, scan: Collected | None) -> None:
        """Store a scan in place of any earlier one, unless a file changed while it ran."""
        with suppress(OSError):
            self._record.unlink(missing_ok=True)
            if scan and self._workspace.key(self._asked) == self._record.name:
                size = os.path.getsize(scan.saved_inputs) if scan.saved_inputs else 0
                if size <= MAX_ENTRY_BYTES:
                    remember(self._record, self._with_stored_inputs(scan))

    def _with_stored_inputs(self, scan: Collected) -> Collected:
        if scan.saved_inputs is None:
            return scan
        stored = self._record.with_name(f"{file_sha256(Path(scan.saved_inputs))}.inputs")
        write_atomically(stored, Path(scan.saved_inputs))
        return replace(scan, saved_inputs=str(stored))

    def _mark_as_used(self, scan: Collected) -> None:
        cache, files = self._workspace.cache, (Path(file.path) for file in scan.runtime_files)
        for path in (path for path in files if path.is_relative_to(cache.environments)):
            cache.touch(path)
        if scan.saved_inputs:
            cache.touch(Path(scan.saved_inputs))

    def _still_holds(self, scan: Collected) -> bool:
        saved = Path(scan.saved_inputs) if scan.saved_inputs else None
        return (
            all(file.still_holds() for file in scan.runtime_files)
            and self._workspace.key(self._model, scan.weight_files) == scan.model_key
            and (saved is None or file_sha256(saved) == saved.stem)
        )


def _as_cached(evidence: Evidence) -> Evidence:
    runtimes = (
        replace(one, models={name: replace(run, cached=True) for name, run in one.models.items()})
        for one in evidence.runtimes
    )
    return replace(evidence, runtimes=tuple(runtimes))
