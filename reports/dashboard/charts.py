"""The dashboard's small figures, as PNG. Their layout is fixed: working it out would double the wait."""

from typing import Any

import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from cohort.reports.labels import label
from cohort.reports.pages.plots import NEUTRAL, as_bytes, draw_bars, draw_bulls_eye, panels
from cohort.reports.statistics.disclosure import bin_width, histogram

WATCHED = ("lv_edv_ml", "lv_ef_pct", "lv_mass_g", "rv_edv_ml", "rv_ef_pct")
CURVE_LEFT, CURVE_RIGHT = 0.17, 0.97
DPI = 100


def fixed(figure: Figure, **margins: float) -> bytes:
    figure.set_layout_engine(None)
    figure.subplots_adjust(**margins)
    return as_bytes(figure, "png", DPI)


def growing_distributions(visits: pd.DataFrame) -> bytes:
    figure, axes = panels(len(WATCHED), len(WATCHED), (2.3, 1.7))
    for each, name in zip(axes, WATCHED, strict=True):
        if len(values := visits[name].dropna()):
            draw_bars(each, histogram(values, bin_width(values)), NEUTRAL)
        each.set_xlabel(label(name))
        each.locator_params("y", integer=True)
    axes[0].set_ylabel("Visits")
    return fixed(figure, left=0.06, right=0.99, bottom=0.24, top=0.95, wspace=0.3)


def volume_curves(curves: dict[str, list[Any]]) -> bytes:
    """From the first frame at `CURVE_LEFT` to the last at `CURVE_RIGHT`, so that the page can mark one."""
    figure, (axes,) = panels(1, size_in=(3.4, 1.9))
    for name, colour in (("lv", "#d63c3c"), ("rv", "#2b8ad6")):
        axes.plot(curves["frame"], curves[f"{name}_volume_ml"], color=colour, label=name.upper())
    axes.set(xlabel="Frame", ylabel="Volume (mL)", xlim=(0, curves["frame"][-1]), ylim=(0, None))
    axes.locator_params("x", integer=True)
    axes.legend(frameon=False, ncols=2, loc="lower right", fontsize=9)
    return fixed(figure, left=CURVE_LEFT, right=CURVE_RIGHT, bottom=0.21, top=0.96)


def own_bulls_eye(regional: dict[str, list[Any]], measure: str) -> bytes:
    """Segments that don't rest on acquired slices are hatched."""
    rows = pd.DataFrame(regional).set_index("segment")
    values = rows[measure].astype(float)
    figure, (axes,) = panels(1, size_in=(3.4, 2.3))
    scale = Normalize(values.min(), values.max())
    draw_bulls_eye(
        axes, dict(zip(rows.index, values, strict=True)), scale, list(rows.index[rows["basis"] != "acquired"])
    )
    return fixed(figure, left=0, right=1, bottom=0, top=1)
