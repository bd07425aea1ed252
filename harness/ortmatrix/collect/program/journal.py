"""Reading what the hook tells, in each process of a program. probes/hook writes it."""

import json
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from ortmatrix.evidence.session import Setting
from ortmatrix.evidence.table import OK, Outcome
from ortmatrix.runtimes.installed import ProgramPython

_HEADER = struct.Struct("<?IQ")
# So that no one busy process keeps the others, or the check for a stop, waiting.
_MOST_MESSAGES_A_TURN = 2000


class Message(msgspec.Struct):
    kind: Literal[
        "import", "open", "load", "call", "result", "close", "unsupported", "unseen", "shell"
    ]
    # Of the session or the call.
    id: str = ""
    # "import"
    python: ProgramPython | None = None
    # "open". A model that has no path follows as bytes.
    path: str | None = None
    settings: dict[str, Setting] = {}
    seed: int = 0
    unsupported: list[str] = []
    # "call", with its inputs behind it. `caller` is the process, if its main thread calls; else 0.
    session: str = ""
    names: list[str] = []
    options: dict[str, Any] = {}
    caller: int = 0
    # "load"; and "result", with the outputs behind it. "skipped" is for a cancelled call.
    outcome: Outcome = OK
    seconds: float = 0


class Journal:
    """The folder of one run, which only this user can enter."""

    def __init__(self, folder: Path) -> None:
        self._messages, self._answers = folder / "messages", folder / "answers"
        self._messages.mkdir()
        self._answers.mkdir()
        # By process: the number of the file that is being read, and how far.
        self._places: dict[str, tuple[int, int]] = {}
        self._decode = msgspec.json.Decoder(Message).decode

    def new_messages(self) -> Iterator[tuple[Message, bytes]]:
        """Yield some of the messages that are whole and not yet read, each with its bytes."""
        sizes = {entry.name: entry.stat().st_size for entry in os.scandir(self._messages)}
        for process in dict.fromkeys(name.rpartition("-")[0] for name in sizes):
            number, offset = self._places.get(process, (0, 0))
            path = self._messages / f"{process}-{number}"
            # Asked again: the list is no snapshot, and can show the next file beside an old size.
            if f"{process}-{number + 1}" in sizes and offset == path.stat().st_size:
                path.unlink()
                number, offset = self._places[process] = number + 1, 0
                path = self._messages / f"{process}-{number}"
            if offset < sizes.get(path.name, 0):
                for message, body, end in self._read(path, offset):
                    self._places[process] = number, end
                    yield message, body

    def answer(self, message: Message, said: object, body: bytes = b"") -> None:
        part = self._answers / f"{message.id}.part"
        with part.open("wb") as file:
            file.writelines([msgspec.json.encode(said), b"\n", body])
        part.replace(self._answers / message.id)

    def _read(self, path: Path, offset: int) -> Iterator[tuple[Message, bytes, int]]:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(offset)
            for _ in range(_MOST_MESSAGES_A_TURN):
                if offset + _HEADER.size > size:
                    return
                is_a_call, text_size, body_size = _HEADER.unpack(file.read(_HEADER.size))
                if (offset := offset + _HEADER.size + text_size + body_size) > size:
                    return
                text = file.read(text_size)
                # Python's slower reader takes a path that is not Unicode.
                message = (
                    self._decode(text) if is_a_call else msgspec.convert(json.loads(text), Message)
                )
                yield message, file.read(body_size), offset
