"""The measurements that the judge still needs, once every runtime has run.

What one table needs on its own is `ModelJudgement.request`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from ortmatrix.evidence.deployment import CPU, ONNXRUNTIME, Deployment, from_id
from ortmatrix.evidence.symptom import HEADER_CAUSES
from ortmatrix.evidence.versions import minor_of, release_order
from ortmatrix.judge.gate.needs import is_proven, rows_of, working_peers
from ortmatrix.judge.gate.targets import standing_of
from ortmatrix.judge.judgement import Judgement, Row
from ortmatrix.judge.program import can_run_twice, has_met_an_error, is_repeatable
from ortmatrix.judge.rows import JudgedRow, Part

# Older releases to emulate in search of a pin, where an Arm target's own one fails.
_MOST_OLDER_RELEASES = 3


@dataclass(frozen=True)
class MoreRuntimes:
    deployments: tuple[Deployment, ...]


@dataclass(frozen=True)
class RepeatProgram:
    """Run the program on its baseline again: can it run twice, and does it make the same calls?"""

    has_diverged: bool


@dataclass(frozen=True)
class RunOnEngine:
    """Change only the models' outputs, to see whether those lead the program to other calls."""

    deployment: Deployment


@dataclass(frozen=True)
class ComparePeers:
    """Compare a model's run with those on the other runtimes."""

    deployment: Deployment
    model: str
    # For each output, the least median distance from the baseline that any runtime has.
    nearest: Mapping[str, float]


@dataclass(frozen=True)
class AskWitness:
    """Run a model's samples on one other release, since no release vouches for itself."""

    model: str


@dataclass(frozen=True)
class SeekCure:
    """Try the session options under which a model's fault may be gone."""

    deployment: Deployment
    model: str


@dataclass(frozen=True)
class CureProgram:
    """Run the program with each option or converted model that helps at its failing call."""

    deployments: tuple[Deployment, ...]


@dataclass(frozen=True)
class SeekReleases:
    """Look for the nearest release that works, on each side where no selected one does."""

    deployment: Deployment
    older: bool
    newer: bool


ProgramRequest = RepeatProgram | RunOnEngine | CureProgram
Request = MoreRuntimes | ComparePeers | AskWitness | SeekCure | SeekReleases | ProgramRequest


def requests_of(judgement: Judgement[JudgedRow], declined: Collection[str]) -> list[Request]:
    """Return the next requests, which can be answered in any order. None if all is measured.

    `declined` are the ids of runtimes that were requested and could not be had.
    """
    kinds = (
        _more_runtimes(judgement, declined),
        _program_runs(judgement),
        _peers(judgement),
        _witnesses(judgement),
        _cures(judgement),
        _program_cures(judgement),
        _releases(judgement),
    )
    for kind in kinds:
        if requests := list(kind):
            return requests
    return []


def _cures(judgement: Judgement[JudgedRow]) -> Iterator[Request]:
    for row in judgement.runtimes:
        for part in row.parts:
            if part.faults and part.run.cures is None and not _differs_from_a_disputed(part):
                yield SeekCure(row.deployment, part.name)


def _program_cures(judgement: Judgement[JudgedRow]) -> Iterator[Request]:
    deployments = tuple(
        row.deployment
        for row in judgement.runtimes
        if (run := row.source.program) and run.cures is None and can_run_twice(run)
        if _needs_a_way_out(row)
    )
    if deployments:
        yield CureProgram(deployments)


def _releases(judgement: Judgement[JudgedRow]) -> Iterator[Request]:
    """Request other releases for a target that fails, and is free to take another."""
    free = [row for t in judgement.targets if not t.closed for row in rows_of(t, judgement)]
    for row in judgement.runtimes:
        is_wheel = row.package == ONNXRUNTIME.name and row.is_a_release and not row.emulated
        # Each hang costs the whole time limit.
        is_quick = is_wheel and row.provider == CPU and "timeout" not in row.causes
        if not (is_quick and row in free and _needs_a_way_out(row)):
            continue
        own = release_order(row.version)
        working = [release_order(peer.version) for peer in working_peers(row, judgement)]
        older = not any(one < own for one in working) and row.causes.isdisjoint(HEADER_CAUSES)
        newer = not any(one > own for one in working)
        if row.source.works_on is None and (older or newer):
            yield SeekReleases(row.deployment, older, newer)


def _needs_a_way_out(row: JudgedRow) -> bool:
    return row.fails and not row.accepted and not any(map(_differs_from_a_disputed, row.parts))


def _more_runtimes(judgement: Judgement[Row], declined: Collection[str]) -> Iterator[Request]:
    """Look for an older release to pin, where an Arm target fails on its own one."""
    ids = {row.id for row in judgement.runtimes}
    working = {row.id for row in judgement.runtimes if is_proven(row, judgement)}
    older: list[Deployment] = []
    for target in judgement.targets:
        cpus = [from_id(need).cpu for need in target.on_cpus if need in ids]
        if not cpus or target.pin or not standing_of(target, judgement).failing:
            continue
        tried = [one for one in target.fallbacks if f"{one}@{cpus[0]}" in {*ids, *declined}]
        minors = {minor_of(one) for one in tried}
        untried = [
            one for one in target.fallbacks if one in working and minor_of(one) not in minors
        ]
        if untried and len(tried) < _MOST_OLDER_RELEASES:
            older += [from_id(f"{untried[-1]}@{cpu}") for cpu in cpus]
    if older:
        yield MoreRuntimes(tuple(dict.fromkeys(older)))


def _program_runs(judgement: Judgement[JudgedRow]) -> Iterator[Request]:
    runs = [(row, row.source.program) for row in judgement.runtimes if row.source.program]
    diverged = [
        (row, run)
        for row, run in runs
        if run.divergence and not (row.source.obstacle or has_met_an_error(row.faults))
    ]
    if any(run.repeats is None for _, run in runs):
        yield RepeatProgram(has_diverged=bool(diverged))
        return
    for row, run in diverged:
        if run.divergence and run.divergence.cause is None and is_repeatable(run):
            yield RunOnEngine(row.deployment)


def _witnesses(judgement: Judgement[JudgedRow]) -> Iterator[Request]:
    models = (
        part.name
        for row in judgement.runtimes
        for part in row.parts
        if part.run.setup.has_default_baseline and part.run.witness is None
        if part.judgement.level in ("runs", "agrees")
    )
    return map(AskWitness, dict.fromkeys(models))


def _differs_from_a_disputed(part: Part) -> bool:
    """To make it agree with such a baseline would be no cure."""
    return part.judgement.verdict == "differs" and part.run.table.is_disputed


def _peers(judgement: Judgement[JudgedRow]) -> Iterator[Request]:
    """Request peers where an output could drift, or the baseline refuses a sample that ran."""
    parts = [(row, part) for row in judgement.runtimes for part in row.parts]
    nearest: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for _, part in parts:
        for name, output in part.judgement.outputs.items():
            if part.judgement.works and output.distance is not None and not output.no_evidence:
                known = nearest[part.name]
                known[name] = min(output.distance, known.get(name, output.distance))
    for row, part in parts:
        table, samples = part.run.table, part.run.samples
        could_drift = any("jitter" in one.cells for one in (table, table.inner) if one)
        took_refused = any(
            run.outcome.ok and samples[run.sample].is_refused_by_baseline for run in table.runs
        )
        if (could_drift or took_refused) and "peer" not in table.cells:
            yield ComparePeers(row.deployment, part.name, nearest[part.name])
