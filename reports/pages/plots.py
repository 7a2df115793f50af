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

from cohort.reports.labels import WALLS, label

COLOURS = {"female": "#d1603d", "male": "#2b6ca3"}
NEUTRAL, INK = "#5b7083", "#1d2730"
# Each ring of the AHA's 17 segments, from the base: its outer radius, width and segments.
RINGS = ((1, 0.27, range(1, 7)), (0.73, 0.27, range(7, 13)), (0.46, 0.29, range(13, 17)), (0.17, 0.17, [17]))
ANTERIOR_DEG = 90
WALL_NAME_RADIUS = 1.1
# From thinned scar to hypertrophy, and from a wall that stands still to a vigorous one.
FIXED_SCALES_MM = {
    "thickness_ed_mm": (2, 16),
    "thickness_es_mm": (2, 22),
    "thickening_mm": (0, 10),
    "motion_mm": (0, 16),
}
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


def fixed_scale(measure: str) -> Normalize:
    """The same colours for every heart, so that one bull's-eye can be read against another."""
    return Normalize(*FIXED_SCALES_MM[measure], clip=True)


def towards(angle_deg: float, distance: float) -> tuple[float, float]:
    return distance * math.cos(math.radians(angle_deg)), distance * math.sin(math.radians(angle_deg))


def draw_wall_names(axes: Axes, font_size: float) -> None:
    """Along the rim, and never upside down."""
    for index, wall in enumerate(WALLS):
        angle_deg = ANTERIOR_DEG + index * 360 / len(WALLS)
        tilt_deg = angle_deg % 180 - 90
        x, y = towards(angle_deg, WALL_NAME_RADIUS)
        axes.text(x, y, wall, rotation=tilt_deg, ha="center", va="center", fontsize=font_size, color=INK)


def draw_bulls_eye(
    axes: Axes,
    values: Mapping[int, float],
    scale: Normalize,
    hatched: Sequence[int] = (),
    font_size: float = 9,
) -> None:
    """`values` by AHA segment, seen from the apex: anterior at the top, the septum on the left. Grey has none."""
    for radius, width, segments in RINGS:
        sweep_deg, is_apex = 360 / len(segments), len(segments) == 1
        for index, segment in enumerate(segments):
            middle_deg, value = ANTERIOR_DEG + index * sweep_deg, values.get(segment, np.nan)
            is_known = not np.isnan(value)
            first_deg, last_deg = middle_deg - sweep_deg / 2, middle_deg + sweep_deg / 2
            wedge = Wedge((0, 0), radius, first_deg, last_deg, width=None if is_apex else width)
            colour = mpl.colormaps["viridis"](scale(value)) if is_known else "#e4e4e4"
            wedge.set(facecolor=colour, edgecolor="white", hatch="//" if segment in hatched else "")
            axes.add_artist(wedge)
            if is_known:
                x, y = towards(middle_deg, 0 if is_apex else radius - width / 2)
                ink = "black" if scale(value) > 0.55 else "white"
                # A patch of plain colour keeps the hatching out of the digits.
                patch = {"facecolor": colour, "linewidth": 0, "pad": 0.5} if segment in hatched else None
                text = f"{value:z.1f}".replace("-", "−")
                axes.text(x, y, text, ha="center", va="center", fontsize=font_size, color=ink, bbox=patch)
    draw_wall_names(axes, font_size)
    edge = WALL_NAME_RADIUS + 0.08
    axes.set(xlim=(-edge, edge), ylim=(-edge, edge), aspect="equal")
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
