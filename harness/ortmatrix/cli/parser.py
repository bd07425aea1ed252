"""The flags and help of `ortmatrix`."""

import argparse
import re
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ortmatrix.version import VERSION

DEFAULT_OUT = Path("ortmatrix-report")
# Every command has table and json.
_MORE_FORMATS = {
    "scan": ("markdown", "junit"),
    "report": ("markdown", "junit"),
    "diff": ("markdown",),
}
_SELECTOR = (
    "1.17, 1.17.1, '>=1.18,<1.24', latest, primary, a Python's path, or web:, node:, openvino: or "
    "gpu: before a version; 1.29@neoverse-n1 emulates that Arm core"
)
_SESSION = (
    "optimization, threads, disabled_optimizers, mem_reuse, mem_pattern, custom_ops, or a config "
    "entry"
)
_STRICT = "a caution fails the gate, and unverified outputs leave it open"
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


def _dim(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=N, such as batch=2")
    return name, int(size)


def _shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    words = [word for word in re.split(r"[\s,x]+", sizes.strip("[]() ")) if word]
    if not name or not all(word.isdecimal() for word in words):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=N,N,..., such as audio=1,576")
    return name, [int(word) for word in words]


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"'{text}' is not KEY=VALUE, such as optimization=off")
    return key.strip(), value


def _days(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?d?", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of days, such as 30")
    return float(text.removesuffix("d"))


def _add_deployment(parser: argparse.ArgumentParser, *, cpus: bool = True) -> None:
    add = parser.add_argument_group("the deployment").add_argument
    add("--provider", metavar="NAME", help="an execution provider, such as CUDA or OpenVINO")
    add("--session", metavar="KEY=VALUE", type=_setting, action="append", default=[], help=_SESSION)
    if cpus:
        _add_cpus(add)


def _add_cpus(add: Callable[..., object]) -> None:
    add("--cpu", action="append", default=[], help="emulate this Arm core for all that is selected")
    add("--no-emulate", action="store_true", help="measure Arm targets on this machine's CPU")


def _add_scanning(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--runtime", metavar="R", action="append", default=[], help=_SELECTOR)
    _add_target(parser, "where it must work; see `ortmatrix targets`")
    add("--strict", action="store_true", help=_STRICT)
    add("--no-run", action="store_true", help="only load the model")
    add("--no-sweep", action="store_true", help="leave out the opset sweep")
    add("--bench", action="store_true", help="time each release, and measure its memory")
    _add_releases(parser)
    _add_running(parser)


def _add_running(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("inputs and comparison").add_argument
    add("--inputs", metavar="FILE", type=Path, help=".npz, .npy, JSON or a test_data_set folder")
    add("--expect", metavar="FILE", type=Path, help="the outputs to compare with")
    add("--baseline", metavar="R", help="compare with this runtime, or with `reference`")
    add("--dim", metavar="NAME=N", type=_dim, action="append", default=[], help="size an open axis")
    add("--shape", metavar="NAME=N,N", type=_shape, action="append", default=[], help="of an input")
    add("--samples", metavar="N", type=int, help="ordinary ones to generate (default: as needed)")
    add("--no-edges", action="store_true", help="leave out the edge samples, and their cautions")
    add("--seed", metavar="N", type=int, default=0, help="for inputs and random operators")
    add("--tolerance", metavar="X", type=float, help="relative L2 (default: by precision)")
    _add_deployment(parser)
    add = parser.add_argument_group("measuring").add_argument
    add("--no-cache", action="store_true", help="measure again; environments are kept")
    add("--jobs", metavar="N", type=int, help="probes at once (default: by cores and memory)")
    add(
        "--timeout", metavar="SECONDS", type=float, help="for each load, and each run (default 120)"
    )


def _add_releases(parser: argparse.ArgumentParser, *, patches: bool = True) -> None:
    if patches:
        parser.add_argument("--all-patches", action="store_true", help="every patch of a range")
    parser.add_argument("--offline", action="store_true", help="use only what is stored")


def _add_target(parser: argparse.ArgumentParser, about: str, *, required: bool = False) -> None:
    parser.add_argument(
        "--target", metavar="T", action="append", default=[], required=required, help=about
    )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ortmatrix",
        **help_text(
            "Measure which onnxruntime releases load a model, run it and agree.",
            "ortmatrix scan model.onnx",
            "ortmatrix scan model.onnx --target triton:24.08",
            "ortmatrix explain model.onnx --runtime 1.16",
            ending=_EXIT_CODES,
        ),
    )
    parser.add_argument("--version", action="version", version=f"ortmatrix {VERSION}")
    # For the commands that lack these flags.
    parser.set_defaults(runtime=[], no_run=False, no_sweep=True, bench=False)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, about: str, *examples: str) -> argparse.ArgumentParser:
        typed = [f"ortmatrix {name} {example}".strip() for example in examples]
        ending = _EXIT_CODES if name in ("scan", "fix", "report") else ""
        added = commands.add_parser(name, help=about, **help_text(about, *typed, ending=ending))
        formats = ("table", "json", *_MORE_FORMATS.get(name, ()))
        added.add_argument("--format", choices=formats, default="table", help="of standard output")
        return added

    scan = command(
        "scan",
        "Which runtimes load the model, run it and agree?",
        "model.onnx",
        "model.onnx --runtime '>=1.20' --inputs real.npz",
        "model.onnx --target requirements.txt --format junit",
    )
    models = "or a folder of them (default: those of [tool.ortmatrix], else an example)"
    scan.add_argument("models", metavar="MODEL", nargs="*", type=Path, help=models)
    scan.add_argument("--out", metavar="DIR", type=Path, default=DEFAULT_OUT, help=_OUT)
    _add_scanning(scan)

    diff = command(
        "diff",
        "Which runtimes does a new export lose or gain? Exits with 1 if any is lost.",
        "old.onnx new.onnx",
        "released/matrix.json model.onnx --format markdown",
    )
    side = "a model, a matrix.json or a report folder"
    diff.add_argument("old", metavar="OLD", type=Path, help=side)
    diff.add_argument("new", metavar="NEW", type=Path, help=side)
    diff.add_argument("--out", metavar="DIR", type=Path, help="write diff.md and diff.json there")
    _add_scanning(diff)
    diff.set_defaults(no_sweep=True)

    explain = command(
        "explain",
        "Everything that stands between a model and one runtime.",
        "model.onnx --runtime 1.16",
        "model.onnx --runtime 1.26 --reproducer bug.onnx",
    )
    explain.add_argument("model", metavar="MODEL", type=Path)
    explain.add_argument("--runtime", metavar="R", required=True, help=_SELECTOR)
    small = "write a small model that fails the same way"
    explain.add_argument("--reproducer", metavar="OUT", type=Path, help=small)
    _add_releases(explain, patches=False)
    _add_running(explain)

    fix = command(
        "fix",
        "Write a copy that works on the target, verified there.",
        "model.onnx --target 1.16 -o model-1.16.onnx",
        "model.onnx --target triton:24.01 -o model-triton.onnx",
    )
    fix.add_argument("model", metavar="MODEL", type=Path)
    _add_target(fix, "where it must work; see `ortmatrix targets`", required=True)
    fix.add_argument("-o", "--out", metavar="OUT", type=Path, required=True, help="the copy")
    best = "write the best copy there if it fails verification"
    fix.add_argument("--keep-rejected", metavar="FILE", type=Path, help=best)
    _add_releases(fix)
    _add_running(fix)

    targets = command(
        "targets",
        "Which versions does a deployment target support?",
        "",
        "ubuntu-22.04",
        "manylinux_2_17_x86_64:3.9",
        "uv.lock --format json",
    )
    targets.add_argument("target", metavar="T", nargs="?", help="default: list the named targets")
    _add_releases(targets, patches=False)

    runtimes = command(
        "runtimes", "What a selector means, and what is built.", "", "'>=1.18' --format json"
    )
    runtimes.add_argument("selectors", metavar="R", nargs="*", help=_SELECTOR)
    _add_target(runtimes, "add the runtimes that a scan for this target measures")
    _add_cpus(runtimes.add_argument)
    _add_releases(runtimes)

    report = command(
        "report",
        "Draw stored results again; merge those of several machines.",
        "ortmatrix-report/model/matrix.json --format markdown",
        "linux.json windows.json --target '>=1.20' --out merged",
    )
    report.add_argument("files", metavar="MATRIX.json", nargs="+", type=Path)
    _add_target(report, "judge this target in place of the stored ones")
    report.add_argument("--out", metavar="DIR", type=Path, default=DEFAULT_OUT, help=_OUT)
    report.add_argument("--strict", action="store_true", help=_STRICT)
    _add_releases(report)
    _add_deployment(report, cpus=False)

    cache = command(
        "cache", "What is stored, and freeing it.", "", "prune", "prune --older-than 30"
    )
    cache.add_argument("action", nargs="?", choices=["prune"], help="remove all that is stored")
    cache.add_argument("--only", choices=["results", "environments"], help="prune only these")
    unused = "prune only what no scan has used for this long"
    cache.add_argument("--older-than", metavar="DAYS", type=_days, help=unused)
    return parser
