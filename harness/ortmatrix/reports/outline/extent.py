"""How far a scan's tests went, and what they left out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ortmatrix.evidence.deployment import WEB
from ortmatrix.evidence.measurement import InputFacts, Measurement
from ortmatrix.evidence.model_run import GapKind
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import GapResult, RuntimeResult
from ortmatrix.reports.outline.phrases import with_axes_named
from ortmatrix.reports.sentences.notes import plain_name
from ortmatrix.wording import count, listing, percent

GAP_ACTIONS: dict[GapKind, str] = {
    "out_of_time": "Scan again with a larger --timeout.",
    "baseline_crashed": "If some release does not crash there, compare with that one: "
    "--baseline RELEASE.",
    "not_compared": "Scan with real inputs (--inputs FILE), and with your own outputs for them "
    "(--expect FILE).",
    "unreached": "Scan with inputs that reach that part: --inputs FILE.",
    "constant_input": "If that varies in real use, scan with other values too: --inputs FILE.",
    "not_repeated": "",
    "unavailable": "",
    "unseen": "",
    "engine_only": "",
}
_MOST_OF_A_KIND = 3


def tested_lines(matrix: Matrix) -> list[str]:
    """Say what ran, and what its outputs were compared with."""
    if not any(row.load.ok for row in matrix.runtimes):
        return []
    texts = [_comparison(measurement, matrix) for measurement in matrix.measurements]
    return list(dict.fromkeys([*texts, *_adapters(matrix)]))


def method_lines(matrix: Matrix) -> Iterator[str]:
    """Say how outputs were compared. That is much the same in every scan."""
    for measurement in matrix.measurements:
        inputs, baseline = measurement.inputs, measurement.baseline
        if baseline is None:
            continue
        words = [f"The baseline is {plain_name(baseline.name)}."]
        if (witness := baseline.witness) and witness.version:
            words.append(f"It was checked against {witness.version}.")
        if inputs and inputs.edge_samples:
            words.append(f"{inputs.edge_samples} of the samples have extreme sizes or values.")
        words.append("Each percentage is a relative L2 error.")
        if baseline.version and not matrix.command:
            words.append(
                "This compares onnxruntime with itself. To check the export too, pass your "
                "framework's outputs with --expect."
            )
        yield " ".join(words)


def open_gaps(row: RuntimeResult) -> list[GapResult]:
    """Return a row's gaps, but for a sample that kills it too: a caution says more of that."""
    crashes = {caution.sample for caution in row.cautions if caution.status == "crash"}
    return [gap for gap in row.gaps if gap.case != "edge" or gap.sample not in crashes]


def gap_lines(
    rows: Iterable[RuntimeResult], matrix: Matrix, *, is_whole: bool = False
) -> list[str]:
    """Return a line for each kind of gap, which ends with what to do about it."""
    kinds: defaultdict[GapKind, dict[str, None]] = defaultdict(dict)
    for gap in (gap for row in rows for gap in open_gaps(row)):
        kinds[gap.kind][with_axes_named(gap.what, matrix.model)] = None
    lines = []
    for kind, found in kinds.items():
        shown = list(found)[: None if is_whole else _MOST_OF_A_KIND]
        if more := len(found) - len(shown):
            shown.append(f"And {more} more.")
        action = "" if matrix.command else GAP_ACTIONS[kind]
        lines.append(" ".join([*shown, action]).strip())
    return lines


def left_out_lines(matrix: Matrix) -> list[str]:
    """List what is not tested and is no gap, such as the samples that the baseline refused."""
    texts = (text for one in matrix.measurements for text in one.left_out)
    return [with_axes_named(text, matrix.model) for text in dict.fromkeys(texts)]


def elsewhere_text(matrix: Matrix) -> str:
    """Name the places where the model was not tested, and the flags that test it there."""
    rows = [row for row in matrix.runtimes if row.verdict != "unavailable"]
    web = [row.deployment.package for row in rows if row.package == WEB.name]
    is_tested = {
        "WebGPU (add `--runtime webgpu:latest`)": any(one.is_in_browser for one in web),
        "WebAssembly (`--runtime web:latest`)": any(not one.is_in_browser for one in web)
        or any(f.cause == "provider" for row in rows if row.browser for f in row.findings),
        "CUDA (`--runtime gpu:latest`)": any("CUDA" in row.provider for row in rows),
        "Arm (`--cpu cortex-a76`)": any("arm" in matrix.platform_of(row) for row in rows),
    }
    places = "".join(f"{place}, " for place, holds in is_tested.items() if not holds)
    return f"Not tested on {places}{'or on ' if places else ''}any release that is not shown here."


def caveat_lines(matrix: Matrix) -> list[str]:
    """Say each target's caveat once, with all the targets that have it."""
    names = defaultdict(list)
    for target in (target for target in matrix.targets if target.caveat):
        names[target.caveat].append(target.name)
    return [f"For {listing(own)}: {caveat}" for caveat, own in names.items()]


def _comparison(measurement: Measurement, matrix: Matrix) -> str:
    inputs, baseline = measurement.inputs, measurement.baseline
    if matrix.command:
        ran = listing((f"{count(one.calls, 'call')} to {one.name}" for one in matrix.models), 8)
    elif inputs:
        ran = _samples(inputs)
    else:
        return "The model was only loaded, so no outputs were compared."
    if baseline is None:
        return "No release ran the model on its samples, so no outputs were compared."
    other = baseline.version or plain_name(baseline.name)
    if matrix.command and not baseline.named:
        other = f"your own {other}"
    verb = "agree" if all(row.verdict == "ok" for row in matrix.runtimes) else "must agree"
    text = f"{ran}; outputs {verb} with {other} within {_allowed(measurement)}."
    if baseline.witness and not baseline.witness.version:
        text += f" No other release that runs it was at hand to check {baseline.version}."
    return text


def _samples(inputs: InputFacts) -> str:
    if not inputs.generated:
        if not inputs.recorded:
            return f"{count(inputs.samples, 'sample')} from {inputs.source}"
        calls = count(inputs.recorded, "recorded call")
        if inputs.of_calls:
            calls = f"{inputs.recorded} of the program's {count(inputs.of_calls, 'call')}"
        generated = inputs.samples + inputs.edge_samples - inputs.recorded
        return f"{calls} and {count(generated, 'generated sample')}" if generated else calls
    return count(inputs.samples + inputs.edge_samples, "generated sample")


def _allowed(measurement: Measurement) -> str:
    own = measurement.tolerances or {"": measurement.tolerance or 0}
    values = sorted({v for name, v in own.items() if name not in measurement.judged_by_limits})
    if not values:
        return "your limits"
    text, why = percent(values[0]), _why_so_wide(measurement)
    if values[1:]:
        text += f" (or {percent(values[-1])}, for an output that is {why or 'less precise'})"
    elif why:
        text += f", since the model is {why}"
    return f"your limits, and otherwise within {text}" if measurement.limits else text


def _why_so_wide(measurement: Measurement) -> str:
    rules = measurement.rules.by_value.values() if measurement.rules else ()
    traits = [rule.traits for rule in rules if rule.is_default]
    if any(one.is_quantised or one.has_integer_weights for one in traits):
        return "quantised"
    return "computed in 16 bits" if any(one.is_half for one in traits) else ""


def _adapters(matrix: Matrix) -> Iterator[str]:
    for row in (row for row in matrix.runtimes if row.adapter):
        browser = (row.browser or "a browser").partition(" built ")[0]
        ran = f"WebGPU ran in {browser}, on the adapter '{row.adapter}'."
        is_real = "hardware" in matrix.measurement_of(row).run_flags
        yield ran if is_real else f"{ran} That is software: no real GPU was used."
