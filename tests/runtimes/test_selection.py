import http.server
import json
import threading
import time
from pathlib import Path

import pytest

from ortmatrix.runtimes import catalogue
from ortmatrix.workspace.machine import default_jobs, usable_cores
from support import OLD, RELU, save


@pytest.fixture
def ids(ortmatrix):
    def run(*arguments):
        answer = ortmatrix("runtimes", *arguments, "--format", "json")
        return [entry["id"] for entry in answer.json["runtimes"]]

    return run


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
        (["openvino:1.24", "primary"], ["openvino:1.24.1", "primary"]),
    ],
)
def test_selectors(ids, arguments, expected):
    assert ids(*arguments, "--offline") == expected


def test_the_default_is_the_newest_patch_of_each_minor_from_1_15(ids, own_cache):
    default = ids("--offline")
    assert default[:3] == ["1.15.1", "1.16.3", "1.17.3"]
    assert default[-1:] == ids("latest", "--offline")


@pytest.mark.parametrize(
    ("selector", "words"),
    [
        ("1.17.2", "That minor has 1.17.0, 1.17.1, 1.17.3"),
        (">=99", "No release of onnxruntime matches"),
        (">=>1", "not a valid version range"),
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
    assert (row["version"], row["verdict"]) == (OLD, "ok")
    assert row["numpy"].startswith("1.")
    assert {path: path.stat().st_mtime_ns for path in venv.rglob("*") if path.is_file()} == before


@pytest.fixture
def index(monkeypatch, own_cache):
    """A package index that lists releases but has no file to give."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            time.sleep(server.delay)
            names = {"1.90.0": False, "1.91.0": True, "1.92.0rc1": False}
            files = [
                {
                    "filename": f"onnxruntime-{v}-py3-none-any.whl",
                    "url": "x",
                    "hashes": {},
                    "yanked": y,
                }
                for v, y in names.items()
            ]
            page = {"meta": {"api-version": "1.0"}, "name": "onnxruntime", "files": files}
            self.send_response(server.status if self.path.endswith("/onnxruntime/") else 404)
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
            self.end_headers()
            self.wfile.write(json.dumps(page).encode())

        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.delay, server.status = 0, 0, 200
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}/simple")
    yield server
    server.shutdown()


def test_a_release_newer_than_ortmatrix_is_found_and_the_index_is_asked_once(ids, index):
    assert ids("latest") == ["1.90.0"]
    assert ids(">=1.90") == ["1.90.0"]
    assert ids("1.91.0,1.92.0rc1") == ["1.91.0", "1.92.0rc1"]
    assert index.requests == 1


def test_offline_asks_no_index_and_says_so(ortmatrix, index):
    assert "Offline: using the stored list" in ortmatrix("runtimes", "--offline").err
    assert index.requests == 0


@pytest.mark.parametrize(("status", "delay"), [(503, 0), (200, 3)])
def test_an_index_that_is_down_or_slow_costs_one_wait(ortmatrix, index, monkeypatch, status, delay):
    monkeypatch.setattr(catalogue, "INDEX_SECONDS", 1.5)
    index.status, index.delay = status, delay
    for _ in range(2):
        result = ortmatrix("runtimes", "1.20")
        assert (result.code, "1.20.1" in result.out) == (0, True)
        assert "could not be reached" in result.err
    assert index.requests <= 1


def test_a_release_that_cannot_be_installed_is_unavailable_and_the_rest_go_on(ortmatrix, index):
    path, flags = save(RELU), ("--format", "json", "--no-sweep")
    result = ortmatrix("scan", path, "--runtime", "1.90,primary", *flags)
    assert (result.code, result.verdicts) == (0, ["ok", "unavailable"])
    assert "package index" in result.rows["1.90.0"]["findings"][0]["remedy"]
    gated = ortmatrix("scan", path, "--target", "1.90,primary", *flags)
    assert (gated.code, gated.json["targets"][0]["met"]) == (3, False)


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
