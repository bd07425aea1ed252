import pytest
import semantic_version
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from ortmatrix.evidence.versions import release_order
from ortmatrix.judge.gate.pins import npm_range, requirement_for, specifier

EVERY = [f"1.{minor}.{patch}" for minor in range(8, 15) for patch in range(3)]


def releases(*endings):
    parts = st.tuples(st.integers(8, 14), st.integers(0, 2), st.sampled_from(endings))
    measured = st.dictionaries(
        parts.map(lambda p: "1.{}.{}{}".format(*p)), st.booleans(), max_size=12
    )
    return measured.map(
        lambda works: dict(sorted(works.items(), key=lambda p: release_order(p[0])))
    )


def admits(text, version, *, npm):
    if text and npm:
        return semantic_version.Version(version) in semantic_version.NpmSpec(text)
    return bool(text) and SpecifierSet(text).contains(version, prereleases=True)


@given(releases("", "", "", ".dev1", "rc1"))
def test_of_the_measured_releases_it_admits_exactly_those_that_work(works):
    text = specifier(works, EVERY)
    assert {version: admits(text, version, npm=False) for version in works} == works


@pytest.mark.parametrize("npm", [False, True])
@given(works=releases(""))
def test_it_admits_no_known_release_that_was_not_seen_to_work(works, npm):
    text = (npm_range if npm else specifier)(works, EVERY)
    assert {version: admits(text, version, npm=npm) for version in works} == works
    good = {version for version in works if works[version]}
    assert {version for version in EVERY if admits(text, version, npm=npm)} == good
    assert admits(text, "1.15.0", npm=npm) == bool(works.get(EVERY[-1]))


@pytest.mark.parametrize(
    ("package", "works", "expected"),
    [
        ("onnxruntime", {"1.31.1": False, "1.32.0": True}, "onnxruntime>=1.32"),
        ("onnxruntime", {"1.29.0": True, "1.30.0": False, "1.32.0": True}, "onnxruntime>=1.29,!=1.30.*,!=1.31.*"),
        ("onnxruntime", {"1.19.2": True}, "onnxruntime>=1.19.2,<1.20"),
        ("onnxruntime", {"1.19.0": True, "1.19.2": True, "1.22.0": True}, "onnxruntime>=1.19,<=1.22.0"),
        ("onnxruntime-web", {"1.22.0": True, "1.32.0": True}, '"onnxruntime-web": "1.22.0 || >=1.32.0"'),
        ("onnxruntime-web", {"1.22.0-dev.20250409-89f": True}, '"onnxruntime-web": "1.22.0-dev.20250409-89f"'),
    ],
)  # fmt: skip
def test_pins_read_as_people_write_them(package, works, expected):
    known = ["1.19.0", "1.19.2", "1.22.0", "1.22.1", "1.29.0", "1.30.0", "1.31.1", "1.32.0"]
    assert requirement_for(package, works, known) == expected
