import json
import shutil
from pathlib import Path

import pytest

import ortmatrix as package
from ortmatrix import OrtmatrixError, read_matrix
from ortmatrix.reports.matrix.storage import to_json
from support import FOREST, MIDDLE, PAD_THEN_POOL, STORED, save


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def keys_in(value, path=""):
    if isinstance(value, dict):
        return {
            key
            for name, item in value.items()
            for key in (f"{path}.{name}", *keys_in(item, f"{path}.{name}"))
        }
    return (
        {key for item in value for key in keys_in(item, path)} if isinstance(value, list) else set()
    )


def test_format_1_opens_with_nothing_lost():
    matrix = read_matrix(STORED)
    assert matrix.supported == ">=1.20,!=1.26.*"
    assert holds(json.loads(to_json(matrix)), json.loads(STORED.read_text()))


@pytest.mark.parametrize("release", ["f9fa09c", "88015a8", "cc23f78"])
@pytest.mark.parametrize("flags", [(), ("--target", "1.20.1")])
def test_later_releases_reports_open_whole_and_keep_their_verdicts(ortmatrix, release, flags):
    path = STORED.with_name(f"matrix-{release}.json")
    assert holds(json.loads(to_json(read_matrix(path))), json.loads(path.read_text()))
    drawn = ortmatrix("report", path, "--format", "json", *flags)
    assert drawn.verdicts == ["load_failed", "differs", "ok"]
    assert drawn.code == 1


def test_a_stored_programs_report_opens_whole_and_its_faults_can_be_accepted(ortmatrix):
    path = STORED.with_name("program-cc23f78.json")
    assert holds(json.loads(to_json(read_matrix(path))), json.loads(path.read_text()))
    assert ortmatrix("report", path).code == 1
    for cause, code in (("optimizer", 0), ("crash", 1)):
        entry = f"{{runtime = '1.20', cause = '{cause}', reason = 'Known.'}}"
        Path("pyproject.toml").write_text(f"[tool.ortmatrix]\naccept = [{entry}]")
        assert ortmatrix("report", path).code == code


def test_a_stored_recording_is_scanned_with_its_samples_and_its_session(scan):
    shutil.copytree(STORED.with_name("recording-cc23f78"), "calls/pool")
    save(PAD_THEN_POOL, "pool.onnx")
    result = scan("calls", MIDDLE)
    assert result.verdicts == ["differs"]
    assert result.rows[MIDDLE]["session"] == {"inter_op_threads": 1}


@pytest.mark.parametrize("output_format", ["table", "json", "markdown", "junit"])
def test_format_1_is_drawn_again(ortmatrix, output_format):
    result = ortmatrix("report", STORED, "--format", output_format)
    assert result.code == 1
    assert "1.26.0" in result.out
    assert Path("ortmatrix-report/forest/matrix.html").is_file()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_matrix_that_powershell_redirected_opens(encoding):
    Path("m.json").write_text(STORED.read_text(), encoding=encoding, newline="\r\n")
    assert read_matrix("m.json") == read_matrix(STORED)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 2}', "format 2, which is newer"),
        ('{"format": 1, "model": {}}', "damaged"),
        ("[1]", "not an ortmatrix result"),
        ('{"format": 1', "not valid JSON"),
    ],
)
def test_other_files_are_refused_with_the_cause(text, cause):
    Path("m.json").write_text(text)
    with pytest.raises(OrtmatrixError, match=cause):
        read_matrix("m.json")


def test_format_1_gets_its_evidence_and_a_corrected_pin(ortmatrix):
    assert [row.evidence for row in read_matrix(STORED).runtimes] == [
        "none",
        "agrees",
        "runs",
        "agrees",
    ]
    assert "!=1.21.*" in ortmatrix("report", STORED, "--format", "json").json["supported"]
    judged = ortmatrix("report", STORED, "--target", "1.20", "--format", "json")
    assert judged.code == 0
    assert "!=1.27.*" in judged.json["supported"]


def test_the_first_releases_python_names_and_json_keys_are_all_there(scan):
    names = {
        "Finding",
        "Matrix",
        "OrtmatrixError",
        "RuntimeResult",
        "TargetResult",
        "read_matrix",
        "scan_model",
    }
    assert names <= set(package.__all__)
    result = scan(save(FOREST, ir=10), "1.16,1.20,1.32", "--target", "1.26", sweep=True)
    assert keys_in(json.loads(STORED.read_text())) <= keys_in(result.json)
