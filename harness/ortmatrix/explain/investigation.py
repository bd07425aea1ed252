"""From a scan's verdict on one runtime to findings that name the user's nodes."""

import re
from dataclasses import dataclass, field, replace

from onnx import ModelProto, NodeProto

from ortmatrix.diagnosis.messages import NO_EXTERNAL_WEIGHTS, import_too_new, ir_too_new
from ortmatrix.explain.fault import Fault, signature
from ortmatrix.explain.lab import Lab
from ortmatrix.explain.labels import Label, Labels
from ortmatrix.explain.operators import operator_blockers
from ortmatrix.explain.optimizers import guilty_optimizer
from ortmatrix.explain.slicing import Part, smallest_part
from ortmatrix.model.graph import used_domains
from ortmatrix.model.inference import without_local_functions
from ortmatrix.outputs.judge import Judge
from ortmatrix.probing.bundle import Bundle
from ortmatrix.probing.protocol import Answer
from ortmatrix.probing.subject import as_shipped
from ortmatrix.results.matrix import Finding, RuntimeResult
from ortmatrix.wording import count, listing

# These carry a fused pattern's values, but the operator between them is the one to name.
_CARRIERS = ("QuantizeLinear", "DequantizeLinear")
_MOST_NODES_NAMED = 12


@dataclass
class Investigation:
    row: RuntimeResult
    lab: Lab
    judge: Judge
    # A runtime that opens the model, if there is one.
    reference: Lab | None
    notes: list[str] = field(default_factory=list)
    # The smallest model seen to fail, with its inputs.
    evidence: tuple[ModelProto, Bundle | None] | None = None

    def __post_init__(self) -> None:
        self._labels = Labels(self.lab.model.proto)
        self._flat = without_local_functions(self._labels.tagged)

    def findings(self) -> list[Finding]:
        known = [replace(f, summary=f.summary.rstrip(".")) for f in self.row.findings]
        is_idle = self.row.placement is not None and not self.row.placement.taken
        if known[0].cause == "host" or is_idle:
            return known
        if not self.row.load.ok and known[-1].cause not in ("optimizer", "provider"):
            return self._blockers() or known
        found = self._located(known, self.fault(), [self._flat, self._labels.tagged])
        return [self._with_optimizer_name(f) if f.cause == "optimizer" else f for f in found]

    def fault(self, answer: Answer | None = None) -> Fault:
        answer = answer or Answer(load=self.row.load, run=self.row.run)
        baseline = self.judge.baseline
        witness = baseline.witness if baseline else None
        return Fault(
            lab=self.lab,
            # With nothing else, the runtime itself can compute what comes before its fault.
            reference=self.reference or self.lab,
            reference_level=witness.level if witness else "off",
            seed=baseline.seed if baseline else 0,
            tolerance=self.judge.tolerance,
            failure=signature(answer),
            needs_inputs=answer.load.ok,
        )

    def _blockers(self) -> list[Finding]:
        lab, ceilings, proto = self.lab, self.lab.ceilings, self.lab.model.proto
        found = [ir_too_new(proto.ir_version, ceilings.ir_version)] if ceilings.ir_version else []
        for domain, highest in ceilings.opsets.items():
            is_used = domain in used_domains(proto)
            found.append(import_too_new(domain, lab.model.opsets[domain], highest, is_used=is_used))
        has_header_blockers = bool(found)
        if lab.model.weight_files and not lab.reads_external_weights:
            found.append(Finding(cause="unknown", summary=NO_EXTERNAL_WEIGHTS))
        relaxed = ceilings.applied_to(self._labels.tagged)
        [answer] = lab.load([relaxed])
        if answer.load.ok:
            return found
        if blockers := operator_blockers(self._flat, lab, self.reference, self._labels):
            self.evidence = blockers[0].alone, None
            return found + [blocker.finding for blocker in blockers]
        candidates = [ceilings.applied_to(self._flat), relaxed]
        found += self._located([lab.symptom(answer, relaxed)], self.fault(answer), candidates)
        if has_header_blockers:  # That part has our header, so it fails in another way.
            self.evidence = None
        return found

    def _located(
        self, known: list[Finding], fault: Fault, candidates: list[ModelProto]
    ) -> list[Finding]:
        inputs = self.judge.baseline.inputs.bundle if self.judge.baseline else None
        parts = (smallest_part(candidate, inputs, fault) for candidate in candidates)
        part = next(filter(None, parts), None)
        labels = [
            label for node in (part.nodes if part else ()) if (label := self._labels.of(node))
        ]
        if part is None or not labels:
            self.notes.append("The fault did not survive cutting the graph, so no node is named.")
            return known
        self.evidence = part.proto, part.inputs
        if part.has_successor:
            self.notes.append("This is the first divergence. Later nodes differ on their own too.")
        if any(re.match("Random|Bernoulli|Multinomial", label.op) for label in labels):
            self.notes.append("The graph first diverges at a random node, so no node is named.")
            return known
        if len(labels) > _MOST_NODES_NAMED:
            where = f"It builds up over {count(len(labels), 'node')}, ending at {labels[-1].text}"
            return [replace(known[0], summary=f"{known[0].summary}. {where}"), *known[1:]]
        where = f"It needs these nodes together: {listing((x.text for x in labels), len(labels))}"
        where = f"{labels[0].text} alone shows it" if len(labels) == 1 else where
        op = self._culprit(part, labels, known[0]).op
        named = [replace(f, op=op, nodes=tuple(label.name for label in labels)) for f in known]
        return [replace(named[0], summary=f"{named[0].summary}. {where}"), *named[1:]]

    def _culprit(self, part: Part, labels: list[Label], symptom: Finding) -> Label:
        """Of a pattern's nodes, the one that the message points to, else the last that computes."""
        quoted = set(re.findall(r"'([^']+)'", symptom.summary))

        def is_named(node: NodeProto) -> bool:
            return node.op_type == symptom.op or not quoted.isdisjoint(node.output)

        pointed = [
            label for node in part.nodes if is_named(node) and (label := self._labels.of(node))
        ]
        return (pointed or [x for x in labels if x.op not in _CARRIERS] or labels)[-1]

    def _with_optimizer_name(self, finding: Finding) -> Finding:
        trial = self.judge.trial(as_shipped(self.lab.model))

        def is_cured_without(names: tuple[str, ...]) -> bool:
            answer = self.lab.prober.ask_one(self.lab.environment, replace(trial, disabled=names))
            return self.judge.is_cure(answer, of_difference=self.row.verdict == "differs")

        name = guilty_optimizer(is_cured_without)
        if name is None:
            return finding
        line = f"InferenceSession(path, disabled_optimizers=['{name}'])"
        if self.lab.environment.build.node:
            line = f"extra: {{optimization: {{disable_specified_optimizers: '{name}'}}}}"
        return replace(
            finding,
            summary=f"{finding.summary}. Switching off {name} alone cures it",
            workaround=f"{finding.workaround.rstrip('.')}, or use `{line}`.",
        )
