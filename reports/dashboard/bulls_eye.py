"""A visit's bull's-eye, as PNG."""

from collections import deque
from threading import Lock
from typing import Any

from cohort.storage.store.records import Record
from cohort.storage.tables.columns import REGIONAL_MEASURES

SIZE_IN = (2.9, 2.5)
DPI = 200  # Twice what the page shows, for sharp screens.
FONT_SIZE = 8.5
ONE_FIGURE_AT_A_TIME = Lock()  # Matplotlib's settings are shared between threads.


def own_bulls_eye(regional: dict[str, list[Any]], measure: str) -> bytes:
    """Segments that don't rest on acquired slices are hatched."""
    # Matplotlib is slow to load, and the first cine needn't wait for it.
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure

    from cohort.reports.pages.plots import as_bytes, draw_bulls_eye, fixed_scale

    segments, scale = regional["segment"], fixed_scale(measure)
    values = {
        segment: value
        for segment, value in zip(segments, regional[measure], strict=True)
        if value is not None
    }
    hatched = [
        segment for segment, basis in zip(segments, regional["basis"], strict=True) if basis != "acquired"
    ]
    with ONE_FIGURE_AT_A_TIME:
        # The layout is fixed, since working it out would double the wait.
        figure = Figure(SIZE_IN)
        draw_bulls_eye(figure.add_axes((0, 0, SIZE_IN[1] / SIZE_IN[0], 1)), values, scale, hatched, FONT_SIZE)
        bar = figure.add_axes((0.88, 0.15, 0.03, 0.7))
        figure.colorbar(ScalarMappable(scale, "viridis"), bar, ticks=[scale.vmin, scale.vmax])
        bar.tick_params(labelsize=FONT_SIZE, length=0, pad=2)
        bar.set_title("mm", fontsize=FONT_SIZE)
        return as_bytes(figure, "png", DPI)


class BullsEyes:
    """Of the measure that the reviewer chose. The last few are kept, so that one can be drawn ahead."""

    def __init__(self) -> None:
        self.measure = REGIONAL_MEASURES[0].name
        self.drawn: deque[tuple[object, bytes]] = deque(maxlen=3)

    def of(self, record: Record) -> bytes | None:
        regional, measure = record.rows.get("regional"), self.measure
        if not regional:
            return None
        for what, png in list(self.drawn):
            if what == (regional, measure):
                return png
        png = own_bulls_eye(regional, measure)
        self.drawn.append(((regional, measure), png))
        return png
