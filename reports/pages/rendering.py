"""A page as one HTML file, in which whatever a user wrote stays text, with its figures beside it."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import jinja2
import pandas as pd
import pyarrow as pa

from cohort.reports.pages.blocks import Block, Picture, Section, Table, unfolded
from cohort.reports.pages.plots import as_bytes
from cohort.storage.export.csv import csv_bytes
from cohort.storage.own_files import OwnFiles

MEDIA_TYPES = {"svg": "image/svg+xml", "csv": "text/csv;charset=utf-8"}


@dataclass(frozen=True)
class Page:
    """`stamp` tells what the page was drawn from."""

    title: str
    opening: list[Block]
    sections: list[Section]
    stamp: str = ""


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def as_csv(frame: pd.DataFrame) -> bytes:
    return csv_bytes(pa.Table.from_pandas(frame, preserve_index=False))


def csv_uri(table: Table) -> str:
    if table.data is None:
        columns = [pa.array(column, pa.string()) for column in zip(*table.rows, strict=True)]
        return data_uri(csv_bytes(pa.table(columns, names=table.head[0])), MEDIA_TYPES["csv"])
    return data_uri(as_csv(table.data.round(4)), MEDIA_TYPES["csv"])


def as_html(page: Page, figures: Mapping[str, str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cohort.reports.pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["csv_uri"] = csv_uri
    return environment.get_template("page.html").render(**vars(page), figures=figures)


def write_page(page: Page, path: Path, beside: Mapping[str, bytes | None]) -> None:
    """Write the page, each figure as SVG and PDF in `<page>_figures/`, and the files `beside` it.

    Our earlier figures go, as does our earlier file of any name that is None in `beside`.
    """
    folder, embedded = f"{path.stem}_figures/", {}
    files = {name: content for name, content in beside.items() if content is not None}
    for block in unfolded([*page.opening, *(block for section in page.sections for block in section.blocks)]):
        if isinstance(block, Picture):
            files[f"{folder}{block.name}.svg"] = svg = as_bytes(block.figure, "svg")
            files[f"{folder}{block.name}.pdf"] = as_bytes(block.figure, "pdf")
            embedded[block.name] = data_uri(svg, MEDIA_TYPES["svg"])
    files[path.name] = as_html(page, embedded).encode()
    own = OwnFiles(path.parent)
    own.write(files, stale=[name for name in own.listed() if name.startswith(folder) or name in beside])
