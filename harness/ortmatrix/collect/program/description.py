"""The evidence on a program that belongs to no one runtime."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from ortmatrix.collect.description import measurement_of
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.evidence.evidence import Evidence
from ortmatrix.evidence.measurement import BaselineFacts
from ortmatrix.evidence.model_facts import ModelFacts, ProgramModelFacts
from ortmatrix.evidence.program_run import output_of
from ortmatrix.evidence.rules import Rules
from ortmatrix.evidence.runtime import fields_of
from ortmatrix.runtimes.probing.protocol import Build
from ortmatrix.workspace.files import digest_of

_LAUNCHERS = re.compile(r"(python|pypy)[\d.]*w?|py|(ba|z|da)?sh|env|uv|poetry|pdm|run|-.*|.*=.*")


def program_name(words: Sequence[str]) -> str:
    """Name a command by its script or tool: `python -m pytest tests` is pytest."""
    words = list(takewhile(lambda word: word != "-c", words))  # Arguments follow, and no name.
    stems = (word if word.startswith("-") else Path(word).stem for word in words if " " not in word)
    name = next((stem for stem in stems if stem and not _LAUNCHERS.fullmatch(stem)), "")
    return file_name_for(name)[:60] or "program"


def file_name_for(text: str) -> str:
    return re.sub(r"[^\w.@-]+", "-", text).strip("-.")


def _as_typed(path: Path | None) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path) if path else ""


def describe_program(
    words: Sequence[str],
    options: Options,
    models: Sequence[ProgramModel],
    calls: Mapping[ProgramModel, int],
    baseline: Build,
) -> Evidence:
    """Describe the program and its models. `calls` are the baseline's."""
    opened = {
        model: model.prepared
        for model in models
        if model.prepared and (model in calls or not model.is_made_anew)
    }
    facts = [
        replace(
            ProgramModelFacts(**fields_of(prepared.facts, ModelFacts)),
            name=model.name,
            path=_as_typed(model.path),
            session=model.session.as_dict(),
            calls=calls.get(model, 0),
        )
        for model, prepared in opened.items()
    ]
    by_output = {
        output_of(output.name, model.name): prepared.rules.of(output.name)
        for model, prepared in opened.items()
        for output in prepared.facts.outputs
    }
    widest = max(by_output.values(), key=lambda rule: rule.tolerance, default=None)
    name = f"{baseline.package} {baseline.version}"
    if not options.baseline:
        name = f"the program's own {name}"
    return Evidence(
        model=ModelFacts(
            name=program_name(words),
            sha256=digest_of(sorted(one.sha256 for one in facts)),
            inputs=tuple(port for one in facts for port in one.inputs),
            outputs=tuple(port for one in facts for port in one.outputs),
        ),
        measurement=replace(
            measurement_of(options, Rules(widest, by_output) if widest else None, ()),
            baseline=BaselineFacts(
                name=name,
                version=baseline.version,
                ran_on=baseline.version,
                named=bool(options.baseline),
            ),
        ),
        command=tuple(words),
        models=tuple(facts),
        local_folders=tuple(str(model.path.parent) for model in models if model.path),
    )
