import json
from dataclasses import replace
from pathlib import Path

import pytest

from ortmatrix import read_matrix
from ortmatrix.evidence.measurement import Host
from ortmatrix.reports.making import gated_again
from ortmatrix.reports.matrix.matrix import TargetResult
from ortmatrix.reports.matrix.merge import merge
from support import FOREST, KNOWN, MIDDLE, NEW, OLD, REGRESSED, RELU, STORED, save


@pytest.fixture
def shard(scan):
    def run(runtimes, *flags, path="model.onnx"):
        name = f"{len(list(Path().glob('*.json')))}.json"
        Path(name).write_text(scan(path, runtimes, *flags).out)
        return name

    save(FOREST, ir=10)
    return run


def test_three_shards_give_what_one_scan_gives(ortmatrix, shard):
    whole = json.loads(Path(shard(f"{OLD},{MIDDLE},{REGRESSED},{NEW}")).read_text())
    parts = [shard(f"{NEW},{OLD}"), shard(REGRESSED), shard(MIDDLE)]
    merged = ortmatrix("report", *parts, "--format", "json", "--target", f"{MIDDLE},{NEW}")
    assert merged.code == 0
    assert merged.json["supported"] == whole["supported"]
    for key in ("verdict", "output_group", "findings"):
        assert [r[key] for r in merged.json["runtimes"]] == [r[key] for r in whole["runtimes"]]


def test_a_target_with_a_missing_shard_never_passes(ortmatrix, shard):
    result = ortmatrix("report", shard(NEW), "--target", f"{MIDDLE},{NEW}")
    assert result.code == 3
    assert f"{MIDDLE} was not measured" in result.words


def test_groups_from_other_inputs_are_not_equated(shard):
    merged = merge([read_matrix(shard(MIDDLE)), read_matrix(shard(NEW, "--seed", "5"))])
    assert [row.output_group for row in merged.runtimes] == [0, 1]


def test_results_of_different_models_are_refused(ortmatrix, shard):
    result = ortmatrix("report", shard(NEW), shard(NEW, path=save(RELU, "other.onnx")))
    assert result.code == 2
    assert "different models" in result.err


def test_platforms_stay_apart_and_a_target_is_judged_on_its_own(shard):
    here = read_matrix(shard(NEW))
    there = replace(
        here,
        measurements=(replace(here.measurements[0], host=Host(os="Plan9", arch="mips")),),
        runtimes=(replace(here.runtimes[0], verdict="run_failed", reason="it broke"),),
        targets=(
            TargetResult(name="own", needs=(NEW,), platform=here.measurements[0].host.platform),
            TargetResult(name="far", needs=(NEW,), platform="Plan9 mips"),
            TargetResult(name="any", needs=(NEW,)),
        ),
    )
    merged = gated_again(merge([here, there]), KNOWN)
    assert len(merged.runtimes) == 2
    assert merged.supported is None
    assert {t.name: t.met for t in merged.targets} == {"own": True, "far": False, "any": False}


def test_merging_never_overwrites_a_stored_matrix(ortmatrix, shard):
    other = shard(MIDDLE)
    shard(NEW)
    stored = Path("ortmatrix-report/model/matrix.json")
    before = stored.read_bytes()
    assert ortmatrix("report", stored, other).code == 0
    assert stored.read_bytes() == before
    assert len(read_matrix("ortmatrix-report/model-merged/matrix.json").runtimes) == 2


def test_shards_whose_baselines_disagree_meet_no_target(ortmatrix, shard):
    parts = shard(REGRESSED, "--baseline", REGRESSED), shard(NEW)
    result = ortmatrix("report", *parts, "--target", f"{REGRESSED},{NEW}")
    assert result.code == 3
    assert "baselines give different answers" in result.words
    assert "Pin None" in result.words


def test_baselines_that_differ_only_by_rounding_agree(ortmatrix, shard):
    path = save("g (float[N, 99] x) => (float[N, 99] y) { e = Erf(x) y = Softmax(e) }", "s.onnx")
    parts = [
        shard(runtime, "--baseline", base, path=path)
        for runtime, base in ((OLD, MIDDLE), (MIDDLE, NEW))
    ]
    result = ortmatrix("report", *parts, "--target", f"{OLD},{MIDDLE}")
    assert result.code == 0
    assert "baselines" not in result.words


def test_where_files_of_the_first_release_cannot_tell_the_report_says_so(ortmatrix):
    other = json.loads(STORED.read_text())
    other["measurements"][0]["baseline"]["outputs_sha256"] = "another"
    Path("other.json").write_text(json.dumps(other))
    result = ortmatrix("report", STORED, "other.json", "--target", NEW)
    assert result.code == 0
    assert "cannot tell" in result.words
    assert "Release it" not in result.words


def test_a_shard_on_the_cpu_does_not_stand_in_for_a_gpu(ortmatrix, shard):
    stored = json.loads(Path(shard(NEW)).read_text())
    stored["runtimes"][0] |= {"id": f"gpu:{NEW}", "package": "onnxruntime-gpu"}
    Path("gpu.json").write_text(json.dumps(stored))
    command = ("report", "gpu.json", "--target", f"gpu:{NEW}")
    assert ortmatrix(*command).code == 3
    assert ortmatrix(*command, "--provider", "CPU").code == 0
