"""Puts our sessions in place of those of onnxruntime's compiled core.

onnxruntime's Python classes stay as they are, and so do a program's subclasses of them.
"""

from __future__ import annotations

import os
import sys
from typing import Any

import ortmatrix_answered
import ortmatrix_observed
from ortmatrix_channel import Channel
from ortmatrix_options import Options


class Hook:
    def __init__(self, ort: Any, address: str) -> None:
        self.ort, self.core = ort, ort.capi._pybind_state
        self.options = Options(self.core)
        self._address, self._version, self._seed = address, ort.__version__, 0
        set_seed = ort.set_seed

        def noted(seed: int) -> None:
            set_seed(seed)
            self._seed = seed

        ort.set_seed = noted

    def open(self, given: tuple[Any, ...], disabled: Any = (), **more: Any) -> Channel:
        """Tell the harness of a session. `given` are the arguments of the core's constructor."""
        options, source, is_path, reads_config = given
        session, unknown = self.options.of_session(options)
        if disabled:
            session["disabled_optimizers"] = ",".join(sorted(disabled))
        opening = {
            "python": sys.executable,
            "version": self._version,
            "path": os.path.abspath(source) if is_path else None,
            "session": session,
            "seed": self._seed,
            "unsupported": [*unknown, "read_config_from_model"] if reads_config else unknown,
            **more,
        }
        return Channel(self._address, opening, b"" if is_path else source)


def install(ort: Any, channel: str) -> None:
    """`channel` has a line for the address, and one for the release that answers, if any does."""
    address, _, release = channel.partition("\n")
    hook = Hook(ort, address)
    if release:
        ort.__version__ = release
    (ortmatrix_answered if release else ortmatrix_observed).install(hook)
