"""The answer comes first, in plain words, and fits a screen."""

from pathlib import Path

from ortmatrix.reports.layout import wrapped
from support import MIDDLE, NEW, OLD, RELU, SCORER, model, normal, save


def test_a_healthy_model_gets_at_most_ten_lines_and_verbose_has_the_rest(ortmatrix, pythons):
    command = ("scan", save(RELU), "--target", f"{OLD},{NEW}")
    brief = ortmatrix(*command)
    assert len(brief.out.splitlines()) <= 10
    assert brief.out.splitlines()[1].startswith("Ready for")
    assert "The releases that it leaves out were not scanned" in brief.words
    assert "Opsets that open" in ortmatrix(*command, "--verbose").words


def test_a_healthy_folder_is_one_table_and_its_pages_link_back(ortmatrix, pythons):
    for number in range(8):
        save(RELU.replace("3", str(number + 1)), f"models/m{number}.onnx")
    result = ortmatrix("scan", "models", "--runtime", NEW, "--no-sweep")
    assert len(result.out.splitlines()) <= 20
    assert "All 8 pass" in result.out
    assert 'href="../index.html"' in Path("ortmatrix-report/m0/matrix.html").read_text("utf-8")


def test_a_caution_that_all_releases_share_names_the_axis_and_no_release(ortmatrix, pythons):
    path = save(model(SCORER, weights={"w": normal(8)}))
    result = ortmatrix("scan", path, "--runtime", f"{OLD},{MIDDLE}", "--no-sweep")
    assert (
        "On every release, the model fails when axis 0 of x (candidates) is empty" in result.words
    )


def test_a_command_is_never_broken():
    command = "`ortmatrix explain 'a folder/my model.onnx' --runtime 1.20.1`"
    assert command in wrapped(f"Find the nodes at fault with {command}", 30)
