"""Figures of a cohort. None uses pyplot, so none needs a display or touches a notebook's own figures."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Wedge

from cohort.reports.labels import label

COLOURS = {"female": "#d1603d", "male": "#2b6ca3"}
NEUTRAL = "#5b7083"
# Each ring of the AHA's 17 segments, from the base: its outer radius, width and segments.
RINGS = ((1, 0.26, range(1, 7)), (0.74, 0.26, range(7, 13)), (0.48, 0.28, range(13, 17)), (0.2, 0.2, [17]))
EDITABLE_TEXT: dict[Any, Any] = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "cohort"}


def as_bytes(figure: Figure, kind: str, dpi: int = 150) -> bytes:
    file = io.BytesIO()
    with mpl.rc_context(EDITABLE_TEXT):
        figure.savefig(file, format=kind, dpi=dpi)
    figure.set_layout_engine("none")  # Laid out now; a second format needn't pay for it again.
    return file.getvalue()


def panels(
    count: int, columns: int = 3, size_in: tuple[float, float] = (3.2, 2.4)
) -> tuple[Figure, list[Axes]]:
    rows, columns = math.ceil(count / columns), min(count, columns)
    figure = Figure((size_in[0] * columns, size_in[1] * rows + 0.3), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.tick_params(labelsize=9)
        each.locator_params(nbins=5)
    return figure, axes


def add_key(figure: Figure, colours: Mapping[str, str]) -> None:
    handles = [Patch(color=colour, label=name) for name, colour in colours.items()]
    figure.legend(handles=handles, loc="outside upper right", ncols=len(handles), frameon=False)


def age_curves(curves: pd.DataFrame) -> Figure:
    """The median, the middle half and the 95% limits."""
    figure, axes = panels(curves["measure"].nunique())
    for each, (measure, both) in zip(axes, curves.groupby("measure", sort=False), strict=True):
        for sex, rows in both.groupby("sex"):
            colour, age = COLOURS[str(sex)], rows["age_years"]
            each.fill_between(age, rows["p25"], rows["p75"], color=colour, alpha=0.18, linewidth=0)
            each.plot(age, rows["p50"], color=colour)
            each.plot(age, rows[["p2_5", "p97_5"]], color=colour, linewidth=0.9, linestyle="--")
        each.set(xlabel="Age (years)", ylabel=label(str(measure)))
    add_key(figure, COLOURS)
    return figure


def draw_bars(axes: Axes, bars: pd.DataFrame, colour: str) -> None:
    """One outline for the lot: a patch for each bar is ten times slower."""
    edges = np.column_stack([bars["left"], bars["left"] + bars["width"]]).ravel()
    heights = np.column_stack([bars["people"], np.zeros(len(bars))]).ravel()[:-1]
    axes.stairs(heights, edges, fill=True, color=colour, alpha=0.55, linewidth=0)


def distributions(histograms: pd.DataFrame) -> Figure:
    figure, axes = panels(histograms["measure"].nunique())
    for each, (measure, both) in zip(axes, histograms.groupby("measure", sort=False), strict=True):
        for sex, bars in both.groupby("sex"):
            draw_bars(each, bars, COLOURS[str(sex)])
        each.set(xlabel=label(str(measure)), ylabel="People")
    add_key(figure, COLOURS)
    return figure


def coverage_bars(coverage: pd.DataFrame) -> Figure:
    """Bars are drawn from the counts as published, so a hidden count has none."""
    rows = coverage[coverage["end"] != ""]
    heights = [0 if "<" in text else int("".join(filter(str.isdigit, text))) for text in rows["visits"]]
    figure, (axes,) = panels(1, size_in=(6.4, 2.6))
    colours = rows["end"].map({"both": NEUTRAL, "Base": "#3d8f7d", "Apex": "#c99a2e"})
    axes.bar_label(
        axes.barh(rows["what"], heights, color=colours), list(rows["visits"]), padding=3, fontsize=9
    )
    axes.set(xlabel="Visits", xlim=(0, 1.15 * max(*heights, 5)))
    axes.invert_yaxis()
    return figure


def draw_bulls_eye(
    axes: Axes, values: Mapping[int, float], scale: Normalize, hatched: Sequence[int] = ()
) -> None:
    """Seen from the apex: anterior at the top, the septum on the left. Grey has no value."""
    for radius, width, segments in RINGS:
        sweep = 360 / len(segments)
        for index, segment in enumerate(segments):
            middle, value = 90 + index * sweep, values.get(segment, np.nan)
            is_known = not np.isnan(value)
            colour = mpl.colormaps["viridis"](scale(value)) if is_known else "#e4e4e4"
            wedge = Wedge(
                (0, 0), radius, middle - sweep / 2, middle + sweep / 2, width=width if segment < 17 else None
            )
            wedge.set(facecolor=colour, edgecolor="white", hatch="//" if segment in hatched else "")
            axes.add_artist(wedge)
            if is_known:
                reach, ink = (
                    radius - width / 2 if segment < 17 else 0,
                    "black" if scale(value) > 0.6 else "white",
                )
                x, y = reach * math.cos(math.radians(middle)), reach * math.sin(math.radians(middle))
                axes.text(x, y, f"{value:.1f}", ha="center", va="center", fontsize=7.5, color=ink)
    axes.set(xlim=(-1.02, 1.02), ylim=(-1.02, 1.02), aspect="equal")
    axes.set_axis_off()


def bulls_eyes(regional: pd.DataFrame) -> Figure:
    """Each segment's mean over the age groups that are shown."""
    keys = ["measure", "sex", "segment"]
    sums = regional.assign(total=regional["n"] * regional["mean"]).groupby(keys)[["n", "total"]].sum()
    means = sums["total"] / sums["n"]
    measures, sexes = regional["measure"].unique(), sorted(regional["sex"].unique())
    figure, axes = panels(len(measures) * len(sexes), len(measures), (2.5, 2.9))
    for column, measure in enumerate(measures):
        own, stack = means.loc[measure], axes[column :: len(measures)]
        scale = Normalize(own.min(), own.max())
        for each, sex in zip(stack, sexes, strict=True):
            draw_bulls_eye(each, own.get(sex, pd.Series()).to_dict(), scale)
            each.set_title(f"{label(measure)}, {sex}", fontsize=10)
        figure.colorbar(ScalarMappable(scale, "viridis"), ax=stack, location="bottom", shrink=0.8, pad=0.02)
    return figure
