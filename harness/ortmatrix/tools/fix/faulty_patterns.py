"""Find the few nodes that a runtime gets wrong, and change them until it gets them right."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from onnx import ModelProto, TensorProto, helper

from ortmatrix.collect.experiments.fault import FaultCheck
from ortmatrix.collect.experiments.slicing import Subgraph, smallest_part
from ortmatrix.model.graph import copy_of
from ortmatrix.model.inference import without_local_functions
from ortmatrix.runtimes.probing.values import Values
from ortmatrix.tools.fix.rewrites import CannotRewriteError
from ortmatrix.tools.fix.rewrites.barriers import (
    Barrier,
    insert_barriers,
    neighbours_by_value,
    places_in,
)
from ortmatrix.tools.fix.rewrites.changes import Step, steps_of
from ortmatrix.tools.fix.rewrites.names import make_names_unique
from ortmatrix.tools.fix.rewrites.replacements import for_a_faulty_kernel
from ortmatrix.tools.fix.rewrites.splicing import rewrite_nodes
from ortmatrix.wording import count, listing

# The arguments are the model, and whether to change every occurrence of the pattern.
Rewrite = Callable[[ModelProto, bool], list[Step]]
_MOST_NODES = 16


class PatternBreaker:
    """Rewrites one occurrence of a faulty node pattern, or all of them if it is found again."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, ...]] = set()

    def break_up(self, model: ModelProto, inputs: Values | None, fault: FaultCheck) -> list[Step]:
        flat = copy_of(without_local_functions(model))
        make_names_unique(flat)
        part = smallest_part(flat, inputs, fault)
        if part is None or len(part.nodes) > _MOST_NODES:
            return []
        ops = tuple(node.op_type for node in part.nodes)
        is_everywhere = ops in self._seen
        self._seen.add(ops)
        for rewrite in _rewrites(part):
            trial = copy_of(part.proto) if fault.needs_inputs else _with_an_input(part.proto)
            if rewrite(trial, False) and _is_cured(trial, part, fault):
                steps = rewrite(flat, is_everywhere)
                model.CopyFrom(flat)
                return steps
        raise CannotRewriteError(_why_not(ops, fault))


def _why_not(ops: tuple[str, ...], fault: FaultCheck) -> str:
    if len(ops) > 1:
        return f"the fault needs {listing(ops)} together, and outlasts every barrier between them"
    how = f"the runtime's own kernel for {ops[0]} goes wrong"
    how = how if fault.needs_inputs else f"the runtime refuses {ops[0]} as it is used here"
    return f"{how}, and no other way to compute it was found"


def _with_an_input(proto: ModelProto) -> ModelProto:
    """Return a copy that has an input. A barrier against constant folding needs one."""
    copy = copy_of(proto)
    if not copy.graph.input:
        copy.graph.input.append(helper.make_tensor_value_info("~input", TensorProto.FLOAT, [1]))
    return copy


def _is_cured(proto: ModelProto, part: Subgraph, fault: FaultCheck) -> bool:
    if fault.on_runtime(proto, part.inputs).failure:
        return False
    return not fault.differs_in({value.name for value in proto.graph.output}, proto, part.inputs)


def _rewrites(part: Subgraph) -> Iterator[Rewrite]:
    barriers = [partial(_with_barrier, value, barrier) for value, barrier in places_in(part.nodes)]
    replacements = [
        partial(_with_replacement, node.op_type, list(node.output), number)
        for node in part.nodes[::-1]
        for number in range(2)
    ]
    yield from (*barriers, *replacements) if len(part.nodes) > 1 else (*replacements, *barriers)


def _with_barrier(value: str, barrier: Barrier, model: ModelProto, everywhere: bool) -> list[Step]:
    neighbours = neighbours_by_value(model)
    if value not in neighbours:
        return []
    alike = [name for name in neighbours if neighbours[name] == neighbours[value]]
    values = alike if everywhere else [value]
    insert_barriers(model, set(values), barrier)
    places = count(len(values), "more place" if everywhere else "place")
    maker, *readers = neighbours[value]
    joining = f"joining {maker} with {listing(readers)}, in {places}"
    return [
        Step(f"Kept the optimiser from {joining}, by a node that passes the value on unchanged.")
    ]


def _with_replacement(
    op: str, outputs: list[str], number: int, model: ModelProto, everywhere: bool
) -> list[Step]:
    changes = rewrite_nodes(
        model,
        lambda node: node.op_type == op and (everywhere or list(node.output) == outputs),
        lambda alone: next(islice(for_a_faulty_kernel(alone), number, None), None),
    )
    return steps_of(changes)
