"""Sessions that the program's own onnxruntime answers, while the harness is told of each call."""

from __future__ import annotations

import os
import threading
import time
from contextlib import contextmanager, suppress
from typing import Any, Callable, Iterator

from ortmatrix_channel import Channel
from ortmatrix_values import Bound, CannotPassError, packed


def failure(error: Exception) -> dict[str, str]:
    return {"status": "error", "error_type": type(error).__name__, "message": str(error)}


def install(hook: Any) -> None:
    class Session(hook.core.InferenceSession):  # type: ignore[misc]
        def __init__(self, *given: Any) -> None:
            self._given = given
            with self._loading(None):
                super().__init__(*given)

        def initialize_session(self, providers: Any, options: Any, disabled: Any = ()) -> None:
            with self._loading(disabled):
                super().initialize_session(providers, options, set(disabled))
            self._observer = Observer(hook, self._open(disabled, {"status": "ok"}), self)

        def run(self, names: Any, feed: Any, options: Any = None) -> Any:
            run = super().run
            return self._observer.call(
                names, lambda: feed, options, lambda: run(names, feed, options)
            )

        def run_with_ort_values(self, feed: Any, names: Any, options: Any = None) -> Any:
            run = super().run_with_ort_values
            return self._observer.call(
                names, lambda: feed, options, lambda: run(feed, names, options)
            )

        def run_with_iobinding(self, binding: Any, options: Any = None) -> None:
            def run() -> Any:
                super(Session, self).run_with_iobinding(binding, options)
                return binding.get_outputs()

            self._observer.call(binding.bound.outputs, binding.bound.feed, options, run)

        @contextmanager
        def _loading(self, disabled: Any) -> Iterator[None]:
            try:
                yield
            except Exception as error:
                self._open(disabled, failure(error))
                raise

        def _open(self, disabled: Any, load: dict[str, str]) -> Channel | None:
            with suppress(OSError, EOFError):  # The harness is gone, and the program goes on.
                return hook.open(self._given, disabled, load=load)  # type: ignore[no-any-return]
            return None

    class Binding(hook.core.SessionIOBinding):  # type: ignore[misc]
        def __init__(self, session: Any) -> None:
            super().__init__(session)
            self.bound = Bound()

    def noting(name: str) -> Callable[..., None]:
        def noted(binding: Any, *given: Any) -> None:
            getattr(super(Binding, binding), name)(*given)
            getattr(binding.bound, name)(*given)

        return noted

    for name in (name for name in vars(Bound) if name.startswith(("bind_", "clear_"))):
        setattr(Binding, name, noting(name))
    hook.core.InferenceSession, hook.core.SessionIOBinding = Session, Binding


class Observer:
    """Reports one session's calls. Nothing that goes wrong in that reaches the program."""

    def __init__(self, hook: Any, channel: Channel | None, session: Any) -> None:
        self._hook, self._channel = hook, channel
        ports = (*session.inputs_meta, *session.overridable_initializers)
        self._takes = {port.name: port.type for port in ports}
        self._gives = {port.name: port.type for port in session.outputs_meta}

    def call(
        self, names: Any, feed: Callable[[], Any], options: Any, run: Callable[[], Any]
    ) -> Any:
        # Packed first, since an output can be bound to the memory of an input.
        inputs = self._packed(feed, self._takes)
        call = {"names": list(names), "options": self._hook.options.of_run(options)[0]}
        is_main_thread = threading.current_thread() is threading.main_thread()
        call["caller"] = os.getpid() if is_main_thread else 0
        started = time.perf_counter()
        try:
            results = run()
        except Exception as error:
            self._tell({**call, "run": failure(error)}, inputs, b"")
            raise
        call["seconds"] = time.perf_counter() - started
        outputs = self._packed(lambda: dict(zip(names, results)), self._gives)
        self._tell(call, inputs, outputs)
        return results

    def _packed(self, values: Callable[[], Any], declared: dict[str, str]) -> bytes | None:
        try:
            return packed(values(), declared)
        except CannotPassError as error:
            self._tell({"unsupported": [str(error)]}, b"", b"")
        except Exception:  # No value of that type; the runtime says so itself.
            pass
        return None

    def _tell(self, call: dict[str, Any], inputs: bytes | None, outputs: bytes | None) -> None:
        if self._channel and inputs is not None and outputs is not None:
            with suppress(OSError, EOFError):
                self._channel.tell({**call, "size": len(inputs)}, inputs, outputs)
