import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import cohort
from cohort.reports.dashboard.montage import CONTOURS, IMPUTED_COLOUR, Montage
from cohort.storage.store import live
from cohort.storage.store.folder import Store
from tests.simulation import add_cine, record_of, simulate, write_out

PATIENCE_MS = 90_000


def beat(out, done, silent_s=0, finished=False):
    now = time.time() - silent_s
    progress = {"started": now - 600, "updated": now, "total": 400, "done": done, "counts": {}, "workers": 4}
    (out / "draft").write_text(json.dumps(progress | {"finished": finished}))
    (out / "draft").replace(out / "progress.json")


@pytest.fixture
def frame():
    frame = simulate(400).assign(age_years=60.0)
    frame.loc[:2, "quality_score"] = [0.4, 0.1, 0.05]
    frame.loc[:1, ["status", "reason"]] = "flagged", "doubtful contours: in <b>3</b> slices"
    frame.loc[399, ["status", "reason"]] = "failed", "unreadable archive: cut short"
    return frame


@pytest.fixture
def out(tmp_path, frame):
    """A run that has a hundred visits in its table, and is going on. The example notebook looks here."""
    out = write_out(tmp_path, frame[:100])[0].rename(tmp_path / "demo")
    cohort.ranges(out, covariates=tmp_path / "covariates.csv")
    for index in range(3):
        add_cine(out, frame.loc[index])
    beat(out, 100)
    return out


def test_a_run_that_falls_silent_counts_as_stopped(out):
    progress = live.read_progress(store := Store.open(out))
    assert (progress.state, progress.left_s) == ("running", pytest.approx(1800))
    for finished, state in ((False, "stopped"), (True, "finished")):
        beat(out, 100, silent_s=61, finished=finished)
        assert (live.read_progress(store).state, live.read_progress(store).left_s) == (state, None)


def test_records_are_read_a_step_at_a_time_before_there_is_a_table(tmp_path, frame, monkeypatch):
    monkeypatch.setattr(live, "RECORDS_A_STEP", 4)
    store = Store.create(tmp_path)
    cohort.dashboard(tmp_path).close()
    for _, row in frame[:10].iterrows():
        store.write_record(record_of(row))
    indices = live.LiveIndices(store)
    assert [(indices.step(), len(indices.visits)) for _ in range(4)] == [
        (True, 4),
        (True, 8),
        (True, 10),
        (False, 10),
    ]


def test_the_montage_draws_contours_where_the_masks_end_and_marks_imputed_slices():
    masks = np.zeros((4, 2, 100, 50), np.uint8)
    masks[:, 0, 30:70, 15:35] = 1  # A square of 40 mm, in pixels twice as wide as high.
    montage = Montage(masks * 100, masks, np.array([True, False, False, False]), (1.0, 2.0))
    rows, columns = np.nonzero((np.array(montage.tile(1, 0, True)) == CONTOURS[1]).all(2))
    side_px = montage.tile_px * 40 / (40 + 2 * 18)
    assert [np.ptp(rows), np.ptp(columns)] == pytest.approx([side_px] * 2, abs=3)
    assert [rows.mean(), columns.mean()] == pytest.approx([montage.tile_px / 2] * 2, abs=1.5)
    assert not (np.array(montage.picture(1)) == CONTOURS[1]).all(2).any()
    assert [montage.tile(index, 0, True).getpixel((0, 0)) == IMPUTED_COLOUR for index in (0, 1)] == [
        True,
        False,
    ]


def test_a_visit_that_cannot_be_shown_cannot_be_decided(out):
    board = cohort.dashboard(out)
    board.show("9000001_2")
    shutil.rmtree(Store.open(out).zarr_path("9000002_2"))
    board.review.queue.value = "9000002_2"
    board.review.buttons["Accept"].click()
    board.close()
    assert "9000002_2" in board.review.message.value and not any(out.glob("reviews/*"))


def test_a_real_runs_visit_plays(finished):
    board = cohort.dashboard(finished[1])
    board.show("9000000_2")
    first = bytes(board.review.player.picture.value)
    board.review.player.frame.value = 4
    board.close()
    assert first != bytes(board.review.player.picture.value) and "<b>1</b> failed" in board.tally.value


@pytest.fixture
def notebook(tmp_path):
    """The example notebook, open in JupyterLab in Chromium, and every address that the page asks for."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    shutil.copytree(Path(__file__).parents[3] / "examples", tmp_path / "examples")
    home, token = tmp_path / "jupyter", secrets.token_hex()
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    offline = [
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
        *offline,
    ]
    environment = os.environ | dict.fromkeys(folders, str(home)) | {"JUPYTER_TOKEN": token}
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment
    ) as server:
        try:
            deadline = time.monotonic() + PATIENCE_MS / 1000
            while not any(home.glob("jpserver-*-open.html")):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            url = json.loads(next(home.glob("jpserver-*.json")).read_text())["url"]
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=chromium).new_page()
                page.set_viewport_size({"width": 1400, "height": 1500})
                page.set_default_timeout(PATIENCE_MS)
                expect.set_options(timeout=PATIENCE_MS)
                asked = []
                page.on("request", lambda request: asked.append(request.url))
                page.goto(f"{url}doc/tree/examples/dashboard.ipynb?token={token}")
                yield page
                assert all(address.startswith((url, "blob:", "data:")) for address in asked)
        finally:
            server.terminate()


def test_watching_and_reviewing_in_a_browser(out, frame, notebook, tmp_path):
    page, store = notebook, Store.open(out)
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    beat(out, 100)
    page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
    expect(page.locator(".cohort-progress")).to_contain_text("100 of 400 visits · 600 an hour")
    expect(page.locator(".jp-Notebook")).to_contain_text("report.html")

    histograms = page.get_by_alt_text("Distributions of the ok visits")
    before = histograms.get_attribute("src")
    for _, row in frame[100:].iterrows():
        store.write_record(record_of(row))
    beat(out, 300)
    expect(page.locator(".cohort-progress")).to_contain_text("3 min left · 4 workers")
    expect(page.locator(".jp-Notebook")).to_contain_text("397 ok · 2 flagged · 1 failed")
    expect(histograms).not_to_have_attribute("src", before)
    page.get_by_text("Causes and latest failures").click()
    expect(page.get_by_text("cut short")).to_be_visible()

    queue = page.locator(".widget-select select")
    expect(queue.locator("option").first).to_contain_text("9000002_2")
    queue.locator("option").first.click()
    expect(page.locator(".cohort-visit")).to_contain_text("in <b>3</b> slices")
    cine = page.locator(".cohort-cine")
    page.wait_for_function("document.querySelector('.cohort-cine').naturalWidth > 0")
    expect(page.get_by_alt_text("Bull's-eye")).to_be_visible()
    still = cine.get_attribute("src")
    page.locator(".widget-play button").first.click()
    expect(cine).not_to_have_attribute("src", still)
    page.screenshot(path=tmp_path / "dashboard.png")

    for button, following in (("Accept", "9000001_2"), ("Reject", "9000003_2"), ("Reject", None)):
        page.get_by_role("button", name=button).click()
        if following:
            expect(page.locator(".cohort-visit")).to_contain_text(following)
    expect(page.get_by_text("9000003_2: rejected")).to_be_visible()
    page.get_by_role("button", name="Update ranges").click()
    expect(page.get_by_text("The ranges are up to date")).to_be_visible()
    assert pd.read_parquet(store.table_path("z_scores"))["in_reference"][:4].tolist() == [
        False,
        True,
        False,
        True,
    ]
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
