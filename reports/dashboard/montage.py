"""A frame of a cine as one picture: every slice, cropped to the heart, with its contours."""

import io
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Pixels = NDArray[Any]

WIDTH_PX = 840
MARGIN_MM = 18
# By label. The myocardium is drawn first, so that the cavity's line lies over its inner edge.
CONTOURS = {2: (80, 220, 120), 3: (80, 180, 255), 1: (255, 80, 80)}
IMPUTED_COLOUR = (255, 190, 40)


def heart_box(masks: Pixels, pixel_mm: tuple[float, float]) -> tuple[float, float, float, float]:
    """Left, top, right and bottom in pixels of a square in millimetres; of the whole image if no heart was found."""
    heart = np.asarray(masks.any((0, 1)))
    heart = heart if heart.any() else ~heart
    ends = np.array([np.flatnonzero(heart.any(axis))[[0, -1]] for axis in (1, 0)])
    side_mm = (np.ptp(ends, axis=1) * pixel_mm).max() + 2 * MARGIN_MM
    middle, reach = ends.mean(1) + 0.5, side_mm / 2 / np.array(pixel_mm)
    (top, left), (bottom, right) = middle - reach, middle + reach
    return left, top, right, bottom


def outline(region: Pixels) -> Pixels:
    """The pixels on both sides of its edge."""
    edge = np.zeros_like(region)
    for plane, marks in ((region, edge), (region.T, edge.T)):
        changes = plane[1:] != plane[:-1]
        marks[1:] |= changes
        marks[:-1] |= changes
    return edge


class Montage:
    """images, masks: (slice, frame, row, column). imputed: (slice,)."""

    def __init__(self, images: Pixels, masks: Pixels, imputed: Pixels, pixel_mm: tuple[float, float]) -> None:
        self.images, self.masks, self.imputed = images, masks, imputed
        self.box = heart_box(masks, pixel_mm)
        self.columns = min(len(images), max(4, math.ceil(len(images) / 3)))
        self.tile_px = WIDTH_PX // self.columns
        left, top, right, bottom = (max(0, round(edge)) for edge in self.box)
        self.window = np.percentile(images[:, 0, top:bottom, left:right], (0.5, 99.5))

    def cropped(self, pixels: Pixels) -> Pixels:
        size, picture = (self.tile_px, self.tile_px), Image.fromarray(pixels.astype(np.uint8))
        return np.asarray(
            picture.transform(size, Image.Transform.EXTENT, self.box, Image.Resampling.BILINEAR)
        )

    def tile(self, index: int, frame: int, has_contours: bool) -> Image.Image:
        low, high = self.window
        grey = np.clip((self.images[index, frame] - low) / ((high - low) or 1), 0, 1) ** 0.8
        rgb = np.repeat(self.cropped(255 * grey)[..., None], 3, 2)
        for label, colour in CONTOURS.items() if has_contours else ():
            rgb[outline(self.cropped(255 * (self.masks[index, frame] == label)) > 127)] = colour
        picture = Image.fromarray(rgb)
        pen = ImageDraw.Draw(picture)
        if self.imputed[index]:
            pen.rectangle((0, 0, self.tile_px - 1, self.tile_px - 1), outline=IMPUTED_COLOUR, width=3)
        # Acquired slices keep the numbers that they have in the Zarr and in exported masks.
        words = "IMPUTED" if self.imputed[index] else str(np.count_nonzero(~self.imputed[:index]))
        ink = IMPUTED_COLOUR if self.imputed[index] else "white"
        pen.text((7, 5), words, ink, font_size=13, stroke_width=2, stroke_fill="black")
        return picture

    def picture(self, frame: int, has_contours: bool = True) -> Image.Image:
        rows = math.ceil(len(self.images) / self.columns)
        sheet = Image.new("RGB", (self.columns * self.tile_px, rows * self.tile_px))
        for index in range(len(self.images)):
            row, column = divmod(index, self.columns)
            sheet.paste(self.tile(index, frame, has_contours), (column * self.tile_px, row * self.tile_px))
        return sheet

    def jpeg(self, frame: int, has_contours: bool = True) -> bytes:
        file = io.BytesIO()
        self.picture(frame, has_contours).save(file, "JPEG", quality=88, subsampling=0)
        return file.getvalue()
