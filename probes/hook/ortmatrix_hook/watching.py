"""Sessions that the imported onnxruntime answers itself, while the harness is told of each call.

Nothing that goes wrong in the telling reaches the program.
"""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
from typing import Any, Callable

from .values import Bound, UnsupportedApiError, packed

WATCHED = ("run", "run_with_ort_values", "run_with_iobinding")


def failure(error: Exception) -> dict[str, str]:
    return {"status": "error", "error_type": type(error).__name__, "message": str(error)}


def install(hook: Any) -> None:
    own = hook.core.InferenceSession

    class Session(own):  # type: ignore[misc, valid-type]
        def __init__(self, *arguments: Any) -> None:
            self._arguments = hook.on_trial(arguments)
            try:
                super().__init__(*self._arguments)
            except Exception as error:
                SessionWatcher(hook, self._arguments, ()).loaded(failure(error))
                raise

        def initialize_session(self, providers: Any, options: Any, disabled: Any = ()) -> None:
            disabled = hook.disabled_on_trial(disabled)
            self._watcher = SessionWatcher(hook, self._arguments, disabled)
            self._arguments = ()  # A model's bytes are not kept alive.
            try:
                super().initialize_session(providers, options, disabled)
            except Exception as error:
                self._watcher.loaded(failure(error))
                raise
            self._watcher.loaded({"status": "ok"}, self)

        def run(self, names: Any, feed: Any, options: Any = None) -> Any:
            run = super().run
            return self._watcher.call(
                names, lambda: feed, options, lambda: run(names, feed, options)
            )

        def run_with_ort_values(self, feed: Any, names: Any, options: Any = None) -> Any:
            run = super().run_with_ort_values
            return self._watcher.call(
                names, lambda: feed, options, lambda: run(feed, names, options)
            )

        def run_with_iobinding(self, binding: Any, options: Any = None) -> None:
            def run() -> Any:
                super(Session, self).run_with_iobinding(binding, options)
                return binding.get_outputs()

            self._watcher.call(binding.bound.outputs, binding.bound.feed, options, run)

    class Binding(hook.core.SessionIOBinding):  # type: ignore[misc]
        def __init__(self, session: Any) -> None:
            super().__init__(session)
            self.bound = Bound()

    def noting(name: str) -> Callable[..., None]:
        def noted(binding: Any, *arguments: Any) -> None:
            getattr(super(Binding, binding), name)(*arguments)
            getattr(binding.bound, name)(*arguments)

        return noted

    def unwatched(name: str) -> Callable[..., Any]:
        def told(session: Any, *arguments: Any) -> Any:
            hook.journal.tell({"kind": "unsupported", "unsupported": [f"InferenceSession.{name}"]})
            return getattr(own, name)(session, *arguments)

        return told

    for name in (name for name in vars(Bound) if name.startswith(("bind_", "clear_"))):
        setattr(Binding, name, noting(name))
    for name in (name for name in dir(own) if name.startswith("run") and name not in WATCHED):
        setattr(Session, name, unwatched(name))
    hook.core.InferenceSession, hook.core.SessionIOBinding = Session, Binding


class SessionWatcher:
    """Tells of one session's load and calls. Each is told before it begins, in case it crashes."""

    def __init__(self, hook: Any, arguments: tuple[Any, ...], disabled: Any) -> None:
        self._hook, self._journal, self._id = hook, hook.journal, ""
        with suppress(Exception):
            self._id = hook.open(arguments, disabled)[0]

    def loaded(self, outcome: dict[str, str], session: Any = None) -> None:
        self._journal.tell({"kind": "load", "id": self._id, "outcome": outcome})
        if session is not None:
            ports = (*session.inputs_meta, *session.overridable_initializers)
            self._input_types = {port.name: port.type for port in ports}
            self._output_types = {port.name: port.type for port in session.outputs_meta}

    def call(
        self, names: Any, feed: Callable[[], Any], options: Any, run: Callable[[], Any]
    ) -> Any:
        if (name := self._begin(names, feed, options)) is None:
            return run()
        started = time.perf_counter()
        try:
            results = run()
        except Exception as error:
            is_cancelled = getattr(options, "terminate", False)
            outcome = {"status": "skipped"} if is_cancelled else failure(error)
            self._journal.tell({"kind": "result", "id": name, "outcome": outcome})
            raise
        result = {"kind": "result", "id": name, "seconds": time.perf_counter() - started}
        outputs = self._packed(lambda: dict(zip(names, results)), self._output_types)
        if outputs is None:
            result["outcome"] = {"status": "skipped"}
        self._journal.tell(result, outputs or b"")
        return results

    def _begin(self, names: Any, feed: Callable[[], Any], options: Any) -> str | None:
        """Tell of a call, and return its id. None if it cannot be told."""
        with suppress(Exception):
            if (inputs := self._packed(feed, self._input_types)) is not None:
                is_main_thread = threading.current_thread() is threading.main_thread()
                message = {
                    "kind": "call",
                    "id": (name := str(self._journal.new_id())),
                    "session": self._id,
                    "names": list(names),
                    "options": self._hook.options.of_run(options)[0],
                    "caller": os.getpid() if is_main_thread else 0,
                }
                self._journal.tell(message, inputs)
                return name
        return None

    def _packed(self, values: Callable[[], Any], declared: dict[str, str]) -> bytes | None:
        try:
            return packed(values(), declared)
        except UnsupportedApiError as error:
            self._journal.tell({"kind": "unsupported", "unsupported": [str(error)]})
        except Exception:  # No value of that type; the runtime says so itself.
            pass
        return None
