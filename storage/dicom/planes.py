"""Where an image lies in the patient."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from cohort.kernels.values import Array
from cohort.storage.dicom.headers import Header

GEOMETRY = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
COSINE_TOLERANCE = 0.02  # Room for cosines that were rounded to two decimals.
ROUGH_COSINE_ERROR = 0.01


@dataclass(frozen=True)
class Plane:
    """An image's grid in LPS millimetres. `across` runs along a row, `down` along a column.

    angle_error: in radians, by how much rounding may have turned the plane.
    """

    corner_mm: tuple[float, ...]
    across: tuple[float, ...]
    down: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    shape: tuple[int, int]
    angle_error: float

    @cached_property
    def normal(self) -> Array:
        return np.cross(self.across, self.down)

    @cached_property
    def centre_mm(self) -> Array:
        half_mm = (np.array(self.shape) - 1) / 2 * self.pixel_mm
        return np.asarray(self.corner_mm + half_mm @ [self.down, self.across])


def plane_in(header: Header) -> Plane | None:
    """None where the header lacks a position, an orientation or a pixel spacing."""
    corner_mm, cosines, pixel_mm = map(header.get, GEOMETRY)
    if corner_mm is None or cosines is None or pixel_mm is None:
        return None
    return checked_plane(corner_mm, cosines, pixel_mm, header.get("Rows"), header.get("Columns"))


@lru_cache(maxsize=256)
def checked_plane(
    corner_mm: tuple[float, ...],
    cosines: tuple[float, ...],
    pixel_mm: tuple[float, ...],
    rows: int,
    columns: int,
) -> Plane:
    sizes = tuple(map(np.size, (corner_mm, cosines, pixel_mm)))
    if sizes != (3, 6, 2) or not math.isfinite(sum(corner_mm + cosines + pixel_mm)):
        raise ValueError("its position, orientation or pixel spacing is malformed")
    axes = np.reshape(cosines, (2, 3))
    if not np.allclose(axes @ axes.T, np.eye(2), rtol=0, atol=COSINE_TOLERANCE):
        raise ValueError("its orientation is not two perpendicular unit vectors")
    # The nearest pair of axes that are exactly perpendicular and of unit length.
    left, _, right = np.linalg.svd(axes, full_matrices=False)
    across, down = map(tuple, (left @ right).tolist())
    is_rough = np.allclose(axes, axes.round(2), rtol=0, atol=1e-9) and not np.isin(axes, (-1, 0, 1)).all()
    angle_error = ROUGH_COSINE_ERROR if is_rough else 0.0
    return Plane(corner_mm, across, down, pixel_mm, (int(rows), int(columns)), angle_error)
