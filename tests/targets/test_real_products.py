"""A target is met only if the product itself can install and serve the model."""

from pathlib import Path

import numpy as np
import pytest

from ortmatrix.reports.formats.terminal import render_terminal
from ortmatrix.reports.making import gated_again
from support import FOREST, KNOWN, MIDDLE, NEW, OLD, normal, run_directly, save
from tables import matrix_of, row

ZIPPED = FOREST.replace("float[N, 2] p)", "seq(map(int64, float)) scores)").replace(
    "(scaled)\n", "(scaled)\n scores = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1]> (p)"
)
CRATE = (
    '[package]\nname = "a"\n[dependencies]\nort = { version = "=2.0.0-rc.10", features = [%s] }\n'
)
CRATE_LOCK = '[[package]]\nname = "ort-sys"\nversion = "2.0.0-rc.10"\n'
NPM_LOCK = (
    '{"lockfileVersion": 3, "packages": {"node_modules/onnxruntime-web": {"version": "1.22.0"}}}'
)
GRADLE = 'def v = "1.20.0"\n%s\ndependencies { implementation "com.microsoft.onnxruntime:onnxruntime:$v" }'


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return next(iter(files))


def test_triton_takes_no_zip_map_and_fix_removes_it(ortmatrix, fix, pythons):
    path = save(ZIPPED)
    result = ortmatrix("scan", path, "--target", f"triton:24.10={MIDDLE}", "--no-sweep")
    assert result.code == 1
    assert "Triton cannot return the output 'scores'" in result.words
    assert "ortmatrix fix" in result.words
    assert "changes that output's type" in fix(path, f"triton:24.10={MIDDLE}").json["steps"][0]
    x = 500 + 40 * normal(9, 1)
    np.testing.assert_equal(
        *(
            run_directly(pythons[MIDDLE], one, x=x)
            for one in ("out.onnx", save(FOREST, "plain.onnx"))
        )
    )


def test_a_pin_that_admits_a_release_below_1_19_says_that_it_needs_numpy_1():
    old, new = (gated_again(matrix_of([row(release)]), KNOWN) for release in (OLD, NEW))
    assert (old.pins[0].also, new.pins[0].also) == ("numpy<2", None)
    assert "numpy<2" in render_terminal(old)


@pytest.mark.parametrize(
    "name", ["onnxruntime>=1.20,<1.22", "requirements.txt", "nuget:>=1.20,<1.22"]
)
def test_a_range_needs_every_patch(target, name):
    write({"requirements.txt": "onnxruntime>=1.20,<1.22"})
    assert target(name).json["needs"] == ["1.20.0", "1.20.1", "1.21.0", "1.21.1"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"package.json": '{"dependencies": {"onnxruntime-web": "1.16.3"}}', "package-lock.json": NPM_LOCK}, "has 1.22.0"),
        ({"package.json": '{"dependencies": {"onnxruntime-web": "^1.16.3"}}', "package-lock.json": NPM_LOCK}, ["web:1.22.0"]),
        ({"package.json": '{"dependencies": {"onnxruntime-web": "latest"}}', "package-lock.json": NPM_LOCK}, ["web:1.22.0"]),
        ({"Cargo.toml": CRATE % '"load-dynamic"', "Cargo.lock": CRATE_LOCK}, "load-dynamic"),
        ({"Cargo.lock": CRATE_LOCK, "Cargo.toml": CRATE % '"alternative-backend"'}, "alternative-backend"),
        ({"Cargo.toml": CRATE % "" + '[features]\ndefault = ["own"]\nown = ["ort/load-dynamic"]'}, "load-dynamic"),
        ({"a/Cargo.toml": '[dependencies]\nort = "2.0.0-rc.4"', "Cargo.toml": "[workspace]", "Cargo.lock": CRATE_LOCK}, ["1.22.0"]),
        ({"build.gradle": GRADLE % "if (legacy) { v = oldOrt }"}, "only Gradle can work out"),
        ({"build.gradle": GRADLE % 'if (legacy) { v = "1.16.3" }'}, ["1.20.0", "1.16.3"]),
        ({"libs.versions.toml": '[libraries]\no = { module = "com.microsoft.onnxruntime:onnxruntime", version = { strictly = "1.16.3", prefer = "1.22.0" } }'}, ["1.16.3"]),
        ({"a.csproj": '<Project><PropertyGroup><ORTVersion>1.16.3</ORTVersion></PropertyGroup><PackageReference Include="Microsoft.ML.OnnxRuntime" Version="$(OrtVersion)"/></Project>'}, ["1.16.3"]),
        ({"Package.resolved": '{"pins": [{"location": "https://github.com/microsoft/onnxruntime-swift-package-manager", "state": {"version": "1.20.0"}}]}'}, ["1.20.0"]),
        ({"bun.lock": '{"packages": {\n  "onnxruntime-web": ["onnxruntime-web@1.22.0", "", {}, "sha512-x"],\n}}'}, ["web:1.22.0"]),
    ],
)  # fmt: skip
def test_a_file_is_read_rightly_or_refused(target, files, expected):
    result = target(write(files))
    assert (
        result.json["needs"] == expected if isinstance(expected, list) else expected in result.words
    )


def test_a_newer_triton_than_the_list_says_how_to_go_on(target):
    assert target("triton:26.09").json["needs"] == ["1.30.0"]
    assert "--target triton:99.01=" in target("triton:99.01").words
    assert target("triton:99.01=1.32.0").json["needs"] == [NEW]


def test_transformers_js_4_is_measured_on_the_build_that_it_loads(ortmatrix, pythons):
    needs = ortmatrix("targets", "transformers.js:4.2", "--format", "json").json["needs"]
    assert [need.partition(":")[0] for need in needs] == ["web", "asyncify", "node"]
    result = ortmatrix(
        "scan", save(FOREST), "--runtime", ",".join(needs[:2]), "--no-sweep", "--format", "json"
    )
    assert [result.rows[need]["verdict"] for need in needs[:2]] == ["ok", "load_failed"]
