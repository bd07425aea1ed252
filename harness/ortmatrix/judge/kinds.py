"""The words of the judge: verdicts, reasons, excuses and cautions."""

from collections.abc import Iterable
from typing import Literal

from ortmatrix.evidence.table import NoValues

Verdict = Literal["ok", "unverified", "differs", "run_failed", "load_failed", "unavailable"]
EvidenceLevel = Literal["none", "loads", "runs", "agrees"]
# Why a row has its verdict.
Reason = Literal[
    "obstructed", "refused", "not_run", "cannot_feed", "inputs_refused", "run_failed",
    "idle_provider", "unstable", "differs", "out_of_time", "baseline_crashed", "no_baseline",
    "noise", "not_compared", "itself", "disputed", "placement_unknown", "agrees", "unstated",
    "exit_code", "program_hangs", "other_path", "unchecked", "unreached", "unseen", "engine_only",
]  # fmt: skip
DifferenceKind = Literal["values", "labels", "non_finite", "shape"]
# What was seen to move the baseline itself as far; or "limit": the user's limits judge it instead.
Excuse = Literal["tie", "cpu", "random", "sensitive", "rounding", "limit"]
CautionKind = Literal[
    "edge_input", "cpu", "slower", "memory", "drift", "leak", "frozen_axis", "non_finite"
]

# Why an output has no evidence for a pass.
NoEvidence = NoValues | Literal["no_baseline", "itself", "noise"]
TargetStatus = Literal["met", "not_met", "unknown"]
_VERDICTS: dict[Reason, Verdict] = {
    "obstructed": "unavailable",
    "refused": "load_failed",
    "run_failed": "run_failed",
    "idle_provider": "run_failed",
    "unstable": "differs",
    "differs": "differs",
    "agrees": "ok",
    "exit_code": "run_failed",
    "program_hangs": "run_failed",
    "other_path": "differs",
}


def verdict_for(reason: Reason) -> Verdict:
    return _VERDICTS.get(reason, "unverified")


def worst_status(statuses: Iterable[TargetStatus]) -> TargetStatus:
    return max(statuses, key=("met", "unknown", "not_met").index, default="met")
