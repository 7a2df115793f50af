"""One visit: its cine with contours, its volume curves and its bull's-eye."""

import ipywidgets as widgets

from cohort.reports.dashboard import charts
from cohort.reports.dashboard.montage import WIDTH_PX, Montage
from cohort.reports.labels import label
from cohort.reports.pages.rendering import data_uri, render
from cohort.storage.store.folder import Store
from cohort.storage.store.records import Record
from cohort.storage.tables.columns import REGIONAL_MEASURES

BEAT_MS = 1500  # A little slower than life.
LEAST_INTERVAL_MS = 50


class Player:
    def __init__(self) -> None:
        self.montage: Montage | None = None
        self.regional: dict[str, list[object]] = {}
        self.frames: dict[tuple[int, bool], bytes] = {}
        self.picture = widgets.Image(format="jpeg", layout={"width": "100%", "margin": "0"})
        self.picture.add_class("cohort-cine")
        self.play = widgets.Play(repeat=True, show_repeat=False)
        self.frame = widgets.IntSlider(description="Frame")
        self.contours = widgets.Checkbox(True, description="Contours", indent=False, layout={"width": "auto"})
        measures = [(label(column.name), column.name) for column in REGIONAL_MEASURES]
        self.measure = widgets.Dropdown(options=measures, layout={"width": "auto"})
        self.curves, self.cursor, self.bulls_eye = widgets.HTML(), widgets.HTML(), widgets.HTML()
        widgets.jslink((self.play, "value"), (self.frame, "value"))
        self.frame.observe(self.draw_frame, "value")
        self.contours.observe(self.draw_frame, "value")
        self.measure.observe(self.draw_bulls_eye, "value")
        controls = widgets.HBox([self.play, self.frame, self.contours])
        cine = widgets.VBox(
            [controls, self.picture], layout={"flex": "1 1 420px", "max_width": f"{WIDTH_PX}px"}
        )
        side = widgets.VBox(
            [self.cursor, self.curves, self.measure, self.bulls_eye], layout={"width": "346px"}
        )
        self.widget = widgets.HBox([cine, side], layout={"flex_flow": "row wrap", "display": "none"})

    def clear(self) -> None:
        self.montage, self.frames, self.regional = None, {}, {}
        self.play.playing, self.picture.value, self.widget.layout.display = False, b"", "none"

    def load(self, store: Store, record: Record) -> None:
        from cohort.storage.store.visit_zarr import StoredVisit

        visit = StoredVisit(store.zarr_path(record.name))
        montage = Montage(*visit.completed(), tuple(visit.about["pixel_mm"]))
        self.montage, self.frames, self.regional = None, {}, record.rows.get("regional", {})
        frames = montage.images.shape[1]
        self.play.max = self.frame.max = frames - 1
        self.play.interval = max(LEAST_INTERVAL_MS, BEAT_MS // frames)
        self.play.value = self.frame.value = record.indices.get("ed_frame") or 0
        self.montage, self.widget.layout.display = montage, None
        self.draw_frame()
        self.curves.value = chart(charts.volume_curves(record.rows["curves"]), "Volume curves")
        self.draw_bulls_eye()

    def draw_frame(self, _: object = None) -> None:
        if self.montage:
            key = (self.frame.value, self.contours.value)
            if key not in self.frames:
                self.frames[key] = self.montage.jpeg(*key)
            self.picture.value = self.frames[key]
            share = self.frame.value / self.frame.max
            left = charts.CURVE_LEFT + share * (charts.CURVE_RIGHT - charts.CURVE_LEFT)
            self.cursor.value = render("cursor.html", left_pct=100 * left)

    def draw_bulls_eye(self, _: object = None) -> None:
        if not self.regional:
            self.bulls_eye.value = "This visit has no AHA segments."
            return
        picture = chart(charts.own_bulls_eye(self.regional, self.measure.value), "Bull's-eye")
        self.bulls_eye.value = f"{picture}<small>Hatched: from imputed slices or the shape model.</small>"


def chart(png: bytes, words: str) -> str:
    return f'<img src="{data_uri(png, "image/png")}" alt="{words}" style="display: block; width: 100%">'
