"""One session's line to the harness. A message is a line of JSON, and then raw bytes."""

from __future__ import annotations

import json
import os
import threading
from multiprocessing.connection import Client
from typing import Any


class Channel:
    def __init__(self, address: str, opening: dict[str, Any], model: bytes = b"") -> None:
        self._address, self._opening, self._model = address, opening, model
        self._owner: int | None = None
        self.opened = self._connect()

    def ask(self, message: dict[str, Any], body: bytes = b"") -> tuple[dict[str, Any], bytes]:
        self._reconnect_after_a_fork()
        with self._lock:
            try:
                return self._exchange(message, body)
            except BaseException:  # An interrupt leaves an answer behind that nobody asked for.
                self._owner = None
                raise

    def tell(self, message: dict[str, Any], *bodies: bytes) -> None:
        self._reconnect_after_a_fork()
        with self._lock:
            self._send(message, *bodies)

    def _reconnect_after_a_fork(self) -> None:
        if self._owner != os.getpid():
            self._connect()

    def _connect(self) -> dict[str, Any]:
        self._lock = threading.Lock()
        with self._lock:
            self._owner = os.getpid()
            self._connection = Client(self._address)
            return self._exchange(self._opening, self._model)[0]

    def _send(self, message: dict[str, Any], *bodies: bytes) -> None:
        self._connection.send_bytes(b"".join([json.dumps(message).encode(), b"\n", *bodies]))

    def _exchange(self, message: dict[str, Any], body: bytes) -> tuple[dict[str, Any], bytes]:
        self._send(message, body)
        line, _, body = self._connection.recv_bytes().partition(b"\n")
        return json.loads(line.decode()), body
