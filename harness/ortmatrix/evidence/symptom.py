"""A failure, sorted into a kind by what the runtime said."""

from dataclasses import dataclass
from typing import Literal

Cause = Literal[
    "ir_too_new", "opset_too_new", "unused_import", "op_undefined", "unknown_op", "no_kernel",
    "bad_attribute", "invalid_model", "optimizer", "run_error", "crash", "timeout",
    "output_differs", "unstable", "provider", "host", "external_constant", "unknown",
]  # fmt: skip
# A runtime reads the model's header before anything else, so no session option helps with these.
HEADER_CAUSES: frozenset[Cause] = frozenset({"ir_too_new", "opset_too_new", "unused_import"})


@dataclass(frozen=True)
class Symptom:
    cause: Cause
    # Which message of that cause it is. reports/sentences/symptoms.py has a sentence for each.
    kind: str
    # What the message names, such as a version or an attribute.
    values: tuple[str, ...] = ()
    # One of the model's own operators.
    op: str | None = None
