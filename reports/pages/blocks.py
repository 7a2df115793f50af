"""What a page is made of. All text is plain: the template escapes it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd
from matplotlib.figure import Figure

from cohort.reports.labels import spelled_out


@dataclass(frozen=True)
class Text:
    text: str
    kind: Literal["paragraph", "note", "warning", "heading"] = "paragraph"
    id: str = ""


@dataclass(frozen=True)
class Table:
    """Every row has a cell for each column, and none spans two: a paste as plain text then keeps its columns.

    name: of the CSV file, which holds `data`, or else the cells.
    labels: how many columns on the left name the row.
    group: after those, a rule sets off each so many columns.
    """

    name: str
    caption: str
    head: list[list[str]]
    rows: list[list[str]]
    key: str = ""
    labels: int = 1
    group: int = 1
    data: pd.DataFrame | None = None
    kind: str = field(default="table", init=False)

    @property
    def whole_key(self) -> str:
        cells = [cell for row in self.head for cell in row] + [row[0] for row in self.rows]
        return f"{self.key} {spelled_out(' '.join([self.caption, self.key, *cells]))}".strip()


@dataclass(frozen=True)
class Picture:
    """`name` is that of the figure's files."""

    name: str
    caption: str
    figure: Figure
    kind: str = field(default="picture", init=False)


@dataclass(frozen=True)
class Folded:
    """Closed on screen, and open in print."""

    summary: str
    blocks: list[Block]
    kind: str = field(default="folded", init=False)


Block = Text | Table | Picture | Folded


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    blocks: list[Block]


def unfolded(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from unfolded(block.blocks) if isinstance(block, Folded) else [block]


def even_parts[Item](items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """As few parts as hold `most` items each, and of like lengths."""
    length = math.ceil(len(items) / math.ceil(len(items) / most)) if items else 1
    return [items[start : start + length] for start in range(0, len(items), length)]
