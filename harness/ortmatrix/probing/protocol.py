"""One question for a probe, its answer, and the environment that it is put to."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

from ortmatrix.files import FileState, digest_of, file_sha256
from ortmatrix.paths import PROBES
from ortmatrix.probing.bundle import Bundle
from ortmatrix.probing.subject import Subject
from ortmatrix.results.matrix import CPU, SKIPPED, Dim, Outcome
from ortmatrix.workspace.machine import machine_digest

Level = Literal["all", "extended", "basic", "off"]
LOCALE_FAULT = re.compile(r"Failed to construct locale with name:\s*([\w.-]*\w)")
MEMORY_FAULT = re.compile(
    r"bad_alloc|[Ff]ailed to allocate|[Oo]ut of memory|Cannot allocate memory"
)


@dataclass(frozen=True, kw_only=True)
class Build:
    """What a canary found in an environment."""

    package: str
    version: str
    python: str | None = None
    numpy: str | None = None
    node: str | None = None
    binary_sha256: str = ""
    max_ir: int = 0
    max_opset: int = 0
    files: tuple[FileState, ...] = ()

    @property
    def digest(self) -> str:
        facts = (self.package, self.version, self.python, self.numpy, self.node)
        return digest_of(facts, self.binary_sha256)


@dataclass(frozen=True, kw_only=True)
class Environment:
    command: tuple[str, ...]
    build: Build
    provider: str = CPU
    # We cannot know what else is installed in one that we did not build.
    is_borrowed: bool = False

    @cached_property
    def digest(self) -> str:
        place = self.build.files if self.is_borrowed else None
        return digest_of(self.build.digest, place, self.provider, probe_digest(), machine_digest())


@cache
def probe_digest() -> str:
    return digest_of([file_sha256(script) for script in sorted(PROBES.glob("probe.*"))])


@dataclass(frozen=True, kw_only=True)
class Trial:
    """Open a model, and run it if there are inputs."""

    subject: Subject
    stamp: tuple[int, int] | None = None
    inputs: Bundle | None = None
    level: Level = "all"
    disabled: tuple[str, ...] = ()
    seed: int = 0
    prepack: bool = True

    def key(self, environment: Environment) -> str:
        inputs = None if self.inputs is None else (self.inputs.sha256, self.seed)
        options = (self.stamp, self.level, self.disabled, self.prepack)
        return digest_of(environment.digest, self.subject.digest, inputs, options)

    def as_step(self, provider: str, outputs: Path) -> dict[str, object]:
        return {
            "model": self.subject.path,
            "weights": self.subject.weights,
            "weights_dir": self.subject.weights_dir,
            "stamp": self.stamp,
            "inputs": None if self.inputs is None else self.inputs.path,
            "outputs": outputs,
            "provider": provider,
            "level": self.level,
            "disabled": self.disabled,
            "seed": self.seed,
            "prepack": self.prepack,
        }


@dataclass(frozen=True, kw_only=True)
class Port:
    """An input or output as the runtime describes it."""

    name: str
    type: str = ""
    dims: tuple[Dim, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Answer:
    load: Outcome
    run: Outcome = SKIPPED
    takes: tuple[Port, ...] = ()
    gives: tuple[Port, ...] = ()
    # The samples that ran; `outputs` holds one entry for each.
    accepted: tuple[int, ...] = ()
    outputs: Bundle | None = None
    placed: tuple[tuple[str, str], ...] | None = None
    cached: bool = False

    @property
    def failure(self) -> Outcome | None:
        return next((outcome for outcome in (self.load, self.run) if outcome.failed), None)

    @property
    def is_repeatable(self) -> bool:
        """False if a quieter or better equipped host could answer otherwise."""
        failure = self.failure
        return failure is None or not (failure.status == "timeout" or is_host_fault(failure))


def is_host_fault(outcome: Outcome) -> bool:
    text = outcome.message
    return outcome.error_type == "MemoryError" or any(
        fault.search(text) for fault in (LOCALE_FAULT, MEMORY_FAULT)
    )
