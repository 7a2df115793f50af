"""What the detector sees of a stack's end."""

import torch
from torch import Tensor

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.window import Window, standardise

SIDE, PIXEL_MM = 48, 3.0
PLANES = 8  # Image and three labels, at ED and at ES.


def end_view(heart: Heart) -> Tensor:
    """(3 slices, PLANES, row, column): the first slices of `heart`, inner to outer."""
    window = Window(heart.centre_mm, (SIDE, SIDE), PIXEL_MM)
    planes, _ = heart.outermost(heart.phases, window, torch.device("cpu"))
    planes[:, :, 0] = standardise(planes[:, :, 0], (0, 2, 3))
    return planes.transpose(0, 1).flatten(1, 2)
