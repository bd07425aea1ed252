"""The flags and help of `ortmatrix`."""

import argparse
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ortmatrix.collect.options.table import FOR_A_PROGRAM, OPTIONS, SELECTOR_HELP, Options
from ortmatrix.errors import OrtmatrixError
from ortmatrix.version import VERSION

DEFAULT_OUT = Path("ortmatrix-report")
# Every command has table and json.
_MORE_FORMATS = {
    "scan": ("markdown", "junit"),
    "run": ("markdown", "junit"),
    "report": ("markdown", "junit"),
    "diff": ("markdown",),
}
_RUNNING = [name for name, option in OPTIONS.items() if option.group != "what to scan"]
_OUT = f"for the reports (default {DEFAULT_OUT})"
_EXIT_CODES = """
exit codes:
  0  every target is met; with no target, the model works somewhere
  1  a target is not met, the model works nowhere, or no fix was verified
  2  wrong arguments or unusable input
  3  could not tell: a runtime that is needed could not be measured"""


def help_text(about: str, *examples: str, ending: str = "") -> dict[str, Any]:
    return {
        "description": textwrap.fill(about, 78),
        "epilog": "\n  ".join(["examples:", *examples]) + (f"\n{ending}" if ending else ""),
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }


def _days(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?d?", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of days, such as 30")
    return float(text.removesuffix("d"))


def _add_options(parser: argparse.ArgumentParser, names: Iterable[str], required: str = "") -> None:
    """Add the flags of these options. One that is not given stays None."""
    groups: dict[str, Any] = {}
    for name in names:
        option, form = OPTIONS[name], OPTIONS[name].form
        if option.group not in groups:
            groups[option.group] = parser.add_argument_group(option.group)
        how: dict[str, Any] = {"action": "store_const", "const": not getattr(Options(), name)}
        if form.read:
            action = "append" if form.gathers else "store"
            how = {"action": action, "metavar": form.metavar, "type": form.read}
        add = groups[option.group].add_argument
        add(option.flag, dest=name, help=option.help, required=name == required, **how)


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that were given as flags."""
    return {
        name: option.form.gathers(value) if option.form.gathers else value
        for name, option in OPTIONS.items()
        if (value := getattr(arguments, name, None)) is not None
    }


def options_in_flags(words: Iterable[str]) -> dict[str, Any]:
    """Read the flags that a stored scan recorded. Unknown ones are passed over."""
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False, exit_on_error=False)
    _add_options(parser, _RUNNING)
    try:
        return given_options(parser.parse_known_args(list(words))[0])
    except argparse.ArgumentError as error:
        raise OrtmatrixError(
            f"A stored result has damaged flags: {error}.", "Scan it again."
        ) from None


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ortmatrix",
        **help_text(
            "Measure which onnxruntime releases load a model, run it and agree.",
            "ortmatrix scan model.onnx",
            "ortmatrix scan model.onnx --target triton:24.08",
            "ortmatrix run --target '>=1.20' -- pytest tests/",
            "ortmatrix explain model.onnx --runtime 1.16",
            ending=_EXIT_CODES,
        ),
    )
    parser.add_argument("--version", action="version", version=f"ortmatrix {VERSION}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, about: str, *examples: str) -> argparse.ArgumentParser:
        typed = [f"ortmatrix {name} {example}".strip() for example in examples]
        ending = _EXIT_CODES if name in ("scan", "run", "fix", "report") else ""
        added = commands.add_parser(name, help=about, **help_text(about, *typed, ending=ending))
        formats = ("table", "json", *_MORE_FORMATS.get(name, ()))
        added.set_defaults(format="table")
        if name != "record":
            added.add_argument("--format", choices=formats, help="of standard output")
        if name in ("scan", "run", "report"):
            more = "also print the method, the opset sweep, and a folder's models that pass"
            added.add_argument("--verbose", action="store_true", help=more)
        return added

    scan = command(
        "scan",
        "Which runtimes load the model, run it and agree?",
        "model.onnx",
        "model.onnx --runtime '>=1.20' --inputs real.npz",
        "model.onnx --target requirements.txt --format junit",
    )
    models = "or a folder of them, or of recorded calls (default: those of [tool.ortmatrix])"
    scan.add_argument("models", metavar="MODEL", nargs="*", type=Path, help=models)
    scan.add_argument("--out", metavar="DIR", type=Path, default=DEFAULT_OUT, help=_OUT)
    _add_options(scan, OPTIONS)

    program = "what starts your Python code (default: `command` in [tool.ortmatrix])"
    run = command(
        "run",
        "Does your own program give the same results on each runtime?",
        "-- python app.py",
        "--baseline old-requirements.txt --target requirements.txt -- pytest",
        "--target triton:24.01 --target web:1.22 -- pytest tests/",
    )
    run.add_argument("--out", metavar="DIR", type=Path, default=DEFAULT_OUT, help=_OUT)
    _add_options(run, FOR_A_PROGRAM)
    run.add_argument("words", metavar="-- COMMAND", nargs=argparse.REMAINDER, help=program)

    record = command(
        "record",
        "Run your program once, and save its calls as samples for a scan.",
        "-o calls -- python app.py",
    )
    record.add_argument(
        "-o", "--out", metavar="DIR", type=Path, required=True, help="for the calls"
    )
    most = "the most calls to keep of each model (default 32)"
    record.add_argument("--samples", metavar="N", type=int, help=most)
    record.add_argument("words", metavar="-- COMMAND", nargs=argparse.REMAINDER, help=program)

    diff = command(
        "diff",
        "Which runtimes does a new export lose or gain? Exits with 1 if any is lost, and with "
        "3 if it cannot tell.",
        "old.onnx new.onnx",
        "released/matrix.json model.onnx --format markdown",
    )
    side = "a model, a matrix.json or a report folder"
    diff.add_argument("old", metavar="OLD", type=Path, help=side)
    diff.add_argument("new", metavar="NEW", type=Path, help=side)
    diff.add_argument("--out", metavar="DIR", type=Path, help="write diff.md and diff.json there")
    same = "also exit with 1 if the two models' outputs differ, and with 3 if it cannot tell"
    diff.add_argument("--same-outputs", action="store_true", help=same)
    _add_options(diff, OPTIONS)

    explain = command(
        "explain",
        "Everything that stands between a model and one runtime.",
        "model.onnx --runtime 1.16",
        "model.onnx --runtime 1.26 --reproducer bug.onnx",
    )
    explain.add_argument("model", metavar="MODEL", type=Path)
    explain.add_argument("--runtime", metavar="R", required=True, help=SELECTOR_HELP)
    small = "write a small model that fails the same way, a script and a bug report"
    explain.add_argument("--reproducer", metavar="OUT", type=Path, help=small)
    _add_options(explain, _RUNNING)

    fix = command(
        "fix",
        "Write a copy that works on the target, verified there.",
        "model.onnx --target 1.16 -o model-1.16.onnx",
        "model.onnx --target triton:24.01 -o model-triton.onnx",
    )
    fix.add_argument("model", metavar="MODEL", type=Path)
    fix.add_argument("-o", "--out", metavar="OUT", type=Path, required=True, help="the copy")
    best = "write the best copy there if it fails verification"
    fix.add_argument("--keep-rejected", metavar="FILE", type=Path, help=best)
    loss = "permit a narrower type although some sample shows what it loses"
    fix.add_argument("--allow-loss", action="store_true", help=loss)
    _add_options(fix, ["targets", "all_patches", *_RUNNING], required="targets")

    targets = command(
        "targets",
        "Which versions does a deployment target support?",
        "",
        "ubuntu-22.04",
        "manylinux_2_17_x86_64:3.9",
        "uv.lock --format json",
    )
    targets.add_argument("target", metavar="T", nargs="?", help="default: list the named targets")
    _add_options(targets, ["offline"])

    runtimes = command(
        "runtimes", "What a selector means, and what is built.", "", "'>=1.18' --format json"
    )
    runtimes.add_argument("selectors", metavar="R", nargs="*", help=SELECTOR_HELP)
    _add_options(runtimes, ["targets", "all_patches", "provider", "cpu", "emulate", "offline"])

    report = command(
        "report",
        "Draw stored results again; merge those of several machines.",
        "ortmatrix-report/model/matrix.json --format markdown",
        "linux.json windows.json --target '>=1.20' --out merged",
    )
    report.add_argument("files", metavar="MATRIX.json", nargs="+", type=Path)
    report.add_argument("--out", metavar="DIR", type=Path, default=DEFAULT_OUT, help=_OUT)
    _add_options(report, ["targets", "strict", "all_patches", "provider", "session", "offline"])

    cache = command(
        "cache", "What is stored, and freeing it.", "", "prune", "prune --older-than 30"
    )
    cache.add_argument("action", nargs="?", choices=["prune"], help="remove all that is stored")
    cache.add_argument("--only", choices=["results", "environments"], help="prune only these")
    unused = "prune only what no scan has used for this long"
    cache.add_argument("--older-than", metavar="DAYS", type=_days, help=unused)
    return parser
