"""Whether the new model gives the old one's answers, on the old one's samples."""

from dataclasses import dataclass, replace
from typing import Literal

from ortmatrix.collect.from_model import Scan
from ortmatrix.evidence.rules import Rules
from ortmatrix.judge.kinds import TargetStatus
from ortmatrix.judge.rules import least_precise, rules_for
from ortmatrix.judge.verdict import ModelJudgement
from ortmatrix.runtimes.probing.model_file import original_file


@dataclass(frozen=True)
class OutputChange:
    # Why nothing could be run, or else the judgement on the new model's outputs.
    obstacle: Literal["stored", "other_inputs", "never_ran"] | None = None
    judgement: ModelJudgement | None = None
    rules: Rules | None = None
    # Outputs that only one of the models has.
    gone: tuple[str, ...] = ()
    added: tuple[str, ...] = ()

    @property
    def was_compared(self) -> bool:
        if (found := self.judgement) is None or not found.run.ok:
            return False
        return found.verdict != "unverified" or (found.reason == "itself" and not found.differences)

    @property
    def status(self) -> TargetStatus:
        """Whether the two models give the same outputs."""
        if not (self.judgement and self.was_compared):
            return "unknown"
        if self.judgement.wrong_outputs:
            return "not_met"
        return "unknown" if self.gone else "met"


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
        return OutputChange("other_inputs")
    if not (theirs and theirs.reference and ours and ours.reference):
        return OutputChange("never_ran")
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
    trial = baseline.trial(baseline.samples, original_file(new.prepared.model))
    found = measurer.measure(
        ours.reference.environment, trial, proto=new.prepared.model.proto
    ).judgement
    gone, added = names - _output_names(new), _output_names(new) - names
    return OutputChange(None, found, rules, tuple(sorted(gone)), tuple(sorted(added)))
