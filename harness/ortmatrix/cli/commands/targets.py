"""`ortmatrix targets`."""

import argparse
from itertools import groupby

from ortmatrix.cli.config import Config, find_config
from ortmatrix.evidence.versions import minor_of
from ortmatrix.reports.formats.layout import labelled, table, to_copy, wrapped
from ortmatrix.reports.matrix.storage import to_json
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.targets.platforms import named_platforms
from ortmatrix.targets.products import triton_releases
from ortmatrix.targets.resolve import TargetResolver
from ortmatrix.targets.target import Target
from ortmatrix.wording import command_line, count, listing, statement
from ortmatrix.workspace.workspace import open_workspace

_OTHER_FORMS = (
    "A platform takes another Python after a colon, as in rhel-8:3.11. Other targets: a wheel tag "
    "(manylinux_2_17_x86_64:3.9, win_arm64:3.12); a release after android:, ios:, nuget: or "
    "maven:; transformers.js:VERSION; cargo:VERSION; a runtime selector; and the files of pip, "
    "uv, Poetry, Pipenv, conda, "
    "npm, Yarn, pnpm, Gradle, Maven, NuGet, CocoaPods, Cargo, Docker and CMake."
)


def run(arguments: argparse.Namespace) -> int:
    config, as_json = find_config(), arguments.format == "json"
    if arguments.target is None:
        print(to_json({"targets": _named(config)}) if as_json else _named_table(config))
        return 0
    with open_workspace(offline=bool(arguments.offline)) as workspace:
        resolver = TargetResolver(catalogue=Catalogue(workspace), names=config.target_names)
        target = resolver.resolve(arguments.target)
    answer = {
        "target": target.name,
        "versions": target.versions,
        "needs": target.unjudged().needs,
        "platform": target.platform,
        "about": target.about,
        "note": target.note,
        "on_cpus": target.unjudged().on_cpus,
        "tool": target.tool,
        "obstacle": target.obstacle,
        "doubt": target.doubt,
    }
    print(to_json(answer) if as_json else _described(target))
    return 0


def _named(config: Config) -> list[dict[str, str | None]]:
    named: list[dict[str, str | None]] = [
        {"name": name, "about": f"yours: {', '.join(meaning)}", "source": "pyproject.toml"}
        for name, meaning in config.target_names.items()
    ]
    for name, platform in named_platforms().items():
        python = f", Python {platform.python}" if platform.python else ""
        named.append({"name": name, "about": platform.about + python, "source": platform.source})
    source = "build.py on Triton's release branch"
    for release, version in triton_releases().items():
        named.append(
            {"name": f"triton:{release}", "about": f"onnxruntime {version}", "source": source}
        )
    return named


def _named_table(config: Config) -> str:
    rows = [(str(entry["name"]), str(entry["about"])) for entry in _named(config)]
    tritons = [name for name, _ in rows if name.startswith("triton:")]
    rows = [row for row in rows if row[0] not in tritons]
    rows.append(("triton:YY.MM", f"Triton Inference Server, {tritons[0]} to {tritons[-1]}"))
    ending = to_copy("Next", "ortmatrix targets ubuntu-22.04")
    return "\n".join(
        [table(["target", "what it is"], rows), "", *wrapped(_OTHER_FORMS), "", ending]
    )


def _described(target: Target) -> str:
    lines = [*wrapped(target.name), *wrapped(target.about), ""]
    if not target.needs:
        advice = "Deploy on another platform or Python, or build onnxruntime from source."
        return "\n".join([*lines, labelled("Versions", "none"), labelled("Next", advice)])
    minors = [list(patches) for _, patches in groupby(target.versions, minor_of)]
    ranges = [p[0] if len(p) == 1 else f"{p[0]}-{p[-1]}" for p in minors]
    if ranges:
        lines.append(
            labelled("Versions", f"{count(len(target.versions), 'release')}: " + ", ".join(ranges))
        )
    needs = listing((runtime.id for runtime in target.needs), 30)
    cores = " and ".join(dict.fromkeys(str(need.cpu) for need in target.on_cpus))
    where = f", on an Arm machine or an emulated {cores}" if cores else ""
    lines.append(labelled("Met when", f"the model works on {needs}{where}"))
    if problem := target.obstacle or target.doubt:
        lines.append(labelled("But", statement(problem)))
    lines += [labelled("Note", target.note)] if target.note else []
    command = command_line(["ortmatrix", "scan", "MODEL", "--target", target.name])
    return "\n".join([*lines, to_copy("Next", command)])
