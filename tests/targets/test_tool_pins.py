"""A pin is written for the target's own tool."""

from pathlib import Path

import pytest

from ortmatrix.judge.gate.tool_pins import tool_pin
from ortmatrix.reports.making import gated_again
from ortmatrix.reports.matrix.storage import to_json
from support import KNOWN
from tables import matrix_of, row

RELEASES = ["1.24.1", "1.24.2", "1.24.3", "1.25.0", "1.25.1", "1.26.0"]


@pytest.mark.parametrize(
    ("tool", "admitted", "line"),
    [
        ("maven", "+-++-+", "<version>[1.24.1],[1.24.3,1.25.0],[1.26.0,)</version>"),
        ("gradle", "+-++--", 'version { strictly("[1.24.3,1.25.0]") }'),
        ("nuget", "+-++--", 'Version="[1.24.3,1.25.0]"'),
        ("nuget", "++-+--", 'Version="[1.25.0]"'),
        ("cargo", "+-++--", 'ort = ">=1.24.3, <=1.25.0"'),
        ("cargo", "+---++", 'ort = ">=1.25.1"'),
        ("cocoapods", "+-++--", "pod 'onnxruntime-c', '>=1.24.3', '<=1.25.0'"),
        ("swiftpm", "+-++--", '"1.24.3"..."1.25.0"'),
        ("npm", "+-++--", '"onnxruntime-react-native": "=1.24.1 || >=1.24.3 <=1.25.0"'),
        ("maven", "------", None),
    ],
)
def test_a_line_admits_no_other_known_release(tool, admitted, line):
    good = {release for release, sign in zip(RELEASES, admitted, strict=True) if sign == "+"}
    assert tool_pin(tool, RELEASES, good) == line


@pytest.mark.parametrize(
    ("targets", "lines"),
    [
        (["maven:1.26.0"], ["<version>[1.24.2],[1.26.0],[1.28.0]</version>"]),
        (["nuget:1.26.0"], ['Version="[1.28.0]"']),
        (["cargo:2.0.0-rc.12"], ['ort = ">=2.0.0-rc.12"']),
        (["ios:1.26.0"], ["pod 'onnxruntime-c', '=1.28.0'"]),
        (["build.gradle"], ['version { strictly("[1.28.0]") }']),
        (["package.json"], ['"onnxruntime-react-native": "=1.24.2 || =1.26.0 || =1.28.0"']),
        (["nuget:1.26.0", "1.26.0"], ['Version="[1.28.0]"', "onnxruntime>="]),
        (["triton:26.03"], ["onnxruntime>="]),
    ],
)
def test_a_target_gets_the_line_of_its_tool(ortmatrix, targets, lines):
    Path("build.gradle").write_text("api 'com.microsoft.onnxruntime:onnxruntime:1.26.0'")
    Path("package.json").write_text('{"dependencies": {"onnxruntime-react-native": "1.24.2"}}')
    rows = [row("1.24.2"), row("1.26.0"), row("1.27.0", "differs"), row("1.28.0")]
    Path("m.json").write_text(to_json(gated_again(matrix_of(rows), KNOWN)))
    flags = [word for name in targets for word in ("--target", name)]
    pins = ortmatrix("report", "m.json", *flags, "--format", "json").json["pins"]
    shown = ortmatrix("report", "m.json", *flags).words
    for pin, line in zip(pins, lines, strict=True):
        assert pin["requirement"].startswith(line)
        assert line in shown
