"""Sessions that another runtime answers, through the harness. The local one answers nothing."""

from __future__ import annotations

import builtins
import io
from types import SimpleNamespace
from typing import Any, Callable, NoReturn

import value_files
from ortmatrix_channel import Channel
from ortmatrix_values import Bound, CannotPassError, ort_values, packed, value_at, view_of

PORTS = ("inputs_meta", "outputs_meta", "overridable_initializers")


def install(hook: Any) -> None:
    def connect() -> Channel:
        channel: Channel = hook.open((hook.core.SessionOptions(), b"", False, False))
        return channel

    own = hook.core.InferenceSession
    # A session can also come from elsewhere in the core, as one from a model package does.
    for name in (name for name in dir(own) if name.startswith("run")):
        setattr(own, name, Refused("a session that InferenceSession did not open", connect))
    Session.hook, Session.known = hook, frozenset(dir(own))
    hook.core.InferenceSession, hook.core.SessionIOBinding = Session, Binding


class Refused:
    """Stands for a part of the API that cannot be passed on. Only its use counts."""

    def __init__(self, name: str, channel: Callable[[], Channel]) -> None:
        self._name, self._channel = name, channel

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        self._channel().ask({"unsupported": [self._name]})
        raise CannotPassError(f"ortmatrix cannot pass on {self._name}")

    __getitem__ = __iter__ = __len__ = __call__


class Session:
    hook: Any
    known: frozenset[str]
    get_profiling_start_time_ns = 0

    def __init__(self, *given: Any) -> None:
        self._given, self.session_options = given, given[0]

    def initialize_session(self, _providers: Any, _options: Any, disabled: Any = ()) -> None:
        self._channel = self.hook.open(self._given, disabled)
        self._raise_for(said := self._channel.opened, "Fail")
        signature, self._providers = said["signature"], said["providers"]
        self.model_meta = SimpleNamespace(**signature["model_meta"])
        for key in PORTS:
            ports = ({"shape": port.pop("dims"), **port} for port in signature[key])
            setattr(self, key, [SimpleNamespace(**port) for port in ports])
        self._takes = {port["name"]: port["type"] for key in PORTS[::2] for port in signature[key]}

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, Any]:
        return {provider: {} for provider in self._providers}

    def is_webgpu_graph_capture_enabled(self) -> bool:
        return False

    def run(self, names: Any, feed: Any, options: Any = None) -> list[Any]:
        chosen, unknown = self.hook.options.of_run(options)
        if unknown:
            self.refuse(unknown[0])
        inputs = self.passing(packed, feed, self._takes)
        said, body = self._channel.ask({"names": list(names), "options": chosen}, inputs)
        self._raise_for(said, "RuntimeException")
        try:
            values = value_files.load(self.hook.ort, io.BytesIO(body))
        except value_files.CannotFeedError as error:
            self.refuse(f"an output, since {error}")
        return [values.get(name) for name in names]

    def run_with_ort_values(self, feed: Any, names: Any, options: Any = None) -> Any:
        return self.passing(ort_values, self.hook.ort, self.run(names, feed, options))

    def run_with_iobinding(self, binding: Binding, options: Any = None) -> None:
        feed = self.passing(binding.feed)
        try:
            results = self.run(list(binding.outputs), feed, options)
        except CannotPassError:
            raise
        except Exception as error:
            raise RuntimeError(f"Error in execution: {error}") from None
        self.passing(binding.fill, results)

    def passing(self, convert: Callable[..., Any], *given: Any) -> Any:
        try:
            return convert(*given)
        except CannotPassError as error:
            self.refuse(str(error))

    def refuse(self, name: str) -> NoReturn:
        Refused(name, lambda: self._channel)()

    def __getattr__(self, name: str) -> Refused:
        if name.startswith("_") or name not in self.known:
            raise AttributeError(name)
        # It holds no reference to the session, which must be freed as soon as the program drops it.
        channel = self._channel
        return Refused(f"InferenceSession.{name}", lambda: channel)

    def _raise_for(self, said: dict[str, Any], usual: str) -> None:
        if "unavailable" in said:
            raise CannotPassError(said["unavailable"])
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
        return self._session.passing(ort_values, self._session.hook.ort, self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            (view_of(one) if hasattr(one, "is_tensor") else one).copy() for one in self._results
        ]

    def synchronize_inputs(self) -> None:
        """On the CPU there is nothing to wait for."""

    synchronize_outputs = synchronize_inputs
