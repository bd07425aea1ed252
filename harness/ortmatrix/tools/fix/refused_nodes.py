"""Replace nodes that fail to load even in isolation with equivalents that every runtime loads."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from onnx import AttributeProto, ModelProto, NodeProto

from ortmatrix.collect.experiments.experimenter import Experimenter, known_types
from ortmatrix.model.graph import all_nodes, copy_of, domain_key, opsets_of, subgraphs
from ortmatrix.model.inference import schema_at, types_of, without_local_functions
from ortmatrix.runtimes.probing.control import FLOOR_OPSET
from ortmatrix.tools.explain.operators import kind_of
from ortmatrix.tools.fix.rewrites import CannotRewriteError
from ortmatrix.tools.fix.rewrites.changes import Replacement, Step, steps_of
from ortmatrix.tools.fix.rewrites.opset import lower_opset
from ortmatrix.tools.fix.rewrites.replacements import for_a_refusal
from ortmatrix.tools.fix.rewrites.splicing import rewrite_nodes
from ortmatrix.tools.fix.rewrites.unsigned_weights import PRODUCTS, shift_weights

# A replacement can need replacements of its own.
_MAX_DEPTH = 2


def replace_refused_nodes(
    model: ModelProto,
    op: str | None,
    runtimes: Sequence[Experimenter],
    reference: Experimenter | None,
) -> list[Step]:
    """Replace the nodes that a runtime does not load.

    `op` is the operator that the load error names, if the model has it.
    """
    if any(function.name == op for function in model.functions):
        model.CopyFrom(without_local_functions(model))
        return (
            []
            if model.functions
            else [Step(f"Inlined the local functions: a runtime refuses {op}.")]
        )
    replacer = _Replacer(runtimes, reference)
    if op and (steps := replacer.fix_operator(model, op)):
        return steps
    return replacer.replace_in(model, None, _MAX_DEPTH)


class _Replacer:
    def __init__(self, runtimes: Sequence[Experimenter], reference: Experimenter | None) -> None:
        self._runtimes, self._reference = runtimes, reference
        self._loads_by_kind: dict[Hashable, bool] = {}

    def fix_operator(self, model: ModelProto, op: str) -> list[Step]:
        for rewrite in (_with_unsigned_weights, _at_an_older_opset):
            changed = copy_of(model)
            with suppress(CannotRewriteError):
                if (steps := rewrite(changed, op)) and self._no_longer_fails_on(changed, op):
                    model.CopyFrom(changed)
                    return steps
        return self.replace_in(model, op, _MAX_DEPTH)

    def replace_in(self, model: ModelProto, op: str | None, depth: int) -> list[Step]:
        def is_wanted(node: NodeProto) -> bool:
            return (
                op in (None, node.op_type)
                and node.op_type != "Constant"
                and not any(subgraphs(node))
            )

        find_types = partial(known_types, reference=self._reference)
        replacement = partial(self._replacement, depth=depth)
        return steps_of(rewrite_nodes(model, is_wanted, replacement, find_types))

    def _replacement(self, alone: ModelProto, depth: int) -> Replacement | None:
        kind = kind_of(alone.graph.node[0], types_of(alone))
        if kind not in self._loads_by_kind:
            self._loads_by_kind[kind] = self._loads_everywhere(alone)
        if self._loads_by_kind[kind]:
            return None
        choices = list(for_a_refusal(alone, self._defaults(alone.graph.node[0])))
        if plain := next((one for one in choices if self._loads_everywhere(one.proto)), None):
            return plain
        for choice in choices if depth > 1 else ():
            steps = self.replace_in(choice.proto, None, depth - 1)
            if steps and self._loads_everywhere(choice.proto):
                text = " ".join([choice.step, *(step.text for step in steps)])
                loss = choice.loss or next((step.loss for step in steps if step.loss), "")
                return Replacement(choice.proto, text, loss)
        return None

    def _defaults(self, node: NodeProto) -> dict[str, AttributeProto]:
        is_contrib = node.domain == "com.microsoft"
        return self._reference.defaults_of(node) if self._reference and is_contrib else {}

    def _loads_everywhere(self, proto: ModelProto) -> bool:
        """Whether every runtime loads this with optimisation off.

        A faulty fusion is fixed elsewhere.
        """
        return all(runtime.unoptimised().load([proto])[0].load.ok for runtime in self._runtimes)

    def _no_longer_fails_on(self, model: ModelProto, op: str) -> bool:
        answers = ((runtime, runtime.unoptimised().load([model])[0]) for runtime in self._runtimes)
        return all(
            answer.load.ok or runtime.symptom(answer, model).op not in (op, None)
            for runtime, answer in answers
        )


def _with_unsigned_weights(model: ModelProto, op: str) -> list[Step]:
    return shift_weights(model, [op]) if op in PRODUCTS else []


def _at_an_older_opset(model: ModelProto, op: str) -> list[Step]:
    """Lower the opset to just before the operator's current definition.

    Kernels lag behind the opsets that a release reads, so the older definition may have one.
    """
    domain = next((domain_key(n.domain) for n in all_nodes(model) if n.op_type == op), "")
    opset = opsets_of(model).get(domain, 0)
    schema = schema_at(op, domain, opset)
    older = schema.since_version - 1 if schema else 0
    # In ai.onnx.ml, a new operator withdraws those that it replaces, which the older opset has.
    if not (older if domain else older >= FLOOR_OPSET and schema_at(op, "", older)):
        return []
    *others, lowering = lower_opset(model, domain, older)
    why = f"A runtime has no kernel for {op} at opset {opset}."
    return [*others, replace(lowering, text=f"{lowering.text} {why}")]
