"""Proves an environment by running a small model in it, and measures its ceilings."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import msgspec
import onnx.parser

from ortmatrix.errors import ProviderUnavailableError, UnavailableError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.runtimes.probing.control import (
    FLOOR_HEADER,
    FLOOR_IR,
    FLOOR_OPSET,
    control_problem,
    control_trial,
)
from ortmatrix.runtimes.probing.launcher import Launcher
from ortmatrix.runtimes.probing.model_file import staged
from ortmatrix.runtimes.probing.pool import ProbePool
from ortmatrix.runtimes.probing.prober import DEFAULT_TIMEOUT, Prober
from ortmatrix.runtimes.probing.process import BrokenRuntimeError, DiedError, KilledError
from ortmatrix.runtimes.probing.protocol import Build, Environment, Trial
from ortmatrix.workspace.files import FileState

# A graph with no nodes is refused only for its header.
_EMPTY = FLOOR_HEADER + "canary (float[2] x) => (float[2] x) {}"
_BEYOND_ONNX = 6


def run_canary(launcher: Launcher, pool: ProbePool) -> Build:
    build, workspace = _described(launcher, pool), pool.workspace
    empty = staged(onnx.parser.parse_model(_EMPTY), None, workspace)
    stamps = [(FLOOR_OPSET, ir) for ir in range(FLOOR_IR, onnx.IR_VERSION + _BEYOND_ONNX)]
    newest_opset = onnx.defs.onnx_opset_version() + _BEYOND_ONNX
    stamps += [(opset, FLOOR_IR) for opset in range(FLOOR_OPSET, newest_opset)]
    trials = [control_trial(workspace), *(Trial(model=empty, stamp=stamp) for stamp in stamps)]
    environment = Environment(deployment=Deployment(release=""), launcher=launcher, build=build)
    doubled, *answers = Prober(pool).ask_all(environment, trials)
    if problem := control_problem(doubled):
        raise BrokenRuntimeError(
            f"The runtime cannot run even a trivial model here: {problem}.",
            "Reinstall it, or try another machine. Releases below 1.19 need numpy<2.",
        )
    opened = [stamp for stamp, answer in zip(stamps, answers, strict=True) if answer.load.ok]
    return replace(
        build,
        max_opset=_highest((opset for opset, _ in opened), FLOOR_OPSET),
        max_ir=_highest((ir for _, ir in opened), FLOOR_IR),
    )


def _described(launcher: Launcher, pool: ProbePool) -> Build:
    try:
        probe = pool.start(launcher)
        facts = probe.ask("describe", launcher.time_limit(DEFAULT_TIMEOUT))
    except (DiedError, KilledError):
        raise UnavailableError("The runtime was killed as it started.", "Run again.") from None
    pool.give_back(probe)
    binary = Path(facts.pop("binary"))
    files = tuple(FileState.of(path) for path in (binary, *facts.pop("files")))
    build = msgspec.convert(facts | {"binary_sha256": pool.workspace.sha256(binary)}, Build)
    return replace(build, files=files)


def _highest(numbers: Iterable[int], floor: int) -> int:
    return max(numbers, default=floor - 1)


def require_provider(environment: Environment, pool: ProbePool) -> None:
    """Check that the provider starts. onnxruntime would fall back to the CPU in silence."""
    plain = Deployment(release="", provider=environment.deployment.provider)
    answer = Prober(pool).ask(
        replace(environment, deployment=plain, canary_record=None), control_trial(pool.workspace)
    )
    if problem := control_problem(answer):
        raise ProviderUnavailableError(
            plain.provider,
            problem,
            "Scan on a machine with its device and libraries, using a package that has it.",
        )
