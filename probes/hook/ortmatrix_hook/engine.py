"""The engine mode: another runtime answers every session, through the harness."""

from __future__ import annotations

import builtins
import io
import os
import threading
from types import SimpleNamespace
from typing import Any, Callable, NoReturn

from .values import Bound, UnsupportedApiError, ort_values, packed, value_at, value_files, view_of

PORTS = ("inputs_meta", "outputs_meta", "overridable_initializers")


def install(hook: Any) -> None:
    own = hook.core.InferenceSession
    # A session can also come from elsewhere in the core, as one from a model package does.
    for name in (name for name in dir(own) if name.startswith("run")):
        setattr(own, name, UnsupportedApi("a session that InferenceSession did not open"))
    Session.hook, Session.known = hook, frozenset(dir(own))
    hook.core.InferenceSession, hook.core.SessionIOBinding = Session, Binding


def unsupported(name: str) -> NoReturn:
    """Tell the harness of a part of the API that cannot be passed on, and raise."""
    Session.hook.journal.tell({"kind": "unsupported", "unsupported": [name]})
    raise UnsupportedApiError(f"ortmatrix cannot pass on {name}")


class UnsupportedApi:
    """Stands for a part of the API that cannot be passed on. Only its use counts."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        unsupported(self._name)

    __getitem__ = __iter__ = __len__ = __call__


class Port(SimpleNamespace):
    """An input or output. It passes for a NodeArg, which only the core can make."""

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return Session.hook.core.NodeArg


class Session:
    hook: Any
    known: frozenset[str]
    get_profiling_start_time_ns = 0

    def __init__(self, *arguments: Any) -> None:
        self._arguments, self.session_options = arguments, arguments[0]

    def initialize_session(self, _providers: Any, _options: Any, disabled: Any = ()) -> None:
        self._id, said = self.hook.open(self.hook.on_trial(self._arguments), disabled)
        self._owner = os.getpid()
        self._raise_for(said, "Fail")
        signature, self._providers = said["signature"], said["providers"]
        self.model_meta = SimpleNamespace(**signature["model_meta"])
        for key in PORTS:
            ports = ({"shape": port.pop("dims"), **port} for port in signature[key])
            setattr(self, key, [Port(**port) for port in ports])
        self._input_types = {
            port["name"]: port["type"] for key in PORTS[::2] for port in signature[key]
        }

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, Any]:
        return {provider: {} for provider in self._providers}

    def is_webgpu_graph_capture_enabled(self) -> bool:
        return False

    def run(self, names: Any, feed: Any, options: Any = None) -> list[Any]:
        chosen, unknown = self.hook.options.of_run(options)
        if unknown:
            unsupported(unknown[0])
        inputs = self.converted(packed, feed, self._input_types)
        is_main_thread = threading.current_thread() is threading.main_thread()
        message = {
            "kind": "call",
            "id": self.hook.journal.new_id(),
            "session": self._id,
            "names": list(names),
            "options": chosen,
            "caller": os.getpid() if is_main_thread else 0,
        }
        answer = self.hook.journal.ask(
            message, inputs, lambda: chosen and options.terminate != chosen["terminate"]
        )
        said, body = answer or unsupported("RunOptions.terminate during a call")
        self._raise_for(said, "RuntimeException")
        try:
            values = value_files.load(self.hook.ort, io.BytesIO(body))
        except value_files.CannotFeedError as error:
            unsupported(f"an output, since {error}")
        return [values.get(name) for name in names]

    def run_with_ort_values(self, feed: Any, names: Any, options: Any = None) -> Any:
        return self.converted(ort_values, self.hook.ort, self.run(names, feed, options))

    def run_with_iobinding(self, binding: Binding, options: Any = None) -> None:
        feed = self.converted(binding.feed)
        try:
            results = self.run(list(binding.outputs), feed, options)
        except UnsupportedApiError:
            raise
        except Exception as error:
            raise RuntimeError(f"Error in execution: {error}") from None
        self.converted(binding.fill, results)

    def converted(self, convert: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return convert(*arguments)
        except UnsupportedApiError as error:
            unsupported(str(error))

    def __getattr__(self, name: str) -> UnsupportedApi:
        if name.startswith("_") or name not in self.known:
            raise AttributeError(name)
        return UnsupportedApi(f"InferenceSession.{name}")

    def __del__(self, getpid: Callable[[], int] = os.getpid) -> None:
        # A fork's copy leaves the session to its parent. Python may be shutting down by now.
        try:
            if self._owner == getpid():
                self.hook.journal.tell({"kind": "close", "id": self._id})
        except Exception:
            pass

    def _raise_for(self, said: dict[str, Any], usual: str) -> None:
        if "unavailable" in said:
            raise UnsupportedApiError(said["unavailable"])
        if error := said.get("error"):
            kinds = (
                getattr(one, str(error["error_type"]), None) for one in (self.hook.core, builtins)
            )
            raise next(filter(None, kinds), getattr(self.hook.core, usual))(error["message"])


class Binding(Bound):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._results: list[Any] = []

    def fill(self, results: list[Any]) -> None:
        """Put each result where its output is bound."""
        self._results = []
        for (name, place), result in zip(self.outputs.items(), results):
            if (own := value_at(place)) is not None:
                memory = view_of(own) if hasattr(own, "is_tensor") else own
                if (memory.shape, memory.dtype) != (result.shape, result.dtype):
                    raise RuntimeError(
                        f"Error in execution: the buffer for '{name}' is {memory.dtype} "
                        f"{memory.shape}, and the output is {result.dtype} {result.shape}."
                    )
                memory[...] = result
            self._results.append(result if own is None else own)

    def get_outputs(self) -> Any:
        return self._session.converted(ort_values, self._session.hook.ort, self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            (view_of(one) if hasattr(one, "is_tensor") else one).copy() for one in self._results
        ]

    def synchronize_inputs(self) -> None:
        """On the CPU there is nothing to wait for."""

    synchronize_outputs = synchronize_inputs
