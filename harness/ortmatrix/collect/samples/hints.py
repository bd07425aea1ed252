"""What the graph says about the values that one input should get."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ortmatrix.collect.samples.roles import Role


@dataclass
class Hint:
    # Indices must be below `limit`. Past `certain_limit`, the model is sure to refuse them.
    limit: int | None = None
    certain_limit: int | None = None
    # By column of the input; None stands for all of its columns.
    choices: defaultdict[int | None, list[Any]] = field(default_factory=lambda: defaultdict(list))
    thresholds: defaultdict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    # Values that the graph compares it with.
    constants: defaultdict[int | None, list[float]] = field(
        default_factory=lambda: defaultdict(list)
    )
    axis_sizes: dict[int, int] = field(default_factory=dict)
    is_sentence: bool = False
    is_positive: bool = False
    role: Role | None = None
    # "Keep" and "leave out". Without the role, only padded samples get these, and the others data.
    mask_values: tuple[float, float] | None = None
    # The input and axis that these values index, and the one whose lengths they are.
    table: tuple[str, int] | None = None
    sequence: tuple[str, int] | None = None
    indexes_unknown: bool = False
    # A tree or an imputer has a way for NaN.
    routes_missing: bool = False
    # Values that between them select each branch.
    selects: list[float] = field(default_factory=list)
    # The same for an input of many values, which can lie around these.
    centres: list[float] = field(default_factory=list)
    decides_a_size: bool = False
    is_rounded: bool = False
    is_halved: bool = False

    @property
    def takes_constants(self) -> bool:
        is_special = self.role or self.selects or self.decides_a_size
        return any(self.constants.values()) and not is_special

    @property
    def is_plain_data(self) -> bool:
        is_index = self.limit or self.table or self.indexes_unknown
        return not (self.role or is_index or self.selects or self.decides_a_size or self.choices)
