import json
from pathlib import Path

import pytest

from ortmatrix.targets.platforms import named_platforms
from ortmatrix.targets.products import triton_releases


@pytest.mark.parametrize(
    ("name", "first", "last", "why"),
    [
        ("manylinux_2_17_x86_64:3.9", "1.7.0", "1.16.3", "later wheels need glibc 2.27"),
        ("manylinux2014_aarch64:3.11", "1.15.0", "1.16.3", "later wheels need glibc 2.27"),
        ("manylinux_2_27_x86_64:3.12", "1.17.0", "1.28.0", "later wheels need glibc 2.28"),
        ("ubuntu-22.04", "1.12.0", "1.23.2", "later wheels need Python 3.11"),
        ("rhel-9", "1.7.0", "1.19.2", "later wheels need Python 3.10"),
        ("macos-intel:3.12", "1.17.0", "1.23.2", "no later release is built for macOS on x86_64"),
        ("macosx_12_0_arm64:3.12", "1.17.0", "1.19.2", "later wheels need macOS 13.0"),
        ("win32:3.11", "1.15.0", "1.20.1", "no later release is built for Windows on x86"),
    ],
)
def test_a_platform_has_the_releases_with_a_wheel_and_says_why_they_end(
    target, name, first, last, why
):
    answer = target(name).json
    assert answer["versions"][0] == first
    assert answer["versions"][-1] == last
    assert answer["needs"] == [last]
    assert why in answer["about"]


def test_a_platform_with_no_wheel_says_so_and_is_never_met(target, ortmatrix):
    answer = target("alpine").json
    assert answer["versions"] == []
    assert "no release is built for musl" in answer["about"]
    assert ortmatrix("scan", "--target", "alpine", "--offline").code == 1


def test_every_named_target_resolves(target):
    for name in [*named_platforms(), *(f"triton:{release}" for release in triton_releases())]:
        assert target(name).json["versions"] or name == "alpine"
    assert all(platform.source for platform in named_platforms().values())


def test_products(target):
    assert target("triton:24.01").json["versions"] == ["1.16.3"]
    nearest = target("triton:24.03").json
    assert nearest["versions"] == ["1.17.1"]
    assert "1.17.2, which has no Python package" in nearest["note"]
    needs = target("transformers.js:3.8.1").json["needs"]
    assert needs == ["web:1.22.0-dev.20250409-89f8206ba4", "node:1.21.0"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ubunto-22.04", "Did you mean 'ubuntu-22.04'?"),
        ("tritn:24.08", "Did you mean 'triton:24.08'?"),
        ("triton:19.01", "Unknown Triton release"),
        ("win_amd64:three", "not a Python version"),
        ("manylinux_2_17_x86-64", "Unknown target"),
        ("requirements.txt", "Cannot read requirements.txt"),
    ],
)
def test_an_unknown_target_gets_help(target, name, words):
    result = target(name)
    assert result.code == 2
    assert words in result.words


PINNED = (
    "numpy==1.26  # é\nONNXRuntime == 1.17.1 \\\n    --hash=sha256:00 \\\n    --hash=sha256:11\n"
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_requirements_as_people_save_them(target, encoding, newline):
    Path("requirements.txt").write_text(PINNED, encoding=encoding, newline=newline)
    assert target("requirements.txt").json["versions"] == ["1.17.1"]


LOCKED = 'name = "onnxruntime"\nversion = "1.19.2"\n'
GROUP = "com.microsoft.onnxruntime"
ANDROID = f"{GROUP}:onnxruntime-android"
CATALOGUE = f"""[versions]
ort = "1.19.2"
[libraries]
ort-android = {{ group = "{GROUP}", name = "onnxruntime-android", version.ref = "ort" }}
desktop = "{GROUP}:onnxruntime:1.15.1"
"""
POM = """<project xmlns="http://maven.apache.org/POM/4.0.0"><properties><ort.version>1.17.1</ort.version></properties>
<dependencies><dependency><groupId>com.microsoft.onnxruntime</groupId><artifactId>onnxruntime</artifactId>
<version>{}</version></dependency></dependencies></project>"""
CSPROJ = '<Project><ItemGroup><PackageReference Include="Microsoft.ML.OnnxRuntime" {} /></ItemGroup></Project>'
PROPS = """<Project><PropertyGroup><Ort>1.18.0</Ort></PropertyGroup>
<ItemGroup><PackageVersion Include="Microsoft.ML.OnnxRuntime" Version="$(Ort)" /></ItemGroup></Project>"""
NPM_LOCK = {"lockfileVersion": 3, "packages": {"node_modules/a/node_modules/onnxruntime-web": {"version": "1.14.0"}}}  # fmt: skip


@pytest.mark.parametrize(
    ("files", "needs"),
    [
        ({"r.txt": "-r sub/base.txt\nonnxruntime<1.19", "sub/base.txt": "-r ../r.txt\nonnxruntime>=1.17"}, ["1.17.0", "1.17.1", "1.17.3", "1.18.0", "1.18.1"]),
        ({"r.txt": "-c c.txt\nonnxruntime\n", "c.txt": "onnxruntime==1.20.1\nonnxruntime-gpu==1.20.1"}, ["1.20.1"]),
        ({"r.txt": "onnxruntime==1.16.3; python_version<'3.10'\nonnxruntime==1.20.1; python_version>='3.10'"}, ["1.16.3", "1.20.1"]),
        ({"freeze": "onnxruntime-extensions==0.9\nonnxruntime_gpu==1.20.2\n# onnxruntime==1.15.1"}, ["gpu:1.20.2"]),
        ({"r.txt": "onnxruntime @ file:///w/onnxruntime-1.18.0-cp311-cp311-win_amd64.whl"}, ["1.18.0"]),
        ({"uv.lock": f"version = 1\n[[package]]\n{LOCKED}"}, ["1.19.2"]),
        ({"poetry.lock": f"[[package]]\n{LOCKED}"}, ["1.19.2"]),
        ({"pylock.toml": f"[[packages]]\n{LOCKED}"}, ["1.19.2"]),
        ({"pyproject.toml": '[project]\nrequires-python = ">=3.12"\ndependencies = ["onnxruntime<1.19"]'}, ["1.17.0", "1.17.1", "1.17.3", "1.18.0", "1.18.1"]),
        ({"pyproject.toml": '[tool.poetry.dependencies]\nonnxruntime = {version = "~1.17"}'}, ["1.17.0", "1.17.1", "1.17.3"]),
        ({"package.json": '{"dependencies": {"onnxruntime-web": "~1.16.0"}}'}, ["web:1.16.0", "web:1.16.1", "web:1.16.2", "web:1.16.3"]),
        ({"package.json": '{"dependencies": {"@xenova/transformers": "^2.17.0"}}'}, ["web:1.14.0", "node:1.14.0"]),
        ({"pyproject.toml": '[project]\ndependencies = ["onnxruntime>=1.30"]\n[tool.uv]\noverride-dependencies = ["onnxruntime==1.16.3"]'}, ["1.16.3"]),
        ({"package.json": '{"dependencies": {"onnxruntime-web": "1.22.0"}, "pnpm": {"overrides": {"onnxruntime-web": "1.14.0"}}}'}, ["web:1.14.0"]),
        ({"package.json": '{"dependencies": {"@xenova/transformers": "2.17.2"}, "overrides": {"@xenova/transformers": {"onnxruntime-web": "1.16.3"}}}'}, ["web:1.16.3", "node:1.14.0"]),
        ({"package-lock.json": json.dumps(NPM_LOCK)}, ["web:1.14.0"]),
        ({"package.json": '{"dependencies": {"onnxruntime-web": "1.14.0", "@xenova/transformers": "2.17.2"}, "overrides": {"@xenova/transformers": {"onnxruntime-web": "1.22.0"}}}'}, ["web:1.14.0", "web:1.22.0", "node:1.14.0"]),
        ({"package.json": '{"dependencies": {"onnxruntime-web": "1.22.0", "@xenova/transformers": "2.17.2"}, "overrides": {"onnxruntime-web": "$onnxruntime-web"}}'}, ["web:1.22.0", "node:1.14.0"]),
        ({"package.json": '{"dependencies": {"@xenova/transformers": "2.17.2"}, "resolutions": {"@xenova/transformers/onnxruntime-node": "1.16.3"}}'}, ["web:1.14.0", "node:1.16.3"]),
        ({"package.json": '{"dependencies": {"ort": "npm:onnxruntime-web@1.16.3"}}'}, ["web:1.16.3"]),
        ({"package.json": '{"dependencies": {"onnxruntime-react-native": "~1.17.0"}}'}, ["1.17.0", "1.17.1", "1.17.3"]),
        ({"yarn.lock": '# v1\n\nonnxruntime-common@1.15.1:\n  version "1.15.1"\n\n"onnxruntime-web@^1.14.0", onnxruntime-web@1.14.0:\n  version "1.14.0"\n'}, ["web:1.14.0"]),
        ({"yarn.lock": '__metadata:\n  version: 8\n\n"onnxruntime-node@npm:^1.16.0":\n  version: 1.16.3\n\n"ort@npm:onnxruntime-web@1.22.0":\n  version: 1.22.0\n'}, ["node:1.16.3", "web:1.22.0"]),
        ({"pnpm-lock.yaml": "lockfileVersion: '9.0'\npackages:\n  onnxruntime-web@1.14.0:\n    resolution: {integrity: x}\n"}, ["web:1.14.0"]),
        ({"pnpm-lock.yaml": "lockfileVersion: 5.4\npackages:\n  /onnxruntime-node/1.14.0:\n    dev: false\n"}, ["node:1.14.0"]),
        ({"r.txt": "onnxruntime>=1.16,<1.19\nonnxruntime==1.17.0; sys_platform=='win32'"}, ["1.16.0", "1.16.1", "1.16.2", "1.16.3", "1.17.0", "1.17.1", "1.17.3", "1.18.0", "1.18.1"]),
        ({"r.txt": "-c c.txt\nonnxruntime", "c.txt": "onnxruntime==1.16.3; python_version<'3.10'\nonnxruntime==1.20.1; python_version>='3.10'"}, ["1.16.3", "1.20.1"]),
        ({"r.txt": "-r ${BASE}", "base.txt": "onnxruntime==1.20.1"}, ["1.20.1"]),
        ({"pyproject.toml": '[project]\nrequires-python = "==3.12.4"\ndependencies = ["onnxruntime<1.18"]'}, ["1.17.0", "1.17.1", "1.17.3"]),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.12"\nonnxruntime = "<1.18"'}, ["1.17.0", "1.17.1", "1.17.3"]),
        ({"pylock.toml": '[[packages]]\nname = "onnxruntime"\n[[packages.wheels]]\nname = "onnxruntime-1.19.2-cp311-cp311-win_amd64.whl"'}, ["1.19.2"]),
        ({"Pipfile.lock": '{"default": {"onnxruntime": {"version": "==1.17.1"}}, "develop": {}}'}, ["1.17.1"]),
        ({"environment.yml": "dependencies:\n  - python=3.11\n  - conda-forge::onnxruntime=1.20"}, ["1.20.0", "1.20.1"]),
        ({"environment.yml": "dependencies:\n  - onnxruntime=1.17.0=py311h_cpu"}, ["1.17.0"]),
        ({"environment.yml": "dependencies:\n  - python >=3.12\n  - onnxruntime >=1.15, <1.18"}, ["1.17.0", "1.17.1", "1.17.3"]),
        ({"environment.yml": "dependencies:\n  - pip\n  - pip:\n    - onnxruntime==1.16.3"}, ["1.16.3"]),
        ({"build.gradle": f"// implementation '{ANDROID}:1.15.1'\nimplementation '{ANDROID}:1.17.0@aar'\nimplementation '{GROUP}:onnxruntime-extensions-android:0.9.0'"}, ["1.17.0"]),
        ({"build.gradle.kts": f'val ort = "1.16.3"\nimplementation("{GROUP}:onnxruntime:$ort")'}, ["1.16.3"]),
        ({"app/build.gradle": f'implementation "{ANDROID}:${{rootProject.ext.ortVersion}}"', "gradle.properties": "ortVersion=1.18.0"}, ["1.18.0"]),
        ({"build.gradle": f"implementation group: '{GROUP}', name: 'onnxruntime', version: '1.17.1'"}, ["1.17.1"]),
        ({"build.gradle": f"implementation '{ANDROID}:1.16.+'"}, ["1.16.0", "1.16.1", "1.16.2", "1.16.3"]),
        ({"app/build.gradle.kts": "implementation(libs.ort.android)", "gradle/libs.versions.toml": CATALOGUE}, ["1.19.2"]),
        ({"libs.versions.toml": CATALOGUE}, ["1.19.2", "1.15.1"]),
        ({"pom.xml": POM.format("${ort.version}")}, ["1.17.1"]),
        ({"a.csproj": CSPROJ.format('Version="1.16.3"')}, ["1.16.3"]),
        ({"a.csproj": CSPROJ.format('Version="[1.17.0,2.0)"')}, ["1.17.0"]),
        ({"src/a.csproj": CSPROJ.format(""), "Directory.Packages.props": PROPS}, ["1.18.0"]),
        ({"packages.lock.json": '{"dependencies": {"net8.0": {"Microsoft.ML.OnnxRuntime": {"resolved": "1.17.2"}}}}'}, ["1.17.1"]),
        ({"Podfile": "target 'A' do\n  # pod 'onnxruntime-c', '1.15.0'\n  pod 'onnxruntime-objc', '~> 1.18.0'\nend"}, ["1.18.0", "1.18.1"]),
        ({"Podfile.lock": "PODS:\n  - onnxruntime-c (1.17.0)\n  - onnxruntime-objc/Core (1.17.0):\n    - onnxruntime-c (= 1.17.0)\n"}, ["1.17.0"]),
    ],
)  # fmt: skip
def test_a_deployments_own_files(target, monkeypatch, files, needs):
    monkeypatch.setenv("BASE", "base.txt")
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    assert target(next(iter(files))).json["needs"] == needs


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.txt", "numpy\n", "does not mention"),
        ("Cargo.toml", "[dependencies]\nserde = '1'\n", "name Cargo.lock"),
        ("r.txt", "onnxruntime=1.17", "not a requirement"),
        ("r.txt", "onnxruntime\nonnxruntime-directml", "cannot install"),
        ("r.txt", "-r missing.txt", "Cannot read missing.txt"),
        ("uv.lock", "[[package", "not valid TOML"),
        ("uv.lock", "package = 3", "does not have the layout"),
        ("package.json", "[]", "does not have the layout"),
        ("r.txt", "-r ${NOT_SET}", "variable NOT_SET, which is not set"),
        ("r.txt", "-r https://example.invalid/r.txt", "from the web"),
        (
            "pylock.toml",
            '[[packages]]\nname = "onnxruntime"\ndirectory = {path = "."}',
            "shows no version",
        ),
        ("Makefile.am", "pip install onnxruntime==1.16.3", "is not supported"),
        ("build.gradle", f'implementation "{ANDROID}:$computed"', "only Gradle can work out"),
        ("build.gradle", f"implementation '{GROUP}:onnxruntime-mobile:1.16.3'", "other operators"),
        ("pom.xml", POM.format("${elsewhere}"), "not one fixed version"),
        ("pom.xml", "<project>", "not valid XML"),
        ("a.csproj", CSPROJ.format('Version="$(Elsewhere)"'), "not one fixed version"),
        ("Podfile", "pod 'onnxruntime-objc', :path => '..'", "no plain version"),
        ("environment.yml", "dependencies: [", "not valid YAML"),
    ],
)
def test_an_unusable_file_gets_its_cause(target, name, text, cause):
    Path(name).write_text(text)
    result = target(name)
    assert result.code == 2
    assert cause in result.err


def test_a_name_with_parts_on_several_platforms_is_tied_to_none(target):
    Path("pyproject.toml").write_text(
        '[tool.ortmatrix.targets]\nall = ["1.16", "windows-arm64:3.12"]'
    )
    answer = target("all").json
    assert answer["platform"] is None
    assert "Windows arm64" in answer["note"]


@pytest.mark.parametrize(
    ("name", "needs", "cpus"),
    [
        ("graviton:3.10", ["1.23.2"], ["neoverse-n1"]),
        ("raspberrypi-12:3.10", ["1.23.2"], ["cortex-a76", "cortex-a72"]),
        ("manylinux_2_17_arm64:3.11", ["1.16.3"], ["neoverse-n1", "cortex-a72"]),
        ("android:1.17.0", ["1.17.0"], ["cortex-a76", "cortex-a72"]),
        ("ios:1.17", ["1.17.3"], []),
        ("nuget:1.16.3", ["1.16.3"], []),
        ("maven:1.17.2", ["1.17.1"], []),
    ],
)
def test_the_cores_that_a_target_needs(target, name, needs, cpus):
    answer = target(name).json
    assert answer["needs"] == needs
    assert answer["on_cpus"] == [f"{needs[0]}@{cpu}" for cpu in cpus]


@pytest.mark.parametrize(
    ("spelt", "tag"),
    [
        ("manylinux_2_28_amd64", "manylinux_2_28_x86_64"),
        ("win_x86_64", "win_amd64"),
        ("macosx_14_0_aarch64", "macosx_14_0_arm64"),
    ],
)
def test_any_systems_word_for_an_architecture_is_understood(target, spelt, tag):
    assert target(spelt).json["versions"] == target(tag).json["versions"] != []
