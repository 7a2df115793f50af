"""Long-axis views of a phantom with atria, placed in the same patient coordinates as its short axis."""

import numpy as np
from scipy import ndimage

from cohort.kernels.long_axis.labels import LabelledFrame
from cohort.kernels.values import KINDS, Array, Cine, Kind
from cohort.synthetic.phantom import (
    ATRIAL_WALL,
    IN_CHEST,
    PIXEL_MM,
    SHAPE,
    SIGNAL_BY_LABEL,
    Phantom,
    contraction_curve,
)

VIEW_DEG: dict[Kind, float] = {"4ch": 0.0, "3ch": 52.0, "2ch": 100.0}  # From mid-septum towards anterior.
VIEW_SHAPE = (128, 112)
NO_SHIFT = (0.0, 0.0, 0.0)


def long_axis_view(
    phantom: Phantom,
    kind: Kind,
    frames: int = 20,
    shift_mm: tuple[float, float, float] = NO_SHIFT,
    stack_shape: tuple[int, int] = SHAPE,
) -> tuple[Cine, Array]:
    """A cine and its true (frame, row, column) masks.

    shift_mm: how far this breath-hold moved the heart, along the short axis's columns, rows and slices.
    stack_shape: the `shape` that `Phantom.image` was given.
    """
    rng = np.random.default_rng([phantom.seed, KINDS.index(kind)])
    angle, tilt = phantom.rv_angle_rad + np.radians(VIEW_DEG[kind]), rng.uniform(-0.6, 0.6)
    outward, to_apex = np.array([np.cos(angle), np.sin(angle), 0]), np.array([0.0, 0, 1])
    across = np.cos(tilt) * outward + np.sin(tilt) * to_apex
    down = np.cos(tilt) * to_apex - np.sin(tilt) * outward
    first_mm = 18 * to_apex + 10 * outward - PIXEL_MM * (VIEW_SHAPE[0] * down + VIEW_SHAPE[1] * across) / 2
    rows, columns = np.indices(VIEW_SHAPE)[..., None]
    x_mm, y_mm, depth_mm = np.moveaxis(
        first_mm + PIXEL_MM * (rows * down + columns * across) - shift_mm, -1, 0
    )
    tissues = np.stack(
        [phantom.tissues(amount, depth_mm, y_mm, x_mm) for amount in contraction_curve(frames)]
    )

    chest = np.hypot(2 * rows / VIEW_SHAPE[0] - 1, 2 * columns / VIEW_SHAPE[1] - 1)[..., 0]
    texture = ndimage.gaussian_filter(rng.normal(size=VIEW_SHAPE), 5)
    around = np.select([chest < 0.88, chest < 0.97], [np.clip(70 + 800 * texture, 10, 260), 480])
    signal = ndimage.gaussian_filter(
        np.where(tissues > 0, SIGNAL_BY_LABEL[tissues], around), 0.6, axes=(1, 2)
    )
    to_stack = np.eye(4)
    to_stack[:3] = np.column_stack(
        [PIXEL_MM * across, PIXEL_MM * down, np.cross(across, down), first_mm + phantom.axis_mm(stack_shape)]
    )
    cine = Cine(
        np.abs(signal + rng.normal(0, 12, signal.shape)).astype(np.uint16)[None],
        pixel_mm=(PIXEL_MM, PIXEL_MM),
        slice_mm=np.zeros(1),
        affine=IN_CHEST @ to_stack,
        time_ms=np.arange(frames) * 60_000 / phantom.heart_rate_bpm / frames,
        heart_rate_bpm=phantom.heart_rate_bpm,
    )
    return cine, tissues * (tissues != ATRIAL_WALL)


def labelled_frame(phantom: Phantom, rng: np.random.Generator) -> LabelledFrame:
    """Any view at any phase, for training."""
    kind, frames = KINDS[rng.choice(len(KINDS), p=[0.5, 0.25, 0.25])], 7
    cine, masks = long_axis_view(phantom, kind, frames, (rng.normal(0, 3), rng.normal(0, 3), 0))
    frame = rng.integers(frames)
    return LabelledFrame(cine.pixels[0, frame], masks[frame], cine.pixel_mm, kind, f"phantom {phantom.seed}")
