"""A project's file is read rightly or refused: no mention of onnxruntime is passed over."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import NEW, save

ANDROID = "com.microsoft.onnxruntime:onnxruntime-android"
DEPENDENCY = "<dependency><groupId>com.microsoft.onnxruntime</groupId><artifactId>onnxruntime</artifactId><version>${ort}</version></dependency>"
REFERENCE = '<Project><ItemGroup><PackageReference {}="Microsoft.ML.OnnxRuntime{}" Version="{}" /></ItemGroup></Project>'
ARCHIVE = "https://github.com/microsoft/onnxruntime/releases/download/v${V}/onnxruntime-linux-x64-${V}.tgz"
PIN = "RUN pip install onnxruntime==1.17.1\n"
WEB = '{"dependencies": {"onnxruntime-web": "1.22.0"}}'
UV_LOCK = """[[package]]
name = "app"
version = "1"
dependencies = [{ name = "onnxruntime" }]
[[package]]
name = "onnxruntime"
version = "1.19.2"
[[package]]
name = "onnxruntime-rocm"
version = "1.22.1"
"""


def written(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    return next(iter(files))


@pytest.mark.parametrize(
    ("files", "needs"),
    [
        ({"pom.xml": f"<project><properties><a>1.20.0</a><ort>${{a}}</ort></properties><profiles><profile><properties><ort>1.16.3</ort></properties></profile></profiles>{DEPENDENCY}</project>"}, ["1.20.0", "1.16.3"]),
        ({"build.gradle.kts": f'implementation("{ANDROID}:1.20.0") {{ version {{ strictly("1.16.3") }} }}'}, ["1.20.0", "1.16.3"]),
        ({"build.gradle.kts": f'implementation("x:y:1") {{ exclude("com.microsoft.onnxruntime", "onnxruntime") }}\nimplementation("{ANDROID}:1.17.0")'}, ["1.17.0"]),
        ({"build.gradle": f"implementation '{ANDROID}:latest.release'\npickFirst '**/libonnxruntime.so'"}, [NEW]),
        ({"build.gradle": f'def onnxruntimeVersion = "1.17.0"\nimplementation "{ANDROID}:$onnxruntimeVersion"'}, ["1.17.0"]),
        ({"Podfile": "pod 'onnxruntime-c'"}, [NEW]),
        ({"a.csproj": REFERENCE.format("Include", "", "1.22.0"), "Directory.Build.targets": REFERENCE.format("Update", "", "1.16.3")}, ["1.22.0", "1.16.3"]),
        ({"a.csproj": REFERENCE.format("Include", ".Gpu", "1.20.1")}, ["gpu:1.20.0"]),
        ({"a.csproj": REFERENCE.format("Include", "", "1.*"), "obj/project.assets.json": '{"libraries": {"Microsoft.ML.OnnxRuntime/1.18.0": {}}}'}, ["1.18.0"]),
        ({"a.csproj": '<Project><PropertyGroup><A>1.20.0</A><V>$(A)</V><P>Microsoft.ML.OnnxRuntime</P><P Condition="$(Cuda)">$(P).Gpu</P><P Condition="$(Core)">$(P).Managed</P></PropertyGroup><PackageReference Include="$(P)" Version="$(V)" /></Project>'}, ["1.20.0", "gpu:1.20.0"]),
        ({"package.json": WEB, "pnpm-workspace.yaml": "overrides:\n  onnxruntime-web: 1.16.3"}, ["web:1.16.3"]),
        ({"app/package.json": WEB.replace("1.22.0", "catalog:"), "pnpm-workspace.yaml": "catalog:\n  onnxruntime-web: 1.16.3"}, ["web:1.16.3"]),
        ({"pyproject.toml": '[tool.poetry.dependencies]\nonnxruntime = { url = "https://example.invalid/onnxruntime-1.16.3-cp310-cp310-linux_aarch64.whl" }'}, ["1.16.3"]),
        ({"pyproject.toml": '[project]\ndescription = "on onnxruntime"\ndependencies = ["onnxruntime==1.20.1", "optimum[onnxruntime]"]\n[project.optional-dependencies]\ngpu = ["onnxruntime-gpu"]'}, ["1.20.1"]),
        ({"pyproject.toml": '[project]\ndependencies = ["onnxruntime"]', "uv.lock": UV_LOCK}, ["1.19.2"]),
        ({"environment.yml": "dependencies:\n- \"onnxruntime[version='>=1.17,<1.19']\""}, ["1.17.0", "1.17.1", "1.17.3", "1.18.0", "1.18.1"]),
        ({"environment.yml": "dependencies:\n- onnxruntime=1.22.2"}, ["1.22.1"]),
        ({"Cargo.toml": '[dependencies]\nort = { version = "=2.0.0-rc.10", features = ["ndarray"] }'}, ["1.22.0"]),
        ({"Cargo.toml": '[dependencies]\nort = "2.0.0-rc.9"', "Cargo.lock": '[[package]]\nname = "ort-sys"\nversion = "2.0.0-rc.11"'}, ["1.23.2"]),
        ({"Dockerfile": "ARG TAG=24.01\nFROM nvcr.io/nvidia/tritonserver:${TAG}-py3"}, ["1.16.3"]),
        ({"Dockerfile": "RUN pip uninstall -y onnxruntime && pip install numpy \\\n 'onnxruntime==1.17.1'"}, ["1.17.1"]),
        ({"CMakeLists.txt": f"set(V 1.18.0)\nFetchContent_Declare(onnxruntime\n URL {ARCHIVE})\ntarget_link_libraries(app onnxruntime)"}, ["1.18.0"]),
        ({"get.sh": f"V=${{V:-1.18.0}}\n[ $OLD ] && V=1.16.3\nwget {ARCHIVE}\ntar xf onnxruntime-linux-x64-$V.tgz"}, ["1.16.3", "1.18.0"]),
        ({"get.sh": f"V=1.18.0\nwhile getopts v: o; do V=$OPTARG; done\ncurl -LO {ARCHIVE}"}, ["1.18.0"]),
        ({"get.sh": f"for V in 1.16.3 1.18.0; do wget {ARCHIVE}; done"}, ["1.16.3", "1.18.0"]),
        ({"get.sh": f"V=1.18.0\necho 'or pip install onnxruntime==1.16.3' >&2\nwget {ARCHIVE}"}, ["1.18.0"]),
        ({"ort.cmake": f'set(V 1.18.0)\nset(onnxruntime_URL "{ARCHIVE}")\nmessage(STATUS\n "or brew install onnxruntime")'}, ["1.18.0"]),
        ({"Dockerfile": "RUN pip3 install -U 'onnxruntime >= 1.17, < 1.19'"}, ["1.17.0", "1.17.1", "1.17.3", "1.18.0", "1.18.1"]),
        ({"get.sh": 'V=1.17.1\npip install onnxruntime=="$V"'}, ["1.17.1"]),
        ({"get.sh": f'V=1.18.0\nold() {{ echo "onnxruntime==1.16.3"; }}\nwget {ARCHIVE}'}, ["1.16.3", "1.18.0"]),
        ({"Dockerfile": PIN + "RUN pip install /w/onnxruntime-1.16.3-cp310-cp310-linux_aarch64.whl"}, ["1.17.1", "1.16.3"]),
        ({"Dockerfile": PIN + "RUN pip install \\\n# older\n 'onnxruntime~=1.16.0'"}, ["1.17.1", "1.16.0", "1.16.1", "1.16.2", "1.16.3"]),
        ({"Dockerfile": PIN + 'ARG WANTED="numpy onnxruntime~=1.16.0"\nRUN pip install $WANTED'}, ["1.17.1", "1.16.0", "1.16.1", "1.16.2", "1.16.3"]),
        ({"Dockerfile": PIN + "RUN pip install -r /app/r.txt", "r.txt": "onnxruntime==1.16.3"}, ["1.17.1", "1.16.3"]),
        ({"build.gradle": f"group 'org.example.onnxruntime'\nimplementation '{ANDROID}:1.17.0'"}, ["1.17.0"]),
        ({"a.csproj": REFERENCE.format("Include", "", "1.22.0").replace("<ItemGroup>", "<PropertyGroup><ApplicationId>org.onnxruntime.demo</ApplicationId></PropertyGroup><ItemGroup>")}, ["1.22.0"]),
        ({"pyproject.toml": '[tool.poetry.dependencies]\nonnxruntime = { version = "1.20.1", optional = true }\nonnxruntime-rocm = { version = "*", optional = true }'}, ["1.20.1"]),
        ({"pyproject.toml": '[project.optional-dependencies]\ncpu = ["onnxruntime==1.20.1"]\ngpu = ["onnxruntime-gpu==1.20.0"]\nwindows = ["onnxruntime-directml"]'}, ["1.20.1", "gpu:1.20.0"]),
    ],
)  # fmt: skip
def test_the_answer_holds_every_candidate(target, files, needs):
    assert target(written(files)).json["needs"] == needs


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"build.gradle.kts": f'version = "1.20.0"\nimplementation("{ANDROID}:${{Deps.Ort.version}}")'}, "only Gradle can work out"),
        ({"libs.versions.toml": f'[libraries]\nort = {{ module = "{ANDROID}", version.ref = "ort" }}'}, "[versions] lacks 'ort'"),
        ({"vcpkg.json": '{"dependencies": ["onnxruntime"]}'}, "is of another kind"),
        ({"Cargo.toml": '[dependencies]\nort = { version = "2.0.0-rc.9", features = ["load-dynamic"] }'}, "library of its own"),
        ({"Dockerfile": PIN + "RUN pip install ./dist/onnxruntime*.whl"}, "line 2 of Dockerfile"),
        ({"Dockerfile": PIN + "ARG P=onnxruntime\nRUN conda install $P"}, "'$P' is not always"),
        ({"Dockerfile": PIN + "RUN pip install onnxruntime==$V"}, "line 2 of Dockerfile"),
        ({"Dockerfile": PIN + "COPY onnxruntime-linux-x64-1.12.0.tgz /opt"}, "not an archive that it downloads"),
        ({"get.sh": f"V=$1\nwget {ARCHIVE}"}, "line 2 of get.sh"),
        ({"get.sh": f"V=1.18.0\nV=$(cat VERSION)\nwget {ARCHIVE}"}, "not always one fixed release"),
        ({"get.sh": "V=1.18.0\nwget " + ARCHIVE.replace("-linux", "-training-linux")}, "other operators"),
        ({"CMakeLists.txt": "project(app)\nfind_package(onnxruntime)"}, "line 2 of CMakeLists.txt: `find_package(onnxruntime)`"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\nonnxruntime = { version = "*", optional = true }\nonnxruntime-rocm = "*"'}, "cannot install"),
    ],
)  # fmt: skip
def test_what_is_left_open_is_refused_in_a_sentence(target, files, words):
    result = target(written(files))
    assert result.code == 2
    assert words in result.words
    assert "Error(" not in result.words


def test_pip_is_read_alike_in_a_script_and_in_a_requirements_file(target):
    written({"Dockerfile": "RUN python -m pip install onnxruntime", "r.txt": "onnxruntime"})
    assert target("Dockerfile").json["needs"] == target("r.txt").json["needs"]


def test_the_answer_names_the_line_that_it_came_from(target):
    name = written({"r.txt": "numpy\n-r base.txt", "base.txt": "# pins\nonnxruntime==1.20.1"})
    assert "line 2 of base.txt" in target(name).json["about"]


# Each has a place for one more statement, in the syntax that the second item gives it.
OPEN_FILES = {
    "r.txt": ("onnxruntime==1.20.1\n@", "-e ./{}"),
    "pyproject.toml": ('[project]\ndependencies = ["onnxruntime==1.20.1"]\n[tool.other]\n@', 'pin = "{}"'),
    "Pipfile": ('[packages]\nonnxruntime = "==1.20.1"\n[other]\n@', 'pin = "{}"'),
    "environment.yml": ("dependencies:\n- onnxruntime=1.20\n@", "pins: ['{}']"),
    "package.json": (WEB[:-1] + "@}", ', "pin": "{}"'),
    "build.gradle": (f"implementation '{ANDROID}:1.17.0'\n@", "substitute('{}')"),
    "libs.versions.toml": (f'[libraries]\nort = "{ANDROID}:1.17.0"\n[plugins]\n@', 'pin = "{}"'),
    "pom.xml": (f"<project><properties><ort>1.17.1</ort></properties>{DEPENDENCY}@</project>", "<pin>{}</pin>"),
    "a.csproj": (REFERENCE.format("Include", "", "1.22.0").replace("</Project>", "@</Project>"), '<Pin Of="{}" />'),
    "Podfile": ("pod 'onnxruntime-c', '1.17.0'\n@", "override '{}'"),
    "Cargo.toml": ('[dependencies]\nort = "=2.0.0-rc.10"\n@', 'other = {{ git = "{}" }}'),
    "Dockerfile": ("RUN pip install onnxruntime==1.17.1\n@", "RUN apt-get install {}"),
}  # fmt: skip


@settings(max_examples=4)
@given(
    st.sampled_from(["onnxruntime", "vendor/OnnxRuntime"]), st.sampled_from(["", "-1.16.3", "@old"])
)
@pytest.mark.parametrize("name", OPEN_FILES)
def test_an_unknown_mention_never_gets_the_old_answer(target, name, stem, ending):
    text, statement = OPEN_FILES[name]
    assert target(written({name: text.replace("@", "")})).code == 0
    result = target(written({name: text.replace("@", statement.format(stem + ending))}))
    Path(name).unlink()
    assert result.code == 2
    assert stem + ending in result.words


def test_the_objective_c_api_cannot_pass_booleans(ortmatrix, pythons):
    path = save("g (bool[2] x) => (bool[2] y) { y = Not(x) }")
    written({"Podfile": "pod 'onnxruntime-objc', '1.20.1'"})
    flags = ("--target", "Podfile", "--target", "ios:1.20.1", "--no-sweep", "--format", "json")
    pod, app = ortmatrix("scan", path, *flags).json["targets"]
    assert pod["status"] == "not_met"
    assert app["status"] == "met"
    assert "Objective-C API cannot take the input 'x'" in app["caveat"]


def test_a_script_says_which_requirements_file_was_not_found(target):
    name = written({"Dockerfile": PIN + "RUN pip install -r elsewhere.txt"})
    assert "elsewhere.txt, which was not found" in target(name).json["note"]
