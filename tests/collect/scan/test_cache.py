import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from ortmatrix.workspace.cache import Cache
from ortmatrix.workspace.files import write_atomically
from support import NEW, OLD, RELU, normal, save, two_layers


def cached(result):
    return [row["cached"] for row in result.json["runtimes"]]


def test_only_what_changed_is_measured_again(scan):
    path = save(two_layers(), external=True)
    assert cached(scan(path, OLD)) == [False]
    assert cached(scan(path, OLD)) == [True]
    assert cached(scan(path, f"{OLD},{NEW}")) == [True, False]
    assert cached(scan(path, OLD, "--seed", "1")) == [False]
    assert cached(scan(path, OLD, "--no-cache")) == [False]
    weights = Path("model.onnx.data")
    stat = weights.stat()
    weights.write_bytes(normal(2, 32, 32, seed=9).tobytes())
    os.utime(weights, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert cached(scan(path, OLD)) == [False]


def test_changed_inputs_are_measured_again(scan):
    for value in (1, 2):
        np.savez("in.npz", x=np.full((1, 3), value, np.float32))
        assert cached(scan(save(RELU), OLD, "--inputs", "in.npz")) == [False]


def test_a_repeated_scan_says_so_and_never_imports_onnx(pythons):
    command = [sys.executable, "-X", "importtime", "-m", "ortmatrix", "scan", "--runtime", OLD]
    first, again = (subprocess.run(command, capture_output=True, text=True) for _ in range(2))
    assert " onnx.helper" in first.stderr
    assert " onnx.helper" not in again.stderr
    assert "these results are cached" in again.stderr


def test_damaged_entries_are_measured_again(ortmatrix, own_cache):
    command = ("scan", save(RELU), "--runtime", "primary", "--offline", "--format", "json")
    first = ortmatrix(*command)
    # Not the environments: their files are links to those of uv's cache and of the system.
    entries = [*own_cache.glob("*/results/**/*"), *own_cache.glob("*/facts/**/*")]
    for file in [entry for entry in entries if entry.is_file()]:
        file.write_bytes(file.read_bytes().replace(b'"ok"', b'"error"')[:-1] + b"!")
    assert ortmatrix(*command).json["runtimes"] == first.json["runtimes"]


def test_prune_frees_what_is_ours_and_nothing_else(ortmatrix, own_cache):
    ortmatrix("scan", "--runtime", "primary", "--offline", "--no-sweep")
    (own_cache / "notes.txt").write_text("mine")
    before = ortmatrix("cache", "--format", "json").json["bytes"]
    pruned = ortmatrix("cache", "prune", "--format", "json").json
    assert pruned["freed"] == before
    assert pruned["bytes"] == 0
    assert before > 0
    assert (own_cache / "notes.txt").read_text() == "mine"


def test_a_prune_can_be_narrowed_to_one_kind_and_to_what_is_old(ortmatrix, own_cache):
    cache = Cache(own_cache)
    markers = [cache.environments / name / "ready" for name in ("old", "new")]
    files = [*markers, cache.results / "old", cache.results / "new"]
    for file in files:
        write_atomically(file, "x")
    for file in files[::2]:
        os.utime(file, (0, 0))

    def left_by(*flags):
        assert ortmatrix("cache", "prune", *flags).code == 0
        return [file.exists() for file in files]

    assert ortmatrix("cache", "--only", "results").code == 2
    assert left_by("--only", "environments", "--older-than", "30") == [False, True, True, True]
    assert left_by("--older-than", "30") == [False, True, False, True]
    assert left_by("--only", "results") == [False, True, False, False]
