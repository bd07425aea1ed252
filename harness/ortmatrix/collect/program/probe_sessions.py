"""A program's models, held open in probes."""

import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ortmatrix.collect.program.calls import Call
from ortmatrix.collect.program.models import ProgramModel, ProgramModels
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import WEB
from ortmatrix.evidence.session import session_of
from ortmatrix.evidence.table import Outcome
from ortmatrix.runtimes.probing.live_session import LiveSession
from ortmatrix.runtimes.probing.model_file import ModelFile
from ortmatrix.runtimes.probing.pool import ProbePool
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.process import DiedError, KilledError
from ortmatrix.runtimes.probing.protocol import Environment, Reply, Trial, is_host_fault

_MOST_OPEN = 4


def with_options_of(model: ProgramModel, environment: Environment) -> Environment:
    """Apply the session options with which the program opened the model."""
    settings = model.session.as_dict()
    if environment.deployment.package.name == WEB.name:  # It is measured on one thread.
        settings = {key: value for key, value in settings.items() if "threads" not in key}
    return replace(
        environment, deployment=replace(environment.deployment, session=session_of(settings))
    )


def open_live(
    model: ProgramModel, file: ModelFile, environment: Environment, pool: ProbePool
) -> LiveSession:
    prober = model.prepared.prober if model.prepared else Prober(pool)
    trial = Trial(model=file, seed=model.seed, is_live=True)
    return LiveSession(
        pool, with_options_of(model, environment), trial, prober.timeout, prober.max_memory
    )


def signature_of(live: LiveSession, model: ProgramModel) -> dict[str, Any]:
    """Return the model's inputs, outputs and metadata."""
    with suppress(DiedError):
        if live.opening.load.ok:
            return live.ask("signature")
    raise UnavailableError(f"The inputs and outputs of {model.name} could not be read.")


class BaselineSessions:
    """The baseline's runtime in probes, for what its own run of the program did not answer."""

    def __init__(self, environment: Environment, models: ProgramModels, pool: ProbePool) -> None:
        self._environment, self._models, self._pool = environment, models, pool
        # The most recently used one last.
        self._open: dict[ProgramModel, LiveSession] = {}
        self._lock = threading.Lock()

    def load(self, model: ProgramModel) -> Outcome:
        with self._lock:
            return self._session(model).opening.load

    def signature(self, model: ProgramModel) -> dict[str, Any]:
        with self._lock:
            return signature_of(self._session(model), model)

    def answer_to(self, call: Call) -> Reply | None:
        """Return the baseline's outputs or its error. None if it has neither to give."""
        with self._lock, suppress(UnavailableError, KilledError):
            live = self._session(call.model)
            reply = live.call(call.names, call.options, call.inputs)
            is_refusal = reply.run.status == "error" and not is_host_fault(reply.run)
            if live.opening.load.ok and (reply.run.ok or is_refusal):
                return reply
        return None

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].abandon()

    def _session(self, model: ProgramModel) -> LiveSession:
        if (live := self._open.pop(model, None)) is None:
            if len(self._open) == _MOST_OPEN:
                self._open.pop(next(iter(self._open))).abandon()
            live = open_live(model, self._models.file_of(model), self._environment, self._pool)
        self._open[model] = live
        return live
