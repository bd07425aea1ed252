"""`ortmatrix runtimes`."""

import argparse
from dataclasses import dataclass

from ortmatrix.cli.config import find_config
from ortmatrix.cli.parser import given_options
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.plan import make_plan
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.reports.formats.layout import labelled, table
from ortmatrix.reports.matrix.storage import to_json
from ortmatrix.runtimes.environments import Environments, open_environments


@dataclass(frozen=True)
class _Entry:
    id: str
    package: str
    version: str | None
    built: bool
    note: str = ""


def run(arguments: argparse.Namespace) -> int:
    with open_environments(offline=bool(arguments.offline)) as environments:
        config = find_config()
        given = {"emulate": config.table.get("emulate"), "runtimes": arguments.selectors}
        options = Options.checked(given | given_options(arguments))
        plan = make_plan(options, environments.catalogue, config.target_names)
        entries = [_entry(one, environments) for one in (*plan.deployments, *plan.implied)]
    if arguments.format == "json":
        print(to_json({"runtimes": entries}))
        return 0
    rows = [(e.id, f"{e.package} {e.version or ''}", _state(e)) for e in entries]
    print(table(["runtime", "package", "environment"], rows, most=28), end="\n\n")
    print(labelled("Next", "`ortmatrix scan MODEL --runtime R` builds what is missing."))
    return 0


def _state(entry: _Entry) -> str:
    return ", ".join(filter(None, ("built" if entry.built else "not built", entry.note)))


def _entry(runtime: Deployment, environments: Environments) -> _Entry:
    if not runtime.interpreter:
        built = environments.is_built(runtime)
        return _Entry(
            runtime.id,
            runtime.package.name,
            runtime.version,
            built,
            "emulated" if runtime.cpu else "",
        )
    try:
        build = environments.prepare(runtime).build
    except UnavailableError as error:
        return _Entry(runtime.id, runtime.package.name, None, False, error.problem)
    return _Entry(runtime.id, build.package, build.version, True, "used as it is")
