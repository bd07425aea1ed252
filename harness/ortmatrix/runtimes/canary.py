"""Proves an environment by running a small model in it, and measures its ceilings."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import onnx.parser

from ortmatrix.errors import ProviderUnavailableError, UnavailableError
from ortmatrix.files import FileState
from ortmatrix.probing.bundle import Bundle
from ortmatrix.probing.launch import launch
from ortmatrix.probing.prober import DEFAULT_TIMEOUT, Prober
from ortmatrix.probing.protocol import Answer, Build, Environment, Trial
from ortmatrix.probing.subject import staged
from ortmatrix.wording import clip
from ortmatrix.workspace.workspace import Workspace

# Every release from 1.8 reads this pair.
FLOOR_IR, FLOOR_OPSET = 7, 13
_HEADER = f'<ir_version: {FLOOR_IR}, opset_import: ["" : {FLOOR_OPSET}]>'
_DOUBLER = _HEADER + "canary (float[2] x) => (float[2] y) { y = Add(x, x) }"
_EMPTY = _HEADER + "canary (float[2] x) => (float[2] x) {}"
_BEYOND_ONNX = 6


def _doubling(workspace: Workspace) -> Trial:
    inputs = Bundle.write(workspace.new_path(), [{"x": np.array([1, -2], np.float32)}])
    return Trial(subject=staged(onnx.parser.parse_model(_DOUBLER), None, workspace), inputs=inputs)


def _problem(answer: Answer) -> str:
    if answer.failure:
        return clip(" ".join(answer.failure.message.split()), 300) or "it failed with no message"
    outputs = [np.asarray(sample["y"]).tolist() for sample in answer.outputs or ()]
    return "" if outputs == [[2, -4]] else "it computed a wrong answer"


def prove(command: tuple[str, ...], workspace: Workspace) -> Build:
    facts = launch(command, [], workspace, timeout=DEFAULT_TIMEOUT, describe=True).ready
    if not facts:
        raise UnavailableError("The runtime was killed as it started.", "Run again.")
    binary = Path(facts.pop("binary"))
    files = tuple(FileState.of(path) for path in (binary, *facts.pop("files")))
    build = msgspec.convert(facts | {"binary_sha256": workspace.sha256(binary)}, Build)
    # A graph with no nodes is refused only for its header.
    empty = staged(onnx.parser.parse_model(_EMPTY), None, workspace)
    stamps = [(FLOOR_OPSET, ir) for ir in range(FLOOR_IR, onnx.IR_VERSION + _BEYOND_ONNX)]
    newest_opset = onnx.defs.onnx_opset_version() + _BEYOND_ONNX
    stamps += [(opset, FLOOR_IR) for opset in range(FLOOR_OPSET, newest_opset)]
    trials = [_doubling(workspace), *(Trial(subject=empty, stamp=stamp) for stamp in stamps)]
    doubled, *answers = Prober(workspace).ask(Environment(command=command, build=build), trials)
    if problem := _problem(doubled):
        raise UnavailableError(
            f"The runtime cannot run even a trivial model here: {problem}.",
            "Reinstall it, or try another machine. Releases below 1.19 need numpy<2.",
        )
    opened = [stamp for stamp, answer in zip(stamps, answers, strict=True) if answer.load.ok]
    return replace(
        build,
        max_opset=_highest((opset for opset, _ in opened), FLOOR_OPSET),
        max_ir=_highest((ir for _, ir in opened), FLOOR_IR),
        files=files,
    )


def _highest(numbers: Iterable[int], floor: int) -> int:
    return max(numbers, default=floor - 1)


def require_provider(environment: Environment, workspace: Workspace) -> None:
    """onnxruntime would fall back to the CPU in silence."""
    if environment.build.node:
        why = "npm packages are measured on the CPU only"
        raise ProviderUnavailableError(environment.provider, why, "Scan it without --provider.")
    if problem := _problem(Prober(workspace).ask_one(environment, _doubling(workspace))):
        raise ProviderUnavailableError(
            environment.provider,
            problem,
            "Scan on a machine with its device and libraries, using a package that has it.",
        )
