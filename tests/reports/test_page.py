"""matrix.html in a real browser."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from ortmatrix import read_matrix
from ortmatrix.policy.conclusions import conclude
from ortmatrix.reports.page import render_page
from support import NEWEST, STORED, hostile_matrix

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH")
    is_root = os.name == "posix" and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, chromium_sandbox=not is_root)


@pytest.fixture
def show(browser):
    def open_page(matrix, **options):
        file = Path("matrix.html").absolute()
        file.write_text(render_page(matrix), encoding="utf-8")
        page, requests = browser.new_page(**options), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        assert requests == [file.as_uri()]
        return page

    return open_page


def test_the_answer_is_on_the_first_screen_of_a_phone(show):
    page = show(read_matrix(STORED), viewport={"width": 360, "height": 640})
    for text in ("onnxruntime>=1.20,!=1.26.*", "1.26: NOT MET"):
        assert page.get_by_text(text).first.bounding_box()["y"] < 640
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_cells_reason_opens_by_keyboard(show):
    page = show(read_matrix(STORED))
    page.get_by_role("link", name="Skip the grid").focus()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert "Why this stamp does not open" in page.locator(":popover-open").inner_text()
    assert page.locator(".grid thead .own").inner_text() == "13"


def test_it_follows_dark_mode_and_prints_light(show):
    page = show(read_matrix(STORED), color_scheme="dark")
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(20, 23, 27)"
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"


def test_a_models_text_stays_text(show):
    page = show(hostile_matrix())
    assert page.locator("script, img").count() == 0
    assert "<script>alert(1)</script>" in page.locator("h1").inner_text()


def test_sixty_runtimes_take_less_than_500_kb():
    matrix = read_matrix(STORED)
    rows = [replace(matrix.runtimes[n % 4], id=f"1.{n}.0", version=f"1.{n}.0") for n in range(60)]
    assert (
        len(render_page(conclude(replace(matrix, runtimes=tuple(rows)), NEWEST)).encode()) < 500_000
    )
