"""Stored results, judged by today's flags and pyproject.toml."""

import argparse
from dataclasses import replace
from pathlib import Path

from ortmatrix.cli.config import Config
from ortmatrix.cli.options import options_for
from ortmatrix.collect.plan import resolver_for, with_ids
from ortmatrix.evidence.session import DEFAULT_SESSION, session_of
from ortmatrix.reports.making import gated_again, target_result
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.merge import merge
from ortmatrix.runtimes.catalogue import Catalogue


def judged_again(
    parts: list[Matrix], arguments: argparse.Namespace, config: Config, catalogue: Catalogue
) -> Matrix:
    """Merge stored results, and judge them by today's flags and pyproject.toml.

    One file is drawn as it is, unless something new is asked of it or its pins do not hold.
    """
    matrix = parts[0] if len(parts) == 1 else merge(parts)
    model = Path(matrix.model.path or matrix.model.name)
    options, targets = options_for(model, arguments, config), matrix.targets
    provider = options.full_provider
    sessions = {session_of(row.session) for row in matrix.runtimes}
    session = options.session or (sessions.pop() if len(sessions) == 1 else DEFAULT_SESSION)
    if wanted := arguments.targets or ([] if targets else config.options_for(model)["targets"]):
        resolver = resolver_for(options, catalogue, config.target_names)
        targets = tuple(
            target_result(resolver.resolve(text).unjudged(provider, session)) for text in wanted
        )
    elif arguments.provider or arguments.session:
        targets = tuple(
            replace(t, provider=provider or t.provider, session=session.as_dict()) for t in targets
        )
    matrix = replace(matrix, targets=targets)
    stored = {replace(entry, ids=(), serves_others=False): entry for entry in matrix.accept}
    if options.accept:
        # Only a scan of all models can tell that an entry for several excuses nothing.
        new = (replace(e, serves_others=e.model != str(model)) for e in options.accept)
        entries = [stored.get(given, one) for given, one in zip(options.accept, new, strict=True)]
        matrix = replace(matrix, accept=with_ids(entries, catalogue))
    elif config != Config():  # The model's file need not be here for a stored entry to match it.
        matrix = replace(matrix, accept=tuple(stored[e] for e in stored if e in config.accept))
    if options.strict and not matrix.strict:
        matrix = replace(matrix, strict="met")
    again = gated_again(matrix, catalogue.versions({row.package for row in matrix.runtimes}))
    # The pins of earlier releases admitted patches that were never measured.
    pins, stored_pins = ([pin.requirement for pin in one.pins] for one in (again, matrix))
    return matrix if matrix == parts[0] and pins == stored_pins else again
