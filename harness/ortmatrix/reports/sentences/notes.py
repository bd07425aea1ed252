"""Notes on how the baseline and its samples came about."""

from collections.abc import Iterator, Sequence

from ortmatrix.evidence.deployment import ONNXRUNTIME
from ortmatrix.evidence.evidence import Evidence
from ortmatrix.evidence.gist import gist
from ortmatrix.evidence.versions import minor_of
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.sentences.session_advice import session_code
from ortmatrix.wording import every, listing


def baseline_notes(evidence: Evidence, rows: Sequence[RuntimeResult]) -> Iterator[str]:
    measurement, behind = evidence.measurement, evidence.sampling.behind
    if evidence.sampling.is_valid_by_reference:
        yield "No release runs the generated samples, and onnx.reference does, so they are valid."
    elif measurement.inputs and not measurement.baseline:
        for row in [row for row in rows if row.works and row.run.failed][-1:]:
            yield f"{row.id} said of the generated inputs: {gist(row.run.message)}."
    elif measurement.baseline and measurement.baseline.version:
        yield from _standing_alone(measurement.baseline.version, rows)
    if evidence.has_shell:
        yield (
            "The command uses a shell. ortmatrix cannot know whether that starts a Python with -I "
            "or another PYTHONPATH, which it would not see."
        )
    if evidence.command and (session := next((row.session for row in rows if row.session), None)):
        advice = f"set `{session_code(session, ONNXRUNTIME)}` in your code"
        yield f"--session was a trial, on both sides. You must still {advice}."
    if behind:
        inner = dict.fromkeys(name for names in behind.values() for name in names)
        yield (
            f"On these samples, nothing varies in {listing(behind)}, so the tensors before that "
            f"were compared too: {listing(inner)}."
        )


def _standing_alone(version: str, rows: Sequence[RuntimeResult]) -> Iterator[str]:
    ran = [row for row in rows if row.output_group is not None]
    others = [r for r in ran if r.output_group or r.cpu or minor_of(r.version) != minor_of(version)]
    if len(others) < 2 or any(row.verdict != "differs" for row in others):
        return
    if any("unstable" in fault.causes for row in others for fault in row.faults):
        return
    together = ", and agree with each other" if len({r.output_group for r in others}) == 1 else ""
    which = every(len(others), "other runtime")
    yield f"The baseline stands alone: {which} differ from it{together}."


def plain_name(stored: str) -> str:
    """Return a baseline's name for a reader, to whom the selector "primary" means nothing."""
    return stored.replace(" (primary)", "").replace("(primary, ", "(")
