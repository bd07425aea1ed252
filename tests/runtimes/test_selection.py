from pathlib import Path

import pytest

from ortmatrix.workspace.machine import default_jobs, usable_cores, usable_memory
from support import OLD, RELU, save


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["1.17"], ["1.17.3"]),
        (["1.17.1"], ["1.17.1"]),
        (["1.16,1.20", "1.16.3"], ["1.16.3", "1.20.1"]),
        ([">=1.18,<1.21"], ["1.18.1", "1.19.2", "1.20.1"]),
        (["onnxruntime>=1.18,<1.19", "--all-patches"], ["1.18.0", "1.18.1"]),
        (["<1.10"], ["1.8.1", "1.9.0"]),
        (["web:1.16,1.22", "node:>=1.22,<1.23"], ["web:1.16.3", "web:1.22.0", "node:1.22.0"]),
        (["1.29@neoverse-n1,1.20"], ["1.29.0@neoverse-n1", "1.20.1"]),
        ([">=1.18,<1.20@cortex-a72"], ["1.18.1@cortex-a72", "1.19.2@cortex-a72"]),
        (["1.16", "--cpu", "cortex-a76"], ["1.16.3@cortex-a76"]),
        (["--target", "android:1.17.0"], ["1.17.0", "1.17.0@cortex-a76", "1.17.0@cortex-a72"]),
        (["--target", "android:1.17.0", "--no-emulate"], ["1.17.0"]),
        (["openvino:1.24", "primary"], ["openvino:1.24.1", "primary"]),
    ],
)
def test_selectors(ids, arguments, expected):
    assert ids(*arguments, "--offline") == expected


def test_the_default_is_every_patch_from_1_15(ids, own_cache):
    default = ids("--offline")
    assert default[:3] == ["1.15.0", "1.15.1", "1.16.0"]
    assert default[-1:] == ids("latest", "--offline")


@pytest.mark.parametrize(
    ("selector", "words"),
    [
        ("1.17.2", "That minor has 1.17.0, 1.17.1, 1.17.3"),
        (">=99", "No release of onnxruntime matches"),
        (">=>1", "not a valid version range"),
        ("1.29@neoverse", "Did you mean 'neoverse-"),
        ("lastest", "Did you mean 'latest'"),
        ("./nowhere/python", "no Python interpreter"),
    ],
)
def test_a_selector_that_matches_nothing_says_why(ortmatrix, selector, words):
    result = ortmatrix("scan", save(RELU), "--runtime", selector, "--offline")
    assert result.code == 2
    assert words in result.words


def test_an_existing_virtualenv_is_used_and_left_unchanged(scan, pythons):
    venv = Path(pythons[OLD]).parents[1]
    before = {path: path.stat().st_mtime_ns for path in venv.rglob("*") if path.is_file()}
    [row] = scan(save(RELU), venv).json["runtimes"]
    assert row["version"] == OLD
    assert row["verdict"] == "ok"
    assert row["numpy"].startswith("1.")
    assert {path: path.stat().st_mtime_ns for path in venv.rglob("*") if path.is_file()} == before


def test_a_release_with_no_python_to_run_on_names_the_one_to_install(
    ortmatrix, own_cache, monkeypatch
):
    monkeypatch.setenv("PYENV_ROOT", "nowhere")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("UV_PYTHON_INSTALL_DIR", str(own_cache / "pythons"))
    result = ortmatrix("scan", save(RELU), "--runtime", "1.8", "--offline")
    assert result.code == 3
    assert "It needs Python 3.9" in result.words


def test_the_default_jobs_respect_a_containers_limits():
    root = Path("cgroup")
    root.mkdir()
    (root / "cpu.max").write_text("50000 100000\n")
    assert usable_cores(root) == 1
    (root / "cpu.max").write_text("max 100000\n")
    (root / "memory.max").write_text(f"{4 * 10**9}\n")
    assert default_jobs(10**9, root) == 1
    assert default_jobs(1000, root) >= min(2, usable_cores(root))


def test_the_limits_of_a_nested_cgroup_v1_count():
    root, membership = Path("cgroup"), Path("membership")
    membership.write_text("5:cpu,cpuacct:/jobs/one\n4:memory:/jobs/one\n0::/\n")
    limits = {
        "cpu/jobs/cpu.cfs_quota_us": 50_000,
        "cpu/jobs/cpu.cfs_period_us": 100_000,
        "memory/jobs/one/memory.limit_in_bytes": 12_345,
    }
    for name, number in limits.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{number}\n")
    assert usable_cores(root, membership) == 1
    assert usable_memory(root, membership) == 12_345
