"""From flags and pyproject.toml to the options for one model. Flags win."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ortmatrix.cli.parser import given_options
from ortmatrix.config import Config, overlaid
from ortmatrix.options.names import require_named
from ortmatrix.options.table import NEED_A_RUN, Options
from ortmatrix.results.matrix import ModelFacts


def options_for(model: Path, arguments: argparse.Namespace, config: Config) -> Options:
    given, stored = given_options(arguments), config.options_for(model)
    is_gate = arguments.command not in ("explain", "fix")
    overruled = (
        (("runtimes", "targets"), "runtimes" in given or "targets" in given),
        # Stored outputs belong to the stored inputs, and would win over a baseline.
        (("expect",), "inputs" in given or "baseline" in given),
        (NEED_A_RUN, "run" in given),
        (("strict", "bench"), not is_gate),
    )
    for name in (name for names, is_overruled in overruled if is_overruled for name in names):
        stored.pop(name, None)
    given |= {} if arguments.command == "scan" else {"sweep": False}
    return Options.checked(
        overlaid(stored, given), config.acceptances_for(model) if is_gate else ()
    )


def require_flags_named(
    models: Sequence[ModelFacts], arguments: argparse.Namespace, config: Config
) -> None:
    """Check --dim, --shape and --limit, and stored limits unless they can be for other models."""
    given = given_options(arguments)
    is_a_subset = "models" in config.table and getattr(arguments, "models", None) != []
    stored = [] if is_a_subset else [config.options_for(Path(model.path)) for model in models]
    limits = [key for table in (given, *stored) for key in table.get("limits", ())]
    require_named(models, given.get("dims", ()), given.get("shapes", ()), limits)
