"""The two long-axis networks, and the upright picture of the heart that the second one sees.

The finder looks at a whole image, coarsely and any way up. The outliner then sees the heart turned apex
up, with the right heart on the left and the LV always about the same length. So neither how an image was
saved, nor its field of view or pixel size, matters to the contours.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.window import standardise
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.lines import cross, unit
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.networks.weights import Weights
from cohort.kernels.values import Array

# Both networks' outputs start with a score for the background and for each chamber.
CHANNEL = {chamber: place for place, chamber in enumerate(Chamber, 1)}
CLASSES = 1 + len(Chamber)
# The outliner's go on with a map for each hinge. Mitral ones are named by their side in the picture.
MITRAL, TRICUSPID = slice(0, 2), slice(2, 4)  # Left and right; free wall and septum.
HINGES = 4


@dataclass(frozen=True)
class Layout:
    """An upright picture's (rows, columns), the pixel at the mitral valve's centre, and the LV's length."""

    shape: tuple[int, int]
    valve: tuple[float, float]
    lv_pixels: float


OUTLINER_LAYOUT = Layout(shape=(112, 96), valve=(62, 58), lv_pixels=50)


@dataclass(frozen=True)
class Pose:
    """How a heart lies in an image, in (row, column) millimetres. `mirrored` swaps the picture's sides."""

    valve_mm: Array
    apex_mm: Array
    mirrored: bool = False

    def with_on_the_left(self, point_mm: Array) -> Pose:
        is_right = cross(self.apex_mm - self.valve_mm, point_mm - self.valve_mm) < 0
        return replace(self, mirrored=bool(is_right))

    def to_image_mm(self, layout: Layout) -> Array:
        """(2, 3) from the upright picture's (row, column, 1) to the image's millimetres."""
        down = (self.valve_mm - self.apex_mm) / layout.lv_pixels
        right = np.array([-down[1], down[0]]) * (-1 if self.mirrored else 1)
        origin = self.valve_mm - layout.valve[0] * down - layout.valve[1] * right
        return np.column_stack([down, right, origin])

    @property
    def towards_apex(self) -> Array:
        return unit(self.apex_mm - self.valve_mm)


def resampled(
    images: Array, pixel_mm: tuple[float, float], to_image_mm: Array, shape: tuple[int, int]
) -> Array:
    """(frame, *shape) pictures of (frame, row, column) images. The darkest pixel and the outside are 0."""
    to_pixels = to_image_mm / np.array(pixel_mm)[:, None]
    row_step, column_step = np.linalg.norm(to_pixels[:, :2], axis=1)
    matrix = to_pixels[::-1][:, [1, 0, 2]]  # OpenCV counts columns first.
    pictures = []
    for image in images.astype(np.float32, order="C"):
        image -= image.min()
        if max(row_step, column_step) > 1.6:  # Against aliasing.
            image = cv2.GaussianBlur(image, (0, 0), sigmaX=0.35 * column_step, sigmaY=0.35 * row_step)
        pictures.append(
            cv2.warpAffine(image, matrix, shape[::-1], flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR)
        )
    return np.stack(pictures)


def network_input(pictures: Tensor) -> Tensor:
    """(n, 3, row, column) from (n, row, column): each picture, and ramps that tell a pixel where it is."""
    count, rows, columns = pictures.shape
    down = torch.linspace(-1, 1, rows).to(pictures)[:, None].expand(count, rows, columns)
    across = torch.linspace(-1, 1, columns).to(pictures).expand(count, rows, columns)
    return torch.stack([standardise(pictures, (1, 2)), down, across], -1).movedim(-1, 1)


def scores_of(runner: Runner, pictures: Array) -> Tensor:
    """(frame, output, row, column)."""
    with torch.inference_mode():
        scores: Tensor = runner(network_input(torch.from_numpy(pictures)))
    return scores.float()


@dataclass(frozen=True)
class LongAxisModel:
    finder: Runner
    outliner: Runner

    @classmethod
    def from_weights(cls, weights: Weights, device: torch.device, precision: str) -> LongAxisModel:
        finder, outliner = (weights.part(name).unet() for name in ("finder", "outliner"))
        return cls(Runner(finder, device, "float32"), Runner(outliner, device, precision))
