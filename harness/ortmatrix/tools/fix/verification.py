"""Whether a copy may be written: each step holds, and it works on the baseline and every target."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.compare.agreement import agree
from ortmatrix.collect.compare.cells import distance
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.observations import RowMaker
from ortmatrix.model.graph import copy_of
from ortmatrix.model.model import Model
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.outline.phrases import plain_name
from ortmatrix.runtimes.probing.model_file import as_shipped
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.tools.explain.experiments import Experimenter
from ortmatrix.tools.fix.proof_samples import with_large_samples
from ortmatrix.tools.fix.rewrites.unused import drop_unused_weights
from ortmatrix.tools.fix.search import Candidate
from ortmatrix.tools.fix.step_proof import Deviation, StepProof, StepProver
from ortmatrix.wording import count, listing, sentence

_HEADER_PROOF = (
    "Not every output could be compared on {}. The proof there is only this: no node or weight "
    "changed, the copy runs, and on the baseline it agrees with the original."
)
_ALLOW_LOSS = "If your values are never that large or that close together, pass --allow-loss."
_NO_EDGES = "If your inputs are never like that, pass --no-edges."
_OTHER_TRUTH = "To take onnx.reference as the truth, pass --baseline reference."
_EXPECT = "onnx.reference has faults too. To verify against your own outputs: --inputs --expect."


@dataclass(frozen=True)
class Objection:
    text: str
    remedy: str = ""


@dataclass(frozen=True)
class Verification:
    rows: Sequence[RuntimeResult]
    # Each step, with its figure if it loses precision.
    steps: Sequence[str]
    # Empty if the copy may be written.
    objections: Sequence[Objection]
    proof: Sequence[str] = ()


def objections_of(rows: Sequence[RuntimeResult]) -> list[Objection]:
    return [Objection(sentence(f"{row.id}: {row.reason}")) for row in rows if row.verdict != "ok"]


@dataclass(frozen=True)
class Verifier:
    copy: Model
    candidate: Candidate
    targets: Sequence[Environment]
    prober: Prober
    allows_loss: bool
    with_edges: bool

    def verify(self) -> Verification:
        measurer = replace(self.candidate.measurer, baseline=self._with_large_samples())
        assert measurer.baseline
        baseline = replace(measurer.baseline, expected=(), expected_from=None)
        proofs = self._step_proofs(baseline)
        objections = [one for n, proof in enumerate(proofs) for one in self._against(proof, n)]
        notes = list(_notes(proofs))
        shows_loss = self.allows_loss and any(proof.step.loss for proof in proofs)
        if shows_loss and baseline.reference:
            measurer, note = self._accepting_the_loss(baseline)
            notes.append(note)
        maker = RowMaker(self.copy, measurer, self.prober, thorough=True)
        rows = self.prober.workspace.parallel(maker.result_on, self.targets, self.prober.jobs)
        doubtful = [row for row in rows if row.verdict != "ok"]
        if doubtful and not (all(r.works and r.run.ok for r in doubtful) and self._is_relabelled()):
            objections += objections_of(rows)
        objections += self._against_on_large_values(rows) if not objections else ()
        if not objections and not shows_loss:
            objections += self._against_on_the_baseline(baseline, proofs)
        if compared := [row for row in rows if row.verdict == "ok"]:
            notes.insert(0, _agreement(compared, measurer))
        if doubtful:
            notes.append(_HEADER_PROOF.format(listing(f"{r.id} ({r.reason})" for r in doubtful)))
        unseen = (*baseline.rejections, *(gap.what for gap in baseline.gaps))
        notes += (f"Untested: {text}" for text in unseen)
        return Verification(rows, list(map(_with_figure, proofs)), objections, notes)

    @property
    def _baseline(self) -> Baseline:
        assert self.candidate.measurer.baseline
        return self.candidate.measurer.baseline

    def _with_large_samples(self) -> Baseline:
        steps = [step for step in self.candidate.steps if step.loss or self.with_edges]
        return with_large_samples(self._baseline, steps, self.candidate.measurer.model, self.prober)

    def _against_on_large_values(self, rows: Sequence[RuntimeResult]) -> list[Objection]:
        """Object where a target computes the new nodes in a narrower type than the baseline."""
        return [
            Objection(f"On {row.id}, the copy is wrong when {one.when}: {one.summary}", _NO_EDGES)
            for row in rows
            for one in row.cautions
            if (one.sample or 0) >= len(self._baseline.samples)
        ][:1]

    def _measurer_for(self, baseline: Baseline) -> Measurer:
        return replace(self.candidate.measurer, baseline=baseline, prober=self.prober)

    def _step_proofs(self, baseline: Baseline) -> list[StepProof]:
        plain = self.targets[0].with_session({"optimization": "off"})
        environment = baseline.reference.environment if baseline.reference else plain
        runtime = Experimenter(self.candidate.measurer.model, environment, self.prober)
        prover = StepProver(self.candidate.proto, baseline, runtime)
        # The user's own outputs outrank those of onnx.reference.
        trusts = not self._baseline.expected
        return [prover.prove(step, trusts_onnx_reference=trusts) for step in self.candidate.steps]

    def _against(self, proof: StepProof, number: int) -> Iterator[Objection]:
        """Yield the objections to a step: it has no proof, or a sample goes wrong."""
        step, is_only_proof = proof.step, number < self.candidate.first_steps
        if (
            is_only_proof
            and step.changes
            and not proof.compared_with
            and not self._baseline.expected
        ):
            yield Objection(f"{step.text} Nothing runs the old node to compare with.", _EXPECT)

        def is_excused(one: Deviation) -> bool:
            is_the_runtime_at_fault = one.onnx_reference_agrees and (
                one.sample.edge or proof.used_onnx_reference
            )
            return bool(
                is_the_runtime_at_fault or (step.loss and self.allows_loss and not one.fails)
            )

        against = (one for one in proof.deviations if not is_excused(one))
        if one := next(against, None):
            text = f"{step.text} The result {one.how} {_place(one)}, where the original works."
            if one.onnx_reference_agrees:
                text += " onnx.reference sides with the copy."
            yield Objection(text, _remedy(one, proof))

    def _against_on_the_baseline(
        self, baseline: Baseline, proofs: Sequence[StepProof]
    ) -> Iterator[Objection]:
        """Yield what the copy gets wrong on the baseline, where no target can be at fault."""
        if (reference := baseline.reference) is None:
            return
        deployment = replace(reference.environment.deployment, release="baseline")
        maker = RowMaker(self.copy, self._measurer_for(baseline), self.prober)
        row = maker.result_on(replace(reference.environment, deployment=deployment))
        if not row.works:
            yield Objection(sentence(f"On the baseline: {row.reason}"))
        settled = {one.sample for proof in proofs for one in proof.deviations}
        settled |= {one for one in baseline.samples if not baseline.outputs_for(one)}
        remedy = _ALLOW_LOSS if any(proof.step.loss for proof in proofs) else _NO_EDGES
        for caution in row.cautions:
            if caution.sample is not None and baseline.samples[caution.sample] not in settled:
                where = f"On the baseline, the original works when {caution.when}"
                yield Objection(f"{where}, and the copy does not: {caution.summary}", remedy)

    def _accepting_the_loss(self, baseline: Baseline) -> tuple[Measurer, str]:
        """Make the copy's own outputs on the baseline the standard, and say how far those are."""
        assert baseline.reference
        file = as_shipped(self.copy)
        runs = self.prober.ask(
            baseline.reference.environment, baseline.trial(baseline.samples, file)
        ).runs
        pairs = [(a.outputs, b.outputs) for a, b in zip(baseline.runs, runs, strict=False)]
        worst = max((distance(a, b) for a, b in pairs if a and b), default=0)
        note = f"With the loss allowed, its outputs are up to {worst:.2g} from the original's."
        if len(runs) == len(baseline.runs):
            baseline = replace(baseline, runs=runs, inner=None, expected_from="the copy itself")
        return self._measurer_for(baseline), note

    def _is_relabelled(self) -> bool:
        """Whether only the header changed, and the baseline gives the same outputs for it."""
        measurer, baseline = self.candidate.measurer, self._baseline
        before = copy_of(measurer.model.proto)
        drop_unused_weights(before)
        if self.candidate.proto.graph != before.graph or not baseline.reference:
            return False
        trial = baseline.trial(baseline.ordinary, as_shipped(self.copy))
        after = self.prober.ask(baseline.reference.environment, trial).outputs or []
        return bool(after) and agree(baseline.outputs, after, measurer.rules)


def _place(deviation: Deviation) -> str:
    sample = deviation.sample
    return f"when {sample.edge}" if sample.edge else f"on sample {sample.number} ({sample.shapes})"


def _remedy(deviation: Deviation, proof: StepProof) -> str:
    if proof.step.loss and not deviation.fails:
        return _ALLOW_LOSS
    if deviation.sample.edge:
        return _NO_EDGES
    if deviation.onnx_reference_agrees:
        return _OTHER_TRUTH
    return _EXPECT if proof.used_onnx_reference else ""


def _with_figure(proof: StepProof) -> str:
    if not (loss := proof.step.loss):
        return proof.step.text
    text = f"{proof.step.text} That is not exact: it loses {loss}."
    if proof.compared_with:
        text += f" On the samples, its result moves by up to {proof.worst:.2g}."
    return text


def _agreement(rows: Sequence[RuntimeResult], measurer: Measurer) -> str:
    assert measurer.baseline
    differences = (d for row in rows for d in row.differences if d.excuse not in ("cpu", "tie"))
    worst = max((difference.size or 0 for difference in differences), default=0)
    has_ties = any(d.excuse == "tie" for row in rows for d in row.differences)
    within = "its limits" if measurer.rules.limits else f"{measurer.rules.other.tolerance:g}"
    return (
        f"On {count(len(measurer.baseline.ordinary), 'sample')}, it agrees with "
        f"{plain_name(measurer.baseline.name)}: relative L2 at most {worst:.2g}, within {within}."
        + " Where two scores are nearly equal, it picks the other label."
        * has_ties
    )


def _notes(proofs: Sequence[StepProof]) -> Iterator[str]:
    def ops(chosen: Iterable[StepProof]) -> str:
        return listing(dict.fromkeys(one.op for proof in chosen for one in proof.step.changes))

    if exact := [proof for proof in proofs if proof.compared_with and not proof.step.loss]:
        worst = max(proof.worst for proof in exact)
        yield f"At its own outputs, each rewrite of {ops(exact)} is within {worst:.2g} of the node."
    if by_reference := [proof for proof in proofs if proof.used_onnx_reference]:
        yield f"No release runs the original {ops(by_reference)}, so onnx.reference was the truth."
    if unproven := [proof for proof in proofs if proof.step.changes and not proof.compared_with]:
        yield f"The new nodes for {ops(unproven)} were checked only as part of the whole copy."
    for proof in proofs:
        side = "onnx.reference sides with the copy."
        if proof.used_onnx_reference:
            side = (
                "onnx.reference gives the same for both, so it is the runtime that it differs from."
            )
        for one in {
            one.sample.edge: one for one in proof.deviations if one.onnx_reference_agrees
        }.values():
            yield f"The rewrite of {ops([proof])} {one.how} {_place(one)}. {side}"
