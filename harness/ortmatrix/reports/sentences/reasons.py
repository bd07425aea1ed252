"""Differences in words, and why a model that does not fail has its verdict."""

from collections.abc import Iterator, Sequence

from ortmatrix.evidence.model_run import Shapes
from ortmatrix.evidence.rules import AT_LEAST, metric_of
from ortmatrix.evidence.table import Reference
from ortmatrix.judge.differences import Difference, reported_size
from ortmatrix.judge.kinds import Reason
from ortmatrix.judge.thresholds import NOTICEABLE
from ortmatrix.judge.verdict import ModelJudgement
from ortmatrix.reports.matrix.row import DifferenceResult
from ortmatrix.reports.sentences.metrics import MEANINGS, figure_text, limit_text, metric_name
from ortmatrix.wording import listing, percent, shapes_text

FIXED_REASONS: dict[Reason, str] = {
    "inputs_refused": "no generated input ran; pass real ones with --inputs FILE",
    "out_of_time": "the time limit cut some of its samples; raise --timeout",
    "baseline_crashed": "the baseline crashed on a sample, so that one was not compared",
    "no_baseline": "no baseline ran, so there is nothing to compare with",
    "itself": "it is the baseline itself, so there is nothing else to compare it with",
    "disputed": "it agrees with the baseline, which is disputed",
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
NO_EVIDENCE: dict[str, str] = {
    "empty": "it is empty",
    "non_finite": "it is all NaN or infinity, or is computed from such values",
    "unfetched": "the runtime cannot hand it over, for its type or its size",
    "absent": "the runtime did not return it",
    "no_baseline": "there is nothing to compare it with",
    "itself": "this runtime is the baseline",
    "noise": "the model's own noise is as large as the difference",
}


def reason_text(judgement: ModelJudgement) -> str:
    """Say why a model that does not fail has its verdict."""
    words = [_main_reason(judgement)]
    if (placed := judgement.table.placement) and placed.taken:
        rest = listing(placed.fell_back)
        words.append(f"the CPU took over {rest}" if rest else "no operator fell back to the CPU")
    return "; ".join(filter(None, words))


def differences_in(judgement: ModelJudgement) -> tuple[DifferenceResult, ...]:
    differences = judgement.differences_on(judgement.ordinary)
    unsteady = {one.cell.output for one in differences if one.against == "repeat"}
    return tuple(
        difference_result(one, one.cell.output in unsteady) for one in judgement.differences
    )


def difference_result(difference: Difference, is_unsteady: bool = False) -> DifferenceResult:
    cell = difference.cell
    example = cell.slice.example if cell.slice and difference.is_in_slice else cell.example
    worst = (
        f"element {example.at} is {example.given} instead of {example.expected}" if example else ""
    )
    return DifferenceResult(
        output=cell.output,
        sample=cell.sample,
        kind=difference.kind,
        size=None if difference.kind == "shape" else reported_size(difference),
        detail=detail_of(difference) + (", inside the model" if difference.is_inner else ""),
        mismatches=0 if difference.kind == "values" else cell.mismatches,
        worst="" if difference.kind == "shape" else worst,
        part=cell.slice.subscript if cell.slice and difference.is_in_slice else "",
        excuse=difference.excuse,
        limit=difference.breach.metric if difference.breach else None,
        is_fault=difference.is_fault,
        is_unsteady=is_unsteady,
        is_shared=difference.is_shared,
    )


def difference_text(difference: Difference, *, is_edge: bool = False) -> str:
    result, other = difference_result(difference), _OTHERS.get(difference.against, "the baseline")
    what = f"output '{result.output}' differs from {other}: {result.detail}"
    if result.limit and not is_edge:  # A limit is about all samples together.
        return what
    example = f", {result.worst}" if result.worst else ""
    return f"{what} (in sample {result.sample}{example})"


def wrong_call_text(difference: Difference, model: str, call: int | None) -> str:
    result = difference_result(difference)
    if result.limit:
        return f"output '{result.output}' of {model}: {result.detail}"
    example = f" ({result.worst})" if result.worst else ""
    return f"output '{result.output}' of {model}, call {call}: {result.detail}{example}"


def on_shapes(shapes: Shapes) -> str:
    return f", when the inputs have the shapes {shapes_text(shapes)}" if shapes else ""


def not_compared_text(names: Sequence[str], why: str) -> str:
    first, *others = (f"'{name}'" for name in names)
    more = f" (and {listing(others)})" if others else ""
    return f"output {first}{more} was not compared: {NO_EVIDENCE[why]}"


def not_compared_in(judgement: ModelJudgement) -> tuple[str, ...]:
    return tuple(f"{name} ({NO_EVIDENCE[lack]})" for name, lack in judgement.not_compared.items())


def detail_of(difference: Difference) -> str:
    cell = difference.cell
    if breach := difference.breach:
        side = "below" if metric_of(breach.metric) in AT_LEAST else "above"
        value = figure_text(breach.metric, breach.value)
        meaning = MEANINGS[metric_of(breach.metric)]
        name = metric_name(breach.metric)
        place = f" in {cell.slice.subscript}" if cell.slice and difference.is_in_slice else ""
        limit = limit_text(breach.metric, breach.limit)
        return f"{meaning} ({name}) is {value}{place}, {side} the limit of {limit}"
    if difference.kind == "shape":
        example = cell.example
        return f"{example.given} instead of {example.expected}" if example else "another shape"
    if difference.kind != "values":
        what = "labels differ" if difference.is_label else "values differ"
        what = (
            "values differ because of NaN or infinity" if difference.kind == "non_finite" else what
        )
        return f"{cell.mismatches} of {cell.places} {what}"
    if difference.is_beyond and not cell.scale:
        return f"values of about {cell.error:.2g} instead of zeros"
    place = f" in {cell.slice.subscript}" if cell.slice and difference.is_in_slice else ""
    drift = (
        ", while another release or optimisation level comes far closer"
        if difference.is_drift
        else ""
    )
    size = reported_size(difference)
    return f"it is {percent(size)} off{place}{drift}"


def _main_reason(judgement: ModelJudgement) -> str:
    differences = judgement.differences_on(
        [judgement.deciding_run.sample] if judgement.deciding_run else ()
    )
    match judgement.reason:
        case "cannot_feed" if judgement.deciding_run:
            return f"not run: {judgement.deciding_run.outcome.message}"
        case "noise":
            noisy = next(one for one in differences if one.excuse in _NOISE)
            why = _NOISE[str(noisy.excuse)]
            return f"output '{noisy.cell.output}' differs, but that may be no fault: {why}"
        case "not_compared":
            return "; ".join(_not_compared(judgement)) or "it has no output to compare"
        case "agrees":
            return "; ".join(_remarks(judgement))
    return FIXED_REASONS.get(judgement.reason, "")


def _not_compared(judgement: ModelJudgement) -> Iterator[str]:
    for why in dict.fromkeys(judgement.not_compared.values()):
        names = [name for name, own in judgement.not_compared.items() if own == why]
        yield not_compared_text(names, why)


def _remarks(judgement: ModelJudgement) -> list[str]:
    remarks = []
    size = max((one.size for one in judgement.differences if not one.excuse), default=0)
    if size > NOTICEABLE and not judgement.metrics:
        remarks.append(f"up to {percent(size)} from the baseline, which is within the tolerance")
    if tied := [one.cell.output for one in judgement.differences if one.excuse == "tie"]:
        remarks.append(f"output '{tied[0]}' differs only where two scores are tied")
    if any(one.excuse == "cpu" for one in judgement.differences):
        remarks.append("it agrees once the baseline's 8-bit products are kept from overflowing")
    return remarks
