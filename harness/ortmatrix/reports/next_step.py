"""The one thing to do next, with which every report ends."""

from dataclasses import dataclass
from pathlib import PurePath

from ortmatrix.results.answers import Explanation
from ortmatrix.results.matrix import Matrix
from ortmatrix.results.remedies import FIXABLE
from ortmatrix.wording import command_line, path_argument


@dataclass(frozen=True)
class NextStep:
    words: str = ""
    command: str = ""


def next_step(matrix: Matrix) -> NextStep:
    path = path_argument(matrix.model.path or matrix.model.name)
    unmet = [target for target in matrix.targets if not target.met]
    needed = {runtime for target in unmet for runtime in target.needs}
    rows = [row for row in matrix.runtimes if row.id in needed or not matrix.targets]
    failing = [row for row in rows if row.fails and row.findings]
    stubborn = [row for row in failing if row.findings[0].cause not in FIXABLE]
    if stubborn and all(row.findings[0].cause == "host" for row in stubborn):
        return NextStep(stubborn[0].findings[0].remedy)
    if failing and matrix.model.ir_version is not None:
        row = (stubborn or failing)[-1]
        flags = matrix.measurement_of(row).run_flags
        if stubborn or row.findings[0].pattern == "everywhere":
            return _run("explain", path, "--runtime", row.id, *flags)
        goal = next((target.name for target in unmet if row.id in target.needs), failing[0].id)
        return _fix(path, goal, flags)
    if blocked := [row for row in rows if row.verdict == "unavailable" and row.findings]:
        return NextStep(blocked[0].findings[0].remedy)
    if unmet and not rows:
        return NextStep("Deploy on a platform that has a wheel, or measure the missing runtimes.")
    if any(row.works and not row.run.ok for row in rows or matrix.runtimes):
        if not all(measurement.run_asked for measurement in matrix.measurements):
            return NextStep(
                "Scan without --no-run: a model that loads can still give other answers."
            )
        return NextStep("Scan again with real inputs: --inputs FILE.")
    if matrix.exit_code:
        return NextStep("Use a release that works, or export the model again.")
    if matrix.targets:
        return NextStep("Release it, with the report.")
    return NextStep(
        "Copy the pin, or gate a release with --target; `ortmatrix targets` lists them."
    )


def step_after(explanation: Explanation, model: str, flags: tuple[str, ...]) -> NextStep:
    if any(f.cause in FIXABLE and f.pattern != "everywhere" for f in explanation.findings):
        return _fix(path_argument(model), explanation.runtime, flags)
    return _run("scan", path_argument(model), *flags)


def _fix(path: str, target: str, flags: tuple[str, ...]) -> NextStep:
    out = path_argument(f"{PurePath(path).stem}-fixed.onnx")
    return _run("fix", path, "--target", target, "-o", out, *flags)


def _run(*words: str) -> NextStep:
    return NextStep(command=command_line(["ortmatrix", *words]))
