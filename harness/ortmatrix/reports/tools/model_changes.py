"""How two models differ in their header, inputs, outputs and operators, in sentences."""

from collections.abc import Iterator, Sequence
from functools import cache

from onnx import defs

from ortmatrix.evidence.model_facts import ModelFacts, ValueInfo
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.wording import count, domain_name, listing, shape_text, statement

_MOST_OPERATORS = 12


def changes(old: ModelFacts, new: ModelFacts) -> tuple[str, ...]:
    found = [
        *_header(old, new),
        *_ports("input", old.inputs, new.inputs),
        *_ports("output", old.outputs, new.outputs),
        *_operators(old, new),
    ]
    if not found and (old.sha256, old.weights) != (new.sha256, new.weights):
        found = ["the header, inputs, outputs and operators are the same, and the files are not"]
    return tuple(map(statement, found))


def blamed_change(row: RuntimeResult, old: ModelFacts, new: ModelFacts) -> str:
    """Return the new operators that a lost runtime is too old for, or that its findings name."""
    reads = row.max_opset or old.opsets.get("", 0)
    named = {finding.op for finding in row.findings}
    blamed = [
        _with_first_opset(op, new)
        for op in new.operators
        if op not in old.operators
        and (op in named or (not row.load.ok and _first_opset(op, new) > reads))
    ]
    return f"now uses {listing(blamed)}" if blamed else ""


def _header(old: ModelFacts, new: ModelFacts) -> Iterator[str]:
    if old.ir_version != new.ir_version:
        before, after = (f"IR {m.ir_version}" if m.ir_version else ".ort" for m in (old, new))
        yield f"the format goes from {before} to {after}"
    for domain in dict.fromkeys([*old.opsets, *new.opsets]):
        was, now, name = old.opsets.get(domain), new.opsets.get(domain), domain_name(domain)
        if was is None:
            yield f"now imports {name} opset {now}"
        elif now is None:
            yield f"no longer imports {name}"
        elif was != now:
            yield f"the opset of {name} goes from {was} to {now}"
    if old.producer != new.producer and old.producer and new.producer:
        yield f"made by {new.producer}, where it was {old.producer}"


def _ports(role: str, old: Sequence[ValueInfo], new: Sequence[ValueInfo]) -> Iterator[str]:
    before, after = (
        {port.name: f"{port.elem_type} {shape_text(port.dims)}" for port in ports}
        for ports in (old, new)
    )
    for name in dict.fromkeys([*before, *after]):
        if name not in after:
            yield f"the {role} '{name}' is gone"
        elif name not in before:
            yield f"the {role} '{name}' is new: {after[name]}"
        elif before[name] != after[name]:
            yield f"the {role} '{name}' goes from {before[name]} to {after[name]}"
    if before.keys() == after.keys() and list(before) != list(after):
        yield f"the {role}s are in another order: {listing(after)}"


def _operators(old: ModelFacts, new: ModelFacts) -> Iterator[str]:
    added = [op for op in new.operators if op not in old.operators]
    recent = [op for op in added if _first_opset(op, new) > old.opsets.get("", 0)]
    yield from (f"now uses {_with_first_opset(op, new)}" for op in recent)
    if others := [op for op in added if op not in recent]:
        yield f"now uses {listing(others, _MOST_OPERATORS)}"
    if gone := [op for op in old.operators if op not in new.operators]:
        yield f"no longer uses {listing(gone, _MOST_OPERATORS)}"
    before, after = (sum(model.operators.values()) for model in (old, new))
    if before != after and before and after:
        yield f"it has {count(after, 'node')}, where it had {before:,}"


def _with_first_opset(op: str, model: ModelFacts) -> str:
    first = _first_opset(op, model)
    return f"{op}, from opset {first}" if first > 1 else op


def _first_opset(op: str, model: ModelFacts) -> int:
    """Return the opset that an operator's definition dates from.

    0 if the model's opset lacks it: then it is another domain's operator of the same name.
    """
    first = _first_opsets().get(op, 0)
    return first if first <= model.opsets.get("", 0) else 0


@cache
def _first_opsets() -> dict[str, int]:
    schemas = sorted(defs.get_all_schemas_with_history(), key=lambda s: -s.since_version)
    return {schema.name: schema.since_version for schema in schemas if not schema.domain}
