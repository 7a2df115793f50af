"""A beating heart of nested half-ellipsoids, whose volumes are known."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cohort.kernels.values import Array, Cine, Label

SLICE_SPACING_MM = 10.0
PIXEL_MM = 1.8
SYSTOLE_SHARE = 0.36
SIGNAL = {Label.LV: 620.0, Label.MYOCARDIUM: 150.0, Label.RV: 560.0}
# Columns, rows and slices in RAS, as a heart lies: seen from the apex, with the anterior wall at the top.
HALF = np.sqrt(0.5)
IN_CHEST = np.array(
    [
        [-HALF, 0.5 * HALF, -np.sqrt(0.375), 0],
        [-HALF, -0.5 * HALF, np.sqrt(0.375), 0],
        [0, -np.sqrt(0.75), -0.5, 0],
        [0, 0, 0, 1],
    ]
)


@dataclass(frozen=True)
class Phantom:
    """Sizes are at end-diastole. The base plane stays still, half-way between two slices."""

    radius_mm: float
    length_mm: float
    wall_mm: float
    ejection_fraction: float
    rv_angle_rad: float
    heart_rate_bpm: float
    seed: int
    thick_sector_deg: float | None = None  # From mid-septum towards anterior.

    @classmethod
    def random(cls, seed: int) -> "Phantom":
        rng = np.random.default_rng(seed)
        return cls(
            radius_mm=rng.uniform(25, 31),
            length_mm=rng.uniform(74, 84),
            wall_mm=rng.uniform(7, 9.5),
            ejection_fraction=rng.uniform(0.45, 0.66),
            rv_angle_rad=np.pi + rng.uniform(-0.5, 0.5),
            heart_rate_bpm=round(rng.uniform(55, 80)),
            seed=seed,
        )

    def axes_mm(self, contraction: float) -> tuple[float, float, float, float]:
        """Radius and length of the cavity, then of the epicardium. Contraction is 0 at ED and 1 at ES."""
        remaining = 1 - self.ejection_fraction * contraction
        radius, length = self.radius_mm * remaining**0.44, self.length_mm * remaining**0.12
        # Muscle doesn't compress: the wall thickens to keep its volume.
        shell = (self.radius_mm + self.wall_mm) ** 2 * (self.length_mm + self.wall_mm)
        outer_length = length + self.wall_mm
        outer = np.sqrt((shell - self.radius_mm**2 * self.length_mm + radius**2 * length) / outer_length)
        return radius, length, outer, outer_length

    def labels(self, contraction: float, depth_mm: Array, y_mm: Array, x_mm: Array) -> Array:
        """Labels at points that broadcast together."""
        remaining = 1 - self.ejection_fraction * contraction
        radius, length, outer, outer_length = self.axes_mm(contraction)
        along = x_mm * np.cos(self.rv_angle_rad) + y_mm * np.sin(self.rv_angle_rad)
        across = y_mm * np.cos(self.rv_angle_rad) - x_mm * np.sin(self.rv_angle_rad)

        def inside(centre: float, reach: float | Array, width: float | Array, depth: float) -> Array:
            distance = ((along - centre) / reach) ** 2 + (across / width) ** 2 + (depth_mm / depth) ** 2
            return np.asarray((distance < 1) & (depth_mm > 0))

        rv_reach, rv_width = 1.45 * self.radius_mm * remaining**0.4, 1.5 * self.radius_mm * remaining**0.2
        girth: float | Array = outer
        if self.thick_sector_deg is not None:
            apart = np.angle((along + 1j * across) * np.exp(-1j * np.radians(self.thick_sector_deg)))
            girth = outer + 6 * np.exp(-((apart / 0.4) ** 2))
        regions = [inside(0, radius, radius, length), inside(0, girth, girth, outer_length)]
        regions.append(inside(0.75 * outer, rv_reach, rv_width, 0.92 * length))
        return np.select(regions, [Label.LV, Label.MYOCARDIUM, Label.RV]).astype(np.uint8)

    def volumes_ml(self, contraction: float) -> dict[Label, float]:
        """True volumes, counted on a 1 mm grid."""
        depth, y, x = np.ogrid[0.5:110, -89.5:90, -89.5:90]
        counts = np.bincount(self.labels(contraction, depth, y, x).ravel())
        return {label: counts[label] / 1000 for label in SIGNAL}

    def image(self, frames: int = 20, shape: tuple[int, int] = (128, 120)) -> tuple[Cine, Array]:
        """A cine, base first and reaching past both ends, and its true masks."""
        rng = np.random.default_rng(self.seed)
        depth_mm = np.arange(-0.5, 10) * SLICE_SPACING_MM
        y_mm, x_mm = ((np.arange(size) - size / 2) * PIXEL_MM for size in shape)
        chest = np.hypot(y_mm[:, None] / y_mm[0], x_mm / x_mm[0])
        texture = ndimage.gaussian_filter(rng.normal(size=(len(depth_mm), *shape)), (1, 5, 5))
        tissue = np.select([chest < 0.84, chest < 0.94], [np.clip(70 + 1500 * texture, 10, 260), 480])
        points = depth_mm[:, None, None], y_mm[:, None] - rng.uniform(-8, 8), x_mm - rng.uniform(4, 16)
        masks = np.stack([self.labels(amount, *points) for amount in contraction_curve(frames)], 1)
        signal = np.where(masks > 0, np.array([0, *SIGNAL.values()])[masks], tissue[:, None])
        signal = ndimage.gaussian_filter(signal, 0.6, axes=(2, 3))
        pixels = np.abs(signal + rng.normal(0, 12, signal.shape)).astype(np.uint16)
        cine = Cine(
            pixels,
            pixel_mm=(PIXEL_MM, PIXEL_MM),
            slice_mm=depth_mm - depth_mm[0],
            affine=IN_CHEST * [PIXEL_MM, PIXEL_MM, SLICE_SPACING_MM, 1],
            time_ms=np.arange(frames) * 60_000 / self.heart_rate_bpm / frames,
            heart_rate_bpm=self.heart_rate_bpm,
        )
        return cine, masks


def contraction_curve(frames: int) -> Array:
    """0 in the first frame, exactly 1 in the frame that ends systole."""
    phase = np.interp(np.arange(frames), [0, max(1, round(SYSTOLE_SHARE * frames)), frames], [0, 1, 2])
    return np.asarray((1 - np.cos(np.pi * phase)) / 2)
