"""Limits on outputs: `[OUTPUT:]METRIC[@AXIS] = X`, checked, and matched to a model's outputs."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.model_facts import ValueInfo
from ortmatrix.evidence.rules import AT_LEAST, Metric, metric_of
from ortmatrix.wording import did_you_mean, listing, shape_text

_RANGES: dict[Metric, tuple[float, float]] = {
    "l2": (0, math.inf), "abs": (0, math.inf), "cosine": (-1, 1), "top1": (0, 1),
}  # fmt: skip
METRICS = tuple(_RANGES)
# From this rank on, the last axis is seldom that of the classes.
RANK_OF_IMAGES = 4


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


def fits(metric: str, output: ValueInfo, *, is_named: bool) -> bool:
    """Whether a metric, with or without an axis, can be measured on an output."""
    kind, dims, (word, _, axis) = output.elem_type, output.dims, metric.partition("@")
    if not any(number in kind for number in ("FLOAT", "DOUBLE", "INT8")):
        return False
    if word not in AT_LEAST or ("MAP" in kind and not axis):
        return True
    if "SEQUENCE" in kind or "MAP" in kind:
        return False
    if dims is None:
        return True
    if axis:
        return -len(dims) <= int(axis) < len(dims) and dims[int(axis)] != 1
    # One open axis holds a number for each input, unless the user says that it is a row.
    is_column = len(dims) == 1 and not isinstance(dims[0], int) and not is_named
    is_image = word == "top1" and len(dims) >= RANK_OF_IMAGES
    return dims[-1:] not in ((), (1,)) and not (is_column or is_image)


def limits_by_output(
    limits: Mapping[str, float], outputs: Sequence[ValueInfo], quantised: Collection[str]
) -> dict[str, tuple[dict[str, float], bool]]:
    """Give each output its limits, and say whether they replace its tolerance.

    A limit that names no output is for each that it fits, and one that names its output wins.
    top1 and cosine are blind to much, so they replace the tolerance only of an output that the
    user is sure to have meant.
    """
    found: dict[str, tuple[dict[str, float], bool]] = {}
    for key in sorted(limits, key=lambda key: ":" in key):
        name, _, metric = key.rpartition(":")
        # Bytes are labels or a mask, unless they come from a quantised operator.
        numbers = (one for one in outputs if "INT8" not in one.elem_type or one.name in quantised)
        chosen = (one for one in outputs if one.name == name) if name else numbers
        fitting = [one.name for one in chosen if fits(metric, one, is_named=bool(name))]
        replaces = len(fitting) == 1 or metric_of(metric) not in AT_LEAST
        for output in fitting:
            own, did_replace = found.get(output, ({}, False))
            found[output] = {**own, metric: limits[key]}, replaces or did_replace
    return found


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
