"""matrix.html in a real browser."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from ortmatrix import read_matrix
from ortmatrix.evidence.measurement import Cost
from ortmatrix.evidence.table import Outcome
from ortmatrix.judge.criteria import Acceptance
from ortmatrix.reports.formats.page import render_page
from ortmatrix.reports.making import gated_again
from ortmatrix.reports.matrix.row import Finding
from support import KNOWN, OLD, RELU, STORED, hostile_matrix, normal, save
from tables import MACHINES, matrix_of, row

PHONE = {"width": 390, "height": 640}
CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)


def every_feature():
    cost = Cost(load_ms=5, first_run_ms=90, run_ms=80, run_ms_low=70, run_ms_high=99, peak_mb=9)
    rows = [
        row(f"1.{n}.0", "ok" if n % 2 else "differs", cost=cost, output_group=n % 2)
        for n in range(15, 30)
    ]
    rows += [replace(row("1.30.0", "load_failed"), load=Outcome(status="crash"))]
    rows += [row("1.31.1", caution="edge_input"), row("1.32.0", cpu="cortex-a72")]
    rows = [replace(one, reason="off") if one.fails else one for one in rows]
    accept = (Acceptance(runtime="1.16", reason="Known.", ids=("1.16.0",)),)
    how = replace(MACHINES[0], left_out=("The else branch.",))
    matrix = matrix_of(rows, accept=accept, measurements=(how,), model=read_matrix(STORED).model)
    return gated_again(matrix, KNOWN)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH")
    is_root = os.name == "posix" and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, chromium_sandbox=not is_root)


@pytest.fixture
def show(browser):
    def open_page(matrix, *, unfolded=False, **options):
        file = Path("matrix.html").absolute()
        file.write_text(render_page(matrix), encoding="utf-8")
        page, requests = browser.new_page(**options), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        assert requests == [file.as_uri()]
        for summary in page.locator("summary").all() if unfolded else ():
            summary.click()
        return page

    return open_page


@pytest.mark.parametrize("screen", [PHONE, {"width": 1366, "height": 657}])
def test_the_answer_the_pin_and_the_first_fault_are_on_the_first_screen(show, screen):
    page = show(read_matrix(STORED), viewport=screen)
    for text in ("Not ready for 1.26", "Pin:", "Problem 1", "IR 10 is too new"):
        assert page.get_by_text(text).first.bounding_box()["y"] < screen["height"]
    assert page.locator(".grid").is_hidden()


def test_wrong_answers_and_refusals_have_other_colours(show):
    page, colour = show(read_matrix(STORED)), "e => getComputedStyle(e).color"
    for place in (".strip .{}", ".box.{} > b"):
        wrong, refused = (page.locator(place.format(v)).first for v in ("differs", "load_failed"))
        assert wrong.evaluate(colour) != refused.evaluate(colour)


def test_nothing_but_the_grid_is_cut_off_on_a_phone(show):
    page = show(every_feature(), viewport=PHONE)
    edges = "e => Math.max(...e.map(one => one.getBoundingClientRect().right))"
    assert page.locator(".plot circle, .figure, .ports td, .costs td").evaluate_all(edges) <= 390
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    heights = page.locator(".pin code span").evaluate_all("e => e.map(one => one.offsetHeight)")
    assert len(heights) > 3
    assert len(set(heights)) == 1
    text = page.inner_text("main")
    for words in (
        "crashes the process on 1.30.0",
        "it fails when",
        "Accepted: Known.",
        "80 ms",
        "The else",
    ):
        assert words in text


def test_choosing_cells_shows_each_ones_release_and_message(show):
    matrix = read_matrix(STORED)
    page = show(matrix, unfolded=True)
    box = page.get_by_role("dialog")
    for runtime in matrix.runtimes[:2]:
        for refusal in runtime.scan.refusals[:2]:
            page.get_by_role("button", name=f"{runtime.id}, opset {refusal.opset}: refused").click()
            assert f"{runtime.id}, opset {refusal.opset}" in box.inner_text()
            assert refusal.message.strip() in box.inner_text()
    box.get_by_role("button", name="Close").click()
    assert box.is_hidden()


def test_the_grid_is_one_tab_stop_and_follows_the_arrow_keys(show):
    page = show(read_matrix(STORED), unfolded=True)
    page.locator("#sweep summary").focus()
    for key in ("Tab", "ArrowDown", "ArrowRight", "Enter", "ArrowUp", "ArrowUp"):
        page.keyboard.press(key)
    assert "1.16.3, opset 2: loads" in page.get_by_role("dialog").inner_text()
    page.keyboard.press("Escape")
    assert page.get_by_role("dialog").is_hidden()
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.closest('.grid')") is None


@pytest.mark.parametrize(("has_scripts", "media"), [(False, "screen"), (True, "print")])
def test_the_runtimes_messages_are_there_in_print_and_with_scripts_off(show, has_scripts, media):
    matrix = read_matrix(STORED)
    page, oldest = (
        show(matrix, unfolded=not has_scripts, java_script_enabled=has_scripts),
        matrix.runtimes[0],
    )
    page.emulate_media(media=media)
    for message in (oldest.load.message, oldest.scan.refusals[0].message):
        assert page.get_by_text(message.strip()).first.is_visible()


def test_the_senders_folders_are_not_in_it(ortmatrix, pythons, shared_cache, tmp_path):
    paths = [save(RELU, tmp_path / "secret" / name, ir=10) for name in ("a.onnx", "b.onnx")]
    (tmp_path / "secret" / "c.onnx").write_text("<html>")
    np.savez(tmp_path / "secret" / "in.npz", x=normal(1, 3))
    flags = ("--runtime", pythons[OLD], "--inputs", tmp_path / "secret" / "in.npz")
    assert ortmatrix("scan", paths[0].parent, *flags).code == 2
    pages = [
        path.read_text("utf-8")
        for path in Path("ortmatrix-report").rglob("*.*")
        if path.suffix in (".html", ".md")
    ]
    assert len(pages) == 7
    assert not [page for page in pages if str(tmp_path) in page or str(shared_cache) in page]


def test_it_follows_dark_mode_and_prints_light(show):
    page = show(read_matrix(STORED), color_scheme="dark")
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(20, 23, 27)"
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"


def test_a_models_text_stays_text(show):
    page = show(hostile_matrix())
    assert page.locator("main script, img").count() == 0
    assert page.locator("script").count() == 1
    assert "<script>alert(1)</script>" in page.locator("h1").inner_text()


def test_sixty_runtimes_take_less_than_500_kb():
    matrix = read_matrix(STORED)
    rows = [replace(matrix.runtimes[n % 4], id=f"1.{n}.0", version=f"1.{n}.0") for n in range(60)]
    assert (
        len(render_page(gated_again(replace(matrix, runtimes=tuple(rows)), KNOWN)).encode())
        < 500_000
    )


@pytest.mark.parametrize("window", [PHONE, {"width": 1366, "height": 650}])
def test_a_cell_and_its_message_are_both_in_view(show, window):
    page = show(read_matrix(STORED), unfolded=True, viewport=window)
    page.wait_for_timeout(100)
    assert all(word.bounding_box()["x"] >= 0 for word in page.locator(".grid .word").all())
    own = page.locator("thead .own").bounding_box()
    assert 0 < own["x"] < window["width"] - own["width"]
    for cell in (page.locator(".grid td.n button").first, page.locator(".grid td.n button").last):
        cell.focus()
        page.keyboard.press("Enter")
        chosen, box = cell.bounding_box(), page.locator("#cell").bounding_box()
        assert 0 <= chosen["y"] <= box["y"] - chosen["height"]
        assert box["y"] + box["height"] <= window["height"]
    page.evaluate("scrollBy(0, -300)")
    page.locator("#cell").wait_for(state="hidden")


def test_no_flag_is_broken_on_a_phone_at_any_width(show):
    cure = Finding(
        cause="optimizer", summary="off", workaround="Say `--session optimization=basic`."
    )
    how = replace(MACHINES[0], command="ortmatrix scan 'my model.onnx' --no-sweep --no-edges")
    rows = [replace(row("1.30.0", "load_failed"), findings=(cure,))]
    page = show(gated_again(matrix_of(rows, measurements=(how,)), KNOWN))
    for width in range(320, 420, 10):
        page.set_viewport_size({"width": width, "height": 640})
        for word in ("--session", "'my model.onnx'", "--no-edges"):
            assert page.get_by_text(word, exact=True).bounding_box()["height"] < 30
