"""No command loses a file, however its path is spelt."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from ortmatrix import read_matrix
from ortmatrix.reports.folder import folder_names
from support import FOREST, NEW, OLD, REGRESSED, RELU, contents, normal, save, two_layers

QUICK = ("--runtime", NEW, "--no-sweep")


@pytest.fixture(params=["fix", "explain", "stamp"])
def write_to(request, ortmatrix, modelmeta, pythons):
    save(two_layers(ir=10), "m.onnx", external=True)
    return {
        "fix": lambda out: ortmatrix("fix", "m.onnx", "--target", OLD, "-o", out),
        "explain": lambda out: ortmatrix("explain", "m.onnx", "--runtime", OLD, "--reproducer", out),
        "stamp": lambda out: modelmeta("stamp", "m.onnx", 13, 8, out),
    }[request.param]  # fmt: skip


@pytest.mark.parametrize("out", ["build/../m.onnx", "a/b/../../m.onnx.data", "here/m.onnx"])
def test_the_model_is_never_an_output(write_to, out):
    Path("here").symlink_to(".")
    before = [Path(name).read_bytes() for name in ("m.onnx", "m.onnx.data")]
    assert "never overwritten" in write_to(out).words
    assert [Path(name).read_bytes() for name in ("m.onnx", "m.onnx.data")] == before


@pytest.mark.skipif(os.name == "nt", reason="needs a named pipe")
def test_what_is_not_a_regular_file_is_refused(write_to):
    os.mkfifo("pipe")
    assert "a device or a pipe" in write_to("pipe").words
    assert Path("pipe").is_fifo()


def test_files_beside_the_output_are_kept_through_a_folder_that_is_not_there_yet(write_to):
    for name in ("out.onnx.data", "out.inputs.npz"):
        Path(name).write_text("mine")
    assert write_to("build/../out.onnx").code == 0
    assert [Path(n).read_text() for n in ("out.onnx.data", "out.inputs.npz")] == ["mine"] * 2


def test_an_interrupt_between_two_renames_leaves_one_whole_pair(ortmatrix, pythons, monkeypatch):
    save(two_layers(opset=12), "out.onnx", external=True)
    path, rename = save(two_layers(ir=10), external=True), Path.replace

    def interrupted(source, target):
        moved = rename(source, target)
        if target == Path("out.onnx.data"):
            raise KeyboardInterrupt
        return moved

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ortmatrix("fix", path, "--target", OLD, "-o", "out.onnx")
    assert onnx.load("out.onnx").opset_import[0].version == 13


@pytest.mark.parametrize("name", ["inputs.npz", "matrix.json", "matrix.html", "export_report.md"])
def test_a_scan_keeps_the_users_file_and_writes_its_own_beside_it(ortmatrix, pythons, name):
    path = save(RELU, "models/a/a.onnx")
    Path("models/a", name).write_text("mine")
    for _ in range(2):
        assert ortmatrix("scan", path, *QUICK, "--out", "models").code == 0
    assert Path("models/a", name).read_text() == "mine"
    assert [file.name for file in Path("models/a").glob("ortmatrix-*")] == [f"ortmatrix-{name}"]


def test_saved_inputs_are_replaced_only_while_they_are_as_a_scan_wrote_them(ortmatrix, pythons):
    path, saved = save(RELU), Path("ortmatrix-report/model/inputs.npz")
    for flags in ([], ["--inputs", saved], ["--seed", "1"]):
        ortmatrix("scan", path, *QUICK, *flags)
    assert list(saved.parent.glob("*.npz")) == [saved]
    np.savez(saved, x=normal(1, 3))
    edited = saved.read_bytes()
    for flags in (["--inputs", saved], [], ["--no-run"]):
        ortmatrix("scan", path, *QUICK, *flags)
    assert saved.read_bytes() == edited
    assert list(saved.parent.glob("*.npz")) == [saved]


def test_each_model_gets_a_folder_of_its_own():
    names = folder_names([Path(name) for name in ("model-2.onnx", "model.onnx", "model.ort")])
    assert len(set(names)) == 3


def test_report_overwrites_nothing_that_it_reads_and_mixes_no_scans(ortmatrix, pythons):
    save(FOREST, "m.onnx")
    ortmatrix("scan", "m.onnx", "--runtime", REGRESSED, "--no-sweep", "--out", "s")
    shutil.copy("s/m/matrix.json", "old.json")
    ortmatrix("scan", "m.onnx", *QUICK, "--seed", "1", "--out", "s")
    scanned = contents("s")
    ortmatrix("report", "old.json", "--out", "s")
    assert contents("s/m") == scanned
    drawn = contents("s")
    ortmatrix("report", "s/m-merged/matrix.json", "s/m/matrix.json", "--out", "s")
    assert drawn.items() <= contents("s").items()
    assert len(read_matrix("s/m-merged-2/matrix.json").runtimes) == 2
