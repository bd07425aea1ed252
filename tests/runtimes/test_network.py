"""Environments build wherever pip works: against an index and an authority of the test's own."""

import functools
import http.server
import os
import shutil
import ssl
import threading
from datetime import date, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import trustme

from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import from_id
from ortmatrix.runtimes import catalogue, certificates
from ortmatrix.runtimes.environments import open_environments
from ortmatrix.runtimes.interpreters import wheel_launcher
from ortmatrix.runtimes.probing.process import probe_variables
from ortmatrix.runtimes.snapshot import later_triton_releases
from ortmatrix.runtimes.sources import Sources
from ortmatrix.workspace.workspace import open_workspace
from support import MIDDLE, OLD, RELU, pip_download, save


class Quiet(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        return self.send_error(502) if self.path.startswith("/down") else super().send_head()

    def log_message(self, *_):
        pass


def serve(folder, authority=None):
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Quiet, directory=folder)
    )
    if authority:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http{'s' * bool(authority)}://127.0.0.1:{server.server_port}"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """One release and what it needs, laid out as an index."""
    top = tmp_path_factory.mktemp("index")
    pip_download(f"onnxruntime=={MIDDLE}", "-d", top)
    for wheel in list(top.glob("*.whl")):
        (folder := top / wheel.name.partition("-")[0].lower().replace("_", "-")).mkdir()
        wheel.rename(folder / wheel.name)
    return top


@pytest.fixture
def verdict(ortmatrix, monkeypatch, own_cache, wheels):
    def scan(**variables):
        for name in [
            n for n in os.environ if n.startswith(("UV_", "PIP_", "SSL_", "REQUESTS_", "CURL_"))
        ]:
            monkeypatch.delenv(name)
        for name, value in {
            "PIP_CONFIG_FILE": os.devnull,
            "UV_NO_CONFIG": "1",
            "NO_PROXY": "127.0.0.1",
            **variables,
        }.items():
            monkeypatch.setenv(name, str(value))
        flags = ("--runtime", MIDDLE, "--no-sweep", "--no-run", "--format", "json")
        return ortmatrix("scan", save(RELU), *flags).rows[MIDDLE]

    return scan


def test_an_index_that_is_down_is_passed_over_by_pips_rules_alone(verdict, wheels):
    address = serve(wheels)
    assert (
        verdict(UV_DEFAULT_INDEX=address, UV_INDEX=f"{address}/down", UV_HTTP_RETRIES=0)["verdict"]
        == "unavailable"
    )
    assert (
        verdict(PIP_INDEX_URL=address, PIP_EXTRA_INDEX_URL=f"{address}/down")["load"]["status"]
        == "ok"
    )


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "PIP_CERT", "SSL_CERT_DIR"])
def test_a_private_authority_is_trusted_where_pip_trusts_it(verdict, wheels, variable):
    authority, file = trustme.CA(), Path("store/12345678.0").absolute()
    file.parent.mkdir()
    authority.cert_pem.write_to_path(file)
    trust = {variable: file.parent if variable == "SSL_CERT_DIR" else file}
    assert verdict(PIP_INDEX_URL=serve(wheels, authority), **trust)["load"]["status"] == "ok"


def test_an_unknown_authority_is_not(verdict, wheels):
    assert (
        verdict(PIP_INDEX_URL=serve(wheels, trustme.CA()), UV_HTTP_RETRIES=0)["verdict"]
        == "unavailable"
    )


@pytest.mark.parametrize("named", [None, "REQUESTS_CA_BUNDLE"])
def test_the_keychain_is_left_to_uv_unless_an_authority_is_named(monkeypatch, named):
    monkeypatch.setattr(certificates, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"):
        monkeypatch.setenv(name, "ours.pem" if name == named else "")
    with open_workspace(quiet=True) as workspace:
        assert ("SSL_CERT_FILE" in Sources(workspace).network()) == bool(named)


@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js")
def test_the_registry_of_a_projects_npmrc_installs_too(own_cache, monkeypatch):
    asked = []

    def refuse(request):
        asked.append((request.headers["npm-command"], request.headers["Authorization"]))
        request.send_error(404)

    monkeypatch.setattr(Quiet, "send_head", refuse)
    for name in [name for name in os.environ if name.lower() == "npm_config_registry"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TOKEN", "secret")
    address = serve(Path.cwd())
    login = address.removeprefix("http:") + "/:_authToken=${TOKEN}"
    Path(".npmrc").write_text(f"registry = {address} ; ours\nnoproxy=127.0.0.1\n{login}\n")
    Path("package.json").write_text("{}")
    Path("models").mkdir()
    monkeypatch.chdir("models")
    with open_environments(quiet=True) as environments, pytest.raises(UnavailableError):
        environments.prepare(from_id("web:1.22.0"))
    assert ("install", "Bearer secret") in asked


def test_a_cut_off_date_of_uv_holds(verdict, wheels):
    Path("policy.toml").write_text('exclude-newer = "2020-01-01"')
    row = verdict(
        PIP_INDEX_URL=serve(wheels), UV_CONFIG_FILE=Path("policy.toml").absolute(), UV_NO_CONFIG=0
    )
    assert row["verdict"] == "unavailable"
    assert "exclude-newer" in row["reason"]


def test_old_releases_get_an_executable_stack_and_the_users_tunables_stay(monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.cpu.hwcaps=-AVX2")
    old, new = (probe_variables(wheel_launcher(from_id(v), Path()).tunables) for v in (OLD, MIDDLE))
    assert old["GLIBC_TUNABLES"] == "glibc.rtld.execstack=2:glibc.cpu.hwcaps=-AVX2"
    assert new["GLIBC_TUNABLES"] == "glibc.cpu.hwcaps=-AVX2"


def test_a_list_that_is_months_old_says_how_to_go_on(ortmatrix, own_cache, monkeypatch):
    text = catalogue.SNAPSHOT.read_text().split(",", 1)[1]
    Path("old.json").write_text(f'{{"date": "{date.today() - timedelta(200)}",{text}')
    monkeypatch.setattr(catalogue, "SNAPSHOT", Path("old.json"))
    assert "6 months ago" in ortmatrix("runtimes", "--offline").words


def test_tritons_later_releases_are_read_from_its_build_script():
    for release, shipped in (("26.12", "1.32.0"), ("27.01", "1.33.1")):
        Path(f"r{release}").write_text(f'MAP = {{\n    "ort_version": "{shipped}",\n}}')
    assert later_triton_releases("26.11", serve(Path.cwd()) + "/r{}") == [
        "26.12,1.32.0\n",
        "27.01,1.33.1\n",
    ]
