"""What all figures share. None uses pyplot, so none needs a display or touches a notebook's own figures."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Wedge

from cohort.reports.labels import WALLS

NEUTRAL, INK, ACCENT = "#5b7083", "#1d2730", "#b3402a"
FONT_PT, CHARACTERS_AN_INCH = 9, 15
# Around each panel, for its labels; and above all, for the key.
LEFT_IN, RIGHT_IN, BELOW_IN, ABOVE_IN, KEY_IN = 0.62, 0.15, 0.46, 0.3, 0.25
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
    """Without a date, so that the same figure gives the same bytes."""
    file, undated = io.BytesIO(), {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    with mpl.rc_context(EDITABLE_TEXT):
        figure.savefig(file, format=kind, dpi=dpi, metadata=undated)
    return file.getvalue()


def panels(
    count: int, columns: int = 3, size_in: tuple[float, float] = (2.45, 1.95)
) -> tuple[Figure, list[Axes]]:
    """Three columns fit an A4 page at full size. The margins are fixed: working them out takes twice as long."""
    rows, columns = math.ceil(count / columns), min(count, columns)
    width_in, height_in = size_in[0] * columns + RIGHT_IN, size_in[1] * rows + KEY_IN
    figure = Figure((width_in, height_in))
    figure.subplots_adjust(
        left=LEFT_IN / width_in,
        right=1 - RIGHT_IN / width_in,
        bottom=BELOW_IN / height_in,
        top=1 - (KEY_IN + ABOVE_IN) / height_in,
        wspace=LEFT_IN / (size_in[0] - LEFT_IN),
        hspace=(BELOW_IN + ABOVE_IN) / (size_in[1] - BELOW_IN - ABOVE_IN),
    )
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.tick_params(labelsize=FONT_PT)
        each.locator_params(nbins=4)
    return figure, axes


def name_panel(axes: Axes, title: str, x: str, y: str) -> None:
    """At fixed places, which spares measuring the ticks."""
    width_in, height_in = axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi
    fits = int((width_in + LEFT_IN / 2) * CHARACTERS_AN_INCH)
    axes.set_title(textwrap.fill(title, fits), fontsize=FONT_PT, y=1, pad=3, linespacing=1)
    axes.set_xlabel(x, fontsize=FONT_PT)
    axes.set_ylabel(y, fontsize=FONT_PT)
    axes.xaxis.set_label_coords(0.5, -0.26 / height_in)
    axes.yaxis.set_label_coords(-(LEFT_IN - 0.17) / width_in, 0.5)


def add_key(figure: Figure, colours: Mapping[str, str]) -> None:
    handles = [Patch(color=colour, label=name) for name, colour in colours.items()]
    figure.legend(handles=handles, loc="upper left", ncols=len(handles), frameon=False, fontsize=FONT_PT)


def draw_bars(axes: Axes, bars: pd.DataFrame, colour: str, floor: float = 0) -> None:
    """One outline for the lot: a patch for each bar is ten times slower."""
    edges = np.column_stack([bars["left"], bars["left"] + bars["width"]]).ravel()
    heights = np.column_stack([bars["people"], np.zeros(len(bars))]).ravel()[:-1]
    bars_drawn = axes.fill_between(
        edges, floor + np.append(heights, 0), floor, step="post", color=colour, alpha=0.55, linewidth=0
    )
    bars_drawn.sticky_edges.y.append(floor)


def draw_agreement_lines(axes: Axes, bias: float, lower: float, upper: float) -> None:
    for height, style in ((bias, "-"), (lower, "--"), (upper, "--")):
        axes.axhline(height, color=ACCENT, linestyle=style, linewidth=1)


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
