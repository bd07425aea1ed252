"""From flags and pyproject.toml to the options for one model. Flags win."""

import argparse
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ortmatrix.cli.config import Config, overlaid
from ortmatrix.cli.parser import given_options, options_in_flags
from ortmatrix.collect.options.names import require_named
from ortmatrix.collect.options.table import FOR_A_PROGRAM, NEED_A_RUN, ONLY_AS_FLAGS, Options
from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.measurement import Measurement
from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.workspace.files import file_sha256


def options_for(
    model: Path | None,
    arguments: argparse.Namespace,
    config: Config,
    lent: Mapping[str, Any] = {},
    recorded: Mapping[str, Any] = {},
) -> Options:
    """Settle the options for a model, or with None for a whole program.

    `lent` are a stored result's, and hold where nothing else is said. `recorded` are those of a
    folder of calls, and give way only to flags.
    """
    given, configured = given_options(arguments), config.options_for(model)
    if arguments.command == "run":
        names = set(FOR_A_PROGRAM).difference(ONLY_AS_FLAGS)
        configured = {name: configured[name] for name in configured.keys() & names}
    given = overlaid(
        {k: v for k, v in recorded.items() if k not in NEED_A_RUN or "run" not in given}, given
    )
    stored = overlaid(dict(lent), configured)
    is_gate = arguments.command not in ("explain", "fix")
    overruled = (
        (("runtimes", "targets"), "runtimes" in given or "targets" in given),
        # Stored outputs belong to the stored inputs, and would win over a baseline.
        (("expect",), "inputs" in given or "baseline" in given),
        (NEED_A_RUN, "run" in given),
        (("run",), any(name in given | configured for name in NEED_A_RUN)),
        (("strict", "bench"), not is_gate),
    )
    for name in (name for names, is_overruled in overruled if is_overruled for name in names):
        stored.pop(name, None)
    given |= {} if arguments.command == "scan" else {"sweep": False}
    return Options.checked(
        overlaid(stored, given), config.acceptances_for(model) if is_gate and model else ()
    )


def command_words(arguments: argparse.Namespace, config: Config) -> list[str]:
    """Return the user's command: what follows `--`, or else the configuration's."""
    words = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if words := words or config.command:
        return list(words)
    raise OrtmatrixError(
        "No command was given.",
        'Put it after --, as in `ortmatrix run -- python app.py`, or add command = "pytest" to '
        "[tool.ortmatrix].",
    )


def settings_of(measurement: Measurement, folder: Path) -> dict[str, Any]:
    """Return the options of a stored scan, whose report lies in this folder.

    A stored file must not make us run any code, so an interpreter and a library are left out.
    """
    settings = options_in_flags(measurement.run_flags)
    settings["run"] = measurement.run_asked
    settings.get("session", {}).pop("custom_ops", None)
    if os.path.exists(settings.get("baseline", "")):
        del settings["baseline"]
    inputs = measurement.inputs
    if inputs and not inputs.generated and inputs.file and inputs.file_sha256:
        saved = folder / Path(inputs.file).name
        if saved.is_file() and file_sha256(saved) == inputs.file_sha256:
            settings["inputs"] = saved
    if not all(os.path.exists(settings.get(name, ".")) for name in ("inputs", "expect")):
        settings = {name: settings[name] for name in settings.keys() - {"inputs", "expect"}}
    return settings


def require_flags_named(
    models: Sequence[ModelFacts], arguments: argparse.Namespace, config: Config
) -> None:
    """Check --dim, --shape and --limit, and stored limits unless they can be for other models."""
    given = given_options(arguments)
    is_a_subset = "models" in config.table and getattr(arguments, "models", None) != []
    stored = [] if is_a_subset else [config.options_for(Path(model.path)) for model in models]
    limits = [key for table in (given, *stored) for key in table.get("limits", ())]
    require_named(models, given.get("dims", ()), given.get("shapes", ()), limits)
