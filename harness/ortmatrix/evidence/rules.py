"""What each output is judged by. These types are stored in `matrix.json`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

Metric = Literal["l2", "abs", "cosine", "top1"]
METRICS: tuple[Metric, ...] = get_args(Metric)
AT_LEAST: tuple[Metric, ...] = ("cosine", "top1")
# For each output, a number for each metric: as measured, or the limit. A key can name an axis, as
# top1@1 does.
Figures = dict[str, dict[str, float]]


def metric_of(key: str) -> str:
    return key.partition("@")[0]


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What the graph tells of one value."""

    # It depends on a 16-bit float; on a value that is quantised as the model runs; on a product
    # with weights that are stored as integers.
    is_half: bool = False
    is_quantised: bool = False
    has_integer_weights: bool = False
    # A classifier, ArgMax or the like picks it.
    is_label: bool = False
    is_declared_empty: bool = False


@dataclass(frozen=True, kw_only=True)
class Rule:
    # Relative L2.
    tolerance: float
    # False for the user's own tolerance.
    is_default: bool = True
    traits: Traits = Traits()
    limits: dict[str, float] = field(default_factory=dict, hash=False)
    # Whether the limits stand in place of the tolerance, and not beside it.
    limits_replace: bool = False


@dataclass(frozen=True)
class Rules:
    # For a value that `by_value` lacks: that of the least precise output.
    other: Rule
    by_value: dict[str, Rule] = field(default_factory=dict, hash=False)

    def of(self, name: str) -> Rule:
        return self.by_value.get(name, self.other)

    @property
    def limits(self) -> Figures:
        return {name: rule.limits for name, rule in self.by_value.items() if rule.limits}

    def only_for(self, names: Iterable[str]) -> "Rules":
        return Rules(self.other, {name: self.of(name) for name in names})

    def without_limits(self) -> "Rules":
        bare = {n: replace(self.of(n), limits={}, limits_replace=False) for n in self.limits}
        return Rules(self.other, self.by_value | bare) if bare else self
