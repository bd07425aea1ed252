"""A judgement in words. A failure to load or run is worded by its finding instead."""

from collections import defaultdict

from ortmatrix.evidence.rules import AT_LEAST, metric_of
from ortmatrix.evidence.table import Reference
from ortmatrix.judge.differences import Reading, worst_by_output
from ortmatrix.judge.outputs import Lack
from ortmatrix.judge.thresholds import NOTICEABLE
from ortmatrix.judge.verdict import Judgement
from ortmatrix.reports.matrix.row import Difference, Gap, Reason
from ortmatrix.reports.outline.figures import MEANINGS, figure_text, metric_name
from ortmatrix.wording import count, listing, percent

_FIXED: dict[Reason, str] = {
    "inputs_refused": "no generated input ran; pass real ones with --inputs FILE",
    "out_of_time": "the time limit cut some of its samples; raise --timeout",
    "baseline_crashed": "the baseline crashed on a sample, so that one was not compared",
    "no_baseline": "no baseline ran, so there is nothing to compare with",
    "itself": "it is the baseline itself, so there is nothing else to compare it with",
    "disputed": "its shard's baseline gives different answers from another shard's",
    "placement_unknown": "it does not tell whether the provider took any node",
}
_OTHERS: dict[Reference, str] = {
    "expected": "the expected values",
    "repeat": "an earlier run on the same inputs",
    "peer": "another runtime's",
}
_NOISE = {
    "random": "the model is random",
    "sensitive": "the model is so sensitive that a tiny change of its inputs moves it as far",
    "rounding": "the model rounds values inside, and a tiny change before that moves it as far",
}
_LACKS: dict[Lack, str] = {
    "empty": "it is empty",
    "non_finite": "it is all NaN or infinity, or is computed from such values",
    "unfetched": "the runtime cannot hand it over, for its type or its size",
    "absent": "the runtime did not return it",
    "no_baseline": "there is nothing to compare it with",
    "itself": "this runtime is the baseline",
    "noise": "the model's own noise is as large as the difference",
}


def reason_text(found: Judgement, shapes: str = "") -> str:
    """Say why a row has its verdict. `shapes` are those of the sample that decided."""
    words = [_main_reason(found, shapes)]
    if (placed := found.table.placement) and placed.taken and found.verdict != "differs":
        rest = listing(placed.fell_back)
        words.append(f"the CPU took over {rest}" if rest else "no operator fell back to the CPU")
    return "; ".join(filter(None, words))


def differences_in(found: Judgement) -> tuple[Difference, ...]:
    readings = found.readings_on(found.ordinary)
    unsteady = {one.cell.output for one in readings if one.against == "repeat"}
    return tuple(difference_of(one, one.cell.output in unsteady) for one in found.differences)


def difference_of(reading: Reading, is_unsteady: bool = False) -> Difference:
    cell = reading.cell
    example = cell.slice.example if cell.slice and reading.is_in_slice else cell.example
    worst = (
        f"element {example.at} is {example.given} instead of {example.expected}" if example else ""
    )
    return Difference(
        output=cell.output,
        sample=cell.sample,
        kind=reading.kind,
        size=None if reading.kind == "shape" else _size(reading),
        detail=_detail(reading) + (", inside the model" if reading.is_inner else ""),
        mismatches=0 if reading.kind == "values" else cell.mismatches,
        worst="" if reading.kind == "shape" else worst,
        excuse=reading.excuse,
        limit=reading.breach.metric if reading.breach else None,
        is_fault=reading.is_fault,
        is_unsteady=is_unsteady,
        is_shared=reading.is_shared,
    )


def difference_text(reading: Reading, shapes: str, *, is_edge: bool = False) -> str:
    difference = difference_of(reading)
    other = _OTHERS.get(reading.against, "the baseline")
    what = f"output '{difference.output}' differs from {other}: {difference.detail}"
    if difference.limit and not is_edge:  # A limit is about all samples together.
        return what
    example = f", {difference.worst}" if difference.worst else ""
    return f"{what} (in sample {difference.sample}{example}){on_shapes(shapes)}"


def on_shapes(shapes: str) -> str:
    return f", when the inputs have the shapes {shapes}" if shapes else ""


def not_compared_in(found: Judgement) -> tuple[str, ...]:
    return tuple(f"{name} ({_LACKS[lack]})" for name, lack in found.not_compared.items())


def gaps_in(found: Judgement) -> list[Gap]:
    """Return what a time limit cut, and the outputs that have no evidence."""
    cut = {"sample": found.table.cut_ordinary, "edge sample": found.table.cut_edges}
    what = " and ".join(count(number, noun) for noun, number in cut.items() if number)
    gaps = [Gap(kind="out_of_time", what=f"The time limit cut {what}.")] if what else []
    return gaps + [Gap(kind="not_compared", what=f"O{text[1:]}.") for text in _lacking(found)]


def _lacking(found: Judgement) -> list[str]:
    by_lack = defaultdict(list)
    for name, lack in found.not_compared.items():
        by_lack[lack].append(f"'{name}'")
    return [
        f"output {names[0]}"
        + (f" (and {listing(names[1:])})" if names[1:] else "")
        + f" was not compared: {_LACKS[lack]}"
        for lack, names in by_lack.items()
    ]


def _size(reading: Reading) -> float:
    """The floor only decides what passes, so a difference that does not is given as it is."""
    is_plain = reading.kind == "values" and not reading.is_in_slice and reading.cell.scale
    return reading.cell.l2 if is_plain and reading.is_beyond else reading.size


def _detail(reading: Reading) -> str:
    cell = reading.cell
    if breach := reading.breach:
        side = "below" if metric_of(breach.metric) in AT_LEAST else "above"
        value = figure_text(breach.metric, breach.value)
        meaning = MEANINGS[metric_of(breach.metric)]
        name = metric_name(breach.metric)
        return f"{meaning} ({name}) is {value}, {side} the limit of {breach.limit:g}"
    if reading.kind == "shape":
        example = cell.example
        return f"{example.given} instead of {example.expected}" if example else "another shape"
    if reading.kind != "values":
        what = "labels differ" if reading.is_label else "values differ"
        what = "values differ because of NaN or infinity" if reading.kind == "non_finite" else what
        return f"{cell.mismatches} of {cell.places} {what}"
    if reading.is_beyond and not cell.scale:
        return f"values of about {cell.error:.2g} instead of zeros"
    place = f" in {cell.slice.subscript}" if cell.slice and reading.is_in_slice else ""
    drift = (
        ", while another release or optimisation level comes far closer" if reading.is_drift else ""
    )
    return f"it is {percent(_size(reading))} off{place} (relative L2 {_size(reading):.2g}){drift}"


def _main_reason(found: Judgement, shapes: str) -> str:
    readings = found.readings_on([found.sample.sample] if found.sample else ())
    match found.reason:
        case "cannot_feed" if found.sample:
            return f"not run: {found.sample.outcome.message}"
        case "unstable":
            worst = worst_by_output(one for one in readings if one.against == "repeat")[0]
            return difference_text(worst, shapes)
        case "differs":
            others = [f"'{one.cell.output}'" for one in found.faults[1:]]
            also = f"; other outputs differ too: {listing(others)}" if others else ""
            return difference_text(found.faults[0], shapes) + also
        case "noise":
            noisy = next(one for one in readings if one.excuse in _NOISE)
            why = _NOISE[str(noisy.excuse)]
            return f"output '{noisy.cell.output}' differs, but that may be no fault: {why}"
        case "not_compared":
            return "; ".join(_lacking(found)) or "it has no output to compare"
        case "agrees":
            return "; ".join(_remarks(found))
    return _FIXED.get(found.reason, "")


def _remarks(found: Judgement) -> list[str]:
    remarks = []
    size = max((one.size for one in found.differences if not one.excuse), default=0)
    if size > NOTICEABLE and not found.metrics:
        remarks.append(f"up to {percent(size)} from the baseline, which is within the tolerance")
    if tied := [one.cell.output for one in found.differences if one.excuse == "tie"]:
        remarks.append(f"output '{tied[0]}' differs only where two scores are tied")
    if any(one.excuse == "cpu" for one in found.differences):
        remarks.append("it agrees once the baseline's 8-bit products are kept from overflowing")
    return remarks
