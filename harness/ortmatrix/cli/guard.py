"""The one place where an error or a signal becomes a message and an exit code."""

import io
import os
import signal
import sys
import textwrap
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ortmatrix.errors import OrtmatrixError, UnavailableError, from_os_error
from ortmatrix.wording import printable


class _Signalled(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def complain(error: OrtmatrixError) -> int:
    # The cause stays on one line, for logs and for grep.
    remedy = textwrap.wrap(
        printable(error.remedy), 73, break_long_words=False, break_on_hyphens=False
    )
    print(f"error: {printable(error.problem)}", *remedy, sep="\n       ", file=sys.stderr)
    return error.exit_code


def guarded(work: Callable[[], int], complain: Callable[[OrtmatrixError], int]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with _signals_unwind():
            code = work()
            sys.stdout.flush()
            return code
    except OrtmatrixError as error:
        return complain(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + 13
    except OSError as error:
        return complain(from_os_error(error))
    except MemoryError:
        return complain(OrtmatrixError("Out of memory.", "Free some, or use smaller inputs."))
    except Exception as error:  # Python's own exit code, 1, would read as "target not met".
        place = traceback.extract_tb(error.__traceback__)[-1]
        problem = f"ortmatrix failed at {Path(place.filename).name}:{place.lineno}: {error!r}."
        return complain(
            UnavailableError(problem, "That is a fault of ortmatrix; please report it.")
        )
    except _Signalled as stop:
        complain(OrtmatrixError("Interrupted.", "Run again to go on from what is cached."))
        return 128 + stop.number


@contextmanager
def _signals_unwind() -> Iterator[None]:
    """Let a signal run every `finally`, and let no second one cut that short."""
    names = (
        ("SIGINT", "SIGTERM", "SIGHUP")
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    # A hang-up that nohup has switched off stays off.
    numbers = [n for n in numbers if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]

    def unwind(number: int, _frame: object) -> None:
        for other in numbers:
            signal.signal(other, signal.SIG_IGN)
        raise _Signalled(number)

    before = {number: signal.signal(number, unwind) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
