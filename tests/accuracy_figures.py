"""The segmenter's figures on real scans, for the quick guards in the tests and for the accuracy benchmark."""

from dataclasses import replace

import pandas as pd

from cohort.kernels.values import Scan
from cohort.pipeline.analyse import analyse
from cohort.storage.inputs.discovery import discover
from tests.figures import Figure

VOLUMES = ["lv_edv_ml", "lv_mass_g", "rv_edv_ml"]
EJECTION_FRACTIONS = ["lv_ef_pct", "rv_ef_pct"]
# (target, floor). A floor leaves room for one basal slice to fall the other way in other arithmetic.
LEAST_DICE = {"lv": (0.955, 0.950), "myocardium": (0.908, 0.902), "rv": (0.922, 0.915)}
MOST_ERROR = {
    "lv_edv_ml": (5, 6.7),
    "lv_ef_pct": (2.0, 2.8),
    "lv_mass_g": (6.5, 7.2),
    "rv_ef_pct": (4.0, 4.9),
}


def acdc_figures(subjects):
    """From the `subjects` of an evaluation."""
    figures = [
        Figure(f"ACDC: Dice, {name}", subjects[f"{name}_dice"].mean(), ">=", *bounds)
        for name, bounds in LEAST_DICE.items()
    ]
    return figures + [
        Figure(f"ACDC: mean error, {name}", subjects[f"{name}_error"].abs().mean(), "<=", *bounds)
        for name, bounds in MOST_ERROR.items()
    ]


def whole_cines(data):
    """The short axes of the four real studies."""
    sources = discover([data / "sunnybrook/studies", data / "multiview/patient1.zip"]).sources
    return {source.subject_id: Scan(source.read().short_axis) for source in sources}


def fast_minus_every_frame(scans, steps):
    """(scan, ventricle) differences of ejection fraction, in points."""
    fast, slow = (
        pd.DataFrame(analyse(scan, how).indices for scan in scans)[EJECTION_FRACTIONS]
        for how in (steps, replace(steps, every_frame=True))
    )
    return fast - slow


def repeatability_figures(table):
    """From the rows of `repeatability_table` for one kind of scan."""
    same, like = table.loc["same", "largest"], table.loc["like", "root mean square"]
    return [
        Figure("Same forms: largest change of a volume or mass, %", same[VOLUMES].max(), "<=", 1),
        Figure("Same forms: largest change of an EF, points", same[EJECTION_FRACTIONS].max(), "<=", 0.5),
        Figure("Like forms: worst of volumes and mass, % rms", like[VOLUMES].max(), "<=", 1.2, 4.2),
        Figure("Like forms: LVEF, points rms", like["lv_ef_pct"], "<=", 0.7, 1.1),
        Figure("Like forms: RVEF, points rms", like["rv_ef_pct"], "<=", 1.2, 2.6),
    ]
