"""The dashboard's half in the browser, whose files are in static/, and the state that it is sent."""

import re
from dataclasses import asdict, replace
from importlib.resources import files

import anywidget
import traitlets

from cohort.reports.dashboard.film import Film
from cohort.reports.dashboard.screen import Screen
from cohort.reports.dashboard.views import FINDING_COLOUR, IMPUTED_COLOUR, STRUCTURES
from cohort.reports.dashboard.worklist import DECIDED, FAILED, TO_REVIEW
from cohort.reports.labels import label
from cohort.storage.tables.columns import REGIONAL_MEASURES

# The browser holds two films, so that it has the next visit unpacked before the reviewer gets there.
FILM_SLOTS = ("film_0", "film_1")
MODULES = ("elements", "contours", "tile", "curves", "player", "panels", "requests", "dashboard")


def static(name: str) -> str:
    return (files("cohort.reports.dashboard") / "static" / name).read_text(encoding="utf-8")


def bundle() -> str:
    """A widget has one module. Once ours are joined, they needn't import each other."""
    joined = "\n".join(static(f"{name}.js") for name in MODULES)
    return re.sub(r"^import .*;$", "", joined, flags=re.MULTILINE)


def fixtures() -> dict[str, object]:
    """What is the same for every folder."""
    return {
        "html": static("dashboard.html"),
        "structures": [asdict(structure) for structure in STRUCTURES],
        "colours": {"imputed": IMPUTED_COLOUR, "finding": FINDING_COLOUR},
        "film_slots": FILM_SLOTS,
        "views": [TO_REVIEW, DECIDED, FAILED],
        "measures": [[column.name, label(column.name)] for column in REGIONAL_MEASURES],
    }


class DashboardWidget(anywidget.AnyWidget):
    """State goes one way, to the browser, which answers with requests. `answered` is the last one's ID."""

    _esm, _css = bundle(), static("dashboard.css")
    fixtures = traitlets.Dict(fixtures()).tag(sync=True)
    progress = traitlets.Dict().tag(sync=True)
    overview = traitlets.Dict().tag(sync=True)
    worklist = traitlets.Dict().tag(sync=True)
    history = traitlets.Any([]).tag(sync=True)
    screen = traitlets.Any(None).tag(sync=True)
    film_0 = traitlets.Any([]).tag(sync=True)
    film_1 = traitlets.Any([]).tag(sync=True)
    bulls_eye = traitlets.Any(None).tag(sync=True)
    undo = traitlets.Any(None).tag(sync=True)
    message = traitlets.Dict().tag(sync=True)
    staleness = traitlets.Unicode().tag(sync=True)
    ranges = traitlets.Unicode().tag(sync=True)
    answered = traitlets.Unicode().tag(sync=True)

    def __init__(self) -> None:
        super().__init__()
        self.films: dict[str, Film | None] = dict.fromkeys(FILM_SLOTS)

    def send_film(self, film: Film, keeping: Film | None) -> str:
        """Returns the slot that holds its tiles. They aren't sent twice, nor in the place of `keeping`."""
        for slot, held in self.films.items():
            if held is film:
                return slot
        slot = next(slot for slot, held in self.films.items() if held is None or held is not keeping)
        self.films[slot] = film
        setattr(self, slot, [asdict(tile) for tile in film.tiles])
        return slot

    def send_screen(self, screen: Screen | None, upcoming: Film | None) -> None:
        self.bulls_eye = None
        if screen is None:  # Its visit may have been withdrawn.
            self.screen, self.film_0, self.film_1, self.films = None, [], [], dict.fromkeys(FILM_SLOTS)
            return
        shown = asdict(replace(screen, film=None))
        if film := screen.film:
            shown["film"] = asdict(replace(film, tiles=[])) | {"slot": self.send_film(film, upcoming)}
        self.screen = shown
