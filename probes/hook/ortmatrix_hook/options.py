"""A program's SessionOptions and RunOptions, in the words of `--session`."""

from __future__ import annotations

import functools
import os
from typing import Any, Callable
from weakref import WeakKeyDictionary

KEYS = {
    "graph_optimization_level": "optimization",
    "intra_op_num_threads": "threads",
    "inter_op_num_threads": "inter_op_threads",
    "execution_mode": "execution_mode",
    "enable_mem_reuse": "mem_reuse",
    "enable_mem_pattern": "mem_pattern",
    "enable_cpu_mem_arena": "cpu_mem_arena",
}
VALUES = {
    "ORT_ENABLE_EXTENDED": "extended",
    "ORT_ENABLE_BASIC": "basic",
    "ORT_DISABLE_ALL": "off",
    "ORT_PARALLEL": "parallel",
}
# Logs and profiles change no result.
HARMLESS = ("log", "get_", "has_", "enable_profiling", "profile_file_prefix")


class Options:
    """Notes each call on an object of options, since none of them can be read back."""

    def __init__(self, core: Any) -> None:
        self._calls: WeakKeyDictionary[Any, list[tuple[str, list[Any]]]] = WeakKeyDictionary()
        self._defaults: dict[type, dict[str, Any]] = {}
        for kind in (core.SessionOptions, core.RunOptions):
            names = [name for name in dir(kind) if not name.startswith(("_", *HARMLESS))]
            methods = [name for name in names if callable(getattr(kind, name))]
            self._defaults[kind] = {n: getattr(kind(), n) for n in names if n not in methods}
            for name in methods:
                setattr(kind, name, self._noting(name, getattr(kind, name)))

    def of_session(self, options: Any) -> tuple[dict[str, Any], list[str]]:
        """Return the settings, and the names of all that cannot be passed on."""
        settings, unknown = {}, []
        for name, value in self._changed(options).items():
            word = getattr(value, "name", None)
            if name.endswith("num_threads") and value < 0:  # That means the default too.
                continue
            if name in KEYS and word in (None, *VALUES):
                settings[KEYS[name]] = VALUES[word] if word else value
            else:
                unknown.append(word or name)
        for name, arguments in self._calls.get(options, ()):
            if name == "add_session_config_entry" and "." in arguments[0]:
                settings[arguments[0]] = arguments[1]
            elif name == "register_custom_ops_library":
                library = os.path.abspath(arguments[0])
                if settings.setdefault("custom_ops", library) != library:
                    unknown.append(f"{name} for a second library")
            elif name != "add_session_config_entry":
                unknown.append(name)
        return settings, [f"SessionOptions.{name}" for name in unknown]

    def of_run(self, options: Any) -> tuple[dict[str, Any], list[str]]:
        if options is None:
            return {}, []
        changed, calls = self._changed(options), self._calls.get(options, ())
        entries = {
            arguments[0]: arguments[1]
            for name, arguments in calls
            if name == "add_run_config_entry"
        }
        settings = {"terminate": changed.pop("terminate", False), "entries": entries}
        unknown = [*changed, *(name for name, _ in calls if name != "add_run_config_entry")]
        return settings, [f"RunOptions.{name}" for name in unknown]

    def _changed(self, options: Any) -> dict[str, Any]:
        defaults = next(own for kind, own in self._defaults.items() if isinstance(options, kind))
        values = {name: getattr(options, name) for name in defaults}
        return {name: value for name, value in values.items() if value != defaults[name]}

    def _noting(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def noted(options: Any, *arguments: Any, **named: Any) -> Any:
            result = method(options, *arguments, **named)
            self._calls.setdefault(options, []).append((name, [*arguments, *named.values()]))
            return result

        return noted
