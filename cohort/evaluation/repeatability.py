"""Whether one heart gets one answer. It needs no labels."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from cohort.kernels.values import Scan, VisitError
from cohort.pipeline.analyse import Analysis, analyse
from cohort.pipeline.steps import Steps
from cohort.synthetic.rescans import rescans

VOLUMES = ["lv_edv_ml", "lv_mass_g", "rv_edv_ml"]
EJECTION_FRACTIONS = ["lv_ef_pct", "rv_ef_pct"]
LEAST_FRAMES_OF_WHOLE_CINE = 12


def change(clean: Analysis, other: Analysis) -> dict[str, float]:
    """In per cent for volumes and mass, and in points for ejection fractions."""
    before, after = (
        pd.Series(each.indices)[VOLUMES + EJECTION_FRACTIONS].astype(float) for each in (clean, other)
    )
    return {**100 * (after / before - 1)[VOLUMES], **(after - before)[EJECTION_FRACTIONS]}


def changes(scan: Scan, steps: Steps) -> Iterator[dict[str, str | float]]:
    """A row for each form. A scan that can't be measured at all has nothing to repeat."""
    if scan.short_axis is None:
        return
    try:
        clean = analyse(Scan(scan.short_axis), steps)
    except VisitError:
        return
    is_whole = scan.short_axis.pixels.shape[1] >= LEAST_FRAMES_OF_WHOLE_CINE
    scans = "whole cines" if is_whole else "few frames"
    assert clean.derived.masks is not None  # Only a visit without a stack has none.
    for rescan in rescans(scan.short_axis, clean.derived.masks):
        about = {"scans": scans, "group": rescan.group, "form": rescan.name}
        try:
            yield about | change(clean, analyse(Scan(rescan.cine), steps))
        except VisitError:
            yield about | dict.fromkeys(VOLUMES + EJECTION_FRACTIONS, np.inf)


def repeatability_table(scans: Iterable[Scan], steps: Steps) -> pd.DataFrame:
    """The root mean square and the largest change, for each group of forms."""
    rows = pd.DataFrame(row for scan in scans for row in changes(scan, steps))
    if rows.empty:
        return rows
    sizes = rows.set_index(["scans", "group"])[VOLUMES + EJECTION_FRACTIONS].abs()
    groups = sizes.groupby(["scans", "group"])
    summaries = {
        "root mean square": (sizes**2).groupby(["scans", "group"]).mean() ** 0.5,
        "largest": groups.max(),
    }
    table = pd.concat(summaries, names=["change"]).reorder_levels(["scans", "group", "change"]).sort_index()
    return table.join(groups.size().rename("n"))
