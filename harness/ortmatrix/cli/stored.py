"""Stored results, judged by today's flags and pyproject.toml."""

import argparse
from dataclasses import replace
from pathlib import Path

from ortmatrix.config import Config
from ortmatrix.policy.conclusions import conclude, with_idle_entries_noted
from ortmatrix.policy.merge import merge
from ortmatrix.results.matrix import Matrix, TargetResult
from ortmatrix.results.session import DEFAULT_SESSION, Session, session_of
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.providers import provider_named
from ortmatrix.scan.plan import with_ids
from ortmatrix.scan.session_options import parse_session
from ortmatrix.targets.resolve import TargetResolver


def judged_again(
    parts: list[Matrix], arguments: argparse.Namespace, config: Config, catalogue: Catalogue
) -> Matrix:
    """One file is drawn as it is, unless something new is asked of it."""
    matrix = parts[0] if len(parts) == 1 else merge(parts)
    model = Path(matrix.model.path or matrix.model.name)
    if wanted := arguments.target or ([] if matrix.targets else config.targets_for(model)):
        matrix = replace(matrix, targets=_targets(wanted, matrix, arguments, config, catalogue))
    elif arguments.provider or arguments.session:
        provider, session = _terms(matrix, arguments, config)
        targets = (
            replace(t, provider=provider or t.provider, session=session.as_dict())
            for t in matrix.targets
        )
        matrix = replace(matrix, targets=tuple(targets))
    if accept := config.acceptances_for(model):
        matrix = replace(matrix, accept=with_ids(accept, catalogue))
    elif config != Config():  # The model's file need not be here for a stored entry to match it.
        kept = (entry for entry in matrix.accept if replace(entry, ids=()) in config.accept)
        matrix = replace(matrix, accept=tuple(kept))
    if (arguments.strict or config.table.strict) and not matrix.strict:
        matrix = replace(matrix, strict="met")
    if matrix == parts[0]:
        return matrix
    matrix = conclude(matrix, catalogue.newest({row.package for row in matrix.runtimes}))
    # Only a scan of all models can tell that an entry for several excuses nothing.
    return with_idle_entries_noted([matrix], lambda entry: entry.model == str(model))[0]


def _targets(
    wanted: list[str],
    matrix: Matrix,
    arguments: argparse.Namespace,
    config: Config,
    catalogue: Catalogue,
) -> tuple[TargetResult, ...]:
    resolver = TargetResolver(
        catalogue=catalogue, names=config.target_names, all_patches=arguments.all_patches
    )
    terms = _terms(matrix, arguments, config)
    return tuple(resolver.resolve(text).unjudged(*terms) for text in wanted)


def _terms(
    matrix: Matrix, arguments: argparse.Namespace, config: Config
) -> tuple[str | None, Session]:
    """The provider, and the session: the one named, else that of all rows, else the default."""
    named = config.settings_for(Path(matrix.model.path)).session | dict(arguments.session)
    sessions = {session_of(row.session) for row in matrix.runtimes}
    shared = sessions.pop() if len(sessions) == 1 else DEFAULT_SESSION
    provider = provider_named(arguments.provider) if arguments.provider else None
    return provider, parse_session(named, is_loaded=False) or shared
