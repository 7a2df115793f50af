"""The dashboard's half in the browser, whose files are in static/, and the state that it is sent."""

import re
from dataclasses import asdict
from importlib.resources import files

import anywidget
import traitlets

from cohort.reports.dashboard.views import FINDING_COLOUR, IMPUTED_COLOUR, STRUCTURES
from cohort.reports.dashboard.worklist import DECIDED, FAILED, TO_REVIEW
from cohort.reports.labels import label
from cohort.storage.tables.columns import REGIONAL_MEASURES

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
    bulls_eye = traitlets.Any(None).tag(sync=True)
    undo = traitlets.Any(None).tag(sync=True)
    message = traitlets.Dict().tag(sync=True)
    staleness = traitlets.Unicode().tag(sync=True)
    ranges = traitlets.Unicode().tag(sync=True)
    answered = traitlets.Unicode().tag(sync=True)
