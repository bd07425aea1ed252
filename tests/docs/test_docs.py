"""The docs are current, and their links lead somewhere."""

import re
from dataclasses import fields

import pytest
from flags import REFERENCE, with_current_table

from ortmatrix import Finding, Matrix, RuntimeResult
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_table_of_flags_is_current():
    text = REFERENCE.read_text("utf-8")
    assert text == with_current_table(text), "Run `nox -s docs`."


@pytest.mark.parametrize("kind", [Matrix, RuntimeResult, Finding])
def test_the_reference_names_every_json_key(kind):
    named = set(re.findall(r"`(\w+)`", REFERENCE.read_text("utf-8")))
    assert {field.name for field in fields(kind)} - named == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.is_file(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
