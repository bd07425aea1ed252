"""Whether a copy may be written: each step holds, and it works on the baseline and every target.

A step is proven on the values that reach it in each sample. One node stands for all of its
operator, types and attributes. Inputs of rewritten nodes are also tried past 2**24, 2**31 and
2**53, where float, int32 and double stop holding every integer. Where a step differs from the
baseline, onnx.reference may side with it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.compare.agreement import agree
from ortmatrix.collect.compare.cells import distance
from ortmatrix.collect.experiments.experimenter import Experimenter
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.tester import Tester, judged_alone
from ortmatrix.evidence.rules import Rules
from ortmatrix.judge.copies import Deviation, is_excused, rows_against_copy
from ortmatrix.judge.gate.apis import UnsupportedPort
from ortmatrix.judge.judgement import Caution
from ortmatrix.judge.rows import JudgedRow
from ortmatrix.model.graph import copy_of
from ortmatrix.model.model import Model
from ortmatrix.runtimes.probing.model_file import original_file
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.tools.fix.proof_samples import with_large_samples
from ortmatrix.tools.fix.rewrites.unused import drop_unused_weights
from ortmatrix.tools.fix.search import Candidate
from ortmatrix.tools.fix.step_proof import StepProof, StepProver

# The id of the row on the baseline's own runtime.
BASELINE = "baseline"


@dataclass(frozen=True, kw_only=True)
class Verification:
    """What was measured on a copy. It may be written if nothing stands against it."""

    proofs: Sequence[StepProof]
    rows: Sequence[JudgedRow]
    # What the rows were compared with, and by.
    baseline: Baseline
    rules: Rules
    # How far the copy's outputs are from the original's, where the user has allowed a loss.
    allowed_loss: float | None = None

    # Against it: steps whose old node nothing runs, and steps that go wrong on a sample.
    unproven_steps: Sequence[StepProof] = ()
    wrong_steps: Sequence[tuple[StepProof, Deviation]] = ()
    # Rows that do not pass; edge samples that go wrong on a target, or on the baseline.
    wrong_rows: Sequence[JudgedRow] = ()
    wrong_edges: Sequence[tuple[JudgedRow, Caution]] = ()
    still_saturates: bool = False
    unsupported: Sequence[UnsupportedPort] = ()

    @property
    def passes(self) -> bool:
        of_steps = self.unproven_steps or self.wrong_steps
        of_rows = self.wrong_rows or self.wrong_edges or self.still_saturates
        return not (of_steps or of_rows or self.unsupported)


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
        proofs, loss = self._step_proofs(baseline), None
        shows_loss = self.allows_loss and any(proof.step.loss for proof in proofs)
        if shows_loss and baseline.reference:
            measurer, loss = self._accepting_the_loss(baseline)
        assert measurer.baseline
        judge_copy = partial(judged_alone, Tester(self.copy, measurer, self.prober, thorough=True))
        rows = self.prober.workspace.parallel(judge_copy, self.targets, self.prober.jobs)
        is_only_relabelled = any(row.verdict != "ok" for row in rows) and self._is_relabelled()
        found = Verification(
            proofs=proofs,
            rows=rows,
            baseline=measurer.baseline,
            rules=measurer.rules,
            allowed_loss=loss,
            unproven_steps=self._unproven(proofs),
            wrong_steps=list(self._wrong_steps(proofs)),
            wrong_rows=rows_against_copy(rows, is_only_relabelled=is_only_relabelled),
        )
        if found.passes:
            found = replace(found, wrong_edges=self._wrong_on_large_values(rows)[:1])
        return self._on_the_baseline(found, baseline) if found.passes and not shows_loss else found

    def _unproven(self, proofs: Sequence[StepProof]) -> list[StepProof]:
        """Return the steps before which the model ran nowhere, and that nothing could check."""
        first = () if self._baseline.expected else proofs[: self.candidate.first_steps]
        return [proof for proof in first if proof.step.changes and not proof.compared_with]

    def _wrong_steps(self, proofs: Sequence[StepProof]) -> Iterator[tuple[StepProof, Deviation]]:
        for proof in proofs:
            excuses = partial(
                is_excused,
                is_loss_allowed=bool(proof.step.loss) and self.allows_loss,
                truth_is_reference=proof.used_onnx_reference,
            )
            if wrong := next((one for one in proof.deviations if not excuses(one)), None):
                yield proof, wrong

    def _wrong_on_large_values(self, rows: Sequence[JudgedRow]) -> list[tuple[JudgedRow, Caution]]:
        """Find where a target computes the new nodes in a narrower type than the baseline."""
        added = len(self._baseline.samples)
        return [(row, one) for row in rows for one in row.cautions if (one.sample or 0) >= added]

    @property
    def _baseline(self) -> Baseline:
        assert self.candidate.measurer.baseline
        return self.candidate.measurer.baseline

    def _with_large_samples(self) -> Baseline:
        steps = [step for step in self.candidate.steps if step.loss or self.with_edges]
        return with_large_samples(self._baseline, steps, self.candidate.measurer.model, self.prober)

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

    def _on_the_baseline(self, found: Verification, baseline: Baseline) -> Verification:
        """Add what the copy gets wrong on the baseline, where no target can be at fault."""
        if (reference := baseline.reference) is None:
            return found
        deployment = replace(reference.environment.deployment, release=BASELINE)
        tester = Tester(self.copy, self._measurer_for(baseline), self.prober)
        row = judged_alone(tester, replace(reference.environment, deployment=deployment))
        settled = {one.sample for proof in found.proofs for one in proof.deviations}
        settled |= {one.number for one in baseline.samples if not baseline.outputs_for(one)}
        edges = [(row, c) for c in row.cautions if c.sample is not None and c.sample not in settled]
        return replace(found, wrong_rows=[] if row.works else [row], wrong_edges=edges)

    def _accepting_the_loss(self, baseline: Baseline) -> tuple[Measurer, float]:
        """Make the copy's own outputs on the baseline the standard, and tell how far those are."""
        assert baseline.reference
        file = original_file(self.copy)
        runs = self.prober.ask(
            baseline.reference.environment, baseline.trial(baseline.samples, file)
        ).runs
        pairs = [(a.outputs, b.outputs) for a, b in zip(baseline.runs, runs, strict=False)]
        worst = max((distance(a, b) for a, b in pairs if a and b), default=0)
        if len(runs) == len(baseline.runs):
            baseline = replace(baseline, runs=runs, inner=None, expected_from="the copy itself")
        return self._measurer_for(baseline), worst

    def _is_relabelled(self) -> bool:
        """Whether only the header changed, and the baseline gives the same outputs for it."""
        measurer, baseline = self.candidate.measurer, self._baseline
        before = copy_of(measurer.model.proto)
        drop_unused_weights(before)
        if self.candidate.proto.graph != before.graph or not baseline.reference:
            return False
        trial = baseline.trial(baseline.ordinary, original_file(self.copy))
        after = self.prober.ask(baseline.reference.environment, trial).outputs or []
        return bool(after) and agree(baseline.outputs, after, measurer.rules)
