"""What happens as a Python of the program starts: the release goes first on its path."""

from __future__ import annotations

import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from .children import watch_children
from .journal import Journal


def start(folder: str) -> None:
    with open(os.path.join(folder, "settings.json"), encoding="utf-8") as file:
        settings = json.load(file)
    if settings["bytecode"]:  # So that nothing is written into the user's environment.
        sys.pycache_prefix, sys.dont_write_bytecode = settings["bytecode"], False
    journal, own = Journal(folder), PathFinder.find_spec("onnxruntime")
    finder = Finder(journal, settings, own.origin if own else None)
    if layer := settings["layers"].get(finder.own):
        sys.path.insert(0, layer)
    watch_children(journal)
    if "onnxruntime" in sys.modules:  # A .pth file has imported it.
        finder.announce(sys.modules["onnxruntime"])
        finder.hook(sys.modules["onnxruntime"])
    else:
        sys.meta_path.insert(0, finder)


class Finder:
    """Finds onnxruntime as Python would, and hooks it once it is imported."""

    def __init__(self, journal: Journal, settings: dict[str, Any], own: str | None) -> None:
        # `own` is the file that this Python would import without us.
        self.own, self._journal, self._settings = own, journal, settings

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "onnxruntime":
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (one.find_spec(name, None) for one in others if hasattr(one, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader and spec.origin:
            execute = spec.loader.exec_module

            def execute_and_hook(module: Any) -> None:
                try:
                    execute(module)
                finally:
                    if module is sys.modules.get(name):
                        self.announce(module)
                if module is sys.modules.get(name):
                    self.hook(module)

            spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec

    def announce(self, ort: Any) -> None:
        python = {
            "executable": sys.executable,
            "abi": "cp{}{}{}".format(*sys.version_info[:2], getattr(sys, "abiflags", "")),
            "full_version": "{}.{}.{}".format(*sys.version_info),
            "path": [os.path.abspath(one) for one in sys.path if isinstance(one, str)],
            "own": self.own or ort.__file__,
            "imported": ort.__file__,
            "version": getattr(ort, "__version__", ""),
        }
        self._journal.tell({"kind": "import", "python": python})

    def hook(self, ort: Any) -> None:
        try:
            from .sessions import install

            install(ort, self._journal, self._settings)
        except Exception:  # A package that we do not know. The program goes on, unwatched.
            self._journal.tell({"kind": "unseen"})
