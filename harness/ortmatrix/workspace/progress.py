"""Progress on standard error: whole lines, and a bar beneath them on a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ortmatrix.wording import clip, printable


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._lock = threading.Lock()

    def say(self, text: str) -> None:
        if not self._quiet:
            with self._lock:
                print(printable(text), file=sys.stderr, flush=True)

    def item(self, name: str, text: str) -> None:
        """One short line about one runtime."""
        self.say(f"  {name:<15} {clip(text, 60)}")

    @contextmanager
    def stage(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        """Yields a function to call as each of `total` things is done."""
        self.say(title)
        if self._quiet or not sys.stderr.isatty():
            yield lambda: None
            return
        from rich import console, progress

        columns = (
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
        )
        screen = console.Console(stderr=True)
        with progress.Progress(*columns, console=screen, transient=True) as bar:
            task = bar.add_task("", total=total)
            yield lambda: bar.advance(task)
