"""Running the user's command with the hook, and ending all that it has started."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ortmatrix.collect.program.journal import Journal
from ortmatrix.collect.program.listener import Listener
from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.session import Setting
from ortmatrix.workspace.children import kill_marked
from ortmatrix.workspace.paths import PROBES
from ortmatrix.workspace.usage import Usage
from ortmatrix.workspace.workspace import Workspace

STREAMS = ("stdout.txt", "stderr.txt")
_VARIABLE = "ORTMATRIX_PROGRAM"
# While there are no messages, the wait for the next one grows from the first to the second.
_LEAST_WAIT, _MOST_WAIT = 5e-5, 5e-3


@dataclass(frozen=True, kw_only=True)
class HookSettings:
    """What probes/hook is to do in one run."""

    is_engine: bool = False
    # By the file of a Python's own onnxruntime: the folder to put first on its path.
    layers: Mapping[str, str] = field(default_factory=dict)
    # On trial: session options, and by path or hash, a copy to load in a model's place.
    session: Mapping[str, Setting] = field(default_factory=dict)
    models: Mapping[str, str] = field(default_factory=dict)
    # Where Python keeps compiled modules. Empty for its usual places.
    bytecode: str = ""


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    workspace: Workspace

    def run(
        self,
        listener: Listener,
        settings: HookSettings,
        logs: Path | None,
        must_stop: Callable[[Usage], bool] = lambda _: False,
    ) -> int | None:
        """Run it to its end, and return its exit code. None if it was stopped.

        With no folder for `logs`, it has our own terminal and gets our signals.
        """
        (folder := self.workspace.new_path()).mkdir(mode=0o700)
        (folder / "settings.json").write_text(json.dumps(asdict(settings)), "utf-8")
        journal, code = Journal(folder), None

        def take_messages() -> int:
            taken = 0
            for message, body in journal.new_messages():
                listener.take(message, body, journal)
                taken += 1
            return taken

        try:
            with self._started(folder, logs) as process:
                wait, usage = _LEAST_WAIT, Usage(process, has_children=True)
                while (code := process.poll()) is None and not must_stop(usage):
                    wait = _LEAST_WAIT if take_messages() else min(1.3 * wait, _MOST_WAIT)
                    time.sleep(wait)
            while take_messages():
                pass
        finally:
            code = 128 - code if code and code < 0 else code
            listener.end(code)
            shutil.rmtree(folder, ignore_errors=True)
        return code

    @contextmanager
    def _started(self, folder: Path, logs: Path | None) -> Iterator["subprocess.Popen[bytes]"]:
        path = [str(PROBES / "hook"), *filter(None, [os.environ.get("PYTHONPATH")])]
        ours = {_VARIABLE: str(folder), "PYTHONPATH": os.pathsep.join(path)}
        variables, words = (
            os.environ | ours | {"ORT_DISABLE_TELEMETRY": "1"},
            _as_in_a_shell(self.words),
        )
        with ExitStack() as stack:
            stack.callback(kill_marked, _VARIABLE, str(folder))
            try:
                if logs:
                    out, err = (stack.enter_context((logs / one).open("wb")) for one in STREAMS)
                    process = self.workspace.children.start(
                        words, env=variables, stdin=subprocess.DEVNULL, stdout=out, log=err
                    )
                    stack.callback(self.workspace.children.end, process)
                else:  # In our own process group, since only that may use the terminal.
                    process = subprocess.Popen(words, env=variables)
                    stack.enter_context(_forwarding_signals(process))
            except OSError as error:
                raise OrtmatrixError(
                    f"'{self.words[0]}' cannot be started: {error.strerror}.",
                    "After --, give the command as you would type it, such as: -- python app.py",
                ) from None
            yield process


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
        if number != signal.SIGINT or not _is_in_the_foreground():
            process.send_signal(number)

    before = {number: signal.signal(number, forward) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_in_the_foreground() -> bool:
    """Whether a terminal sends Ctrl-C to our whole group, and so to the program too."""
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
