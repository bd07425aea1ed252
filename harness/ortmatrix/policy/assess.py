"""The one place that decides a verdict. Each rung of the ladder needs evidence of its own."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from ortmatrix.results.evidence import Difference, Evidence, SampleResult, worst_by_output
from ortmatrix.results.matrix import EvidenceLevel, Verdict

Reason = Literal[
    "obstructed", "refused", "not_run", "cannot_feed", "inputs_refused", "run_failed",
    "idle_provider", "unstable", "differs", "no_baseline", "noise", "nothing_compared", "itself",
    "disputed", "placement_unknown", "agrees",
]  # fmt: skip
_NOISE = ("random", "sensitive", "rounding")


@dataclass(frozen=True)
class Policy:
    tolerance: float

    @property
    def edge_tolerance(self) -> float:
        """Odd values cost every release some precision, so only a gross difference counts."""
        return max(self.tolerance, min(10 * self.tolerance, 1e-2))


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    level: EvidenceLevel
    reason: Reason
    # The sample that decided it.
    sample: SampleResult | None = None
    # Each output's worst, within the tolerance or not.
    differences: tuple[Difference, ...] = ()
    # Those of them that are faults.
    faults: tuple[Difference, ...] = ()
    # Edge samples that failed or differed.
    edges: tuple[SampleResult, ...] = ()


def assess(evidence: Evidence, policy: Policy) -> Assessment:
    if evidence.is_obstructed:
        return Assessment("unavailable", "none", "obstructed")
    if not evidence.load.ok:
        return Assessment("load_failed", "none", "refused")
    samples = evidence.ordinary
    every = [d for result in samples for d in (*result.differences, *result.on_repeating)]
    verdict, level, reason, sample = _on_running(evidence) or _on_outputs(evidence, policy)
    edges = [r for r in evidence.samples if r.edge and _is_faulty(r, policy.edge_tolerance)]
    # Where ordinary samples go wrong, so will the edges, whatever their condition.
    edges = edges if verdict in ("ok", "unverified") else []
    differences = worst_by_output(every, policy.tolerance)
    faults = tuple(d for d in differences if d.is_fault(policy.tolerance))
    return Assessment(verdict, level, reason, sample, differences, faults, tuple(edges))


_Rung = tuple[Verdict, EvidenceLevel, Reason, SampleResult | None]


def _on_running(evidence: Evidence) -> _Rung | None:
    """None if every ordinary sample ran, on the provider that was asked for."""
    samples, placed = evidence.ordinary, evidence.placement
    if placed and placed.total and not placed.taken:
        return "run_failed", "loads", "idle_provider", None
    if not samples:
        return "unverified", "loads", "not_run", None
    if failed := [result for result in samples if result.run.failed]:
        died = [result for result in failed if result.run.status != "error"]
        blamed = {"sound": failed, "unproven": died, "refused": []}[evidence.inputs]
        if blamed:
            return "run_failed", "loads", "run_failed", blamed[0]
        return "unverified", "loads", "inputs_refused", failed[0]
    unfed = next((result for result in samples if not result.run.ok), None)
    return ("unverified", "loads", "cannot_feed", unfed) if unfed else None


def _on_outputs(evidence: Evidence, policy: Policy) -> _Rung:
    by_number = {result.sample: result for result in evidence.ordinary}
    worst = partial(worst_by_output, tolerance=policy.tolerance)
    later = worst(d for result in by_number.values() for d in result.on_repeating)
    first = [d for result in by_number.values() for d in result.differences]
    if later and later[0].is_fault(policy.tolerance):
        return "differs", "runs", "unstable", by_number[later[0].sample]
    if faults := worst(d for d in first if d.is_fault(policy.tolerance)):
        return "differs", "runs", "differs", by_number[faults[0].sample]
    if evidence.baseline == "none":
        return "unverified", "runs", "no_baseline", None
    if evidence.baseline == "disputed":
        return "unverified", "runs", "disputed", None
    if noisy := worst(d for d in (*first, *later) if d.excuse in _NOISE):
        return "unverified", "runs", "noise", by_number[noisy[0].sample]
    if not any(result.compared for result in by_number.values()):
        return "unverified", "runs", "nothing_compared", None
    if evidence.baseline == "itself":
        return "unverified", "runs", "itself", None
    if evidence.has_provider and evidence.placement is None:
        return "unverified", "runs", "placement_unknown", None
    return "ok", "agrees", "agrees", None


def _is_faulty(result: SampleResult, tolerance: float) -> bool:
    differences = (*result.differences, *result.on_repeating)
    return result.run.failed or any(d.is_fault(tolerance) for d in differences)


def condensed(evidence: Evidence, policy: Policy) -> Evidence:
    """With only the samples that an assessment needs: of those that say the same, the first."""
    found = assess(evidence, policy)
    needed = {d.sample for d in found.differences}
    needed |= {result.sample for result in (*found.edges, found.sample) if result}
    kinds: dict[Hashable, int] = {}
    for result in evidence.ordinary:
        excuses = frozenset(d.excuse for d in (*result.differences, *result.on_repeating))
        kinds.setdefault((result.run.status, bool(result.compared), excuses), result.sample)
    kept = needed | set(kinds.values())
    return replace(evidence, samples=tuple(r for r in evidence.samples if r.sample in kept))
