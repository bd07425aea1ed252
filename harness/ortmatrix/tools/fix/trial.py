"""`fix` on trial, in scratch space: so that a copy is offered only where one was seen to work."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ortmatrix.collect.plan import Plan
from ortmatrix.collect.prepared_model import PreparedModel, prepare_model
from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.collect.samples.data_files import saved_suffix, write_samples
from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.probing.values import Values
from ortmatrix.targets.target import Target
from ortmatrix.tools.fix.steps import repair


def converted_copy(
    environments: Environments,
    model: ProgramModel,
    inputs: Sequence[Values],
    deployments: Sequence[Deployment],
) -> Path | None:
    """Write into scratch space a copy that `fix` verifies on these runtimes, if there is one."""
    assert model.prepared
    original, workspace, samples = model.prepared, environments.workspace, None
    if inputs:
        samples = workspace.new_path(saved_suffix(original.graph.input))
        write_samples(inputs, samples)
    options = replace(
        original.options, run=True, sweep=False, inputs=samples, expect=None, session=model.session
    )
    options = replace(options, baseline=None, accept=(), strict=False)
    with suppress(OrtmatrixError):  # As for an .ort file, which has no graph to rewrite.
        prepared = prepare_model(original.model.path, options, environments)
        return _copy_of(prepared, model.name, deployments, environments)
    return None


def can_fix(prepared: PreparedModel, deployment: Deployment, environments: Environments) -> bool:
    if prepared.model.is_ort_format:
        return False
    with environments.workspace.progress.as_one_step("Trying whether a converted copy works"):
        return _copy_of(prepared, prepared.model.path.name, [deployment], environments) is not None


def _copy_of(
    prepared: PreparedModel,
    name: str,
    deployments: Sequence[Deployment],
    environments: Environments,
) -> Path | None:
    targets = tuple(Target(name=one.id, versions=(), needs=(one,)) for one in deployments)
    (folder := environments.workspace.new_path()).mkdir()
    attempt = repair(prepared, Plan((), targets), environments, folder / name)
    return folder / name if attempt.outcome == "written" else None
