"""A script of onnxruntime's own API that fails where a release has the fault."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ortmatrix.collect.compare.agreement import judge_between
from ortmatrix.collect.experiments.fault import FaultCheck
from ortmatrix.evidence.session_code import code_for
from ortmatrix.model.randomness import is_random
from ortmatrix.runtimes.probing.protocol import SERVER_THREADS
from ortmatrix.runtimes.probing.values import Array, Value, is_float, is_text
from ortmatrix.tools.explain.example import Example

FIRST_LINE = '"""Written by `ortmatrix explain`. It ends with an error where the fault is."""'
LOADED = "The model loads."
_OPENING = f"""\
{FIRST_LINE}

import faulthandler
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

here = Path(__file__).resolve().parent
print("onnxruntime", onnxruntime.__version__, flush=True)
"""
_COMPARISON = """\
    for name, atol in tolerances.items():
        [actual] = session.run([name], inputs)
        assert actual.shape == expected[name].shape, (name, actual.shape, expected[name].shape)
        if atol is None:
            np.testing.assert_array_equal(actual, expected[name], err_msg=name)
        else:
            np.testing.assert_allclose(actual, expected[name], rtol=0, atol=atol, err_msg=name)"""


@dataclass(frozen=True, kw_only=True)
class FileNames:
    """Those of the files that lie beside the script."""

    model: str
    inputs: str
    expected: str


def can_have_a_script(example: Example, fault: FaultCheck) -> bool:
    """Whether the runtime is a Python package, and NumPy alone can hold the inputs."""
    inputs = example.inputs.items() if example.inputs and fault.needs_inputs else ()
    is_python = fault.runtime.environment.launcher.takes_paths
    return is_python and all(_is_plain(value) for _, value in inputs)


def wrong_outputs(example: Example, fault: FaultCheck) -> dict[str, float | None]:
    """Return each output that the script compares, with the absolute difference that it allows.

    That is the scan's tolerance, or half of the fault if that is less. None asks for equality.
    """
    if example.expected is None:
        return {}
    answer = fault.on_runtime(example.proto, example.inputs)
    runs = [*(answer.outputs or ()), *(answer.runs[0].later if answer.runs else ())]
    found, allowed = judge_between([example.expected] * len(runs), runs, fault.rules), {}
    for wrong in found.wrong_outputs:
        name = wrong.cell.output
        right, given = example.expected[name], runs[wrong.cell.sample][name]
        if isinstance(right, np.ndarray) and _is_plain(right):
            tolerance = fault.rules.of(name).tolerance
            allowed[name] = _atol(right, np.asarray(given), tolerance) if is_float(right) else None
    return allowed


def script_for(
    example: Example, fault: FaultCheck, names: FileNames, tolerances: Mapping[str, float | None]
) -> str:
    lines = [_OPENING, *_session_lines(fault, names.model), f'print("{LOADED}", flush=True)']
    if example.inputs is not None and fault.needs_inputs:
        lines += ["", f"inputs = dict(np.load(here / {names.inputs!r}))"]
        if tolerances:
            lines.append(f"expected = dict(np.load(here / {names.expected!r}))")
            lines.append(f"tolerances = {dict(tolerances)!r}")
        lines.append(f"for _ in range({fault.repeats + 1}):")
        lines.append(_COMPARISON if tolerances else "    session.run(None, inputs)")
    return "\n".join([*lines, "del session", 'print("No fault here.")', ""])


def _session_lines(fault: FaultCheck, model: str) -> Iterator[str]:
    environment = fault.runtime.environment
    settings = {"threads": SERVER_THREADS} | environment.session.with_absolute_paths()
    disabled = settings.pop("disabled_optimizers", None)
    seconds = environment.launcher.time_limit(fault.runtime.prober.timeout)
    yield f"faulthandler.dump_traceback_later({seconds:g}, exit=True)  # A hang is a fault too."
    if is_random(fault.runtime.model.proto):
        yield f"onnxruntime.set_seed({fault.seed})"
    yield "options = onnxruntime.SessionOptions()"
    yield from (code_for(key, value, "pypi") for key, value in settings.items())
    arguments = f"str(here / {model!r}), options, providers=[{environment.deployment.provider!r}]"
    if disabled:
        arguments += f", disabled_optimizers={str(disabled).split(',')!r}"
    yield f"session = onnxruntime.InferenceSession({arguments})"


def _atol(right: Array, given: Array, tolerance: float) -> float:
    sizes = np.abs(right[np.isfinite(right)].astype(np.float64))
    allowed = tolerance * sizes.max(initial=0) or tolerance
    if given.shape == right.shape:
        both = np.isfinite(right) & np.isfinite(given)
        error = np.abs(right[both].astype(np.float64) - given[both]).max(initial=0)
        has_same_holes = np.array_equal(np.isfinite(right), np.isfinite(given))
        allowed = min(allowed, error / 2) if error and has_same_holes else allowed
    return float(f"{allowed:.2g}")


def _is_plain(value: Value) -> bool:
    return isinstance(value, np.ndarray) and (is_text(value) or value.dtype.isbuiltin == 1)
