"""No release vouches for itself."""

from pathlib import Path

import pytest

from ortmatrix.evidence.deployment import Deployment
from ortmatrix.runtimes.catalogue import Catalogue
from support import FOREST, MIDDLE, NEW, PAD_THEN_POOL, REGRESSED, WITNESS, save

LABELS = "ort.InferenceSession('model.onnx').run(None, {'x': np.float32([[0], [900]])})"


@pytest.fixture
def up_to_the_regression(pythons, monkeypatch):
    """As on the day that the faulty release came out."""
    stable = Catalogue.stable
    monkeypatch.setattr(
        Catalogue, "stable", lambda self, name: [r for r in stable(self, name) if r.version in (MIDDLE, REGRESSED)]
    )  # fmt: skip


def test_the_baseline_is_the_newest_release_whatever_is_installed(scan, pythons, monkeypatch):
    installed = Deployment(release="primary", interpreter=Path(pythons[REGRESSED]))
    monkeypatch.setattr("ortmatrix.collect.baseline.candidates.PRIMARY", installed)
    result = scan(save(FOREST), f"{REGRESSED},{NEW}")
    baseline = result.json["measurements"][0]["baseline"]
    assert (baseline["version"], result.verdicts) == (NEW, ["differs", "ok"])
    assert (
        scan("model.onnx", NEW).json["measurements"][0]["baseline"]["witness"]["version"] == WITNESS
    )


def test_a_regression_in_the_newest_release_is_disputed(ortmatrix, scan, fix, up_to_the_regression):
    path = save(FOREST)
    result = ortmatrix("scan", path, "--target", REGRESSED, "--no-sweep")
    assert result.code == 3
    assert f"outputs change between {MIDDLE} and {REGRESSED}" in result.words
    assert "--baseline" in result.words
    both = scan(path, f"{MIDDLE},{REGRESSED}")
    assert (both.verdicts, both.json["supported"]) == (["differs", "unverified"], None)
    assert fix(path, MIDDLE).code == 3
    assert scan(path, f"{MIDDLE},{REGRESSED}", "--baseline", MIDDLE).verdicts[1] == "differs"


def test_a_program_is_not_passed_by_its_own_faulty_release(run, pythons):
    save(FOREST)
    result = run(LABELS, f"{REGRESSED},{NEW}", python=pythons[REGRESSED])
    assert result.verdicts == ["unverified", "differs"]
    assert result.rows[REGRESSED]["reason_kind"] == "disputed"


def test_a_programs_optimised_baseline_does_not_stand_against_itself_unoptimised(run, pythons):
    save(PAD_THEN_POOL)
    code = "ort.InferenceSession('model.onnx').run(None, {'x': np.ones((1, 1, 3, 3), 'f')})"
    result = run(code, MIDDLE, python=pythons[MIDDLE])
    assert result.code == 3
    assert result.json["measurements"][0]["baseline"]["witness"]["is_optimiser_at_fault"]
