"""Progress on standard error: whole lines, and a bar beneath them on a terminal."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ortmatrix.wording import clip, printable

_SLOW_SECONDS = 2
_LONGEST_SILENCE_SECONDS = 15


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = self._is_mute = quiet
        self._lock = threading.Lock()
        self._last_spoke = time.monotonic()
        self._doing = "working"
        self._has_bar = False

    def say(self, text: str) -> None:
        if not self._quiet:
            self._print(text)

    def item(self, name: str, text: str) -> None:
        """Print one short line about one runtime."""
        self.say(f"  {name:<15} {clip(text, 60)}")

    @contextmanager
    def if_slow(self, title: str) -> Iterator[None]:
        """Show the title only if the work takes long enough for someone to wonder."""
        self._doing = title
        timer = threading.Timer(_SLOW_SECONDS, self.say, [title])
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            self._doing = "working"

    @contextmanager
    def never_long_silent(self) -> Iterator[None]:
        started, ended = time.monotonic(), threading.Event()

        def watch() -> None:
            while not ended.wait(1):
                now = time.monotonic()
                is_due = now - self._last_spoke >= _LONGEST_SILENCE_SECONDS
                if is_due and not (self._has_bar or self._is_mute):
                    self._print(f"  ... {self._doing} ({now - started:.0f} s)")

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    @contextmanager
    def silenced(self) -> Iterator[None]:
        """Say nothing at all, while another program has the terminal."""
        before, self._quiet, self._is_mute = (self._quiet, self._is_mute), True, True
        try:
            yield
        finally:
            (self._quiet, self._is_mute), self._last_spoke = before, time.monotonic()

    @contextmanager
    def as_one_step(self, title: str) -> Iterator[None]:
        """Show a title, and nothing of the steps within it."""
        self.say(title)
        with self.hushed():
            yield

    @contextmanager
    def hushed(self) -> Iterator[None]:
        """Say only, now and then, that the work goes on."""
        was_quiet, self._quiet = self._quiet, True
        try:
            yield
        finally:
            self._quiet = was_quiet

    @contextmanager
    def stage(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        """Show a title, and yield a function to call as each of `total` things is done."""
        self.say(title)
        done = iter(range(1, total + 1))

        def count_one() -> None:
            self._doing = f"{next(done, total)} of {total} done"

        self._doing = f"0 of {total} done"
        try:
            if self._quiet or not sys.stderr.isatty():
                yield count_one
            else:
                with self._bar(total) as advance:
                    yield advance
        finally:
            self._doing = "working"

    @contextmanager
    def summary(self, title: str, total: int) -> Iterator[Callable[[str], None]]:
        """Show a stage that silences all within it, but for a line on each thing that is done."""
        with self.stage(title, total) as advance:
            was_quiet, self._quiet = self._quiet, True

            def done(name: str) -> None:
                advance()
                if not (was_quiet or self._has_bar):
                    self._print(f"  {name}")

            try:
                yield done
            finally:
                self._quiet = was_quiet

    def _print(self, text: str) -> None:
        with self._lock:
            self._last_spoke = time.monotonic()
            print(printable(text), file=sys.stderr, flush=True)

    @contextmanager
    def _bar(self, total: int) -> Iterator[Callable[[], None]]:
        from rich import console, progress

        columns = (
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
        )
        with progress.Progress(
            *columns, console=console.Console(stderr=True), transient=True
        ) as bar:
            task = bar.add_task("", total=total)
            self._has_bar = True
            try:
                yield lambda: bar.advance(task)
            finally:
                self._has_bar = False
