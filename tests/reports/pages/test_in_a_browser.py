"""The pages as a reader meets them: pasted, downloaded, printed and on a phone."""

import re
import shutil
import subprocess

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import cohort
from tests.simulation import simulate, with_acquisition, write_out

A4_TEXT_WIDTH_PX = 718  # 190 mm
OVERFLOWING = """() => [...document.querySelectorAll('table, img, p, h1')]
    .filter(each => each.getBoundingClientRect().right > innerWidth + 1).map(each => each.innerText)"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """A report with eight age groups and the widest numbers that we print, a comparison, and the ranges."""
    root = tmp_path_factory.mktemp("pages")
    frame = with_acquisition(simulate(1200, troubled=0.1))
    frame = frame.drop(
        columns=frame.filter(regex="^(rv_|la_|mapse|wall|lv_(sv|co|peak|g[rl]s|sph|mass))").columns
    )
    frame.loc[0, "age_years"] = 88  # A suppressed cell, so that each count has its mark.
    frame = frame.drop(columns=["height_cm"]).assign(ethnicity="A_long_name_without_any_spaces_in_it")
    out, covariates = write_out(root, frame, regional=frame[:0][["subject_id"]])
    found = cohort.ranges(out, covariates=covariates, age_bands=range(45, 91, 5))
    frame.assign(lv_edv_ml=frame["lv_edv_ml"] * 1.05)[["subject_id", "lv_edv_ml"]].to_csv(root / "other.csv")
    cohort.compare(out, root / "other.csv", output=root)
    return cohort.report(out), root / "comparison.html", found.table


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=chromium).new_context()
        context.set_default_timeout(120_000)
        yield context


def opened(browser, path, width=1280):
    page = browser.new_page()
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(path.as_uri())
    return page


def test_a_dragged_table_pastes_whole_and_downloads(browser, pages):
    page = opened(browser, pages[0])
    table = page.locator("table", has_text="Ventricular volumes").first
    table.locator("thead th").first.drag_to(table.locator("tbody tr").nth(3).locator("td").last)
    page.keyboard.press("ControlOrMeta+c")
    target = browser.new_page()
    target.set_content("<textarea></textarea><div contenteditable></div>")
    for field in ("textarea", "div"):
        target.locator(field).press("ControlOrMeta+v")

    caption, *rows, key = target.input_value("textarea").strip("\n").split("\n")
    ages, heads, women, *rest = (row.split("\t") for row in rows)
    assert caption.startswith("Ventricular volumes") and "end-diastolic volume" in key
    assert {len(row) for row in (ages, heads, women, *rest)} == {18} and len(rest) == 5
    expected = pages[2].query("measure == 'lv_edv_ml' and sex == 'female'").set_index("age_group")
    for group in ("45-49", "60-64"):
        mean = ages.index(group) + 2
        assert (heads[mean], women[mean]) == ("mean", f"{expected['mean'][group]:.0f}")
    rich = target.evaluate(
        "[...document.querySelector('table').rows].map(r => [...r.cells].map(c => c.innerText))"
    )
    assert rich[:3] == [ages, heads, women] and rich[-1] == [key] and target.inner_text("caption") == caption

    with page.expect_download() as download:
        page.locator("a[download='limits_global.csv']").first.click()
    saved = pd.read_csv(download.value.path()).query("measure == 'lv_edv_ml' and sex == 'female'")
    assert saved["upper"].tolist() == pytest.approx(expected["upper"].dropna().tolist())
    assert (saved["n"] % 5 == 0).all() and page.locator("table").count() == page.locator(
        "a[download]"
    ).count()


@pytest.mark.parametrize("which", [0, 1], ids=["report", "comparison"])
def test_nothing_is_cut_in_print(browser, pages, tmp_path, which):
    page = opened(browser, pages[which], A4_TEXT_WIDTH_PX)
    page.emulate_media(media="print")
    assert page.evaluate(OVERFLOWING) == []
    if not shutil.which("pdftotext"):
        pytest.skip("there is no pdftotext on PATH")
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    printed = subprocess.check_output(["pdftotext", "-raw", tmp_path / "page.pdf", "-"], text=True)
    last_cells = page.locator("tr:not(.key) > :last-child").all_text_contents()
    printed = "".join(printed.split())
    assert len(last_cells) > 10 and all("".join(cell.split()) in printed for cell in last_cells)


def test_text_and_figures_keep_their_size_on_a_phone(browser, pages):
    page = opened(browser, pages[0], 390)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    sizes = "[...document.querySelectorAll('p, td, th, figcaption')].map(e => parseFloat(getComputedStyle(e).fontSize))"
    assert min(page.evaluate(sizes)) >= 12
    assert (
        min(page.evaluate("[...document.images].map(i => i.getBoundingClientRect().width / i.naturalWidth)"))
        > 0.99
    )


def test_the_methods_read_as_a_paragraph_about_this_report(browser, pages):
    text = opened(browser, pages[0]).inner_text("#methods-text")
    people = int(re.search(r"included about ([\d,]+) people", text)[1].replace(",", ""))
    assert abs(people - pages[2].query("measure == 'lv_edv_ml'")["n"].sum()) <= 5
    for words in ("automatically with cohort", "(MRI)", "Bernard et al., 2018", "feature tracking", "Holm"):
        assert words in text
    for absent in ("body surface area", "Harrell", "Atrial", "Longitudinal", "segments"):
        assert absent not in text
    assert not re.search(r"[a-z][.,][A-Za-z]|  | [.,] ", text)
