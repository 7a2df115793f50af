"""A beating heart of nested half-ellipsoids, whose volumes are known."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.values import Array, Cine, Label

SLICE_SPACING_MM = 10.0
PIXEL_MM = 1.8
SLICES, SHAPE = 11, (128, 120)
SYSTOLE_SHARE = 0.36
SIGNAL = {Label.LV: 620.0, Label.MYOCARDIUM: 150.0, Label.RV: 560.0}
SIGNAL_BY_LABEL = np.array([0, *SIGNAL.values(), 600.0, 580.0, 200.0])
ATRIAL_WALL, ATRIAL_WALL_MM = 6, 2.5  # It shows in the images, and is background in the masks.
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
    """Sizes are at end-diastole. The base plane then lies half-way between two slices.

    Without atria it stays there. With them the apex stays still and the base descends, as in life.
    """

    radius_mm: float
    length_mm: float
    wall_mm: float
    ejection_fraction: float
    rv_angle_rad: float
    heart_rate_bpm: float
    seed: int
    thick_sector_deg: float | None = None  # From mid-septum towards anterior.
    atrial_length_mm: float = 0.0

    @classmethod
    def random(cls, seed: int) -> Phantom:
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

    @classmethod
    def whole(cls, seed: int) -> Phantom:
        """The same ventricles as `random` gives, with atria."""
        return replace(cls.random(seed), atrial_length_mm=np.random.default_rng([seed, 1]).uniform(34, 48))

    def descent_mm(self, contraction: float) -> float:
        """How far both valves have moved towards the apex."""
        return self.length_mm - self.axes_mm(contraction)[1] if self.atrial_length_mm else 0.0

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
        """The ventricles' labels at points that broadcast together."""
        tissues = self.tissues(contraction, depth_mm, y_mm, x_mm)
        return tissues * (tissues <= Label.RV)

    def tissues(self, contraction: float, depth_mm: Array, y_mm: Array, x_mm: Array) -> Array:
        """The same, with the atria and their walls."""
        depth_mm = depth_mm - self.descent_mm(contraction)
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
        ventricles = np.select(regions, [Label.LV, Label.MYOCARDIUM, Label.RV]).astype(np.uint8)
        if not self.atrial_length_mm:
            return ventricles

        # An atrium is a dome on its valve. Its roof stays still, and it bulges as it fills.
        height = -depth_mm / (self.atrial_length_mm + self.descent_mm(contraction))
        bulge_mm = 12 * contraction * np.sin(np.pi * np.clip(height, 0, 1) ** 0.8)

        def in_atrium(centre: Array | float, valve_radius: float, wall_mm: float = 0.0) -> Array:
            out = np.hypot(along - centre, across) / (valve_radius + bulge_mm + wall_mm)
            return np.asarray(
                (out**2 + (height / (1 + wall_mm / self.atrial_length_mm)) ** 2 < 1) & (height >= 0)
            )

        tricuspid_radius = (rv_reach - 0.25 * outer) / 2
        right = outer + tricuspid_radius, tricuspid_radius
        atria = [in_atrium(0, radius), in_atrium(0, radius, ATRIAL_WALL_MM)]
        atria += [in_atrium(*right), in_atrium(*right, ATRIAL_WALL_MM)]
        return np.select(atria, [Chamber.LA, ATRIAL_WALL, Chamber.RA, ATRIAL_WALL], ventricles).astype(
            np.uint8
        )

    def volumes_ml(self, contraction: float) -> dict[Label, float]:
        """True volumes, counted on a 1 mm grid."""
        depth, y, x = np.ogrid[0.5:110, -89.5:90, -89.5:90]
        counts = np.bincount(self.labels(contraction, depth, y, x).ravel())
        return {label: counts[label] / 1000 for label in SIGNAL}

    def axis_mm(self, shape: tuple[int, int] = SHAPE) -> Array:
        """Where the LV's axis crosses the base plane at ED, as (column, row, slice) millimetres in `image`."""
        rng = np.random.default_rng(self.seed)
        rng.normal(size=(SLICES, *shape))  # `image` draws its texture first.
        y_mm, x_mm = np.array(shape) / 2 * PIXEL_MM + [rng.uniform(-8, 8), rng.uniform(4, 16)]
        return np.array([x_mm, y_mm, SLICE_SPACING_MM / 2])

    def image(self, frames: int = 20, shape: tuple[int, int] = SHAPE) -> tuple[Cine, Array]:
        """A cine, base first and reaching past both ends, and its true masks."""
        rng = np.random.default_rng(self.seed)
        depth_mm = (np.arange(SLICES) - 0.5) * SLICE_SPACING_MM
        y_mm, x_mm = ((np.arange(size) - size / 2) * PIXEL_MM for size in shape)
        chest = np.hypot(y_mm[:, None] / y_mm[0], x_mm / x_mm[0])
        texture = ndimage.gaussian_filter(rng.normal(size=(len(depth_mm), *shape)), (1, 5, 5))
        tissue = np.select([chest < 0.84, chest < 0.94], [np.clip(70 + 1500 * texture, 10, 260), 480])
        points = depth_mm[:, None, None], y_mm[:, None] - rng.uniform(-8, 8), x_mm - rng.uniform(4, 16)
        tissues = np.stack([self.tissues(amount, *points) for amount in contraction_curve(frames)], 1)
        signal = np.where(tissues > 0, SIGNAL_BY_LABEL[tissues], tissue[:, None])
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
        return cine, tissues * (tissues <= Label.RV)


def contraction_curve(frames: int) -> Array:
    """0 in the first frame, exactly 1 in the frame that ends systole."""
    phase = np.interp(np.arange(frames), [0, max(1, round(SYSTOLE_SHARE * frames)), frames], [0, 1, 2])
    return np.asarray((1 - np.cos(np.pi * phase)) / 2)
