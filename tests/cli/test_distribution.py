import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from ortmatrix.cli.parser import build_parser
from support import NEW, ROOT, save, two_layers

COMMANDS = ["", "scan", "explain", "fix", "targets", "runtimes", "report", "cache"]
MODELMETA_COMMANDS = ["", "info", "check", "load", "stamp", "scan", "report"]


@pytest.mark.parametrize(
    ("program", "command"),
    [*(("ortmatrix", c) for c in COMMANDS), *(("modelmeta", c) for c in MODELMETA_COMMANDS)],
)
def test_every_help_has_examples_and_fits(request, monkeypatch, program, command):
    monkeypatch.setenv("COLUMNS", "80")
    text = request.getfixturevalue(program)(*command.split(), "--help").out
    assert f"examples:\n  {program} {command}" in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("module", ["ortmatrix", "ortmatrix.modelmeta"])
def test_help_imports_nothing_heavy(module):
    command = [sys.executable, "-X", "importtime", "-m", module, "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.findall(r"\| +(?:numpy|onnx|jinja2|rich|nox|requests)$", log, re.MULTILINE)


def test_the_wheel_holds_one_package_that_works_outside_the_checkout():
    subprocess.run([sys.executable, "-m", "build", "-o", "dist", ROOT], check=True)
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info" not in name}
        wheel.extractall("site")
    assert {name.partition("/")[0] for name in names} == {"ortmatrix"}
    for folder in ("probes", "matrix"):
        assert {f"ortmatrix/{folder}/{f.name}" for f in (ROOT / folder).glob("*.*")} <= names
    script = (
        "import sys; sys.path.insert(0, 'site'); import ortmatrix.cli.main as cli;"
        "assert 'site' in cli.__file__; sys.exit(cli.main(['scan', '--runtime', 'primary']))"
    )
    assert "Pin " in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_the_readmes_commands_run(ortmatrix, modelmeta, pythons):
    """On a stand-in for a fresh export, and on two runtimes in place of the default selection."""
    save(two_layers(ir=10, opset=20), external=True)
    Path("pyproject.toml").write_text(f'[tool.ortmatrix]\nruntimes = ["1.16", "{NEW}"]')
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    lines = [
        line for line in "".join(blocks).splitlines() if line.startswith(("ortmatrix", "modelmeta"))
    ]
    assert len(lines) >= 5
    for line in lines:
        program, *words = shlex.split(line, comments=True)
        if words[0] == "run":  # It needs a project of the reader's.
            assert build_parser().parse_args(words[: words.index("--")]).command == "run"
            continue
        result = {"ortmatrix": ortmatrix, "modelmeta": modelmeta}[program](*words)
        assert result.code == ("exits with 1" in line), (line, result.err)
