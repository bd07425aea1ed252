"""Limits on outputs: `[OUTPUT:]METRIC[@AXIS] = X`, checked, and matched to a model's outputs."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.model_facts import ValueInfo
from ortmatrix.evidence.rules import AT_LEAST, METRICS, Metric
from ortmatrix.judge.rules import fits
from ortmatrix.judge.thresholds import RANK_OF_IMAGES
from ortmatrix.wording import did_you_mean, listing, shape_text

_RANGES: dict[Metric, tuple[float, float]] = {
    "l2": (0, math.inf), "abs": (0, math.inf), "cosine": (-1, 1), "top1": (0, 1),
}  # fmt: skip


def parse_limits(given: object) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise OrtmatrixError(f"limits cannot be {given!r}.", 'Give a dict, such as {"top1": 0.98}.')
    limits = {}
    for key, value in given.items():
        word, at, axis = key.rpartition(":")[2].partition("@")
        if (metric := next((known for known in METRICS if known == word), None)) is None:
            raise OrtmatrixError(
                f"The limit '{key}' names no metric.",
                f"{did_you_mean(word, METRICS)}The metrics are {listing(METRICS)}.",
            )
        if at and not (metric in AT_LEAST and re.fullmatch(r"-?\d+", axis)):
            raise OrtmatrixError(
                f"The limit '{key}' cannot have '@{axis}'.",
                "Only top1 and cosine take an axis, which is a number, as in top1@1=0.98.",
            )
        low, high = _RANGES[metric]
        try:
            limits[key] = number = float(str(value))
        except ValueError:
            number = math.nan
        if not (low <= number <= high and math.isfinite(number)):
            reach = f"from {low} to {high}" if high < math.inf else f"of {low} or more"
            raise OrtmatrixError(f"The limit {key} cannot be {value}.", f"Give a number {reach}.")
    return limits


def require_fitting(limits: Iterable[str], outputs: Sequence[ValueInfo]) -> None:
    """Check that each limit fits one of these outputs."""
    for key in limits:
        name, _, metric = key.rpartition(":")
        named = [output for output in outputs if output.name == name or not name]
        if not named:
            names = list(dict.fromkeys(output.name for output in outputs))
            raise OrtmatrixError(
                f"The limit '{key}' names '{name}', which is not one of the outputs.",
                f"{did_you_mean(name, names)}Those are: {listing(names, 20)}.",
            )
        if any(fits(metric, output, is_named=bool(name)) for output in named):
            continue
        problem = f"{metric} makes no sense for {repr(name) if name else 'any of the outputs'}."
        images = [one for one in named if len(one.dims or ()) >= RANK_OF_IMAGES]
        if metric == "top1" and images and fits("l2", images[0], is_named=True):
            raise OrtmatrixError(
                f"top1 needs the axis of the classes for '{images[0].name}', which has the shape "
                f"{shape_text(images[0].dims)}.",
                f"Name it after an @, as in --limit {key}@1=0.98.",
            )
        choices = (_choices_for(output, is_named=bool(name)) for output in outputs[:8])
        raise OrtmatrixError(problem, "; ".join(choices) + ".")


def _choices_for(output: ValueInfo, *, is_named: bool) -> str:
    own = [metric for metric in METRICS if fits(metric, output, is_named=is_named)]
    takes = f"takes {listing(own)}" if own else "compares exactly"
    return f"'{output.name}' is {output.elem_type} {shape_text(output.dims)}, and {takes}"
