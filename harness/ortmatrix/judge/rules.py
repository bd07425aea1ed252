"""The rule for each value, from its traits and the user's options."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache

from ortmatrix.evidence.model_facts import ValueInfo
from ortmatrix.evidence.rules import AT_LEAST, Rule, Rules, Traits, metric_of
from ortmatrix.judge.thresholds import (
    EXACT_STEP_FACTOR,
    FAULTY_DRIFT,
    FLOAT16_TOLERANCE,
    FLOAT32_TOLERANCE,
    INTEGER_WEIGHTS_TOLERANCE,
    QUANTISED_TOLERANCE,
    RANK_OF_IMAGES,
)


def rules_for(
    traits: Mapping[str, Traits],
    outputs: Iterable[ValueInfo],
    tolerance: float | None = None,
    limits: Mapping[str, float] = {},
) -> Rules:
    """Give each value the tolerance of its precision, or the user's, and each output its limits."""
    outputs = list(outputs)
    by_value = {name: _rule(own, tolerance) for name, own in traits.items()}
    widest = max((by_value[one.name].tolerance for one in outputs), default=FLOAT32_TOLERANCE)
    quantised = {one.name for one in outputs if traits[one.name].is_quantised}
    for name, (own, replaces) in limits_by_output(limits, outputs, quantised).items():
        by_value[name] = replace(by_value[name], limits=own, limits_replace=replaces)
    return Rules(Rule(tolerance=widest, is_default=tolerance is None), by_value)


def least_precise(one: Mapping[str, Traits], other: Mapping[str, Traits]) -> dict[str, Traits]:
    """Combine two models' traits: a value has each that it has in either."""

    def both(name: str) -> Traits:
        ours, theirs = (asdict(side.get(name, Traits())) for side in (one, other))
        return Traits(**{trait: ours[trait] or theirs[trait] for trait in ours})

    return {name: both(name) for name in one.keys() & other.keys()}


def rules_for_step(traits: Mapping[str, Traits], *, has_bytes: bool, is_tight: bool) -> Rules:
    """Return the rules for one node on fixed inputs, where quantisation amplifies no noise."""
    is_coarse = has_bytes or any(own.is_half for own in traits.values())
    usual = FLOAT16_TOLERANCE if is_coarse else FLOAT32_TOLERANCE
    rule = Rule(tolerance=usual * (EXACT_STEP_FACTOR if is_tight else 1))
    return Rules(rule, {name: replace(rule, traits=own) for name, own in traits.items()})


def showing_drift(rules: Rules) -> Rules:
    """Tighten the rules so that a faulty drift shows in any part of the graph that has it."""
    return tightened(rules, FAULTY_DRIFT / 2)


def tightened(rules: Rules, tolerance: float) -> Rules:
    """Allow no output more than this tolerance, whatever its limits."""

    def tighter(rule: Rule) -> Rule:
        return replace(rule, tolerance=min(rule.tolerance, tolerance), limits_replace=False)

    return Rules(tighter(rules.other), {name: tighter(r) for name, r in rules.by_value.items()})


@cache
def _rule(traits: Traits, tolerance: float | None) -> Rule:
    if traits.is_quantised:
        default = QUANTISED_TOLERANCE
    elif traits.has_integer_weights:
        default = INTEGER_WEIGHTS_TOLERANCE
    else:
        default = FLOAT16_TOLERANCE if traits.is_half else FLOAT32_TOLERANCE
    is_default = tolerance is None
    return Rule(
        tolerance=default if tolerance is None else tolerance, is_default=is_default, traits=traits
    )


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
