"""Whether the new model gives the old one's answers, on the old one's samples."""

from dataclasses import dataclass, replace

from ortmatrix.measurer import Measurer
from ortmatrix.policy.assess import assess
from ortmatrix.policy.reasons import reason_text
from ortmatrix.probing.gist import gist
from ortmatrix.probing.model_file import as_shipped
from ortmatrix.results.evidence import Difference
from ortmatrix.scan.steps import Scan
from ortmatrix.wording import count


@dataclass(frozen=True)
class OutputChange:
    # Those beyond the tolerance; None if nothing could be compared.
    differences: tuple[Difference, ...] | None
    note: str


def not_compared(why: str) -> OutputChange:
    return OutputChange(None, f"The two models' outputs were not compared: {why}.")


def _output_names(scan: Scan) -> set[str]:
    return {port.name for port in scan.matrix.model.outputs}


def compare_outputs(old: Scan, new: Scan) -> OutputChange:
    """Each model runs on its own baseline, so that no release's fault counts as a change."""
    before, after = (
        {(port.name, port.elem_type) for port in scan.matrix.model.inputs} for scan in (old, new)
    )
    theirs, ours = old.measurer.baseline, new.measurer.baseline
    if before != after:
        return not_compared("they take different inputs")
    if not (theirs and theirs.reference and ours and ours.reference):
        return not_compared("it takes a run of each")
    prober, tolerance = old.prepared.prober, new.measurer.tolerance
    tolerance = max(tolerance, old.measurer.tolerance, key=lambda one: one.relative_l2)
    baseline = replace(theirs, samples=theirs.ordinary, expected=(), expected_from=None)
    measurer = Measurer(old.prepared.model, baseline, tolerance, prober)
    trial = baseline.trial(baseline.samples, as_shipped(new.prepared.model))
    evidence = measurer.measure(ours.reference.environment, trial).evidence
    found = assess(replace(evidence, baseline="independent"), tolerance)
    if not evidence.run.ok:
        return not_compared(f"the new one refuses the old one's: {gist(evidence.run.message)}")
    if found.verdict == "unverified":
        return not_compared(reason_text(found, evidence))
    terms = f"on {count(len(baseline.samples), 'sample')}, at tolerance {tolerance.relative_l2:g}"
    if _output_names(old) != _output_names(new):
        terms = f"where both have them, {terms}"
    verb = "differ from" if found.faults else "agree with"
    return OutputChange(found.faults, f"The new model's outputs {verb} the old one's, {terms}.")
