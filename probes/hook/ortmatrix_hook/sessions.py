"""Puts our sessions in place of those of onnxruntime's compiled core.

onnxruntime's Python classes stay as they are, and so do a program's subclasses of them.
"""

from __future__ import annotations

import hashlib
import os
from typing import Any

from . import engine, shared_with_probes, watching
from .journal import Journal
from .options import Options

session_options = shared_with_probes("session_options")


class Hook:
    def __init__(self, ort: Any, journal: Journal, settings: dict[str, Any]) -> None:
        self.ort, self.core, self.journal = ort, ort.capi._pybind_state, journal
        self.options = Options(self.core)
        self._settings, self._seed = settings, 0
        set_seed = ort.set_seed

        def noted(seed: int) -> None:
            set_seed(seed)
            self._seed = seed

        ort.set_seed = noted

    def on_trial(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """Apply the options and the converted models that the user is trying out, if any.

        `arguments` are the arguments of the core's constructor.
        """
        options, source, is_path, *others = arguments
        session_options.apply(self.ort, options, self._settings["session"])
        if copies := self._settings["models"]:
            name = os.path.realpath(source) if is_path else hashlib.sha256(source).hexdigest()
            if name in copies:
                return options, copies[name], True, *others
        return arguments

    def disabled_on_trial(self, disabled: Any) -> set[str]:
        more = self._settings["session"].get("disabled_optimizers", "")
        return {*disabled, *filter(None, more.split(","))}

    def open(self, arguments: tuple[Any, ...], disabled: Any = ()) -> tuple[str, dict[str, Any]]:
        """Tell the harness of a session, and wait until it has read the model.

        Returns the session's id, and the harness's answer.
        """
        options, source, is_path, reads_config = arguments
        session, unknown = self.options.of_session(options)
        if disabled:
            session["disabled_optimizers"] = ",".join(sorted(disabled))
        message = {
            "kind": "open",
            "id": (name := self.journal.new_id()),
            "path": _absolute(source) if is_path else None,
            "settings": session,
            "seed": self._seed,
            "unsupported": [*unknown, "read_config_from_model"] if reads_config else unknown,
        }
        answer = self.journal.ask(message, b"" if is_path else source)
        return name, answer[0] if answer else {"unavailable": "ortmatrix has ended"}


def _absolute(path: str) -> str:
    """A `..` after a link leaves the link's target, and the file's own name may be a link too."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name) if ".." in folder else os.path.abspath(path)


def install(ort: Any, journal: Journal, settings: dict[str, Any]) -> None:
    hook = Hook(ort, journal, settings)
    (engine if settings["is_engine"] else watching).install(hook)
