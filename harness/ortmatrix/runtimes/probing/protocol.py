"""One question for a probe, its answer, and the environment that it is put to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ortmatrix.evidence.deployment import CPU, Deployment
from ortmatrix.evidence.model_facts import Dim
from ortmatrix.evidence.session import Session, Setting
from ortmatrix.evidence.table import MEMORY_LIMIT, SKIPPED, Outcome
from ortmatrix.runtimes.probing.launcher import Launcher
from ortmatrix.runtimes.probing.model_file import ModelFile
from ortmatrix.runtimes.probing.values import Sample, Values
from ortmatrix.workspace.files import FileState

ADAPTER_FAULT = "AdapterError"
LOCALE_FAULT = re.compile(r"Failed to construct locale with name:\s*([\w.-]*\w)")
_MEMORY_FAULT = re.compile(
    r"bad_alloc|[Ff]ailed to allocate|[Oo]ut of memory|Cannot allocate memory"
    r"|pthread_create failed|MemoryError"
)
# No machine has a petabyte, so asking for one is the runtime's mistake.
_ABSURD_REQUEST = re.compile(r"of size \d{16}")
# Enough to show a race, and the same on every machine.
SERVER_THREADS = 2


@dataclass(frozen=True, kw_only=True)
class Build:
    """What a canary found in an environment."""

    package: str
    version: str
    python: str | None = None
    numpy: str | None = None
    node: str | None = None
    browser: str | None = None
    adapter: str | None = None
    binary_sha256: str = ""
    max_ir: int = 0
    max_opset: int = 0
    files: tuple[FileState, ...] = ()

    @property
    def identity(self) -> "Build":
        """The same for two environments that hold the same build."""
        return replace(self, files=())


@dataclass(frozen=True, kw_only=True)
class Environment:
    deployment: Deployment
    launcher: Launcher
    build: Build
    # The record of its canary, which is withdrawn if the environment turns out to be broken.
    canary_record: Path | None = None

    @property
    def session(self) -> Session:
        return self.deployment.session

    def with_session(self, settings: Mapping[str, Setting]) -> "Environment":
        session = self.session.changed(settings)
        return replace(self, deployment=replace(self.deployment, session=session))

    def with_provider(self, provider: str) -> "Environment":
        return replace(self, deployment=replace(self.deployment, provider=provider))

    @property
    def identity(self) -> object:
        """All about it that can change an answer."""
        deployment = replace(self.deployment, release="", version="", interpreter=None)
        # We cannot know what else is installed in one that we did not build.
        build = self.build if self.deployment.interpreter else self.build.identity
        return build, deployment, self.session.library


@dataclass(frozen=True, kw_only=True)
class Trial:
    """Open a model, and run it on each sample in one session."""

    model: ModelFile
    stamp: tuple[int, int] | None = None
    samples: tuple[Sample, ...] = ()
    # How many more runs to make of the ordinary samples, in turn.
    repeats: int = 0
    seed: int = 0
    prepack: bool = True
    profile: bool = False
    # Idle threads spin by default, which would starve the other probes.
    is_alone: bool = False
    # A program makes the calls, and so there are no samples.
    is_live: bool = False

    @property
    def runs(self) -> bool:
        return self.is_live or bool(self.samples)

    def as_step(self, deployment: Deployment) -> dict[str, object]:
        entries = {} if self.prepack else {"session.disable_prepacking": "1"}
        entries |= {} if self.is_alone else {"session.intra_op.allow_spinning": "0"}
        return {
            "model": self.model.path,
            "weights": self.model.weights,
            "weights_dir": self.model.weights_dir,
            "stamp": self.stamp,
            "provider": deployment.provider,
            "session": deployment.session.with_absolute_paths(),
            "threads": 0 if self.is_live else SERVER_THREADS if self.samples else 1,
            "entries": entries,
            "seed": self.seed,
            "logs": not self.stamp and not self.is_alone,
            # Before 1.24, only a profile tells which nodes a provider took.
            "profile": self.profile or (deployment.provider != CPU and self.runs),
        }


@dataclass(frozen=True, kw_only=True)
class Port:
    """An input or output as the runtime describes it."""

    name: str
    type: str = ""
    dims: tuple[Dim, ...] = ()


@dataclass(frozen=True, kw_only=True)
class SampleRun:
    run: Outcome = SKIPPED
    # For a run that timed out, its limit.
    seconds: float = field(default=0, compare=False)
    outputs: Values | None = None
    # Other outputs that later runs of the same sample gave.
    later: tuple[Values, ...] = ()


class Reply(NamedTuple):
    """How one call of a program ran."""

    run: Outcome
    seconds: float = 0
    # Packed as in a file of values.
    outputs: bytes = b""


@dataclass(frozen=True, kw_only=True)
class Answer:
    load: Outcome
    seconds: float = 0
    takes: tuple[Port, ...] = ()
    gives: tuple[Port, ...] = ()
    # One for each of the trial's samples, up to where it stopped.
    runs: tuple[SampleRun, ...] = ()
    # What the runtime logged as it loaded the model and ran the ordinary samples.
    warnings: tuple[str, ...] = ()
    placed: tuple[tuple[str, str], ...] | None = None
    # Each operator that ran, with its microseconds.
    profile: tuple[tuple[str, int], ...] = ()
    cached: bool = False

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in (self.load, *(r.run for r in self.runs)) if outcome.failed]

    @property
    def failure(self) -> Outcome | None:
        return next(iter(self.failures), None)

    @property
    def outputs(self) -> list[Values] | None:
        """Each sample's outputs, or None unless every sample ran."""
        found = [run.outputs for run in self.runs if run.outputs]
        return found if found and len(found) == len(self.runs) and not self.failure else None

    @property
    def is_repeatable(self) -> bool:
        """Whether a quieter or better equipped host would give the same answer."""
        return not any(f.status == "timeout" or is_host_fault(f) for f in self.failures)


def is_host_fault(outcome: Outcome) -> bool:
    text = f"{outcome.error_type} {outcome.message}"
    lacks_memory = _MEMORY_FAULT.search(text) and not _ABSURD_REQUEST.search(text)
    return bool(
        lacks_memory
        or LOCALE_FAULT.search(text)
        or outcome.error_type in (ADAPTER_FAULT, MEMORY_LIMIT)
    )
