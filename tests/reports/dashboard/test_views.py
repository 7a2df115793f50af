import io
import shutil
import zlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor

from cohort.cli.main import main
from cohort.kernels.values import Derived, Label, Scan
from cohort.reports.dashboard.contact_sheet import TILE_PX, contact_sheet, tile
from cohort.reports.dashboard.film import load_film, tile_of
from cohort.reports.dashboard.views import (
    FINDING_COLOUR,
    IMPUTED_COLOUR,
    SHOWN_MARGIN_MM,
    STRUCTURES,
    View,
    cropped,
    views_of,
)
from cohort.storage.store.visit_zarr import StoredVisit, write_visit
from tests.reviewing import HEART_RATE_BPM, phantom_visit

COLOURS = {structure.short_name: structure.colour for structure in STRUCTURES}


def where(picture, colour):
    return np.nonzero((np.asarray(picture) == ImageColor.getrgb(colour)).all(2))


@pytest.mark.parametrize("top", [0, 30, 60])
def test_contours_lie_where_the_masks_end_even_at_the_edge_of_the_image(top):
    masks = np.zeros((1, 2, 100, 90), np.uint8)
    masks[:, 0, top : top + 40, 45:65] = 1  # A square of 40 mm, in pixels twice as wide as high.
    images, masks, framing = cropped(masks * 100, masks, (1.0, 2.0), is_whole=False)
    view = View("", images[0], masks[0], framing)
    rows, columns = where(tile(view, 0), COLOURS["LV"])
    side_px = TILE_PX * 40 / (40 + 2 * SHOWN_MARGIN_MM)
    assert [np.ptp(rows), np.ptp(columns)] == pytest.approx([side_px] * 2, abs=3)
    assert [rows.mean(), columns.mean()] == pytest.approx([TILE_PX / 2] * 2, abs=1.5)
    assert not len(where(tile(view, 1), COLOURS["LV"])[0])


def test_a_tile_holds_each_frame_in_its_place():
    levels = np.arange(5, dtype=np.uint8)[:, None, None] * np.ones((16, 24), np.uint8)
    packed = tile_of(View("", 50 * levels, levels, None))
    picture = np.asarray(Image.open(io.BytesIO(packed.jpeg)))
    assert packed.frames_across == 3 and picture[8::16, 12::24].tolist() == [[0, 50, 100], [150, 200, 0]]
    assert zlib.decompress(packed.masks) == levels.tobytes()


def test_a_stack_stored_apex_first_is_shown_base_first_with_its_own_numbers(store):
    record = store.read_record("9000002_2")
    record = replace(record, indices=record.indices | {"base_first": False})
    views = views_of(record, StoredVisit(store.zarr_path(record.name)))[:-1]
    last = len(views) - 2
    assert [view.slice for view in views] == [*range(last, -1, -1), None]
    with_lv = [view for view in views if Label.LV in view.masks[record.indices["ed_frame"]]]
    assert with_lv[0].slice < last
    named = [view.title for view in views if "·" in view.title]
    assert named == [f"Slice {with_lv[0].slice} · Base", "Imputed · Apex"]


def test_a_contact_sheet_has_contours_and_marks_and_the_frame_that_a_finding_names(store):
    sheets = [
        Image.open(io.BytesIO(contact_sheet(store, store.read_record(name))))
        for name in ("9000001_2", "9000004_2")
    ]
    for colour in (*COLOURS.values(), IMPUTED_COLOUR):
        assert all(len(where(sheet, colour)[0]) > TILE_PX for sheet in sheets)
    assert sheets[0].height > 1.4 * sheets[1].height
    with_finding, without = (len(where(sheet, FINDING_COLOUR)[0]) for sheet in sheets)
    assert with_finding - without > 4 * TILE_PX


def test_every_chosen_visit_gets_a_sheet_even_if_its_scans_are_damaged_or_were_never_read(store, tmp_path):
    store.describe({"method": "simulated"})
    shutil.rmtree(store.zarr_path("9000002_2"))
    folder, chosen = tmp_path / "sheets", ["9000002", "9000003", "Case-X"]
    assert (
        main(
            ["export", str(store.root), "--pictures", str(folder), *(f"--subject={each}" for each in chosen)]
        )
        == 0
    )
    damaged, whole, failed = sheets = [Image.open(folder / f"{each}_2.png") for each in chosen]
    assert len(list(folder.glob("*.png"))) == len(sheets)
    assert len(where(whole, COLOURS["LV"])[0]) > TILE_PX
    for sheet in (damaged, failed):
        assert sheet.height < TILE_PX and len(where(sheet, FINDING_COLOUR)[0])


def test_a_failed_visit_and_one_with_a_long_axis_alone_can_be_seen(store):
    scan, derived = phantom_visit(6, (96, 96))
    record = replace(store.read_record("9000002_2"), indices={}, rows={})
    long_axis_alone = Scan(None, scan.long_axes), Derived(None, long_axis_masks=derived.long_axis_masks)
    for status, stored, title in (("failed", (scan, None), "Slice 0"), ("ok", long_axis_alone, "4-chamber")):
        with store.publishing(record.name) as path:
            write_visit(path, *stored, {})
        film = load_film(store, record := replace(record, status=status))
        assert (film.tiles[0].title, film.beats_per_minute) == (title, HEART_RATE_BPM)
        assert contact_sheet(store, record).startswith(b"\x89PNG")
