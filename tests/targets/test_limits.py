"""What a product can pass depends on its version."""

import json
import tomllib
from pathlib import Path

import onnx
import pytest

from ortmatrix.evidence.model_facts import ModelFacts, ValueInfo
from ortmatrix.reports.making import gated_again, target_result
from ortmatrix.reports.matrix.storage import read_matrix, to_json
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.targets.resolve import TargetResolver
from ortmatrix.workspace.paths import MATRIX
from ortmatrix.workspace.workspace import open_workspace
from support import KNOWN
from tables import matrix_of, row

FILES = {
    "rn": ("package.json", '{"dependencies": {"onnxruntime-react-native": "%s"}}'),
    "pod": ("Podfile", "pod 'onnxruntime-objc', '%s'"),
    "gpu": ("build.gradle", "implementation 'com.microsoft.onnxruntime:onnxruntime_gpu:%s'"),
}


@pytest.fixture(scope="module")
def resolver(shared_cache):
    with open_workspace(offline=True, quiet=True) as workspace:
        yield TargetResolver(catalogue=Catalogue(workspace))


def judged(resolver, name, role="inputs", kind="FLOAT", others=()):
    """A matrix in which every release works, for a model with one such port."""
    prefix, _, version = name.partition(":")
    if prefix in FILES:
        name, text = FILES[prefix]
        Path(name).write_text(text % version)
    target = target_result(resolver.resolve(name).unjudged())
    port = ValueInfo(name="v", elem_type=kind.removesuffix("[]"), dims=() if "[]" in kind else (2,))
    model = ModelFacts(name="m", sha256="", **{role: (port,)})
    rows = map(row, (*target.needs, *others))
    return gated_again(matrix_of(rows, model=model, targets=(target,)), KNOWN)


@pytest.mark.parametrize(
    ("role", "kind", "unable", "able"),
    [
        ("inputs", "FLOAT16", "rn:1.23.2", "rn:1.24.1"),
        ("outputs", "UINT16", "rn:1.23.2", "rn:1.24.1"),
        ("inputs", "UINT64", "rn:>=1.23.0 <1.25.0", "rn:~1.24.1"),
        ("inputs", "BOOL", "rn:1.16.3", "rn:1.17.0"),
        ("outputs", "STRING", "rn:1.24.3", "rn:1.23.2"),
        ("outputs", "SEQUENCE(FLOAT)", "rn:1.24.3", "maven:1.24.3"),
        ("inputs", "UINT16", "maven:1.32.0", "1.32.0"),
        ("inputs", "UINT32", "maven:1.16.3", "triton:24.01"),
        ("inputs", "UINT64", "gpu:1.20.0", "gpu:1.20.0 as output"),
        ("inputs", "FLOAT16", "maven:1.15.1", "maven:1.16.0"),
        ("inputs", "FLOAT16", "maven:1.15.1", "maven:1.15.1 as output"),
        ("inputs", "MAP(STRING,FLOAT)", "maven:1.32.0", "maven:1.32.0 as output"),
        ("inputs", "BOOL", "pod:1.29.0", "pod:1.32.0"),
        ("inputs", "STRING", "pod:1.15.1", "pod:1.16.0"),
        ("inputs", "FLOAT[]", "triton:23.09", "triton:23.10"),
        ("outputs", "INT64[]", "triton:23.09-py3", "triton:23.10-py3"),
        ("outputs", "BFLOAT16", "triton:26.02", "triton:26.03"),
        ("inputs", "OPTIONAL(FLOAT)", "triton:26.09", "1.30.0"),
    ],
)
def test_a_limit_holds_for_its_versions(resolver, role, kind, unable, able):
    assert judged(resolver, unable, role, kind).targets[0].status == "not_met"
    able, is_output, _ = able.partition(" as output")
    assert judged(resolver, able, "outputs" if is_output else role, kind).targets[0].met


def test_the_answer_names_the_version_that_can(resolver):
    reason = judged(resolver, "triton:23.09", kind="FLOAT[]").targets[0].reason
    assert reason == "Triton cannot take the input 'v' (a scalar FLOAT) before 23.10"


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("nuget:1.14.1", "MAP(STRING,FLOAT)", "C# API cannot take"),
        ("nuget:1.15.0", "MAP(STRING,FLOAT)", ""),
        ("nuget:1.32.0", "FLOAT8E4M3FN", "C# API cannot take"),
        ("android:1.32.0", "UINT16", "Java API cannot take"),
    ],
)
def test_a_target_that_can_use_the_c_api_gets_a_caveat(resolver, name, kind, words):
    target = judged(resolver, name, kind=kind).targets[0]
    assert target.met
    assert words in target.caveat if words else "cannot take" not in target.caveat


@pytest.mark.parametrize(("crate", "is_said"), [("2.0.0-rc.11", False), ("2.0.0-rc.12", True)])
def test_the_ort_crate_prefers_an_npu_from_rc_12(resolver, crate, is_said):
    Path("Cargo.toml").write_text(f'[dependencies]\nort = "={crate}"')
    for name in (f"cargo:{crate}", "Cargo.toml"):
        assert ("NPU" in resolver.resolve(name).note) == is_said


def test_a_pin_leaves_out_the_releases_whose_api_cannot_pass_the_model(resolver):
    matrix = judged(resolver, "maven:1.16.0", kind="FLOAT16", others=["1.15.1"])
    assert matrix.pins[0].requirement == "<version>[1.16.0]</version>"


@pytest.mark.parametrize(
    ("stored", "kind", "is_met"),
    [
        ({"apis": {"triton-before-26.03": "yes"}}, "BFLOAT16", False),
        ({"apis": {"triton-before-26.03": "yes"}}, "FLOAT[]", True),
        ({"apis": {"triton-before-26.03": "yes"}, "name": "triton:23.09"}, "FLOAT[]", False),
        ({"apis": {"triton": "yes"}}, "BFLOAT16", True),
        ({"apis": {"java": "yes", "of-a-later-release": "yes"}}, "UINT16", False),
        ({"apis": {}, "objc": "yes"}, "BOOL", False),
    ],
)
def test_a_stored_target_that_only_names_its_apis_is_judged(resolver, stored, kind, is_met):
    whole = json.loads(to_json(judged(resolver, "1.20.1", kind=kind)))
    whole["targets"] = [{"name": "old", "needs": ["1.20.1"], **stored}]
    Path("m.json").write_text(json.dumps(whole))
    target = gated_again(read_matrix("m.json"), KNOWN).targets[0]
    assert target.met == is_met
    assert target.apis.items() >= stored["apis"].items()


def test_every_entry_has_a_source_and_known_kinds():
    known = {*onnx.TensorProto.DataType.keys(), "SEQUENCE", "MAP", "OPTIONAL", "SCALAR"}
    for api in tomllib.loads((MATRIX / "apis.toml").read_text()).values():
        for entry in (*api.get("passes", ()), *api.get("notes", ())):
            assert entry.pop("source")
            assert set(entry) <= {"kinds", "roles", "since", "before", "text"}
            assert set(entry.get("kinds", ())) <= known
