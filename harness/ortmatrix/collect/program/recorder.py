"""`record`: choosing calls while a program runs, and writing a model's folder of them."""

import itertools
import json
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ortmatrix.collect.options.forms import GivenValues
from ortmatrix.collect.program.calls import Call, EvenSelection, SavedCall, saved
from ortmatrix.collect.program.discrete_inputs import shapes_of
from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.collect.samples.data_files import Named, write_data_sets
from ortmatrix.collect.samples.recording import (
    RECORDING,
    Recording,
    Whereabouts,
    read_recording,
    whereabouts,
)
from ortmatrix.collect.samples.supply import given_samples
from ortmatrix.errors import OrtmatrixError
from ortmatrix.runtimes.probing.values import Unfetched, element_type, unpacked
from ortmatrix.workspace.destinations import is_same_file
from ortmatrix.workspace.files import file_sha256, write_atomically, write_together
from ortmatrix.workspace.workspace import Workspace

DEFAULT_SAMPLES = 32
MOST_BYTES = 1 << 30
# Past these, every shape counts as seen, so that memory stays bounded.
_MOST_SHAPES = 100_000


class Recorder:
    def __init__(self, samples: int, workspace: Workspace) -> None:
        self._samples, self._workspace = samples, workspace
        self._lock = threading.Lock()
        # Calls that raised on inputs which no release could take.
        self.misfits = 0
        self._shapes: set[tuple[int, int]] = set()
        # By model: the calls that failed, those with new shapes, and the others.
        self._selections: dict[ProgramModel, list[EvenSelection[SavedCall]]] = defaultdict(
            lambda: [EvenSelection(2 * samples, MOST_BYTES) for _ in range(3)]
        )

    def add(self, call: Call) -> None:
        size = len(call.inputs) + len(call.reply.outputs)
        if size > MOST_BYTES:
            return
        if call.reply.run.failed and not _fits_the_model(call):
            self.misfits += 1
            return
        shapes = call.model.number, shapes_of(call.inputs)
        with self._lock:
            if is_new := shapes not in self._shapes and len(self._shapes) < _MOST_SHAPES:
                self._shapes.add(shapes)
            kind = 0 if call.reply.run.failed else 1 if is_new else 2
            selection = self._selections[call.model][kind]
            selection.offer(lambda: saved(call, call.reply, self._workspace), size)

    def chosen(self) -> dict[ProgramModel, list[SavedCall]]:
        """Return each model's calls. The models take turns at the space that there is."""
        found: dict[ProgramModel, list[SavedCall]] = defaultdict(list)
        turns = itertools.zip_longest(*map(self._wanted, self._selections.values()))
        left = MOST_BYTES
        for call in filter(None, itertools.chain.from_iterable(turns)):
            files = filter(None, (call.inputs, call.ours.outputs))
            if (size := sum(Path(values.path).stat().st_size for values in files)) <= left:
                left -= size
                found[call.model].append(call)
        return found

    def _wanted(self, selections: Sequence[EvenSelection[SavedCall]]) -> list[SavedCall]:
        calls: list[SavedCall] = []
        for selection in selections:
            calls += selection.take(self._samples - len(calls))
        return list({call.inputs: call for call in calls}.values())


def _fits_the_model(call: Call) -> bool:
    """Whether a scan can take these inputs. A test may pass wrong ones on purpose."""
    if (prepared := call.model.prepared) is None:
        return False
    try:
        given = GivenValues(unpacked(call.inputs), "the call")
        given_samples(prepared.model.proto, prepared.graph, given, None, [])
    except OrtmatrixError:
        return False
    # A scan would convert another type, and so make another call than the one that raised.
    types = {port.name: port.type.tensor_type.elem_type for port in prepared.graph.input}
    arrays = ((n, v) for n, v in unpacked(call.inputs).items() if isinstance(v, np.ndarray))
    return all(element_type(array) == types.get(name) for name, array in arrays)


def folder_for(model: ProgramModel, top: Path, taken: set[Path]) -> Path:
    """Choose a folder that is new, or that holds an earlier recording of this very model."""
    stem = Path(model.name).stem.strip(".") or "model"
    for folder in itertools.chain([top / stem], (top / f"{stem}-{n}" for n in itertools.count(2))):
        if folder not in taken and (not folder.exists() or _holds(folder, model)):
            taken.add(folder)
            return folder
    raise AssertionError


def _holds(folder: Path, model: ProgramModel) -> bool:
    """Whether a folder's samples are for the same content, or for an earlier export at its path."""
    assert model.prepared
    with suppress(OrtmatrixError):
        place = read_recording(folder).model
        if place.sha256 == model.prepared.model.sha256:
            return True
        return model.path is not None and is_same_file(place.find(folder), model.path)
    return False


def write_recording(
    folder: Path, model: ProgramModel, calls: Sequence[SavedCall], made: int | None
) -> None:
    """Write a model's folder. `made` is its number of calls; None for one failing call."""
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
        files = {
            folder / name: own.parent / name for name in (own.name, *prepared.model.weight_files)
        }
        write_together(files)
        place = Whereabouts(from_recording=own.name, sha256=sha256)
    recording = Recording(
        calls=made,
        is_one_failing_call=made is None,
        model=place,
        session={k: v for k, v in session.items() if k != "custom_ops"},
    )
    if library := model.session.library:
        recording = replace(recording, library=whereabouts(library, folder, file_sha256(library)))
    write_atomically(folder / RECORDING, json.dumps(asdict(recording), indent=2) + "\n")
