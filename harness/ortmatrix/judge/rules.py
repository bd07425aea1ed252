"""The rule for each value, from its traits and the user's options."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from functools import cache

from ortmatrix.collect.options.limits import limits_by_output
from ortmatrix.evidence.model_facts import ValueInfo
from ortmatrix.evidence.rules import Rule, Rules, Traits
from ortmatrix.judge.thresholds import (
    EXACT_STEP_FACTOR,
    FAULTY_DRIFT,
    FLOAT16_TOLERANCE,
    FLOAT32_TOLERANCE,
    INTEGER_WEIGHTS_TOLERANCE,
    QUANTISED_TOLERANCE,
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

    def tightened(rule: Rule) -> Rule:
        return replace(rule, tolerance=min(rule.tolerance, FAULTY_DRIFT / 2))

    return Rules(tightened(rules.other), {n: tightened(r) for n, r in rules.by_value.items()})


@cache
def _rule(traits: Traits, tolerance: float | None) -> Rule:
    default = max(
        FLOAT32_TOLERANCE,
        traits.is_half * FLOAT16_TOLERANCE,
        traits.has_integer_weights * INTEGER_WEIGHTS_TOLERANCE,
        traits.is_quantised * QUANTISED_TOLERANCE,
    )
    is_default = tolerance is None
    return Rule(
        tolerance=default if tolerance is None else tolerance, is_default=is_default, traits=traits
    )
