import pytest
import semantic_version
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from ortmatrix.results.matrix import RuntimeResult
from ortmatrix.results.pins import npm_range, requirement, specifier

VERDICTS = st.sampled_from(["ok", "unverified", "differs", "load_failed", "unavailable"])


def rows(verdicts):
    return [RuntimeResult(id=v, package="p", version=v, verdict=x) for v, x in verdicts.items()]


def releases(*endings):
    parts = st.tuples(st.integers(8, 14), st.integers(0, 2), st.sampled_from(endings))
    return st.dictionaries(parts.map(lambda p: "1.{}.{}{}".format(*p)), VERDICTS, max_size=12)


@given(releases("", "", "", ".dev1", "rc1"))
def test_the_specifier_admits_exactly_the_measured_releases_that_work(verdicts):
    measured = [row for row in rows(verdicts) if row.verdict != "unavailable"]
    text = specifier(rows(verdicts))
    assert (text is None) == (not any(row.works for row in measured))
    for row in measured if text else ():
        assert SpecifierSet(text).contains(row.version, prereleases=True) == row.works


@given(releases(""))
def test_there_is_an_upper_bound_only_when_the_newest_fails(verdicts):
    measured = [row for row in rows(verdicts) if row.verdict != "unavailable"]
    if text := specifier(measured):
        newest = max(measured, key=lambda row: tuple(map(int, row.version.split("."))))
        assert ("<" in text) == (not newest.works)


@given(releases(""))
def test_the_npm_range_admits_exactly_the_measured_releases_that_work(verdicts):
    text = npm_range(rows(verdicts))
    for row in rows(verdicts) if text else ():
        if row.verdict != "unavailable":
            admitted = semantic_version.Version(row.version) in semantic_version.NpmSpec(text)
            assert admitted == row.works


@pytest.mark.parametrize(
    ("package", "verdicts", "expected"),
    [
        ("onnxruntime", {"1.17.3": "load_failed", "1.18.1": "ok"}, "onnxruntime>=1.18"),
        ("onnxruntime", {"1.25.1": "ok", "1.26.0": "differs", "1.28.0": "ok"}, "onnxruntime>=1.25,!=1.26.*"),
        ("onnxruntime", {"1.16.3": "ok", "1.20.1": "differs"}, "onnxruntime>=1.16,<1.17"),
        ("onnxruntime-web", {"1.22.0": "ok"}, '"onnxruntime-web": ">=1.22.0"'),
        ("onnxruntime-web", {"1.22.0-dev.20250409-89f": "ok"}, '"onnxruntime-web": "1.22.0-dev.20250409-89f"'),
    ],
)  # fmt: skip
def test_pins_read_as_people_write_them(package, verdicts, expected):
    assert requirement(package, rows(verdicts)) == expected
