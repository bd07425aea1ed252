"""A bad day gives no wrong verdict, no traceback and no half-written report."""

import json
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

from ortmatrix.errors import UnavailableError
from ortmatrix.workspace.workspace import open_workspace
from support import (
    FOREVER,
    MIDDLE,
    NEW,
    OLD,
    RELU,
    contents,
    finish,
    obey_permissions,
    save,
    start,
    two_layers,
    with_mock,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits")
JSON = ("--format", "json", "--no-sweep")
# Offline, the installed release is its own baseline, so an empty cache needs no build.
PRIMARY = ("--runtime", "primary", "--offline")
ONE_SAMPLE = ("--samples", "1", "--no-edges")


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def probes_running(process):
    """Those that have been busy for longer than a start takes."""
    found = []
    with suppress(psutil.Error, OSError):
        for child in psutil.Process(process.pid).children(recursive=True):
            if (child.cmdline() or [""])[-1].endswith("serve.py") and child.cpu_times().user > 0.7:
                found.append(child)
    return found


def is_gone(child):
    try:
        return child.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def stuck_scan(*flags):
    process = start("scan", save(FOREVER), *PRIMARY, *JSON, *ONE_SAMPLE, *flags)
    return process, eventually(lambda: probes_running(process))


def scratch(cache):
    return list(cache.glob("*/scratch/*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_probe_and_no_scratch(own_cache, number):
    process, probes = stuck_scan()
    process.send_signal(number)
    assert finish(process).code == 128 + number
    eventually(lambda: all(map(is_gone, probes)))
    assert not scratch(own_cache)
    assert not Path("ortmatrix-report").exists()


def test_after_sigkill_in_a_scan_the_probe_dies_and_the_next_run_cleans_up(ortmatrix, own_cache):
    process, probes = stuck_scan()
    process.kill()
    finish(process)
    eventually(lambda: all(map(is_gone, probes)))
    assert scratch(own_cache)
    assert ortmatrix("scan", save(RELU), *PRIMARY, *JSON).verdicts == ["ok"]
    assert not scratch(own_cache)


def test_after_sigkill_in_a_build_two_scans_at_once_both_work(own_cache):
    command = ("scan", save(RELU), "--runtime", MIDDLE, "--baseline", "primary", *JSON)
    process = start(*command)
    [half_built] = eventually(lambda: list(own_cache.glob("*/environments/*/*/pyvenv.cfg")))
    family = psutil.Process(process.pid).children(recursive=True)
    for member in [process, *family]:
        with suppress(psutil.Error):
            member.kill()
    finish(process)
    scans = [start(*command) for _ in range(2)]
    assert [finish(scan).verdicts for scan in scans] == [["ok"], ["ok"]]
    assert not half_built.exists()


def test_an_environment_whose_python_was_removed_is_built_again(ortmatrix, own_cache):
    command = ("scan", save(RELU), "--runtime", MIDDLE, "--baseline", "primary", *JSON)
    ortmatrix(*command)
    [python] = own_cache.glob(f"*/environments/*{MIDDLE}*/*/bin/python")
    python.unlink()
    python.symlink_to("/nowhere/python")
    result = ortmatrix(*command, "--no-cache")
    assert result.verdicts == ["ok"]
    assert f"Downloading {MIDDLE}" in result.err


def test_prune_during_a_scan_removes_nothing(ortmatrix, own_cache):
    process, _ = stuck_scan()
    pruned = ortmatrix("cache", "prune", "--format", "json").json
    process.terminate()
    finish(process)
    assert pruned["in_use"] is True
    assert pruned["freed"] == 0
    assert pruned["bytes"] > 0


def test_a_model_that_loops_for_ever_times_out_and_is_not_cached(scan):
    for _ in range(2):
        result = scan(save(FOREVER), "primary", "--timeout", "0.5", *ONE_SAMPLE)
        [row] = result.json["runtimes"]
        assert result.code == 1
        assert row["verdict"] == "run_failed"
        assert row["cached"] is False
        assert row["run"]["status"] == "timeout"
        assert row["findings"][0]["cause"] == "timeout"


def test_a_probe_killed_for_memory_says_nothing_about_the_model(own_cache):
    process, _ = stuck_scan()
    while process.poll() is None:
        for probe in probes_running(process):
            with suppress(psutil.Error):
                probe.kill()
        time.sleep(0.05)
    result = finish(process)
    assert result.code == 3
    assert result.verdicts == ["unavailable"]
    assert "out of memory" in result.json["runtimes"][0]["reason"]


def test_a_model_replaced_during_the_scan_gives_no_report(own_cache):
    process, _ = stuck_scan("--timeout", "2")
    save(RELU, "new.onnx").replace("model.onnx")
    result = finish(process)
    assert result.code == 2
    assert "changed while it was being measured" in result.err
    assert not Path("ortmatrix-report").exists()


@pytest.mark.parametrize("room", [300, 9_000])
def test_a_full_disk_leaves_the_last_report_whole(ortmatrix, own_cache, room):
    import resource

    command = ("scan", save(RELU), *PRIMARY, "--no-cache")
    ortmatrix(*command)
    before = contents("ortmatrix-report")
    result = finish(
        start(*command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    )
    assert result.code == 2
    assert "larger than this system allows" in result.err
    assert contents("ortmatrix-report") == before


def test_a_read_only_cache_and_model_folder_still_serve(ortmatrix, own_cache):
    path = save(two_layers(), "models/model.onnx", external=True)
    ortmatrix("scan", *PRIMARY, *JSON)
    # Only folders: an environment's files are links to those of uv's cache and of the system.
    for folder, _, _ in [*os.walk("models"), *os.walk(own_cache)]:
        Path(folder).chmod(0o555)
    command = ("scan", path, "--runtime", f"primary,{OLD}", "--format", "json")
    rows = finish(start(*command, preexec_fn=obey_permissions)).rows
    assert rows["primary"]["verdict"] == "ok"
    assert rows[OLD]["verdict"] == "unavailable"
    assert "ORTMATRIX_CACHE" in rows[OLD]["findings"][0]["remedy"]


def test_a_read_only_output_folder_is_refused_before_the_work():
    Path("out").mkdir(mode=0o555)
    result = finish(start("scan", save(RELU), "--out", "out/x", preexec_fn=obey_permissions))
    assert result.code == 2
    assert "Cannot write to out/x" in result.err
    assert "trying" not in result.err


def test_the_time_limit_is_for_each_sample(scan):
    graph = """g (float[2] x) => (float[2] y) <bool go = {1}, int64 n = {3000}> {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
            d = Identity(c) w = Neg(v)
        }>
    }"""
    result = scan(save(graph), "primary", "--samples", "400", "--timeout", "1", "--no-edges")
    assert result.verdicts == ["ok"]
    assert result.json["measurements"][0]["inputs"]["samples"] == 400


def test_a_damaged_environment_never_blames_the_model(ortmatrix, own_cache):
    command = ("scan", save(RELU), "--runtime", OLD, "--baseline", "primary", *JSON)
    ortmatrix(*command)
    for seed, file in enumerate(["_internal.py", "multiarray.py", "fromnumeric.py"], 1):
        [path] = own_cache.glob(f"*/environments/*{OLD}*/*/lib/*/site-packages/numpy/core/{file}")
        path.rename("aside.py")
        assert ortmatrix(*command, "--seed", seed).verdicts in (["ok"], ["unavailable"])
        Path("aside.py").rename(path)
        assert ortmatrix(*command, "--seed", seed).verdicts == ["ok"]


def test_too_little_memory_is_not_blamed_on_the_inputs(own_cache):
    import resource

    graph = """g (float[1] x) => (float y) <int64[1] n = {2000000000}> {
        big = Expand(x, n) y = ReduceSum <keepdims = 0> (big)
    }"""
    limit = (4 << 30, 4 << 30)
    command = ("scan", save(graph), *PRIMARY, *JSON)
    result = finish(
        start(*command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit))
    )
    assert result.code == 3
    assert result.verdicts == ["unavailable"]
    assert "out of memory" in result.json["runtimes"][0]["reason"]


def test_after_sigkill_no_installer_lives_on(own_cache):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        index = f"http://127.0.0.1:{silent.getsockname()[1]}/simple"
        variables = os.environ | {"UV_DEFAULT_INDEX": index, "UV_HTTP_TIMEOUT": "600"}
        process = start("scan", save(RELU), "--runtime", NEW, env=variables)

        def installers():
            with suppress(psutil.Error):
                family = psutil.Process(process.pid).children(recursive=True)
                return [member for member in family if "install" in member.cmdline()]

        running = eventually(installers)
        process.kill()
        finish(process)
        eventually(lambda: all(map(is_gone, running)))
        assert running


def test_what_cannot_be_read_in_a_folder_hides_no_other_result(pythons):
    save(RELU, "models/good.onnx")
    save(RELU, os.fsdecode(b"models/caf\xe9.onnx"))
    save(RELU, "elsewhere/linked.onnx", ir=10)
    Path("models/link").symlink_to("../elsewhere")
    Path("models/loop").symlink_to(".")
    Path("models/locked").mkdir(mode=0)
    result = finish(start("scan", "models", "--runtime", OLD, *JSON, preexec_fn=obey_permissions))
    scanned = [json.loads(line)["model"]["name"] for line in result.out.splitlines()]
    assert scanned == ["good.onnx", "linked.onnx"]
    assert result.code == 2
    assert "Permission denied (models/locked)" in result.err
    assert "is not UTF-8" in result.err


def test_a_read_only_home_needs_only_a_cache_elsewhere(own_cache):
    Path("home").mkdir(mode=0o555)
    variables = {k: v for k, v in os.environ.items() if k not in ("UV_CACHE_DIR", "XDG_CACHE_HOME")}
    variables |= {
        "HOME": str(Path("home").absolute()),
        "XDG_CONFIG_HOME": str(Path.home() / ".config"),
    }
    command = ("scan", save(RELU), "--runtime", MIDDLE, "--baseline", "primary", *JSON)
    assert finish(start(*command, env=variables, preexec_fn=obey_permissions)).verdicts == ["ok"]


def test_one_unavailable_runtime_ends_no_other_probe():
    def work(number):
        if number:
            raise UnavailableError("It is gone.")

    with open_workspace(quiet=True) as workspace:
        with pytest.raises(UnavailableError):
            workspace.parallel(work, [0, 1], 2)
        assert workspace.children.run([sys.executable, "-c", ""], timeout=60).code == 0


def test_a_library_that_does_not_open_here_is_not_the_models_fault(scan):
    Path("broken.so").write_bytes(b"\x7fELF" + bytes(60))
    Path("notes.so").write_text("notes")
    assert scan(save(RELU), OLD, "--session", "custom_ops=broken.so").verdicts == ["unavailable"]
    assert scan("model.onnx", OLD, "--session", "custom_ops=notes.so").code == 2


def test_a_probe_is_stopped_at_the_memory_limit_and_the_other_rows_are_whole(scan, pythons):
    hog = "run = Session.run\nSession.run = lambda self, names, feed: (\n"
    hog += "    [os.urandom(10**7) for _ in range(200 * (feed['x'].ndim == 2))], run(self, names, feed))[1]"
    flags = ("--runtime", NEW, "--max-memory", "200MB", *ONE_SAMPLE)
    python = with_mock(pythons[NEW], hog)
    for _ in range(2):
        stopped, whole = scan(save(RELU), python, *flags).json["runtimes"]
        assert stopped["verdict"] == "unavailable"
        assert stopped["cached"] is False
        assert whole["verdict"] == "ok"
        assert "memory limit of 200 MB" in stopped["reason"]
        assert "--max-memory" in stopped["findings"][0]["remedy"]


@pytest.mark.parametrize("size", ["lots", "2", "-1GB", "2 GB free"])
def test_a_memory_size_that_cannot_be_read_is_refused(ortmatrix, size):
    result = ortmatrix("scan", save(RELU), f"--max-memory={size}")
    assert result.code == 2
    assert "such as 500MB" in result.words


@pytest.mark.skipif(sys.platform != "linux", reason="probes are forked only on Linux")
def test_a_killed_parent_takes_its_child_along_and_the_sample_is_run_again(own_cache):
    process, [child] = stuck_scan("--timeout", "2")
    child.parent().kill()
    eventually(lambda: is_gone(child))
    assert finish(process).json["runtimes"][0]["run"]["status"] == "timeout"


def test_what_a_probe_started_does_not_outlive_its_death(scan, pythons):
    helper = (
        "import subprocess\nhelper = subprocess.Popen(['sleep', '600'], stdout=subprocess.DEVNULL)"
    )
    record = f"open({str(Path('pids').absolute())!r}, 'a').write(f'{{helper.pid}} ')"
    dying = "run = Session.run\nSession.run = lambda self, *given: os.abort() if 'N' in self.get_inputs()[0].shape else run(self, *given)"
    python = with_mock(pythons[NEW], f"{helper}\n{record}\n{dying}")
    assert scan(save(RELU), python, *ONE_SAMPLE).verdicts == ["run_failed"]
    pids = [int(pid) for pid in Path("pids").read_text().split()]
    assert pids
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            eventually(partial(is_gone, psutil.Process(pid)))
