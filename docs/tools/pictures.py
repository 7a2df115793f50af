"""The manual's pictures, from the Sunnybrook studies (CC0) under `COHORT_DATA`, and from phantoms.

`make pictures` runs this. The dashboard's picture needs Chromium.
"""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

import cohort
from cohort.kernels.values import Label
from cohort.reports.dashboard.contact_sheet import INSET_PX, LINE_PX, TILE_PX, font, tile
from cohort.reports.dashboard.views import View, open_scans, views_of
from cohort.reports.pages.plots import as_bytes
from cohort.reports.pages.report_figures import age_curves
from cohort.reports.statistics.disclosure import shareable
from cohort.storage.inputs.nifti import write_nifti
from cohort.storage.store.folder import Store
from cohort.synthetic.cuts import cut, kept_slices
from cohort.synthetic.phantom import Phantom
from tests.reports.dashboard.lab import jupyter_lab

IMAGES = Path(__file__).parents[1] / "images"
STUDY, CUT_SLICES = "SCD0000101", 2
GIF_WIDTH_PX, GIF_COLOURS, USUAL_BEAT_MS = 480, 48, 1000
PHANTOMS = 2000
MYOCARDIUM_G_PER_ML = 1.05


def slices_of(out: Path, name: str) -> tuple[dict, list[View]]:
    """A visit's indices, and its slices that hold LV at end-diastole, from the base, without their shares."""
    record = (store := Store.open(out)).read_record(name)
    views = views_of(record, open_scans(store, record))
    return record.indices, [
        replace(view, shares=None)
        for view in views
        if (view.masks[record.indices["ed_frame"]] == Label.LV).any()
    ]


def in_rows(rows: list[list[Image.Image]]) -> Image.Image:
    return Image.fromarray(np.vstack([np.hstack(row) for row in rows]))


def beating_heart(out: Path) -> None:
    _, views = slices_of(out, STUDY)
    shown = [views[index] for index in np.linspace(1, len(views) - 2, 6).round().astype(int)]
    frames = []
    for frame in range(len(shown[0].images)):
        tiles = [tile(view, frame) for view in shown]
        frames.append(picture := in_rows([tiles[:3], tiles[3:]]))
        picture.thumbnail((GIF_WIDTH_PX, GIF_WIDTH_PX), Image.Resampling.LANCZOS)
    palette = frames[0].quantize(GIF_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=1)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(
        IMAGES / "beating-heart.gif",
        save_all=True,
        append_images=rest,
        duration=USUAL_BEAT_MS / len(frames),
        loop=0,
    )


def completed_stack(out: Path, scratch: Path) -> None:
    """The study as it was scanned, above what a run makes of it without its basal slices."""
    indices, whole = slices_of(out, STUDY)
    visit = open_scans(store := Store.open(out), store.read_record(STUDY))
    assert indices["base_first"]
    kept = kept_slices(visit.array("mask")[:, indices["ed_frame"]], "base", CUT_SLICES)
    (folder := scratch / "cut" / STUDY).mkdir(parents=True)
    write_nifti(folder / "sa.nii.gz", cut(visit.cine(), kept))
    cohort.run(folder, scratch / "cut-out", workers=1, progress=False)
    cut_indices, completed = slices_of(scratch / "cut-out", STUDY)

    captions = (
        f"As scanned: LV end-diastolic volume {indices['lv_edv_ml']:.0f} mL",
        f"With {CUT_SLICES} slices cut off: {cut_indices['lv_edv_acquired_ml']:.0f} mL."
        f" Completed: {cut_indices['lv_edv_ml']:.0f} mL",
    )
    # Each slice stands below its original, and one that wasn't put back stays black.
    imputed = sum(view.is_imputed for view in completed[:CUT_SLICES])
    assert not completed[imputed].is_imputed
    rows = []
    for caption, views in zip(captions, (whole[: CUT_SLICES + 1], completed[: imputed + 1]), strict=True):
        tiles = [Image.new("RGB", (TILE_PX, TILE_PX))] * (CUT_SLICES + 1 - len(views))
        tiles += [
            tile(replace(view, title="Imputed" * view.is_imputed), indices["ed_frame"]) for view in views
        ]
        heading = Image.new("RGB", (len(tiles) * TILE_PX, LINE_PX + INSET_PX))
        ImageDraw.Draw(heading).text((INSET_PX, INSET_PX), caption, "white", font())
        rows += [[heading], tiles]
    in_rows(rows).save(IMAGES / "completed-stack.png", optimize=True)


def dashboard(out: Path, scratch: Path) -> None:
    with jupyter_lab(scratch) as lab:
        lab.page.set_viewport_size({"width": 1500, "height": 900})
        board = lab.open(out)
        board.locator("canvas").first.wait_for()
        board.click(position={"x": 2, "y": 2})
        lab.page.keyboard.press("d")
        lab.page.wait_for_timeout(2000)
        board.screenshot(path=IMAGES / "dashboard.png")


def phantom_population() -> pd.DataFrame:
    """True values of phantoms that are given a sex and an age, and made smaller in women and with age."""
    rng, rows = np.random.default_rng(0), []
    for seed in range(PHANTOMS):
        sex, age_years = rng.choice(["female", "male"]), rng.uniform(45, 80)
        radius_mm = rng.normal(30.5 if sex == "male" else 27.5, 1.5) - 0.04 * (age_years - 45)
        radius, length, outer, outer_length = replace(Phantom.random(seed), radius_mm=radius_mm).axes_mm(0)
        cavity_ml, whole_ml = (
            2 / 3 * np.pi * r**2 * h / 1000 for r, h in ((radius, length), (outer, outer_length))
        )
        rows.append(
            (f"phantom{seed}", sex, age_years, cavity_ml, MYOCARDIUM_G_PER_ML * (whole_ml - cavity_ml))
        )
    return pd.DataFrame(rows, columns=["subject_id", "sex", "age", "lv_edv_ml", "lv_mass_g"])


def ranges(scratch: Path) -> None:
    phantom_population().to_parquet(table := scratch / "phantoms.parquet")
    found = cohort.ranges(table)
    picture = age_curves(shareable(found), found["centile_curves"], ["lv_edv_ml", "lv_mass_g"], "ranges")
    picture.figure.set_figheight(3.1)
    (IMAGES / "ranges.png").write_bytes(as_bytes(picture.figure, "png"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scratch, studies = Path(folder), Path(os.environ["COHORT_DATA"], "sunnybrook/studies")
        cohort.run(studies, out := scratch / "out", progress=False)
        beating_heart(out)
        completed_stack(out, scratch)
        dashboard(out, scratch)
        ranges(scratch)
