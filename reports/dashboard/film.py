"""A visit's views, packed for the player in the browser. static/tile.js unpacks them."""

import io
import math
import zlib
from dataclasses import dataclass

import numpy as np
from PIL import Image

from cohort.kernels.values import Array
from cohort.reports.dashboard.views import (
    Framing,
    View,
    counted_shares,
    damaged,
    open_scans,
    share_in_words,
    views_of,
)
from cohort.storage.store.folder import Store
from cohort.storage.store.records import Record

JPEG_QUALITY = 92


@dataclass(frozen=True)
class Tile:
    """One view.

    jpeg: every frame in one picture, `frames_across` to a row.
    masks: (frame, row, column) labels of a byte each, deflated.
    partial_labels: for each frame, the structures that counted only in part.
    captions: for each frame, how much of them counted.
    """

    title: str
    slice: int | None
    is_imputed: bool
    is_long_axis: bool
    is_replaced: bool
    framing: Framing
    frames: int
    rows: int
    columns: int
    frames_across: int
    jpeg: bytes
    masks: bytes
    partial_labels: list[list[int]]
    captions: list[str]


@dataclass(frozen=True)
class Film:
    """`beats_per_minute` is None where the scan doesn't tell."""

    tiles: list[Tile]
    beats_per_minute: float | None
    is_whole: bool


def frames_as_jpeg(images: Array, across: int) -> bytes:
    """A grid, since browsers limit the length of a picture's side."""
    frames, rows, columns = images.shape
    padded = np.pad(images, ((0, -frames % across), (0, 0), (0, 0)))
    grid = padded.reshape(-1, across, rows, columns).swapaxes(1, 2).reshape(-1, across * columns)
    file = io.BytesIO()
    Image.fromarray(grid).save(file, "JPEG", quality=JPEG_QUALITY)
    return file.getvalue()


def tile_of(view: View) -> Tile:
    frames, rows, columns = view.images.shape
    across = math.ceil(math.sqrt(frames))
    shares = [counted_shares(view, frame) for frame in range(frames)]
    return Tile(
        title=view.title,
        slice=view.slice,
        is_imputed=view.is_imputed,
        is_long_axis=view.is_long_axis,
        is_replaced=view.is_replaced,
        framing=view.framing,
        frames=frames,
        rows=rows,
        columns=columns,
        frames_across=across,
        jpeg=frames_as_jpeg(view.images, across),
        masks=zlib.compress(view.masks.tobytes(), level=1),
        partial_labels=[[label for label, share in each.items() if share < 1] for each in shares],
        captions=[share_in_words(each) for each in shares],
    )


def rate_from_times(time_ms: Array | None) -> float | None:
    """As if the frames spanned one beat."""
    if time_ms is None or len(time_ms) < 2:
        return None
    beat_ms = float(np.median(np.diff(time_ms))) * len(time_ms)
    return 60_000 / beat_ms if beat_ms > 0 else None


def load_film(store: Store, record: Record, is_whole: bool = False) -> Film:
    visit = open_scans(store, record)
    try:
        if visit.has_short_axis:
            rate = visit.about["heart_rate_bpm"] or rate_from_times(visit.array("time_ms"))
        else:
            first = visit.long_axes()[0]
            rate = first.heart_rate_bpm or rate_from_times(first.time_ms)
    except Exception as error:  # Zarr and its codecs raise many kinds.
        raise damaged(record, error) from error
    return Film([tile_of(view) for view in views_of(record, visit, is_whole)], rate, is_whole)
