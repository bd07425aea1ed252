"""The user's package index, however it is set."""

import base64
import http.server
import json
import os
import threading
import time
from pathlib import Path

import pytest

from ortmatrix.runtimes import catalogue
from support import NEW, RELU, contents, pip_download, save


@pytest.fixture
def index(monkeypatch, own_cache):
    """A package index that lists releases but has no file to give."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            server.logins.add(self.headers.get("Authorization"))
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
    server.requests, server.delay, server.status, server.logins = 0, 0, 200, set()
    server.handle_error = lambda *_: None  # A client that gave up waiting is no error.
    server.url = f"http://127.0.0.1:{server.server_port}/simple"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name in (
        "UV_DEFAULT_INDEX",
        "UV_INDEX_URL",
        "UV_CONFIG_FILE",
        "PIP_FIND_LINKS",
        "PIP_EXTRA_INDEX_URL",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", server.url)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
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
        assert result.code == 0
        assert "1.20.1" in result.out
        assert "could not be reached" in result.err
    assert index.requests <= 1


def test_a_release_that_cannot_be_installed_is_unavailable_and_the_rest_go_on(ortmatrix, index):
    path, flags = save(RELU), ("--format", "json", "--no-sweep")
    result = ortmatrix("scan", path, "--runtime", "1.90,primary", *flags)
    assert result.code == 0
    assert result.verdicts == ["ok", "unavailable"]
    assert "package index" in result.rows["1.90.0"]["findings"][0]["remedy"]
    gated = ortmatrix("scan", path, "--target", "1.90,primary", *flags)
    assert gated.code == 3
    assert gated.json["targets"][0]["met"] is False


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("UV_INDEX", "{url}"),
        ("UV_DEFAULT_INDEX", "ours={url}"),
        ("uv.toml", '[[index]]\nname = "ours"\nurl = "{url}"'),
        ("pyproject.toml", '[[tool.uv.index]]\nname = "ours"\nurl = "{url}"\ndefault = true'),
        ("pip.conf", "[global]\nindex-url = {url}/none/at/all/x\nextra-index-url = {url}"),
        ("pip.conf", "[install]\nno-index = true\nfind-links = {url}/onnxruntime/"),
    ],
)
def test_releases_are_listed_by_the_index_that_installs_them(ids, index, monkeypatch, name, text):
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(Path("pip.conf").absolute()))
    monkeypatch.setenv("UV_INDEX_OURS_USERNAME", "me")
    if name.startswith("UV_"):
        monkeypatch.setenv(name, text.format(url=index.url))
    else:
        Path(name).write_text(text.format(url=index.url))
    assert ids("latest") == ["1.90.0"]
    login = f"Basic {base64.b64encode(b'me:').decode()}"
    assert (login in index.logins) == ("ours" in text)


def test_a_mirror_that_lacks_releases_gets_a_true_note(ortmatrix, index):
    assert "Your package index lists 3 releases" in ortmatrix("runtimes").err


def test_no_index_address_reaches_any_report(ortmatrix, index, monkeypatch):
    index.status = 402
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/SECRET")
    result = ortmatrix("scan", save(RELU), "--runtime", f"{NEW},primary", "--no-sweep")
    everything = result.words + str(list(contents("ortmatrix-report").values()))
    assert "402" in result.out
    assert "SECRET" not in everything
    assert "127.0.0.1" not in everything


def test_a_folder_of_wheels_with_no_index_is_honoured(ortmatrix, own_cache, monkeypatch):
    pip_download("-d", "wheels", f"onnxruntime=={NEW}")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", "wheels")
    result = ortmatrix(
        "scan", save(RELU), "--runtime", f"1.31,{NEW}", "--format", "json", "--no-sweep"
    )
    assert result.verdicts == ["unavailable", "ok"]
