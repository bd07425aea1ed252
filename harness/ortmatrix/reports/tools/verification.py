"""The verification of a copy in words: what stands against it, and what proves it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ortmatrix.evidence.gist import gist
from ortmatrix.judge.copies import Deviation
from ortmatrix.judge.differences import reported_size
from ortmatrix.judge.judgement import Row
from ortmatrix.judge.rows import JudgedRow
from ortmatrix.reports.sentences.cautions import caution_result
from ortmatrix.reports.sentences.gaps import gap_result, left_out_texts
from ortmatrix.reports.sentences.notes import plain_name
from ortmatrix.reports.sentences.reasons import detail_of
from ortmatrix.reports.sentences.rows import result_of
from ortmatrix.reports.sentences.targets import unsupported_text
from ortmatrix.tools.fix.step_proof import StepProof
from ortmatrix.tools.fix.verification import BASELINE, Verification
from ortmatrix.wording import count, listing, sentence, shapes_text, statement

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


def objections_of(rows: Sequence[JudgedRow]) -> list[Objection]:
    """Give the reason of each row that is not `ok`."""
    doubtful = (row for row in rows if row.verdict != "ok")
    return [Objection(sentence(f"{_name(row)}: {result_of(row).reason}")) for row in doubtful]


def objections_to(found: Verification) -> Iterator[Objection]:
    for proof in found.unproven_steps:
        yield Objection(f"{proof.step.text} Nothing runs the old node to compare with.", _EXPECT)
    for proof, deviation in found.wrong_steps:
        text = f"{proof.step.text} The result {_how(deviation)}, where the original works."
        if deviation.onnx_reference_agrees:
            text += " onnx.reference sides with the copy."
        yield Objection(text, _remedy(deviation, proof))
    yield from objections_of(found.wrong_rows)
    for row, caution in found.wrong_edges:
        worded = caution_result(caution, row, None)
        if row.id.startswith(BASELINE):
            text = f"the original works when {worded.when}, and the copy does not"
            remedy = _ALLOW_LOSS if any(proof.step.loss for proof in found.proofs) else _NO_EDGES
            yield Objection(f"On the baseline, {text}: {worded.summary}", remedy)
        else:
            text = f"On {row.id}, the copy is wrong when {worded.when}: {worded.summary}"
            yield Objection(text, _NO_EDGES)
    if found.still_saturates:
        yield Objection("Its 8-bit products still saturate.")
    yield from (Objection(statement(unsupported_text(one))) for one in found.unsupported)


def proof_of(found: Verification) -> Iterator[str]:
    if compared := [row for row in found.rows if row.verdict == "ok"]:
        yield _agreement(compared, found)
    yield from _notes(found.proofs)
    if (loss := found.allowed_loss) is not None:
        yield f"With the loss allowed, its outputs are up to {loss:.2g} from the original's."
    if doubtful := [result_of(row) for row in found.rows if row.verdict != "ok"]:
        yield _HEADER_PROOF.format(listing(f"{row.id} ({row.reason})" for row in doubtful))
    yield from (f"Untested: {text}" for text in left_out_texts(found.baseline.sampling))
    yield from (f"Untested: {gap_result(gap).what}" for gap in found.baseline.gaps)


def _name(row: Row) -> str:
    return "On the baseline" if row.id.startswith(BASELINE) else row.id


def _how(deviation: Deviation) -> str:
    if deviation.difference:
        what = f"differs ({detail_of(deviation.difference)})"
    else:
        verb = "crashes" if deviation.outcome.status == "crash" else "fails"
        what = f"{verb} ({gist(deviation.outcome.message)})"
    if deviation.facts.edge:
        return f"{what} when {deviation.facts.edge}"
    return f"{what} on sample {deviation.sample} ({shapes_text(deviation.facts.shapes)})"


def _remedy(deviation: Deviation, proof: StepProof) -> str:
    if proof.step.loss and deviation.outcome.ok:
        return _ALLOW_LOSS
    if deviation.facts.edge:
        return _NO_EDGES
    if deviation.onnx_reference_agrees:
        return _OTHER_TRUTH
    return _EXPECT if proof.used_onnx_reference else ""


def _agreement(rows: Sequence[JudgedRow], found: Verification) -> str:
    differences = [one for row in rows for one in row.parts[0].judgement.differences]
    sizes = (reported_size(one) for one in differences if one.excuse not in ("cpu", "tie"))
    within = "its limits" if found.rules.limits else f"{found.rules.other.tolerance:g}"
    text = (
        f"On {count(len(found.baseline.ordinary), 'sample')}, it agrees with "
        f"{plain_name(found.baseline.name)}: relative L2 at most {max(sizes, default=0):.2g}, "
        f"within {within}."
    )
    if any(one.excuse == "tie" for one in differences):
        text += " Where two scores are nearly equal, it picks the other label."
    return text


def step_text(proof: StepProof) -> str:
    if not (loss := proof.step.loss):
        return proof.step.text
    text = f"{proof.step.text} That is not exact: it loses {loss}."
    if proof.compared_with:
        text += f" On the samples, its result moves by up to {proof.worst:.2g}."
    return text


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
            one.facts.edge: one for one in proof.deviations if one.onnx_reference_agrees
        }.values():
            yield f"The rewrite of {ops([proof])} {_how(one)}. {side}"
