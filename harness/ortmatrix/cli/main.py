"""`ortmatrix`: one model, many runtimes."""

import importlib
import sys
import textwrap
from collections.abc import Sequence

from ortmatrix.cli.guard import guarded
from ortmatrix.cli.parser import build_parser
from ortmatrix.errors import OrtmatrixError, UnavailableError
from ortmatrix.wording import command_line, printable


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = build_parser().parse_args(words)
    arguments.command_line = command_line(["ortmatrix", *words])

    def run() -> int:
        command = importlib.import_module(f"ortmatrix.cli.commands.{arguments.command}")
        return int(command.run(arguments))

    return guarded(run, _complain)


def _complain(error: OrtmatrixError) -> int:
    # The cause stays on one line, for logs and for grep.
    remedy = textwrap.wrap(
        printable(error.remedy), 73, break_long_words=False, break_on_hyphens=False
    )
    print(f"error: {printable(error.problem)}", *remedy, sep="\n       ", file=sys.stderr)
    return 3 if isinstance(error, UnavailableError) else 2
