"""Which samples to make. A recipe is plain data, and always gives the same values."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

EdgeKind = Literal[
    "axis", "no_length", "left_padding", "offset", "scaled", "huge", "nan", "ordinary"
]
# Real data can be like these. "ordinary" is one that was meant as such, and did not serve.
PLAUSIBLE = ("ordinary", "no_length", "left_padding")
# A length, an image's side and a signal's length, for a graph that refuses the first choice.
_LADDER = (
    (64, 64, 8000), (128, 224, 16000), (256, 256, 256), (512, 512, 512), (1024, 640, 1024),
    (16000, 128, 48000), (1, 1, 1),
)  # fmt: skip
_OTHER_VALUES = 10_000
TABLE_ROWS = 64


@dataclass(frozen=True)
class Edge:
    kind: EdgeKind
    # The condition, in the user's words.
    when: str
    # The axis or the input that it is about.
    subject: str = ""
    # An axis's size, or the factor of scaled values.
    size: float = 0


@dataclass(frozen=True, kw_only=True)
class Recipe:
    # Seeds the values.
    number: int = 0
    # The size of an open axis, by the part that it plays.
    batch: int = 1
    length: int = 8
    image: int = 32
    signal: int = 4000
    # Tokens in a decoder's cache. With any, it gets one new token.
    past: int = 0
    # Masks end in zeros, and lengths are ragged.
    is_padded: bool = False
    has_missing: bool = False
    # Values are the model's own constants and thresholds, or keys that it does not know.
    is_on_constants: bool = False
    has_unknown: bool = False
    # The one axis that is longer than others of its kind.
    stretched: str = ""
    # One axis, and a size that it alone has.
    alone: tuple[str, int] | None = None
    # The model may well refuse it, so that is not reported, and nothing is tried in its place.
    is_optional: bool = False
    # Positive floats, and the smallest integers that can serve.
    is_plain: bool = False
    # A mask covers the cache too, though its axis is named like that of the new tokens.
    mask_spans_past: bool = False
    # Values for inputs that select a branch.
    selected: tuple[tuple[str, float], ...] = ()
    edge: Edge | None = None
    # The baseline refuses it. Other runtimes may not.
    is_refused: bool = False

    def grown(self, by: int) -> "Recipe":
        return replace(
            self, length=self.length + by, image=self.image + by, signal=self.signal + by
        )

    def sized_like(self, other: "Recipe") -> "Recipe":
        return replace(self, length=other.length, image=other.image, signal=other.signal)


def first_choices(wanted: Recipe) -> Iterator[Recipe]:
    """Yield the recipe, then ever more different ones, for a graph that has not run yet."""
    yield wanted
    yield replace(wanted, number=wanted.number + _OTHER_VALUES)
    rungs = [replace(wanted, length=n, image=side, signal=signal) for n, side, signal in _LADDER]
    yield replace(wanted, is_plain=True)
    yield from rungs
    yield from (replace(rung, is_plain=True) for rung in rungs)


def later_choices(wanted: Recipe, base: Recipe) -> Iterator[Recipe]:
    """Yield the recipe, then ones ever closer to `base`, which is known to run."""
    yield wanted
    if wanted.is_optional:
        return
    if wanted.past:
        yield replace(wanted, mask_spans_past=True)
    yield replace(wanted, length=min(wanted.length, 2 * base.length), image=base.image)
    yield wanted.sized_like(base)
    yield replace(wanted.sized_like(base), batch=base.batch)
    yield replace(wanted.sized_like(base), batch=base.batch, is_padded=False, is_plain=True)
    if wanted.selected != base.selected:  # Another branch can want other sizes.
        yield from first_choices(wanted)


def with_other_branches(recipe: Recipe, branch_values: Mapping[str, list[float]]) -> list[Recipe]:
    own = dict(recipe.selected)
    changes = ((name, value) for name, values in branch_values.items() for value in values)
    return [
        replace(recipe, selected=tuple({**own, name: value}.items()))
        for name, value in changes
        if value != own[name]
    ]


def ordinary_recipes(
    base: Recipe,
    branch_values: Mapping[str, list[float]],
    *,
    is_tabular: bool,
    is_affordable: Callable[[Recipe], bool],
) -> list[Recipe]:
    """Return the samples after `base` that any deployment will see, the most useful first.

    A heavy model gets the same kinds in smaller sizes. One that comes out like an earlier one, as
    for a model with no cache, is passed over later.
    """
    several = replace(
        base,
        batch=TABLE_ROWS if is_tabular else 2,
        length=TABLE_ROWS if is_tabular else base.length + 5,
        image=base.image + 32,
        signal=base.signal // 2,
        past=3,
        is_padded=True,
    )
    long = replace(several, length=base.length + 59, image=base.image + 96, past=0)
    long, many = replace(long, signal=4 * base.signal), replace(base, batch=16)
    shorter = replace(long, length=base.length + 9, image=base.image + 40, signal=2 * base.signal)
    return [
        several,
        *with_other_branches(several, branch_values),
        replace(base, batch=3, length=3, image=base.image + 15, signal=base.signal + 1),
        replace(several, has_missing=True),
        long if is_affordable(long) else shorter,
        replace(base, past=base.length + 9),
        many if is_affordable(many) else replace(many, batch=4),
    ]
