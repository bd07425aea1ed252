"""`record`: choosing calls while a program runs, and writing a model's folder of them."""

import itertools
import json
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from ortmatrix.collect.program.calls import Call, EvenSelection, SavedCall, saved
from ortmatrix.collect.program.exact_inputs import shapes_of
from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.collect.program.recording import (
    RECORDING,
    Recording,
    Whereabouts,
    read_recording,
    whereabouts,
)
from ortmatrix.collect.samples.data_files import Named, write_data_sets
from ortmatrix.errors import OrtmatrixError
from ortmatrix.runtimes.probing.values import Unfetched
from ortmatrix.workspace.files import file_sha256, write_atomically
from ortmatrix.workspace.workspace import Workspace

DEFAULT_SAMPLES = 32
MOST_BYTES = 1 << 30
# Past these, every shape counts as seen, so that memory stays bounded.
_MOST_SHAPES = 100_000


class Recorder:
    def __init__(self, samples: int, workspace: Workspace) -> None:
        self._samples, self._workspace = samples, workspace
        self._lock = threading.Lock()
        self._shapes: set[tuple[int, int]] = set()
        # By model: the calls with new shapes, and the others.
        self._spreads: dict[ProgramModel, list[EvenSelection[SavedCall]]] = defaultdict(
            lambda: [EvenSelection(2 * samples, MOST_BYTES) for _ in range(2)]
        )

    def add(self, call: Call) -> None:
        size = len(call.inputs) + len(call.reply.outputs)
        if not call.reply.run.ok or size > MOST_BYTES:
            return
        shapes = call.model.number, shapes_of(call.inputs)
        with self._lock:
            if is_new := shapes not in self._shapes and len(self._shapes) < _MOST_SHAPES:
                self._shapes.add(shapes)
            spread = self._spreads[call.model][not is_new]
            spread.offer(lambda: saved(call, call.reply, self._workspace), size)

    def chosen(self) -> dict[ProgramModel, list[SavedCall]]:
        """Return each model's calls. The models take turns at the space that there is."""
        found: dict[ProgramModel, list[SavedCall]] = defaultdict(list)
        turns = itertools.zip_longest(*map(self._wanted, self._spreads.values()))
        left = MOST_BYTES
        for call in filter(None, itertools.chain.from_iterable(turns)):
            files = filter(None, (call.inputs, call.ours.outputs))
            if (size := sum(Path(values.path).stat().st_size for values in files)) <= left:
                left -= size
                found[call.model].append(call)
        return found

    def _wanted(self, spreads: Sequence[EvenSelection[SavedCall]]) -> list[SavedCall]:
        first = spreads[0].take(self._samples)
        calls = (*first, *spreads[1].take(self._samples - len(first)))
        return list({call.inputs: call for call in calls}.values())


def folder_for(model: ProgramModel, top: Path, taken: set[Path]) -> Path:
    """Choose a folder that is new, or that holds an earlier recording of a model of this name."""
    stem = Path(model.name).stem.strip(".") or "model"
    name = Path(model.path or model.name).name
    for folder in itertools.chain([top / stem], (top / f"{stem}-{n}" for n in itertools.count(2))):
        with suppress(OrtmatrixError):
            if folder not in taken and (
                not folder.exists()
                or Path(read_recording(folder).model.from_recording).name == name
            ):
                taken.add(folder)
                return folder
    raise AssertionError


def write_recording(folder: Path, model: ProgramModel, calls: Sequence[SavedCall]) -> None:
    prepared = model.prepared
    assert prepared

    def samples() -> Iterator[tuple[Named, Named]]:
        for call in calls:
            outputs = call.theirs.outputs.items() if call.theirs.outputs else ()
            yield (
                dict(call.inputs.items()),
                {n: v for n, v in outputs if not isinstance(v, Unfetched)},
            )

    write_data_sets(folder, prepared.graph, samples())
    session, sha256 = model.session.as_dict(), prepared.model.sha256
    own = prepared.model.path
    if model.path and (
        model.path == own or (model.path.is_file() and file_sha256(model.path) == sha256)
    ):
        place = whereabouts(model.path, folder, sha256)
    else:  # It came from bytes, or the program has deleted or changed its file.
        write_atomically(folder / own.name, own)
        place = Whereabouts(from_recording=own.name, sha256=sha256)
    recording = Recording(
        model=place, session={k: v for k, v in session.items() if k != "custom_ops"}
    )
    if library := model.session.library:
        recording = replace(recording, library=whereabouts(library, folder, file_sha256(library)))
    write_atomically(folder / RECORDING, json.dumps(asdict(recording), indent=2) + "\n")
