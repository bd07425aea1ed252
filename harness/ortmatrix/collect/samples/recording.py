"""One model's folder of recorded calls. Users store `recording.json`, so its keys stay."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.session import Setting
from ortmatrix.wording import listing
from ortmatrix.workspace.files import file_sha256, read_json

RECORDING = "recording.json"
_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Whereabouts:
    """Where a file is, in ways that outlast a move of the recording or of the whole project."""

    from_recording: str
    from_working_folder: str | None = None
    absolute: str | None = None
    sha256: str = ""

    def find(self, folder: Path) -> Path:
        nearby = Path(os.path.normpath(folder / self.from_recording))
        others = (Path(one) for one in (self.from_working_folder, self.absolute) if one)
        found = [path for path in (nearby, *others) if os.path.isfile(path)]
        if not found:
            raise OrtmatrixError(
                f"{folder} holds calls to {self.absolute or nearby}, which is not there.",
                f"Put it back, correct its path in {folder / RECORDING}, or record again.",
            )
        # In a project that was moved whole, its own file counts, even after a new export.
        is_same = (path for path in found if path == nearby or file_sha256(path) == self.sha256)
        return next(is_same, found[0])


@dataclass(frozen=True, kw_only=True)
class Recording:
    format: int = _FORMAT
    model: Whereabouts
    session: dict[str, Setting] = field(default_factory=dict)
    # The library of custom operators.
    library: Whereabouts | None = None
    # How many calls the program made to the model.
    calls: int | None = None
    # `run` wrote it to show a failure, so no other samples belong to it.
    is_one_failing_call: bool = False


def whereabouts(path: Path, folder: Path, sha256: str) -> Whereabouts:
    def relative(start: Path) -> str | None:
        is_reachable = path.drive == start.absolute().drive
        return Path(os.path.relpath(path, start)).as_posix() if is_reachable else None

    return Whereabouts(
        from_recording=relative(folder) or str(path),
        from_working_folder=relative(Path()),
        absolute=str(path),
        sha256=sha256,
    )


def is_recording(path: Path) -> bool:
    return os.path.isfile(path / RECORDING)


def read_recording(folder: Path) -> Recording:
    path = folder / RECORDING
    try:
        recording = msgspec.convert(read_json(path), Recording)
    except msgspec.ValidationError as error:
        raise OrtmatrixError(f"{path} is damaged: {error}.", "Record again.") from None
    if recording.format > _FORMAT:
        raise OrtmatrixError(f"{path} is in a newer format.", "Upgrade ortmatrix.")
    return recording


def model_and_options(path: Path) -> tuple[Path, dict[str, Any]]:
    """Return the model that a path stands for and, for a recording, its options."""
    if not is_recording(path):
        _refuse_several(path, sorted(one.parent for one in path.glob(f"*/{RECORDING}")))
        return path, {}
    recording = read_recording(path)
    library = {"custom_ops": str(recording.library.find(path))} if recording.library else {}
    inputs = {"inputs": path} if any(path.glob("test_data_set_*/*.pb")) else {}
    return recording.model.find(path), {"session": recording.session | library, **inputs}


def _refuse_several(path: Path, recordings: Sequence[Path]) -> None:
    if recordings:
        raise OrtmatrixError(
            f"{path} holds a folder for each recorded model, and one model is needed here.",
            f"Name one of: {listing(map(str, recordings))}.",
        )
