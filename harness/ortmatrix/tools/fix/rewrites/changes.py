"""Records of what each rewrite changed, so that old and new nodes can be compared."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from onnx import ModelProto

from ortmatrix.wording import count

CONVERTED = "Converted {}."


@dataclass(frozen=True)
class Replacement:
    proto: ModelProto
    # What was done, with {} for the nodes, as in "3 Gelu nodes".
    step: str = CONVERTED
    # What it loses by computing in a narrower type. Empty if only rounding can differ.
    loss: str = ""


@dataclass(frozen=True)
class Change:
    # The old node, as a one-node model.
    before: ModelProto
    after: Replacement

    @property
    def op(self) -> str:
        return str(self.before.graph.node[0].op_type)


@dataclass(frozen=True)
class Step:
    text: str
    # The replaced nodes. Empty if the step replaces none, as when it lowers the IR version.
    changes: tuple[Change, ...] = ()

    @property
    def loss(self) -> str:
        return next((change.after.loss for change in self.changes if change.after.loss), "")


def steps_of(changes: Iterable[Change]) -> list[Step]:
    """Group changes into one step for each rewrite and operator."""
    alike = defaultdict(list)
    for change in changes:
        alike[change.after.step, change.op].append(change)
    return [
        Step(text.replace("{}", count(len(own), f"{op} node"), 1), tuple(own))
        for (text, op), own in alike.items()
    ]
