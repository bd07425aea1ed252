"""WebGPU in a real browser. With no browser these fail; they are never skipped."""

import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil

from ortmatrix.runtimes.browsers import find_browser
from support import RELU, finish, model, normal, save, start, two_layers

FAULTY = "webgpu:1.24.3"
# The native provider of 1.23 and 1.24 gives wrong numbers from five channels to one.
FIVE_TO_ONE = "g (float[1, 5, 4, 4] x) => (float[1, 1, 6, 6] y) { [up] y = ConvTranspose(x, w) }"


def test_a_fault_of_one_build_is_found_and_each_build_has_its_pin(ortmatrix, pythons):
    path = save(model(FIVE_TO_ONE, weights={"w": normal(5, 1, 3, 3)}))
    flags = ("--provider", "WebGpu", "--no-sweep", "--no-edges", "--samples", 1, "--format", "json")
    result = ortmatrix("scan", path, "--target", "web:1.24.3", *flags)
    verdicts = {name: row["verdict"] for name, row in result.rows.items()}
    assert result.code == 1
    assert verdicts == {FAULTY: "differs", "jsep:1.24.3": "ok"}
    assert [bool(pin["requirement"]) for pin in result.json["pins"]] == [True, False]


def test_a_healthy_model_with_external_weights_runs_on_the_software_adapter(scan):
    row = scan(save(two_layers(), external=True), FAULTY, "--bench").rows[FAULTY]
    assert row["verdict"] == "ok"
    assert row["package"] == "onnxruntime-web"
    assert row["cost"] is None
    assert row["adapter"]
    assert row["placement"]["taken"] == row["placement"]["total"] > 0


def test_a_feature_that_the_adapter_lacks_is_not_the_models_fault(scan):
    row = scan(save(RELU.replace("float", "float16")), "jsep:1.24.3").rows["jsep:1.24.3"]
    assert row["verdict"] == "unavailable"
    assert "shader-f16" in row["reason"]


def test_with_no_browser_the_row_says_how_to_get_one(scan, monkeypatch):
    monkeypatch.setenv("ORTMATRIX_BROWSER", "no-such-browser")
    row = scan(save(RELU), FAULTY).rows[FAULTY]
    assert row["verdict"] == "unavailable"
    assert "Get one with" in row["findings"][0]["remedy"]


def test_a_web_target_says_that_webgpu_was_left_out_and_the_provider_adds_it(ortmatrix, ids):
    assert "--provider WebGpu" in ortmatrix("targets", "web:1.22.0").words
    wanted = ("--target", "web:1.22.0,1.24.3", "--provider", "WebGpu")
    assert ids(*wanted) == ["webgpu:1.22.0", FAULTY, "jsep:1.24.3"]


def test_after_sigterm_no_browser_and_no_profile_is_left(pythons, shared_cache):
    process, family = start("scan", save(RELU), "--runtime", FAULTY, "--no-cache"), []
    profiles = []
    while not profiles:
        assert process.poll() is None
        time.sleep(0.2)
        with suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True)
            words = [word for member in family for word in member.cmdline()]
            profiles = [
                word.partition("=")[2] for word in words if word.startswith("--user-data-dir=")
            ]
    process.send_signal(signal.SIGTERM)
    finish(process)
    assert all(has_ended(member) for member in family)
    assert not any(Path(profile.split()[0]).exists() for profile in profiles)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        for _ in range(200):
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            time.sleep(0.05)
        return False
    return True


def test_a_browser_from_a_snap_gets_a_profile_where_it_may_write(monkeypatch, pythons, scan):
    home, script = Path("home").absolute(), Path("snap/bin/chromium").absolute()
    script.parent.mkdir(parents=True)
    is_allowed = (
        f'case "$*" in --version|*user-data-dir={home}/snap/chromium/*) ;; *) exit 1;; esac'
    )
    script.write_text(f'#!/bin/sh\n{is_allowed}\nexec {find_browser()} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("ORTMATRIX_BROWSER", str(script))
    monkeypatch.setattr(Path, "home", lambda: home)
    assert scan(save(RELU), "webgpu:1.24", "--no-edges", "--samples", 1).verdicts == ["ok"]
