"""HTML from the templates, in which whatever a user wrote stays text, and the figures beside it."""

import base64
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from cohort.reports.labels import label, number
from cohort.reports.pages.plots import as_bytes
from cohort.storage.files import remove_tree, replacing


@cache
def environment() -> jinja2.Environment:
    packages = ("cohort.reports.pages", "cohort.reports.dashboard")
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(package) for package in packages])
    found = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    found.filters |= {"label": label, "number": number, "count": lambda n: f"{n:,.0f}"}
    return found


def render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(values)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def write_figures(figures: Iterable[tuple[str, Figure]], page: Path) -> dict[str, str]:
    """Replace `<page>_figures/` with each figure as SVG and PDF. Returns the SVGs, for the page to hold."""
    folder, embedded = page.with_name(f"{page.stem}_figures"), {}
    if folder.exists():
        remove_tree(folder)
    for name, figure in figures:
        write_bytes(folder / f"{name}.svg", svg := as_bytes(figure, "svg"))
        write_bytes(folder / f"{name}.pdf", as_bytes(figure, "pdf"))
        embedded[name] = data_uri(svg, "image/svg+xml")
    return embedded
