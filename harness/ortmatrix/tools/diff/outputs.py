"""Whether the new model gives the old one's answers, on the old one's samples."""

from dataclasses import dataclass, field, replace

from ortmatrix.collect.steps import Scan
from ortmatrix.evidence.rules import Figures
from ortmatrix.judge.rules import least_precise, rules_for
from ortmatrix.reports.matrix.row import Difference
from ortmatrix.reports.sentences.reasons import differences_in, reason_text
from ortmatrix.runtimes.probing.gist import gist
from ortmatrix.runtimes.probing.model_file import as_shipped
from ortmatrix.wording import count


@dataclass(frozen=True)
class OutputChange:
    # Those beyond the tolerance; None if nothing could be compared.
    differences: tuple[Difference, ...] | None
    note: str
    metrics: Figures = field(default_factory=dict)
    # Outputs of the old model that the new one lacks.
    left_out: tuple[str, ...] = ()


def not_compared(why: str) -> OutputChange:
    return OutputChange(None, f"The two models' outputs were not compared: {why}.")


def _output_names(scan: Scan) -> set[str]:
    return {port.name for port in scan.prepared.facts.outputs}


def compare_outputs(old: Scan, new: Scan) -> OutputChange:
    """Compare the new model's outputs with the old one's.

    Each model runs on its own baseline, so that no release's fault counts as a change.
    """
    before, after = (
        {(port.name, port.elem_type) for port in scan.prepared.facts.inputs} for scan in (old, new)
    )
    theirs, ours = old.measurer.baseline, new.measurer.baseline
    if before != after:
        return not_compared("they take different inputs")
    if not (theirs and theirs.reference and ours and ours.reference):
        return not_compared("it takes a run of each")
    options, names = new.prepared.options, _output_names(old)
    outputs = [one for one in new.prepared.facts.outputs if one.name in names]
    traits = least_precise(old.prepared.traits, new.prepared.traits)
    rules = rules_for(traits, outputs, options.tolerance, options.limits)
    baseline = replace(theirs, samples=theirs.ordinary, expected=(), expected_from=None, inner=None)
    measurer = replace(
        old.measurer,
        baseline=baseline,
        rules=rules,
        outputs=tuple(one.name for one in outputs),
        wants_metrics=True,
    )
    trial = baseline.trial(baseline.samples, as_shipped(new.prepared.model))
    found = measurer.measure(ours.reference.environment, trial).found
    if not found.run.ok:
        return not_compared(f"the new one refuses the old one's: {gist(found.run.message)}")
    if found.verdict == "unverified" and (found.reason != "itself" or found.differences):
        return not_compared(reason_text(found))
    judged = (
        "by the limits where they fit"
        if rules.limits
        else f"at tolerance {rules.other.tolerance:g}"
    )
    how = f"on {count(len(baseline.samples), 'sample')}, {judged}"
    if _output_names(old) != _output_names(new):
        how = f"where both have them, {how}"
    verb = "differ from" if found.faults else "agree with"
    return OutputChange(
        tuple(one for one in differences_in(found) if one.is_fault),
        f"The new model's outputs {verb} the old one's, {how}.",
        found.metrics,
        tuple(sorted(_output_names(old) - _output_names(new))),
    )
