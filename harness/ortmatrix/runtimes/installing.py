"""Having nox install one release in a folder."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

from packaging.version import Version

from ortmatrix.errors import UnavailableError
from ortmatrix.paths import MATRIX, PROBES
from ortmatrix.results.pins import release_order
from ortmatrix.runtimes.index import Release, index_url, pip_setting
from ortmatrix.runtimes.interpreters import choose_python
from ortmatrix.runtimes.packages import Runtime
from ortmatrix.runtimes.selectors import python_in
from ortmatrix.wording import clip
from ortmatrix.workspace.children import Ended
from ortmatrix.workspace.workspace import Workspace

_INSTALL_SECONDS = 1800
# Older releases import under NumPy 2 and then crash, and most do not declare that.
_FIRST_WITH_NUMPY_2 = Version("1.19.0.dev0")
# These are about the user's own project, and would bend the environment or break the build.
_DROPPED = re.compile(
    r"NOX.*|PYTHONPATH|VIRTUAL_ENV|(UV|PIP)_(CONSTRAINT|OVERRIDE|REQUIRE_HASHES|NO_DEPS)"
    r"|UV_(PYTHON|SYSTEM_PYTHON|PROJECT|WORKING_DIR(ECTORY)?|EXCLUDE|RESOLUTION)"
)


def probe_command(runtime: Runtime, folder: Path) -> tuple[str, ...]:
    """How to start the probe in a folder that `install` has filled."""
    if runtime.package.is_npm:
        return (_node_program("node"), str(PROBES / "probe.mjs"), runtime.package.name, str(folder))
    python = next(filter(None, map(python_in, folder.iterdir())), folder / "python")
    return (str(python), "-I", str(PROBES / "probe.py"))


def install(
    runtime: Runtime, release: Release, folder: Path, workspace: Workspace, *, isolated: bool
) -> None:
    """`isolated` sets the user's own uv.toml aside too, all but its index."""
    name, version = runtime.package.name, runtime.version
    plan: dict[str, object]
    if runtime.package.is_npm:
        _node_program("npm")
        session, plan = "npm", {"folder": str(folder), "requirements": [f"{name}@{version}"]}
    else:
        numpy = "numpy<2" if release_order(version) < _FIRST_WITH_NUMPY_2 else "numpy"
        session = "wheel"
        plan = {"python": choose_python(release), "requirements": [f"{name}=={version}", numpy]}
    command = [sys.executable, "-P", "-B", "-m", "nox", "-f", str(MATRIX / "noxfile.py")]
    command += ["--envdir", str(folder), "--error-on-missing-interpreters", "--no-color"]
    ended = workspace.children.run(
        [*command, "--non-interactive", "-s", session],
        timeout=_INSTALL_SECONDS,
        env=_variables(workspace.offline, isolated) | {"ORTMATRIX_PLAN": json.dumps(plan)},
    )
    if ended.code:
        raise _failure(ended, str(plan.get("python")), workspace.offline)


def _node_program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise UnavailableError(
        f"It needs Node.js, and `{name}` is not on PATH.", "Install Node.js 18 or later, with npm."
    )


def _variables(offline: bool, isolated: bool) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not _DROPPED.fullmatch(name)}
    variables |= {"ORT_DISABLE_TELEMETRY": "1", "npm_config_update_notifier": "false"}
    # uv reads none of pip's settings.
    if url := index_url():
        variables["UV_DEFAULT_INDEX"] = url
    if certificates := pip_setting("cert"):
        variables.setdefault("SSL_CERT_FILE", certificates)
    if isolated:
        variables.pop("UV_CONFIG_FILE", None)
        variables["UV_NO_CONFIG"] = "1"
    if offline:
        variables |= {"UV_OFFLINE": "1", "PIP_NO_INDEX": "1", "npm_config_offline": "true"}
    return variables


def _failure(ended: Ended, python: str, offline: bool) -> UnavailableError:
    if re.search(r"interpreter \S+ not found", ended.output):
        return UnavailableError(
            f"It needs Python {python}, which was not found and could not be downloaded.",
            f"Install it, for one with `uv python install {python}` or `pyenv install {python}`.",
        )
    if re.search("no space left", ended.output, re.IGNORECASE):
        return UnavailableError("There is no space on the disk to install it.", "Free some.")
    if offline:
        return UnavailableError("It is not built yet.", "Run once without --offline.")
    lines = [line.strip() for line in ended.output.splitlines() if not line.startswith("nox >")]
    log = re.sub(r"(?<=://)[^/\s]*@|[^ -~]", "", " ".join(filter(None, lines)))
    log = re.sub(r"^.*?(error:|npm error|ERROR:)|^Using Python .*? at: \S+", "", log).strip()
    return UnavailableError(
        f"It could not be installed: {clip(log, 400) or 'the installer gave no answer'}",
        "Check that your package index can be reached and has this release.",
    )
