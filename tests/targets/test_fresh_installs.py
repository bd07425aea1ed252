"""Releases below 1.19 fail with NumPy 2. The resolver says which NumPy a fresh install gets."""

import os
import zipfile
from pathlib import Path

import pytest

from ortmatrix.reports.making import gated_again
from ortmatrix.reports.matrix.storage import to_json
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.sources import Places, Sources
from ortmatrix.targets.resolve import TargetResolver
from ortmatrix.workspace.workspace import open_workspace
from support import KNOWN, OLD
from tables import matrix_of, row

ORT = f"onnxruntime=={OLD}"
PYTHON = "FROM python:3.11-slim\n"
PACKAGES = {
    f"onnxruntime-{OLD}": "numpy>=1.21",
    "onnxruntime-1.20.1": "numpy",
    "numpy-1.26.4": "",
    "numpy-2.1.3": "",
    "scipy-1.11.4": "numpy<1.28",
    "opencv-4.9": "numpy",
    "opencv-4.12": "numpy>=2",
    "pillow-10.0": "",
}
BUILD = "import pathlib\npathlib.Path(__file__).with_name('built').touch()"


def entry(name, version, python=""):
    markers = f"resolution-markers = [\"python_full_version {python} '3.9'\"]\n" * bool(python)
    return f'[[package]]\nname = "{name}"\nversion = "{version}"\n{markers}'


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """Wheels that hold only their requirements, and a package that would have to be built."""
    folder = tmp_path_factory.mktemp("wheels")
    for stem, needs in PACKAGES.items():
        name, version = stem.split("-")
        with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            wheel.writestr(f"{stem}.dist-info/METADATA", metadata + f"Requires-Dist: {needs}\n" * bool(needs))  # fmt: skip
    with zipfile.ZipFile(folder / "unbuilt-1.0.zip", "w") as source:
        source.writestr("unbuilt-1.0/setup.py", f"open({str(folder / 'built')!r}, 'w')")
    return folder


@pytest.fixture
def index(wheels, monkeypatch, own_cache):
    """Those wheels are the user's index. To ask pip and uv for their settings would be slow."""
    monkeypatch.setattr(Sources, "places", Places(find_links=(str(wheels),), no_index=True))
    monkeypatch.setattr(Sources, "_pip", {})
    monkeypatch.setattr(Sources, "_uv_outside", Places())
    monkeypatch.setattr(Sources, "_trust", {})
    monkeypatch.setattr(Catalogue, "_refreshed", lambda *_: [])


def resolved(files, *, offline=False):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    with open_workspace(offline=offline, quiet=True) as workspace:
        return TargetResolver(catalogue=Catalogue(workspace)).resolve(next(iter(files)))


def status(target):
    return "not_met" if target.obstacle else "unknown" if target.doubt else "met"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"r.txt": ORT}, "not_met"),
        ({"r.txt": f"{ORT}\nscipy==1.11.4"}, "met"),
        ({"r.txt": f"{ORT}\nscipy==1.11.4; sys_platform == 'linux'"}, "not_met"),
        ({"r.txt": f"{ORT}; sys_platform == 'darwin'\nnumpy>=1.21"}, "not_met"),
        ({"r.txt": f"{ORT}\nunbuilt"}, "unknown"),
        ({"r.txt": f"{ORT}\nunbuilt\nscipy==1.11.4"}, "met"),
        ({"r.txt": f"{ORT}\nscipy==1.11.4\nopencv==4.12"}, "unknown"),
        ({"r.txt": "onnxruntime>=1.16\nof-a-private-index"}, "met"),
        ({"Dockerfile": f"RUN pip install {ORT}"}, "not_met"),
        ({"Dockerfile": f"{PYTHON}RUN pip install --no-cache-dir --timeout 9 {ORT} > /dev/null"}, "not_met"),
        ({"Dockerfile": f"{PYTHON}RUN pip install scipy==1.11.4\nRUN pip install {ORT} pillow"}, "met"),
        ({"Dockerfile": f"{PYTHON}RUN pip install {ORT} 'numpy<2'\nRUN pip install opencv"}, "not_met"),
        ({"Dockerfile": f"{PYTHON}RUN pip install {ORT} 'numpy<2' && pip install -qU numpy"}, "not_met"),
        ({"Dockerfile": f"{PYTHON}RUN pip install {ORT} && pip install --no-deps scipy==1.11.4"}, "not_met"),
        ({"Dockerfile": f"{PYTHON}RUN pip install {ORT} && pip install -r /app/r.txt", "r.txt": "scipy==1.11.4"}, "met"),
        ({"Dockerfile": f"{PYTHON}RUN pip install {ORT} 'numpy<2' && pip install -r elsewhere.txt"}, "unknown"),
        ({"Dockerfile": f"FROM python:3.11 AS a\nRUN pip install 'numpy<2'\nFROM a\nRUN pip install {ORT}"}, "met"),
        ({"Dockerfile": f"{PYTHON}RUN pip install 'numpy<2'\n{PYTHON}RUN pip install {ORT}"}, "not_met"),
        ({"Dockerfile": f"FROM pytorch/pytorch\nRUN pip install {ORT}"}, "unknown"),
        ({"get.sh": f"echo {ORT} > r.txt\npip install -r r.txt"}, "unknown"),
        ({"pyproject.toml": f'[project]\ndependencies = ["scipy==1.11.4"]\n[project.optional-dependencies]\ncpu = ["{ORT}"]'}, "met"),
        ({"pyproject.toml": f'[project]\ndependencies = ["{ORT}"]\n[project.optional-dependencies]\nmore = ["numpy<2"]'}, "not_met"),
        ({"pyproject.toml": f'[project]\ndependencies = ["{ORT}", "scipy"]\n[tool.uv]\noverride-dependencies = ["numpy>=1.26"]'}, "not_met"),
        ({"pyproject.toml": f'[tool.poetry.dependencies]\npython = "~3.11"\nonnxruntime = "{OLD}"\nscipy = "~1.11"'}, "met"),
        ({"Pipfile": f'[packages]\nonnxruntime = "=={OLD}"\n[requires]\npython_version = "3.10"'}, "not_met"),
        ({"environment.yml": f"dependencies:\n- python=3.11\n- pip:\n  - {ORT}"}, "not_met"),
        ({"environment.yml": f"dependencies:\n- python=3.11\n- numpy=1.26\n- pandas\n- pip:\n  - {ORT}"}, "met"),
        ({"environment.yml": f"dependencies:\n- python=3.11\n- pandas\n- pip:\n  - {ORT}"}, "unknown"),
    ],
)  # fmt: skip
def test_the_resolver_decides(index, wheels, files, expected):
    assert status(resolved(files)) == expected
    assert not (wheels / "built").exists()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"r.txt": f"{ORT}\n-c c.txt\n-e .", "c.txt": "numpy<2"}, "met"),
        ({"r.txt": f"{ORT}\nnumpy==2.1.3"}, "not_met"),
        ({"r.txt": "onnxruntime==1.20.1"}, "met"),
        ({"r.txt": f"{ORT}\nscipy==1.11.4"}, "unknown"),
        ({"Dockerfile": f"FROM any\nRUN pip install {ORT} 'numpy<2'"}, "met"),
        ({"Dockerfile": f"ARG V=3.8\nFROM python:$V\nRUN pip install {ORT}"}, "met"),
        ({"Dockerfile": f"FROM ubuntu:20.04\nRUN pip install {ORT}"}, "met"),
        ({"Dockerfile": f"FROM python:3.12\nRUN pip install {ORT} 'numpy<2'"}, "unknown"),
        ({"pyproject.toml": f'[tool.poetry.dependencies]\nonnxruntime = "{OLD}"\nnumpy = "^1.24"'}, "met"),
        ({"uv.lock": entry("onnxruntime", OLD) + entry("numpy", "1.24.4", "<") + entry("numpy", "2.0.2", ">=")}, "not_met"),
        ({"uv.lock": entry("onnxruntime", OLD, "<") + entry("onnxruntime", "1.20.1", ">=") + entry("numpy", "2.0.2", ">=")}, "met"),
    ],
)  # fmt: skip
def test_offline_only_the_file_itself_can_settle_it(own_cache, files, expected):
    assert status(resolved(files, offline=True)) == expected


def test_offline_the_last_answer_serves(index):
    files = {"r.txt": f"{ORT}\nscipy==1.11.4"}
    assert status(resolved(files)) == status(resolved(files, offline=True)) == "met"


def test_a_range_that_merely_allows_such_a_release_is_a_caveat(index):
    assert "numpy<2" in resolved({"r.txt": "onnxruntime>=1.16"}).note


def test_a_project_of_the_users_is_not_built_and_its_address_is_not_repeated(index):
    lines = f"{ORT}\n-e ./own\ngit+https://SECRET@example.invalid/a.git"
    target = resolved({"r.txt": lines, "own/setup.py": BUILD})
    assert status(target) == "unknown"
    assert "SECRET" not in repr(target)
    assert os.listdir("own") == ["setup.py"]


@pytest.mark.parametrize(
    ("extra", "is_down", "code"), [("", False, 1), ("scipy", False, 0), ("scipy", True, 3)]
)
def test_the_gate_says_what_to_do(ortmatrix, index, monkeypatch, extra, is_down, code):
    if is_down:
        monkeypatch.setattr(Sources, "places", Places(find_links=("SECRET",), no_index=True))
    Path("m.json").write_text(to_json(gated_again(matrix_of([row(OLD)]), KNOWN)))
    Path("r.txt").write_text(f"{ORT}\n{extra}")
    result = ortmatrix("report", "m.json", "--target", "r.txt")
    assert result.code == code
    assert ("Add numpy<2" in result.words) == bool(code)
    assert ("no answer from the package index" in result.words) == is_down
    assert "SECRET" not in result.words
