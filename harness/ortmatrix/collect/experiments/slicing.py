"""Cutting a graph down to the few nodes that still show a fault.

Bisection finds the last node that the fault needs. Its nearest ancestors are then added back,
doubling their number each time, and fed with the reference runtime's values at the cut. A tensor
used only inside the subgraph never becomes an output, so fusions within it still happen.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from ortmatrix.collect.compare.agreement import agree
from ortmatrix.collect.experiments.experimenter import known_types
from ortmatrix.collect.experiments.fault import FaultCheck
from ortmatrix.model.extraction import extract
from ortmatrix.model.facts import required_inputs
from ortmatrix.model.graph import (
    GraphIndex,
    copy_of,
    in_running_order,
    reads,
    replace_nodes,
    subgraphs,
)
from ortmatrix.runtimes.probing.values import Value, Values

# In a subgraph of up to this many nodes, also try removing each node in turn.
_FEW = 12
# How many differences that never reach a model output are skipped before the search gives up.
_MOST_FALSE_LEADS = 3


@dataclass(frozen=True)
class Subgraph:
    proto: ModelProto
    inputs: Values | None
    # In topological order, without the Constant nodes that feed them.
    nodes: tuple[NodeProto, ...]
    # True if the nodes after this subgraph show another difference.
    has_successor: bool = False


def smallest_part(model: ModelProto, inputs: Values | None, fault: FaultCheck) -> Subgraph | None:
    """Find the fewest nodes that still show the fault.

    None if the fault does not survive in a rebuilt copy of the graph.
    """
    part = _Slicer(model, inputs, fault).smallest()
    if part is None:
        return None
    for opened in _with_body_inlined(part, fault):
        if inner := smallest_part(opened, part.inputs, fault):
            return inner
    return part


class _Slicer:
    def __init__(self, model: ModelProto, inputs: Values | None, fault: FaultCheck) -> None:
        self._model, self._inputs, self._fault = model, inputs, fault
        self._types = known_types(model, fault.reference)
        self._weights = {tensor.name: tensor for tensor in model.graph.initializer}
        if inputs is not None:  # An initializer that the user overrides is an input.
            for name in inputs.names():
                self._weights.pop(name, None)
        ordered = in_running_order(model.graph.node)
        self._constant_nodes = {
            n.output[0]: n for n in ordered if n.op_type == "Constant" and n.output
        }
        self._nodes = [node for node in ordered if node.op_type != "Constant"]
        self._reads = [reads(node) for node in self._nodes]
        self._producer = GraphIndex(self._nodes).place
        self._uses = Counter(name for names in self._reads for name in names)
        self._uses.update(output.name for output in model.graph.output)

    def smallest(self) -> Subgraph | None:
        total, first = len(self._nodes), 0
        for _ in range(_MOST_FALSE_LEADS + 1):
            if first == total or not self._faulty_part(range(first, total)):
                return None
            last = self._last_needed(first)
            if self._fault.failure is not None or self._reaches_an_output(first, last):
                part = self._minimal_ending_at(first, last)
                is_last = self._fault.failure is not None or not self._faulty_part(
                    range(last + 1, total)
                )
                return part and replace(part, has_successor=not is_last)
            first = last + 1
        return None

    def _last_needed(self, first: int) -> int:
        ends = range(first, len(self._nodes) - 1)
        return first + bisect_left(
            ends, True, key=lambda n: bool(self._faulty_part(range(first, n + 1)))
        )

    def _reaches_an_output(self, first: int, last: int) -> bool:
        """Whether a difference at this cut reaches an output when the reference runs the rest."""
        head, fault = self._part(range(first, last + 1)), self._fault
        theirs = fault.on_runtime(head.proto, head.inputs).outputs if head else None
        tail = self._part(range(last + 1, len(self._nodes)))
        if head is None or theirs is None or tail is None or tail.inputs is None:
            return True
        if fault.differs_in(
            {output.name for output in self._model.graph.output}, head.proto, head.inputs
        ):
            return True
        given = theirs[0].names()
        mixed = {n: (theirs[0] if n in given else tail.inputs)[n] for n in tail.inputs.names()}
        swapped = Values.write(fault.runtime.prober.workspace.new_path(), mixed)
        one, other = (fault.on_reference(tail.proto, v).outputs for v in (tail.inputs, swapped))
        return not (one and other and agree(one, other, fault.rules))

    def _minimal_ending_at(self, first: int, last: int) -> Subgraph | None:
        nearest = [index for index in self._ancestors([last]) if index >= first]
        sizes = [2**power for power in range(len(nearest).bit_length())] + [len(nearest)]
        everything = list(range(last, first - 1, -1))
        kept = next((nearest[:n] for n in sizes if self._faulty_part(nearest[:n])), everything)
        if len(kept) > _FEW:
            enough = bisect_left(
                range(1, len(kept)), True, key=lambda n: bool(self._faulty_part(kept[:n]))
            )
            kept = kept[: enough + 1]
        for index in kept[:0:-1] if len(kept) <= _FEW else ():
            if self._faulty_part(fewer := [other for other in kept if other != index]):
                kept = fewer
        return self._faulty_part(kept)

    def _ancestors(self, start: Sequence[int]) -> list[int]:
        """Return these nodes and all that feed them, nearest first."""
        found, seen = list(start), set(start)
        for index in found:
            makers = dict.fromkeys(
                self._producer[n] for n in self._reads[index] if n in self._producer
            )
            found += [maker for maker in makers if maker not in seen]
            seen.update(makers)
        return found

    def _faulty_part(self, indices: Sequence[int]) -> Subgraph | None:
        part = self._part(indices)
        return part if part and self._fault.shows_in(part.proto, part.inputs) else None

    def _part(self, indices: Sequence[int]) -> Subgraph | None:
        inside = Counter(name for index in indices for name in self._reads[index])
        made = [name for index in sorted(indices) for name in self._nodes[index].output if name]
        outputs = [name for name in made if self._uses[name] > inside[name]]
        proto = self._cut(indices, outputs or made[-1:])
        if proto is None or not indices:
            return None
        inputs = self._feed(proto) if self._fault.needs_inputs else None
        if inputs is None and self._fault.needs_inputs:
            return None
        return Subgraph(proto, inputs, tuple(self._nodes[index] for index in sorted(indices)))

    def _cut(self, indices: Sequence[int], outputs: Sequence[str]) -> ModelProto | None:
        needed = dict.fromkeys(name for index in sorted(indices) for name in self._reads[index])
        nodes = [self._constant_nodes[name] for name in needed if name in self._constant_nodes]
        nodes += [self._nodes[index] for index in sorted(indices)]
        return extract(
            self._model, nodes, outputs=outputs, constants=self._weights, types=self._types
        )

    def _feed(self, proto: ModelProto) -> Values | None:
        """Return the user's inputs that a part takes, and the reference's values for the rest."""
        if self._inputs is None:
            return None
        wanted = [value.name for value in required_inputs(proto.graph)]
        sources = [self._inputs]
        if computed := [name for name in wanted if name in self._producer]:
            upstream = self._cut(
                self._ancestors(list({self._producer[n] for n in computed})), computed
            )
            answer = upstream and self._fault.on_reference(upstream, self._feed(upstream))
            if not answer or answer.outputs is None:
                return None
            sources += answer.outputs
        values: dict[str, Value] = {
            name: source[name] for source in sources for name in source.names() if name in wanted
        }
        return Values.write(self._fault.runtime.prober.workspace.new_path(), values)


def _shows_without(branch: GraphProto, part: Subgraph, fault: FaultCheck) -> bool:
    """Tell whether the fault shows without this branch.

    The other branch replaces it. A branch that fails only when forced to run is not the cause.
    """
    proto = copy_of(part.proto)
    sides = list(subgraphs(next(node for node in proto.graph.node if node == part.nodes[-1])))
    other = next((side for side in subgraphs(part.nodes[-1]) if side != branch), None)
    if other is None:
        return False
    for side in sides:
        side.CopyFrom(other)
    return fault.shows_in(proto, part.inputs)


def _with_body_inlined(part: Subgraph, fault: FaultCheck) -> Iterator[ModelProto]:
    """Yield the subgraph with its final If or Loop replaced by each of its bodies, run once."""
    holder = part.nodes[-1]
    for body in subgraphs(holder) if holder.op_type in ("If", "Loop") else ():
        if holder.op_type == "If" and _shows_without(body, part, fault):
            continue
        opened = copy_of(part.proto)
        bindings = [
            helper.make_node(
                "Constant", [], [value.name], value=helper.make_tensor("", kind, [], [n])
            )
            for value, kind, n in zip(
                body.input, (TensorProto.INT64, TensorProto.BOOL), (0, 1), strict=False
            )
        ]
        carried = zip(holder.input[2:], body.input[2:], strict=False)
        bindings += [
            helper.make_node("Identity", [outer], [value.name]) for outer, value in carried
        ]
        others = [node for node in opened.graph.node if node != holder]
        replace_nodes(opened.graph, [*others, *bindings, *body.node])
        opened.graph.initializer.extend(body.initializer)
        del opened.graph.output[:]
        opened.graph.output.extend(body.output)
        yield opened
