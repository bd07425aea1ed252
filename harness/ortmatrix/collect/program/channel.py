"""The harness's end of the line to a program's sessions. probes/hook has the other end."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

import msgspec

from ortmatrix.evidence.session import Setting
from ortmatrix.evidence.table import OK, Outcome


class Opening(msgspec.Struct):
    """The first message on a line. A model that has no path follows it as bytes."""

    python: str
    version: str
    path: str | None
    session: dict[str, Setting]
    seed: int
    unsupported: list[str]
    # Where the program's own runtime answers.
    load: Outcome = OK


class Message(msgspec.Struct):
    """A call, with its inputs behind it; or the names of what cannot be passed on."""

    names: list[str] = []
    options: dict[str, Any] = {}
    unsupported: list[str] = []
    # Where the program's own runtime answers, its outputs follow `size` bytes of inputs.
    size: int = 0
    run: Outcome = OK
    seconds: float = 0
    # The process whose main thread made the call; 0 for another thread.
    caller: int = 0


class Line:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        text, _, self.model = connection.recv_bytes().partition(b"\n")
        # Python's reader takes a path that is not Unicode.
        self.opening = msgspec.convert(json.loads(text), Opening)

    def messages(self) -> Iterator[tuple[Message, bytes]]:
        """Yield each message, until the program frees the session or ends."""
        decode = msgspec.json.Decoder(Message).decode
        while True:
            try:
                text, _, body = self._connection.recv_bytes().partition(b"\n")
            except (EOFError, OSError):
                return
            yield decode(text), body

    def answer(self, said: object, body: bytes = b"") -> None:
        with suppress(OSError):  # The program has ended.
            self._connection.send_bytes(b"".join([msgspec.json.encode(said), b"\n", body]))


@contextmanager
def listening(serve: Callable[[Line], None], errors: list[Exception]) -> Iterator[str]:
    """Yield an address, at which each line is served in a thread of its own.

    It is a socket in a folder that only this user can enter, or on Windows a named pipe.
    """
    threads: list[threading.Thread] = []
    is_over = threading.Event()

    def work(connection: Connection) -> None:
        try:
            with connection, suppress(EOFError, ConnectionError):
                serve(Line(connection))
        except Exception as error:
            errors.append(error)

    def accept() -> None:
        try:
            while (connection := listener.accept()) and not is_over.is_set():
                threads[:] = filter(threading.Thread.is_alive, threads)
                threads.append(threading.Thread(target=work, args=[connection], daemon=True))
                threads[-1].start()
            connection.close()
        except OSError as error:
            errors.append(error)

    with Listener(backlog=128) as listener:
        (acceptor := threading.Thread(target=accept, daemon=True)).start()
        try:
            yield str(listener.address)
        finally:
            is_over.set()
            Client(listener.address).close()
            acceptor.join()
    for thread in threads:
        thread.join()
