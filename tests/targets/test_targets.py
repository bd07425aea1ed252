import json
from pathlib import Path

import pytest

from ortmatrix.targets.platforms import named_platforms
from ortmatrix.targets.products import triton_releases


@pytest.fixture
def target(ortmatrix, own_cache):
    return lambda name: ortmatrix("targets", name, "--offline", "--format", "json")


@pytest.mark.parametrize(
    ("name", "first", "last", "why"),
    [
        ("manylinux_2_17_x86_64:3.9", "1.7.0", "1.16.3", "later wheels need glibc 2.27"),
        ("manylinux2014_aarch64:3.11", "1.15.0", "1.16.3", "later wheels need glibc 2.27"),
        ("manylinux_2_27_x86_64:3.12", "1.17.0", "1.28.0", "later wheels need glibc 2.28"),
        ("ubuntu-22.04", "1.12.0", "1.23.2", "later wheels need Python 3.11"),
        ("rhel-9", "1.7.0", "1.19.2", "later wheels need Python 3.10"),
        ("macos-intel:3.12", "1.17.0", "1.23.2", "no later release is built for macOS on x86_64"),
        ("macosx_12_0_arm64:3.12", "1.17.0", "1.19.2", "later wheels need macOS 13.0"),
        ("win32:3.11", "1.15.0", "1.20.1", "no later release is built for Windows on x86"),
    ],
)
def test_a_platform_has_the_releases_with_a_wheel_and_says_why_they_end(
    target, name, first, last, why
):
    answer = target(name).json
    assert (answer["versions"][0], answer["versions"][-1], answer["needs"]) == (first, last, [last])
    assert why in answer["about"]


def test_a_platform_with_no_wheel_says_so_and_is_never_met(target, ortmatrix):
    answer = target("alpine").json
    assert (answer["versions"], "no release is built for musl" in answer["about"]) == ([], True)
    assert ortmatrix("scan", "--target", "alpine", "--offline").code == 1


def test_every_named_target_resolves(target):
    for name in [*named_platforms(), *(f"triton:{release}" for release in triton_releases())]:
        assert target(name).json["versions"] or name == "alpine"
    assert all(platform.source for platform in named_platforms().values())


def test_products(target):
    assert target("triton:24.01").json["versions"] == ["1.16.3"]
    nearest = target("triton:24.03").json
    assert (nearest["versions"], "1.17.2, which has no wheel" in nearest["note"]) == (
        ["1.17.1"],
        True,
    )
    needs = target("transformers.js:3.8.1").json["needs"]
    assert needs == ["web:1.22.0-dev.20250409-89f8206ba4", "node:1.21.0"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ubunto-22.04", "Did you mean 'ubuntu-22.04'?"),
        ("tritn:24.08", "Did you mean 'triton:24.08'?"),
        ("triton:19.01", "Unknown Triton release"),
        ("win_amd64:three", "not a Python version"),
        ("manylinux_2_17_x86-64", "Unknown target"),
        ("requirements.txt", "Cannot read requirements.txt"),
    ],
)
def test_an_unknown_target_gets_help(target, name, words):
    result = target(name)
    assert (result.code, words in result.words) == (2, True)


PINNED = (
    "numpy==1.26  # é\nONNXRuntime == 1.17.1 \\\n    --hash=sha256:00 \\\n    --hash=sha256:11\n"
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_requirements_as_people_save_them(target, encoding, newline):
    Path("requirements.txt").write_text(PINNED, encoding=encoding, newline=newline)
    assert target("requirements.txt").json["versions"] == ["1.17.1"]


LOCKED = 'name = "onnxruntime"\nversion = "1.19.2"\n'
NPM_LOCK = {"lockfileVersion": 3, "packages": {"node_modules/a/node_modules/onnxruntime-web": {"version": "1.14.0"}}}  # fmt: skip


@pytest.mark.parametrize(
    ("files", "needs"),
    [
        ({"r.txt": "-r sub/base.txt\nonnxruntime<1.19", "sub/base.txt": "-r ../r.txt\nonnxruntime>=1.17"}, ["1.17.3", "1.18.1"]),
        ({"r.txt": "-c c.txt\nonnxruntime\n", "c.txt": "onnxruntime==1.20.1\nonnxruntime-gpu==1.20.1"}, ["1.20.1"]),
        ({"r.txt": "onnxruntime==1.16.3; python_version<'3.10'\nonnxruntime==1.20.1; python_version>='3.10'"}, ["1.16.3", "1.20.1"]),
        ({"freeze": "onnxruntime-extensions==0.9\nonnxruntime_gpu==1.20.2\n# onnxruntime==1.15.1"}, ["gpu:1.20.2"]),
        ({"r.txt": "onnxruntime @ file:///w/onnxruntime-1.18.0-cp311-cp311-win_amd64.whl"}, ["1.18.0"]),
        ({"uv.lock": f"version = 1\n[[package]]\n{LOCKED}"}, ["1.19.2"]),
        ({"poetry.lock": f"[[package]]\n{LOCKED}"}, ["1.19.2"]),
        ({"pylock.toml": f"[[packages]]\n{LOCKED}"}, ["1.19.2"]),
        ({"pyproject.toml": '[project]\nrequires-python = ">=3.12"\ndependencies = ["onnxruntime<1.19"]'}, ["1.17.3", "1.18.1"]),
        ({"pyproject.toml": '[tool.poetry.dependencies]\nonnxruntime = {version = "~1.17"}'}, ["1.17.3"]),
        ({"package.json": '{"dependencies": {"onnxruntime-web": "~1.16.0"}}'}, ["web:1.16.3"]),
        ({"package.json": '{"dependencies": {"@xenova/transformers": "^2.17.0"}}'}, ["web:1.14.0", "node:1.14.0"]),
        ({"pyproject.toml": '[project]\ndependencies = ["onnxruntime>=1.30"]\n[tool.uv]\noverride-dependencies = ["onnxruntime==1.16.3"]'}, ["1.16.3"]),
        ({"package.json": '{"dependencies": {"onnxruntime-web": "1.22.0"}, "pnpm": {"overrides": {"onnxruntime-web": "1.14.0"}}}'}, ["web:1.14.0"]),
        ({"package.json": '{"dependencies": {"@xenova/transformers": "2.17.2"}, "overrides": {"@xenova/transformers": {"onnxruntime-web": "1.16.3"}}}'}, ["web:1.16.3", "node:1.14.0"]),
        ({"package-lock.json": json.dumps(NPM_LOCK)}, ["web:1.14.0"]),
    ],
)  # fmt: skip
def test_a_deployments_own_files(target, files, needs):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    assert target(next(iter(files))).json["needs"] == needs


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.txt", "numpy\n", "does not mention"),
        ("r.txt", "onnxruntime=1.17", "not a requirement"),
        ("r.txt", "onnxruntime\nonnxruntime-directml", "cannot install"),
        ("r.txt", "-r missing.txt", "Cannot read missing.txt"),
        ("uv.lock", "[[package", "not valid TOML"),
        ("uv.lock", "package = 3", "does not have the layout"),
        ("package.json", "[]", "does not have the layout"),
    ],
)
def test_an_unusable_file_gets_its_cause(target, name, text, cause):
    Path(name).write_text(text)
    result = target(name)
    assert (result.code, cause in result.err) == (2, True)


def test_a_name_with_parts_on_several_platforms_is_tied_to_none(target):
    Path("pyproject.toml").write_text(
        '[tool.ortmatrix.targets]\nall = ["1.16", "windows-arm64:3.12"]'
    )
    answer = target("all").json
    assert (answer["platform"], "Windows arm64" in answer["note"]) == (None, True)
