"""The flags of `modelmeta`, and its promise: standard output is exactly one JSON object."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from ortmatrix.cli.guard import guarded
from ortmatrix.cli.parser import help_text
from ortmatrix.errors import OrtmatrixError
from ortmatrix.reports.matrix.storage import to_json

_EXIT_CODES = """
exit codes:
  0  there is an answer; a load or check that says "error" is one
  1  there can be no answer, and the object is {"error": "..."}
  2  unknown command or wrong arguments"""
_COMMANDS = {
    "info": ("The header, inputs, outputs, initializers and nodes.", ""),
    "check": ("What onnx.checker says, plain and with full_check.", ""),
    "load": ("Does the runtime open it?", " --runtime 1.16"),
    "stamp": (
        "Relabel a copy with another opset and IR version. Not a conversion.",
        " 17 8 out.onnx",
    ),
    "scan": ("Which opset stamps does the runtime open?", " --max-opset 21"),
    "report": ("Write the three hand-over files.", " --out hand-over"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        print(to_json({"error": message}))
        super().error(message)


def _whole_number(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def _max_opset(text: str) -> int:
    if _whole_number(text) > 1000:
        raise argparse.ArgumentTypeError(f"{text} is above the limit of 1000")
    return int(text)


def _add_shared(parser: argparse.ArgumentParser, default: object) -> None:
    other = "another runtime than the installed one, such as 1.16"
    parser.add_argument("--runtime", metavar="R", default=default, help=other)
    limit = "for each load (default 120)"
    parser.add_argument(
        "--timeout", metavar="SECONDS", type=_whole_number, default=default, help=limit
    )


def _build_parser() -> argparse.ArgumentParser:
    about = "CellRequest one onnxruntime about one model. The answer is one JSON object."
    examples = ("modelmeta info model.onnx", "modelmeta load model.onnx --runtime 1.16")
    parser = _Parser(prog="modelmeta", **help_text(about, *examples, ending=_EXIT_CODES))
    _add_shared(parser, None)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    added = {}
    for name, (about, rest) in _COMMANDS.items():
        example = f"modelmeta {name} model.onnx{rest}"
        added[name] = commands.add_parser(name, help=about, **help_text(about, example))
        added[name].add_argument("model", metavar="MODEL", type=Path)
        _add_shared(added[name], argparse.SUPPRESS)
    added["stamp"].add_argument("opset", metavar="OPSET", type=_whole_number)
    added["stamp"].add_argument("ir_version", metavar="IR", type=_whole_number)
    added["stamp"].add_argument("out", metavar="OUT")
    last = "the last opset to try (default 27)"
    for name in ("scan", "report"):
        added[name].add_argument("--max-opset", metavar="N", type=_max_opset, help=last)
    folder = "default: ortmatrix-report/<model name>"
    added["report"].add_argument("--out", metavar="DIR", type=Path, help=folder)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _build_parser().parse_args(argv)

    def run() -> int:
        from ortmatrix.cli.modelmeta_commands import answer

        print(to_json(answer(arguments)))
        return 0

    def complain(error: OrtmatrixError) -> int:
        print(to_json({"error": str(error)}))
        return 1

    return guarded(run, complain)
