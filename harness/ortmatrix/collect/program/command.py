"""Starting the user's command with the hook, and ending all that it has started."""

import locale
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ortmatrix.collect.program.channel import Line, listening
from ortmatrix.errors import OrtmatrixError
from ortmatrix.workspace.children import kill_marked
from ortmatrix.workspace.paths import PROBES
from ortmatrix.workspace.workspace import Workspace

STREAMS = ("stdout.txt", "stderr.txt")
_VARIABLE = "ORTMATRIX_PROGRAM"
_WATCH_SECONDS = 0.25
_TAIL_BYTES, _TAIL_LINES = 4000, 12


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    workspace: Workspace

    def run(
        self,
        serve: Callable[[Line], None],
        logs: Path | None,
        *,
        release: str = "",
        must_stop: Callable[[], bool] = lambda: False,
    ) -> int | None:
        """Run it to its end, and return its exit code. None if it was stopped.

        With a `release`, its sessions wait for `serve` to answer them. With no folder for `logs`,
        it has our own streams and gets our signals.
        """
        errors: list[Exception] = []
        with listening(serve, errors) as address, ExitStack() as stack:
            channel = f"{address}\n{release}"
            process = self._start(channel, logs)
            stack.callback(kill_marked, _VARIABLE, channel)
            stack.callback(self.workspace.children.end, process)
            if logs is None:
                stack.enter_context(_forwarding_signals(process))
            while (code := process.returncode) is None and not errors and not must_stop():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_WATCH_SECONDS)
        if errors:
            raise errors[0]
        return 128 - code if code and code < 0 else code

    def _start(self, channel: str, logs: Path | None) -> "subprocess.Popen[bytes]":
        folders = [str(PROBES / "hook"), *filter(None, [os.environ.get("PYTHONPATH")])]
        ours = {_VARIABLE: channel, "PYTHONPATH": os.pathsep.join(folders)}
        with ExitStack() as stack:
            out, err = (
                stack.enter_context((logs / name).open("wb")) if logs else None for name in STREAMS
            )
            try:
                return self.workspace.children.start(
                    _as_in_a_shell(self.words),
                    env=os.environ | ours | {"ORT_DISABLE_TELEMETRY": "1"},
                    stdin=subprocess.DEVNULL if logs else None,
                    stdout=out,
                    log=err,
                )
            except OSError as error:
                raise OrtmatrixError(
                    f"'{self.words[0]}' cannot be started: {error.strerror}.",
                    "After --, give the command as you would type it, such as: -- python app.py",
                ) from None


def _as_in_a_shell(words: Sequence[str]) -> Sequence[str]:
    """Find the program on PATH.

    Windows itself looks first beside the running Python, which in a virtualenv is the base one
    without its packages, and it finds no .cmd or .bat file.
    """
    found = shutil.which(words[0]) if sys.platform == "win32" else None
    return [found, *words[1:]] if found else words


@contextmanager
def _forwarding_signals(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Pass Ctrl-C on, since that is how a server is ended."""

    def forward(number: int, _frame: object) -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                process.send_signal(signal.CTRL_BREAK_EVENT)
            else:
                os.killpg(process.pid, number)

    before = {number: signal.signal(number, forward) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def last_lines(logs: Path) -> list[str]:
    """Return the end of what a run printed, with its errors last."""
    lines = []
    for name in STREAMS:
        with (logs / name).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            text = file.read().decode(locale.getencoding(), errors="replace")
        lines += [line for line in text.splitlines() if line.strip()][-_TAIL_LINES:]
    return lines


NO_SESSION = (
    "ortmatrix sees each onnxruntime.InferenceSession of a Python that reads PYTHONPATH. It does "
    "not see a Python started with -I or -E, a script that overwrites PYTHONPATH, a container, or "
    "a library with its own build of onnxruntime, such as sherpa-onnx. For those, use "
    "`ortmatrix scan` on the model files."
)
