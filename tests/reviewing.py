"""Simulated visits to review, and reviewers' decisions on them."""

import json
import time
from dataclasses import replace
from functools import cache

import numpy as np

from cohort.kernels.values import Cine, Derived, Imputed, Label, LongAxisMask, Scan
from cohort.storage.store.reviews import Seen, decide, review_of
from cohort.storage.store.visit_zarr import write_visit
from cohort.synthetic.phantom import Phantom
from tests.simulation import record_of, simulate_regional

HEART_RATE_BPM = 75.0


def as_seen_now(store, record):
    return Seen.of(record, review_of(store, record))


def reviewed(store, row, decision, reviewer="first"):
    """Give a row of `simulate` its record, and decide on it. None takes the last decision back."""
    store.write_record(record := record_of(row))
    decide(store, as_seen_now(store, record), decision or "undone", reviewer)


def beat(out, done, silent_s=0, finished=False):
    """The progress of a run of 400 visits that started ten minutes ago."""
    now = time.time() - silent_s
    progress = {"started": now - 600, "updated": now, "total": 400, "done": done, "counts": {}, "workers": 4}
    (out / "draft").write_text(json.dumps(progress | {"finished": finished}))
    (out / "draft").replace(out / "progress.json")


@cache
def phantom_visit(frames, shape):
    """The first slice is imputed, 40% of slice 0's LV counts, and a middle slice stands in for a long axis."""
    cine, masks = Phantom.random(0).image(frames, shape)
    cine = replace(cine, heart_rate_bpm=HEART_RATE_BPM)
    acquired = replace(cine, pixels=cine.pixels[2:], slice_mm=cine.slice_mm[2:])
    imputed = Imputed(cine.pixels[1:2], masks[1:2], cine.slice_mm[1:2])
    shares = np.ones((len(acquired.pixels), frames, len(Label)), np.float32)
    shares[0, :, Label.LV] = 0.4
    long_axis = Cine(cine.pixels[4:5], cine.pixel_mm, np.zeros(1), cine.affine, None, HEART_RATE_BPM)
    atria = np.array([0, 4, 2, 5], np.uint8)[masks[4]]
    drawn = (LongAxisMask(0, "4ch", atria),)
    return Scan(acquired, (long_axis,)), Derived(masks[2:], imputed, None, shares, drawn)


def add_visit(store, row, frames=6, shape=(96, 96), **changes):
    """Give a row of `simulate` a record and a phantom's scans. Returns the record."""
    record, (scan, derived) = record_of(row), phantom_visit(frames, shape)
    voxel_ml = np.prod(scan.short_axis.pixel_mm) * scan.short_axis.slice_spacing_mm / 1000
    curves = {"frame": list(range(frames))}
    for side, label in (("lv", Label.LV), ("rv", Label.RV)):
        curves[f"{side}_volume_ml"] = ((derived.masks == label).sum((0, 2, 3)) * voxel_ml).tolist()
    regional = simulate_regional(row.to_frame().T).drop(columns=["subject_id", "visit"]).to_dict("list")
    indices = record.indices | {"ed_frame": 0, "es_frame": frames // 3, "base_first": True}
    indices["lv_edv_acquired_ml"] = indices["lv_edv_ml"] - 20
    indices |= {"la_min_ml": 31.0, "ra_max_ml": 105.0, "ra_min_ml": 52.0, "ra_ef_pct": 50.5, "tapse_mm": 21.0}
    with store.publishing(record.name) as path:
        write_visit(path, scan, derived, {})
    record = replace(record, stored=True, indices=indices, rows={"curves": curves, "regional": regional})
    store.write_record(record := replace(record, **changes))
    return record
