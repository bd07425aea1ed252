"""`ortmatrix`: one model, many runtimes."""

import atexit
import gc
import importlib
import io
import sys
from collections.abc import Sequence

from ortmatrix.cli.guard import complain, guarded
from ortmatrix.cli.parser import build_parser
from ortmatrix.wording import command_line


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # Importing makes many objects and no garbage.
    atexit.register(gc.freeze)  # Collecting them all on the way out takes longer than a report.
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = build_parser().parse_args(words)
    arguments.command_line = command_line(["ortmatrix", *words])

    def run() -> int:
        if arguments.format == "markdown" and isinstance(sys.stdout, io.TextIOWrapper):
            # Windows pipes text in its own code page, and whatever reads Markdown expects UTF-8.
            sys.stdout.reconfigure(
                encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace"
            )
        command = importlib.import_module(f"ortmatrix.cli.commands.{arguments.command}")
        return int(command.run(arguments))

    return guarded(run, complain)
