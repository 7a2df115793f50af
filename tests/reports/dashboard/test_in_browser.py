"""The dashboard in JupyterLab, used as a reviewer would. All tests share one server, kernel and browser."""

import re
import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import cohort
from cohort.api.stored_ranges import saved_options
from cohort.storage.store.folder import Store
from cohort.storage.store.reviews import decide, read_reviews
from tests.reports.dashboard.lab import DASHBOARD_CELL, LAPTOP, SPARE_CELL, jupyter_lab
from tests.reviewing import HEART_RATE_BPM, add_visit, as_seen_now, beat
from tests.simulation import record_of

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
FIRST, SECOND, THIRD, FOURTH = (f"900000{number}_2" for number in range(1, 5))
COUNT_THREADS = "import threading; print(sum(t.name == 'cohort dashboard' for t in threading.enumerate()))"
# How many of a tile's columns of pixels hold a contour of about this colour.
CONTOUR_WIDTH = """(tile, colour) => {
    const canvas = tile.querySelectorAll("canvas")[1];
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const columns = new Set();
    for (let at = 0; at < data.length; at += 4) {
        const isNear = colour.every((level, channel) => Math.abs(data[at + channel] - level) < 70);
        if (isNear && data[at + 3] > 99) columns.add((at / 4) % canvas.width);
    }
    return columns.size;
}"""
# The time and the frame, each time that it changes for two seconds.
WATCH_FRAMES = """(output) => new Promise((resolve) => {
    const seen = [];
    const note = () => seen.push([performance.now(), Number(output.textContent.match(/\\d+/)[0])]);
    new MutationObserver(note).observe(output, { childList: true });
    setTimeout(() => resolve([...seen]), 2000);
})"""
LV_RED, LA_YELLOW = [255, 80, 80], [245, 245, 110]


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    with jupyter_lab(tmp_path_factory.mktemp("lab")) as lab:
        lab.example = lab.cells()
        yield lab


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    assert all(address.startswith((shared_lab.url, "blob:", "data:")) for address in shared_lab.asked)
    assert shared_lab.errors == []


def showing(board, name):
    """Wait until this visit can be decided."""
    expect(board.locator(".name")).to_have_text(name)
    expect(board.locator(".accept")).to_be_enabled()


def opened(lab, store, name=FIRST, **options):
    """Paused, which is cheaper, and with the focus."""
    board = lab.open(store.root, **options)
    board.get_by_role("button", name="Pause").click()
    showing(board, name)
    return board


@pytest.fixture
def board(lab, store):
    return opened(lab, store)


def decided(store):
    return {review.name: review.standing.action for review in read_reviews(store) if review.standing}


def listed(board):
    return board.locator(".worklist li span").all_text_contents()


def test_a_double_click_a_double_tap_or_a_held_key_decides_one_visit(lab, store, board):
    board.locator(".accept").dblclick()
    showing(board, SECOND)
    assert decided(store) == {FIRST: "accepted"}

    # A double-click so slow that the next visit is ready before its second half.
    mouse, keyboard = lab.page.mouse, lab.page.keyboard
    board.locator(".reject").click()
    showing(board, THIRD)
    mouse.down(click_count=2)
    mouse.up(click_count=2)

    # A second tap in the very moment that the next visit appears, and then a key that is held.
    tap_on_arrival = """(name) => new MutationObserver((_, observer) => {
        name.dispatchEvent(new KeyboardEvent("keydown", { key: "r", bubbles: true }));
        observer.disconnect();
    }).observe(name, { childList: true })"""
    board.locator(".name").evaluate(tap_on_arrival)
    keyboard.down("a")
    showing(board, FOURTH)
    keyboard.down("a")
    keyboard.up("a")
    keyboard.press("n")
    showing(board, "9000005_2")
    assert decided(store) == {FIRST: "accepted", SECOND: "rejected", THIRD: "accepted"}


def test_after_a_search_reject_hits_the_visit_that_was_found(store, board):
    type_and_reject_at_once = """(board, text) => {
        board.querySelector(".search").value = text;
        board.querySelector(".search").dispatchEvent(new Event("input"));
        board.querySelector(".reject").click();
    }"""
    board.evaluate(type_and_reject_at_once, "9000004")
    showing(board, FOURTH)
    assert decided(store) == {}
    board.locator(".reject").click()
    expect(board.locator(".status")).to_contain_text("rejected by first")

    board.locator(".search").fill("nobody")
    expect(board.locator(".problem")).to_contain_text("No visit is open")
    expect(board.locator(".reject")).to_be_disabled()

    board.locator(".search").fill("cASE-x")
    expect(board.locator(".findings")).to_have_text("unreadable archive: cut short")
    expect(board.locator(".worklist")).to_contain_text("failed · unreadable archive: cut short")
    expect(board.locator(".reject")).to_be_disabled()
    assert decided(store) == {FOURTH: "rejected"}


def test_two_reviewers_are_led_apart_and_neither_overwrites_the_other(lab, store, board):
    other = opened(lab, store, SECOND, reviewer="second", cell=SPARE_CELL)
    expect(other.locator(".worklist li").first).to_contain_text("open by first")
    other.locator(".worklist li").first.click()
    showing(other, FIRST)
    other.locator(".reject").click()
    showing(other, SECOND)

    expect(board.locator(".worklist li").first).to_contain_text("rejected by second")
    expect(board.locator(".stale")).to_contain_text(f"{FIRST} was rejected by second after it was shown")
    board.locator(".accept").click()
    expect(board.locator(".message")).to_contain_text("Nothing was done")
    expect(board.locator(".status")).to_contain_text("rejected by second")
    assert decided(store) == {FIRST: "rejected"}

    board.locator(".accept").click()  # Knowingly, this time.
    showing(board, THIRD)
    board.get_by_role("button", name="History").click()
    expect(board.locator(".history li")).to_contain_text(["accepted by first", "rejected by second"])
    lab.run("pass")


def test_a_result_that_changed_or_was_withdrawn_cannot_be_decided(store, board):
    record = store.read_record(FIRST)
    store.write_record(replace(record, indices=record.indices | {"lv_edv_ml": 333.0}))
    board.locator(".accept").click()
    expect(board.locator(".message")).to_contain_text(f"Nothing was done: {FIRST} was measured again")
    expect(board.locator(".ventricles")).to_contain_text("333")

    store.withdraw([record.subject_id])
    expect(board.locator(".worklist li").first).to_contain_text(SECOND)
    expect(board.locator(".tile")).to_have_count(0)
    assert decided(store) == {}


def test_keys_decide_and_undo_and_jupyterlab_does_not_act_on_them(lab, store, board):
    cells, keyboard = lab.cells(), lab.page.keyboard
    for key, then in (("a", SECOND), ("n", THIRD), ("R", FOURTH), ("u", THIRD)):
        keyboard.press(key)
        showing(board, then)
    expect(board.locator(".message")).to_have_text(f"{THIRD}: decision undone")
    assert decided(store) == {FIRST: "accepted"}
    keyboard.type("ru")  # Undo doesn't wait for the next visit.
    expect(board.locator(".own-history li")).to_have_count(4)
    board.locator(".worklist li").first.click()  # Nor do keys stray after a click, or a choice from a menu.
    showing(board, FIRST)
    keyboard.type("bxm")
    board.locator(".view").select_option("Decided")
    expect(board.locator(".worklist li")).to_have_count(1)
    showing(board, FIRST)
    keyboard.type("ddu")
    expect(board.locator(".message")).to_have_text(f"{FIRST}: decision undone")
    assert decided(store) == {} and lab.cells() == cells


def test_the_player_shows_what_a_reviewer_needs_on_a_laptops_screen(lab, store, board):
    box = board.bounding_box()
    notebook = lab.page.locator(".jp-WindowedPanel-outer").bounding_box()
    assert box["height"] <= notebook["height"] and box["x"] + box["width"] <= LAPTOP["width"]
    overflows = "(part) => part.scrollWidth > part.clientWidth || part.scrollHeight > part.clientHeight"
    assert not board.evaluate(overflows) and not board.locator("main").evaluate(overflows)
    expect(board.locator(".long-axis span")).to_have_count(8)
    expect(board.get_by_alt_text("Bull's-eye")).to_be_in_viewport(ratio=1)

    tiles = board.locator(".tile")
    titles = tiles.locator(".title").all_text_contents()
    assert (
        titles[:2] == ["Imputed · Base", "Slice 0"]
        and "Apex" in "".join(titles)
        and titles[-1] == "4-chamber"
    )
    expect(board.locator(".colour-key")).to_contain_text("Left atrium")
    expect(board.locator(".has-finding .title")).to_have_text("Slice 2")
    expect(board.locator(".findings")).to_contain_text("in <b>3</b> slices")
    edv_ml = store.read_record(FIRST).indices["lv_edv_ml"]
    expect(board.locator(".ventricles td")).to_contain_text([f"{edv_ml:.0f}", f"{edv_ml - 20:.0f}"])

    board.locator(".findings").get_by_text("broken ring").click()
    expect(board.locator(".frame-number")).to_have_text("Frame 4")
    expect(board.locator(".is-picked .title")).to_have_text("Slice 2")
    lab.page.keyboard.press("s")
    expect(board.locator(".frame-number")).to_have_text("Frame 2 ES")
    at_es = tiles.nth(4).evaluate(CONTOUR_WIDTH, LV_RED)
    lab.page.keyboard.press("d")
    expect(tiles.nth(1).locator(".caption")).to_have_text("LV 40%")
    at_ed = tiles.nth(4).evaluate(CONTOUR_WIDTH, LV_RED)
    board.locator(".zoom").fill("1.5")
    assert 0 < at_es < at_ed < tiles.nth(4).evaluate(CONTOUR_WIDTH, LV_RED)
    assert tiles.last.evaluate(CONTOUR_WIDTH, LA_YELLOW) > 0
    board.locator(".contrast").fill("2")
    expect(tiles.first.locator("canvas").first).to_have_css("filter", "brightness(1) contrast(2)")
    board.get_by_label("Contours").uncheck()
    assert tiles.nth(4).evaluate(CONTOUR_WIDTH, LV_RED) == 0


def test_the_cine_plays_at_the_hearts_rate(lab, store, people):
    frames = 25
    add_visit(store, people.loc[0], frames=frames)
    board = opened(lab, store)
    board.get_by_role("button", name="Play").click()
    time_ms, frame = np.transpose(board.locator(".frame-number").evaluate(WATCH_FRAMES))
    board.get_by_role("button", name="Pause").click()
    beats = (np.diff(frame) % frames).sum() / frames
    assert beats / np.ptp(time_ms) * 60_000 == pytest.approx(HEART_RATE_BPM, rel=0.1)


def test_the_queue_holds_still_while_a_run_is_watched(store, people, board):
    beat(store.root, 100)
    expect(board.locator(".cohort-progress")).to_contain_text("100 of 400 visits · 600 an hour")
    before = listed(board)
    worst = people.loc[399].copy()
    worst[["status", "reason", "quality_score"]] = "flagged", "broken ring: somewhere", 0.01
    for row in (*(row for _, row in people[100:399].iterrows()), worst):
        store.write_record(record_of(row))
    beat(store.root, 300)
    expect(board.locator(".cohort-progress")).to_contain_text("3 min left · 4 workers")
    expect(board.locator(".tally")).to_have_text("395 ok · 4 flagged · 1 failed")
    expect(board.locator(".relist")).to_contain_text("300 new")
    assert listed(board) == before
    showing(board, FIRST)
    board.locator(".relist").click()
    expect(board.locator(".worklist li").first).to_contain_text("9000400_2")

    board.get_by_role("button", name="Run", exact=True).click()
    causes = cohort.status(store.root).causes
    assert causes["flagged", "broken ring"] == 2
    lines = {f"{count} {status}: {cause}" for (status, cause), count in causes.items()}
    assert set(board.locator(".causes li").all_text_contents()) == lines
    expect(board.locator(".failures")).to_contain_text("cut short")
    expect(board.locator(".distributions svg")).to_have_count(5)


def test_the_ranges_are_said_to_be_up_to_date_only_while_they_are(lab, store, board):
    up_to_date = board.get_by_text("The ranges are up to date")
    board.get_by_role("button", name="Update ranges").click()
    expect(up_to_date).to_be_visible()
    board.locator(".accept").click()
    showing(board, SECOND)
    expect(up_to_date).to_have_count(0)

    board.get_by_role("button", name="Update ranges").click()
    expect(up_to_date).to_be_visible()
    decide(store, as_seen_now(store, store.read_record(FOURTH)), "rejected", "second")
    expect(up_to_date).to_have_count(0)

    with store.locked():
        board.get_by_role("button", name="Update ranges").click()
        expect(board.locator(".message")).to_contain_text(re.compile("not updated at .*another run"))
    board.get_by_role("button", name="Update ranges").click()
    expect(up_to_date).to_be_visible()
    expect(board.locator(".message")).to_be_empty()
    assert "Rejected on review" in set(
        cohort.read_table(store.root, "exclusions").query("visits == 1")["step"]
    )


def test_a_damaged_scan_says_so_and_cannot_be_decided(lab, store):
    next((store.zarr_path(SECOND) / "image" / "c").rglob("0/0/0/0")).write_bytes(b"cut short")
    board = opened(lab, store)
    board.locator(".accept").click()
    expect(board.locator(".problem")).to_contain_text(f"The stored scans of {SECOND} are damaged")
    expect(board.locator(".tile")).to_have_count(0)
    expect(board.locator(".accept")).to_be_disabled()
    lab.page.keyboard.press("n")
    showing(board, THIRD)


def test_the_example_notebook_keeps_saved_options_and_rerunning_it_leaves_no_thread(lab, store):
    source = lab.example[DASHBOARD_CELL][1].replace('"../demo"', repr(str(store.root)))
    for _ in range(3):
        lab.run(source, DASHBOARD_CELL)
        showing(lab.page.locator(".cohort-dashboard"), FIRST)
    assert lab.run(COUNT_THREADS) == "1\n"
    lab.run("pass", DASHBOARD_CELL)
    assert lab.run(COUNT_THREADS) == "0\n"

    for kind, source in lab.example[DASHBOARD_CELL + 1 :]:
        if kind == "code":
            lab.run(source)
    assert saved_options(store).where == "smoker = 0" and (store.root / "report.html").exists()


def test_corrections_are_made_with_a_click_and_the_numbers_follow(lab, finished, tmp_path):
    store, name = Store.open(shutil.copytree(finished[1], tmp_path / "out")), "9000000_2"
    cohort.export(store.root, masks=tmp_path / "masks", progress=False)
    board = lab.open(store.root)
    board.get_by_role("button", name="Pause").click()
    board.locator(".search").fill(name)
    expect(board.locator(".worklist li")).to_have_count(1)
    showing(board, name)

    def after(steps):
        """The visit's row of the table, once the page has this many lines of history and the same EDV."""
        expect(board.locator(".own-history li")).to_have_count(steps)
        row = pd.read_parquet(store.table_path("indices")).iloc[0]
        expect(board.locator(".ventricles td b").first).to_have_text(f"{row['lv_edv_ml']:.0f}")
        return row

    before = after(0)
    board.locator(".frame").fill("2")
    board.get_by_role("button", name="Set ED").click()
    assert after(1)["ed_frame"] == 2 and after(1)["lv_edv_ml"] < before["lv_edv_ml"]
    expect(board.locator(".status")).to_contain_text("corrected")
    expect(board.locator(".own-history")).to_contain_text("by first")
    board.get_by_role("button", name="Uncorrect").click()
    assert after(2)["lv_edv_ml"] == pytest.approx(before["lv_edv_ml"])

    board.locator(".tile").nth(3).click()
    board.get_by_role("button", name="Base is here").click()
    assert after(3)["lv_edv_ml"] < before["lv_edv_ml"]
    expect(board.locator(".is-picked")).to_contain_text("Base")
    expect(board.locator(".message")).to_contain_text(f"LV EDV (mL) {before['lv_edv_ml']:.0f} →")
    board.locator(".tile").nth(5).click()
    board.get_by_role("button", name="Leave out").click()
    expect(board.locator(".is-dropped")).to_contain_text("left out")

    mask = nibabel.load(tmp_path / "masks" / name / "seg_sa.nii.gz")
    labels = np.asarray(mask.dataobj).copy()
    labels[: len(labels) // 2][labels[: len(labels) // 2] == 1] = 2
    nibabel.save(nibabel.Nifti1Image(labels, mask.affine, mask.header), tmp_path / "edited.nii.gz")
    mass_g = after(4)["lv_mass_g"]
    with lab.page.expect_file_chooser() as chooser:
        board.get_by_role("button", name="Mask…").click()
    chooser.value.set_files(tmp_path / "edited.nii.gz")
    assert after(5)["lv_mass_g"] > 1.1 * mass_g
