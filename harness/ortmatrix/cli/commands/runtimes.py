"""`ortmatrix runtimes`."""

import argparse
from dataclasses import dataclass

from ortmatrix.config import find_config
from ortmatrix.errors import UnavailableError
from ortmatrix.reports.layout import labelled, table
from ortmatrix.results.storage import to_json
from ortmatrix.runtimes.environments import Environments, open_environments
from ortmatrix.runtimes.packages import Runtime
from ortmatrix.scan.plan import make_plan


@dataclass(frozen=True)
class _Entry:
    id: str
    package: str
    version: str | None
    built: bool
    note: str = ""


def run(arguments: argparse.Namespace) -> int:
    with open_environments(offline=arguments.offline) as environments:
        plan = make_plan(
            arguments.selectors,
            arguments.target,
            environments.catalogue,
            names=find_config().target_names,
            all_patches=arguments.all_patches,
        )
        entries = [_entry(runtime, environments) for runtime in plan.runtimes]
    if arguments.format == "json":
        print(to_json({"runtimes": entries}))
        return 0
    rows = [
        (e.id, f"{e.package} {e.version or ''}", e.note or ("built" if e.built else "not built"))
        for e in entries
    ]
    print(table(["runtime", "package", "environment"], rows, most=28), end="\n\n")
    print(labelled("Next", "`ortmatrix scan MODEL --runtime R` builds what is missing."))
    return 0


def _entry(runtime: Runtime, environments: Environments) -> _Entry:
    if not runtime.interpreter:
        built = environments.is_built(runtime)
        return _Entry(runtime.id, runtime.package.name, runtime.version, built)
    try:
        build = environments.prepare(runtime).build
    except UnavailableError as error:
        return _Entry(runtime.id, runtime.package.name, None, False, error.problem)
    return _Entry(runtime.id, build.package, build.version, True, "used as it is")
