"""The ways out that a failing program is offered."""

import subprocess
from pathlib import Path

import pytest

from support import (
    DECODING,
    MIDDLE,
    NEW,
    NEXT_TOKEN,
    OLD,
    PAD_THEN_POOL,
    RELU,
    save,
    with_mock_package,
)

pytestmark = pytest.mark.seeks_cures
POOLING = """
    session = ort.InferenceSession('model.onnx')
    print(session.run(None, {'x': np.ones((1, 1, 3, 3), 'f')}))
"""
# Far within the tolerance, and only where `when` holds of the session's options.
NUDGING = """
run = Session.run
def nudged(self, names, feed, *more):
    [y] = run(self, names, feed, *more)
    level = self.session_options.graph_optimization_level.name
    y[-1] *= 1 + 1e-6 * ('token' in feed and feed['token'][0] >= 2 and {when})
    return [y]
Session.run = nudged
"""


def cure_of(row):
    [finding] = [one for one in row["findings"] if one["workaround"]]
    return finding


@pytest.mark.seeks_releases
def test_an_option_a_copy_and_the_nearest_releases_are_offered(run, pythons):
    before = save(PAD_THEN_POOL).read_bytes()
    result = run(POOLING, MIDDLE)
    [row] = result.json["runtimes"]
    cure = cure_of(row)
    assert (result.code, cure["session"]) == (1, {"optimization": "off"})
    assert "ORT_DISABLE_ALL" in cure["remedy"]
    assert row["works_on"] == ["1.19.2", NEW]
    assert Path("model.onnx").read_bytes() == before

    def printed(release):
        return subprocess.check_output([pythons[release], "app.py"])

    right = printed(NEW)
    assert printed(MIDDLE) != right
    Path(cure["copies"]["model.onnx"]).replace("model.onnx")
    assert printed(MIDDLE) == printed(NEW) == right


def test_an_option_is_found_where_only_the_path_differs(run, pythons):
    save(NEXT_TOKEN)
    when = "level in ('ORT_ENABLE_ALL', 'ORT_ENABLE_EXTENDED')"
    python = with_mock_package(pythons[NEW], NUDGING.format(when=when))
    [row] = run(DECODING, python).json["runtimes"]
    assert (row["reason_kind"], cure_of(row)["session"]) == (
        "other_path",
        {"optimization": "basic"},
    )
    assert run(DECODING, python, "--session", "optimization=basic").code == 0


def test_where_nothing_helps_that_is_said_and_there_is_no_next(ortmatrix, app, pythons):
    save(NEXT_TOKEN)
    python = with_mock_package(pythons[NEW], NUDGING.format(when="True"))
    result = ortmatrix("run", "--target", python, *app(DECODING))
    assert result.code == 1
    assert "No cure was found for this release: no session option helps" in result.words
    assert "Next" not in result.out


def test_a_cure_for_a_call_is_not_offered_if_the_program_still_fails(run):
    save(PAD_THEN_POOL)
    code = POOLING + f"    assert ort.__version__ != '{MIDDLE}'\n"
    [row] = run(code, MIDDLE).json["runtimes"]
    assert not any(one["session"] or one["copies"] for one in row["findings"])
    assert "still fails with optimization=off" in cure_of(row)["remedy"]


def test_a_model_from_bytes_is_converted_and_the_last_run_is_a_plain_one(run):
    save(RELU, ir=10)
    code = """
        session = ort.InferenceSession(open('model.onnx', 'rb').read(), providers=['CPUExecutionProvider'])
        session.run(None, {'x': np.ones((1, 3), 'f')})
        open('last.txt', 'w').write(ort.__version__)
    """
    [row] = run(code, OLD).json["runtimes"]
    [copy] = cure_of(row)["copies"].values()
    assert Path(copy).is_file()
    assert Path("last.txt").read_text() == NEW
