"""A visit as one picture, for those without Jupyter: every view at ED and ES, with contours and numbers."""

import io
import textwrap
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from cohort.kernels.values import Array
from cohort.reports.dashboard.measurements import long_axis_values, measurements, status_in_words
from cohort.reports.dashboard.views import (
    FINDING_COLOUR,
    IMPUTED_COLOUR,
    NO_SCANS,
    STRUCTURES,
    DamagedScanError,
    View,
    counted_shares,
    open_scans,
    share_in_words,
    views_of,
)
from cohort.storage.store.contents import Contents
from cohort.storage.store.records import Record

TILE_PX, TILES_ACROSS = 220, 7
WIDTH_PX = TILE_PX * TILES_ACROSS
FONT_PX, LINE_PX, INSET_PX, BORDER_PX = 15, 22, 7, 3
LETTERS_A_LINE = 170
MOST_FURTHER_FRAMES = 2
FONT_FILE = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")


def font() -> ImageFont.FreeTypeFont:
    """A new one each time: threads can't share a font."""
    return ImageFont.truetype(FONT_FILE, FONT_PX)


def outline(region: Array) -> Array:
    """The pixels on both sides of its edge."""
    edge = np.zeros_like(region)
    for plane, marks in ((region, edge), (region.T, edge.T)):
        changes = plane[1:] != plane[:-1]
        marks[1:] |= changes
        marks[:-1] |= changes
    return edge


def framed(pixels: Array, view: View) -> Array:
    """The view's square around the heart, at the size of a tile."""
    centre_mm, reach_mm = np.array(view.framing.centre_mm), view.framing.side_mm / 2
    top, left = (centre_mm - reach_mm) / view.framing.pixel_mm
    bottom, right = (centre_mm + reach_mm) / view.framing.pixel_mm
    picture, box = Image.fromarray(pixels.astype(np.uint8)), (left, top, right, bottom)
    return np.asarray(
        picture.transform((TILE_PX, TILE_PX), Image.Transform.EXTENT, box, Image.Resampling.BILINEAR)
    )


def tile(view: View, frame: int, has_finding: bool = False) -> Image.Image:
    rgb = np.repeat(framed(view.images[frame], view)[..., None], 3, axis=2)
    for structure in STRUCTURES:
        region = framed(255 * (view.masks[frame] == structure.label), view) > 127
        rgb[outline(region)] = ImageColor.getrgb(structure.colour)
    picture = Image.fromarray(rgb)
    pen = ImageDraw.Draw(picture)
    mark = FINDING_COLOUR if has_finding else IMPUTED_COLOUR if view.is_imputed else None
    pen.rectangle((0, 0, TILE_PX - 1, TILE_PX - 1), outline=mark or "black", width=BORDER_PX if mark else 1)
    words = (
        (view.title, INSET_PX, "la"),
        (share_in_words(counted_shares(view, frame)), TILE_PX - INSET_PX, "ld"),
    )
    for text, down_px, anchor in words:
        pen.text(
            (INSET_PX, down_px), text, mark or "white", font(), anchor, stroke_width=2, stroke_fill="black"
        )
    return picture


def tiles(record: Record, views: list[View], frame: int) -> Image.Image:
    """`frame` is the first view's. Another, with more or fewer frames, is shown at the same point of the beat."""
    named = {finding.slice for finding in record.faults if finding.frame in (None, frame)} - {None}
    rows = -(-len(views) // TILES_ACROSS)
    block = Image.new("RGB", (WIDTH_PX, rows * TILE_PX))
    for index, view in enumerate(views):
        row, column = divmod(index, TILES_ACROSS)
        own_frame = frame * len(view.images) // len(views[0].images)
        block.paste(tile(view, own_frame, view.slice in named), (column * TILE_PX, row * TILE_PX))
    return block


def paragraph(text: str, colour: str = "white") -> Image.Image:
    lines = textwrap.wrap(text, LETTERS_A_LINE)
    block = Image.new("RGB", (WIDTH_PX, len(lines) * LINE_PX + INSET_PX))
    for index, line in enumerate(lines):
        ImageDraw.Draw(block).text((INSET_PX, INSET_PX + index * LINE_PX), line, colour, font())
    return block


def colour_key() -> Image.Image:
    block, across_px = Image.new("RGB", (WIDTH_PX, LINE_PX + INSET_PX)), float(INSET_PX)
    entries = {f"— {each.name}": each.colour for each in sorted(STRUCTURES, key=lambda each: each.label)}
    entries |= {"□ Imputed": IMPUTED_COLOUR, "□ Named by a finding": FINDING_COLOUR}
    entries["% The share of a slice that counted"] = "white"
    for text, colour in entries.items():
        ImageDraw.Draw(block).text((across_px, INSET_PX), text, colour, font())
        across_px += font().getlength(text) + LINE_PX
    return block


def chosen_frames(record: Record, frames: int) -> list[tuple[str, int]]:
    """ED and ES, or two frames far apart where those aren't known; then the frames that findings name."""
    ed, es = record.indices.get("ed_frame"), record.indices.get("es_frame")
    if ed is None or es is None:
        chosen = [("The first frame", 0), ("Two fifths through the beat", 2 * frames // 5)]
    else:
        chosen = [("End-diastole (ED)", ed), ("End-systole (ES)", es)]
    shown = {frame for _, frame in chosen}
    further = {
        each.frame: each.cause for each in record.faults if each.frame is not None and each.frame not in shown
    }
    return chosen + [(cause, frame) for frame, cause in further.items()][:MOST_FURTHER_FRAMES]


def numbers_in_words(record: Record) -> str:
    parts = []
    for each in measurements(record):
        acquired = f" (acquired {each.acquired})" if each.acquired not in ("", each.value) else ""
        parts.append(f"{each.name} {each.value}{acquired}")
    parts += [f"{name} {value}" for name, value in long_axis_values(record).items()]
    return " · ".join(part.replace(" ", "\N{NO-BREAK SPACE}") for part in parts)


def scan_blocks(store: Contents, record: Record) -> list[Image.Image]:
    """The pictures, or why there are none: one bad visit doesn't stop an export of thousands."""
    if not record.stored:
        return [paragraph(NO_SCANS)]
    try:
        views = views_of(record, open_scans(store, record))
    except DamagedScanError as error:
        return [paragraph(str(error), FINDING_COLOUR)]
    blocks = []
    for title, frame in chosen_frames(record, len(views[0].images)):
        blocks += [paragraph(f"{title}: frame {frame}"), tiles(record, views, frame)]
    return [*blocks, colour_key()]


def contact_sheet(store: Contents, record: Record) -> bytes:
    """A PNG."""
    blocks = [paragraph(f"{record.name} · {status_in_words(record)}"), paragraph(numbers_in_words(record))]
    blocks += [paragraph(reason, FINDING_COLOUR) for reason in record.reasons]
    blocks += scan_blocks(store, record)
    file = io.BytesIO()
    Image.fromarray(np.concatenate([np.asarray(block) for block in blocks])).save(
        file, "PNG", compress_level=3
    )
    return file.getvalue()
