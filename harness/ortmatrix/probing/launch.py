"""One probe process, from its request file to its answer lines."""

import errno
import json
import os
import re
import shutil
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ortmatrix.errors import UnavailableError
from ortmatrix.results.matrix import Outcome
from ortmatrix.wording import clip
from ortmatrix.workspace.children import Ended
from ortmatrix.workspace.workspace import Workspace

_PROBE_FAULT = 70
_START_SECONDS = 60
_KILLED_BY_OTHERS = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")
# Each of these can change a verdict, or make another package answer.
_SCRUBBED = ("ORT_", "ALLOW_RELEASED_ONNX_OPSET_ONLY", "PYTHON", "NODE_OPTIONS", "NODE_PATH")
_SETTINGS = {
    "ORT_DISABLE_TELEMETRY": "1",
    # NumPy only carries bytes here; its thread pool would take time to start.
    "OPENBLAS_NUM_THREADS": "1",
    # Page faults dominate a load. glibc keeps freed memory, and asks for huge pages.
    "GLIBC_TUNABLES": (
        "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432"
        ":glibc.malloc.trim_threshold=268435456:glibc.malloc.top_pad=16777216"
    ),
}


@dataclass(frozen=True)
class Launch:
    ready: dict[str, Any]
    finished: list[dict[str, Any]]
    # What was said of the step under way when the process ended.
    unfinished: dict[str, Any]
    ended: Ended

    @property
    def was_killed(self) -> bool:
        return not self.ended.timed_out and _ending(self.ended.code) in _KILLED_BY_OTHERS

    def death(self, timeout: float) -> Outcome:
        if self.ended.timed_out:
            message = f"no answer within {timeout:g} s"
            return Outcome(status="timeout", error_type="Timeout", message=message)
        log = f": {clip(self.ended.last_line, 500)}" if self.ended.last_line else ""
        message = f"the process died with {_ending(self.ended.code)}{log}"
        return Outcome(status="crash", error_type="Crash", message=message)


def launch(
    command: Sequence[str],
    steps: Sequence[dict[str, object]],
    workspace: Workspace,
    *,
    timeout: float,
    describe: bool = False,
) -> Launch:
    folder = workspace.new_path()
    folder.mkdir()
    request, answers = folder / "ortmatrix-request.json", folder / "ortmatrix-answers.jsonl"
    answers.touch()
    body = {"answers": answers, "describe": describe, "steps": steps}
    request.write_text(json.dumps(body, default=str), encoding="utf-8")
    started = time.monotonic()
    try:
        ended = workspace.children.run(
            [*command, "serve", request],
            timeout=timeout,
            cwd=folder,
            env={k: v for k, v in os.environ.items() if not k.startswith(_SCRUBBED)} | _SETTINGS,
            # Until its first line the probe is starting, which a short time limit must not cut.
            advance=lambda: (
                answers.stat().st_size or min(time.monotonic() - started, _START_SECONDS)
            ),
        )
    except OSError as error:
        raise UnavailableError(
            f"{command[0]} cannot be started: {error.strerror}.", "Run again to repair it."
        ) from None
    launched = _read_lines(answers, ended)
    shutil.rmtree(folder, ignore_errors=True)
    return launched


def _read_lines(answers: Path, ended: Ended) -> Launch:
    # The piece after the last newline is empty, or was cut short by the process's death.
    lines = [json.loads(line) for line in answers.read_bytes().split(b"\n")[:-1]]
    finished, current = [], {}
    for line in lines[1:]:
        current.update(line)
        if current.get("done"):
            finished.append(current)
            current = {}
    launched = Launch(lines[0]["ready"] if lines else {}, finished, current, ended)
    if ended.code == _PROBE_FAULT or not (lines or launched.was_killed):
        raise _fault(ended)
    return launched


def _fault(ended: Ended) -> Exception:
    if re.search("no space left|file too large|quota exceeded", ended.output, re.IGNORECASE):
        return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if "executable stack" in ended.output:
        return UnavailableError(
            "This release asks for an executable stack, which this system refuses.",
            "Scan it in a container with glibc 2.40 or older.",
        )
    if "No module named 'onnxruntime'" in ended.output:
        return UnavailableError("onnxruntime is not installed there.", "Install it there.")
    detail = clip(ended.last_line, 300) or f"it ended with {_ending(ended.code)}"
    return UnavailableError(
        f"The runtime does not work on this machine: {detail}.",
        "Try another machine, or `ortmatrix cache prune` to have it built again.",
    )


def _ending(code: int) -> str:
    if -code in list(signal.Signals):
        return signal.Signals(-code).name
    return f"exit code {code:#x}" if code > 255 else f"exit code {code}"
