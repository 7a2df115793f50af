"""A segmented stack turned base first, and what the models see of either end."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.geometry.window import Sampler, Window, context_step
from cohort.kernels.metrics.indices import choose_phases, slice_areas_mm2, volume_curves_ml
from cohort.kernels.values import Array, Cine, Label, usual_gap_mm

End = Literal["base", "apex"]
ENDS: tuple[End, End] = ("base", "apex")
STRUCTURES = (Label.LV, Label.MYOCARDIUM, Label.RV)


@dataclass(frozen=True)
class Heart:
    """pixels, masks: (slice, frame, row, column). depth_mm: (slice,), rising.

    areas_mm2: (slice, frame, label). centre_mm: the middle of both ventricles, as (row, column).
    to_patient: (4, 4) from (column, row, depth) in millimetres to RAS+.
    shares: (slice, frame, label) how much each area counts for in the volumes.
    valve_depths_mm: (frame, valve) of the mitral and tricuspid planes, on the scale of the base-first `depth_mm`.
    chosen_phases: the frames of ED and ES, where the user has chosen them.
    """

    pixels: Array
    masks: Array
    areas_mm2: Array
    pixel_mm: tuple[float, float]
    depth_mm: Array
    centre_mm: tuple[float, float]
    to_patient: Array
    shares: Array
    valve_depths_mm: Array | None = None
    chosen_phases: tuple[int | None, int | None] = (None, None)

    @classmethod
    def of(cls, cine: Cine, masks: Array, turn: Orientation, areas_mm2: Array | None = None) -> Heart:
        """`masks` are laid out as the cine is, and every slice counts whole. Give their areas if they are known."""
        pixel_mm, turned = turn.pixel_mm(cine.pixel_mm), turn.view(masks)
        areas_mm2 = slice_areas_mm2(turned, pixel_mm) if areas_mm2 is None else areas_mm2
        cells = np.argwhere(turned[:, areas_mm2.sum((0, 2)).argmax()].any(0))
        row_mm, column_mm = (cells.min(0) + cells.max(0)) / 2 * pixel_mm if len(cells) else (0.0, 0.0)
        return cls(
            turn.view(cine.pixels),
            turned,
            areas_mm2,
            pixel_mm,
            turn.depth_mm(cine),
            (row_mm, column_mm),
            turn.to_patient(cine),
            np.ones(areas_mm2.shape),
        )

    @cached_property
    def spacing_mm(self) -> float:
        return usual_gap_mm(self.depth_mm)

    @cached_property
    def volumes_ml(self) -> Array:
        """(frame, label)."""
        return volume_curves_ml(self.areas_mm2 * self.shares, self.depth_mm)

    @property
    def lv_curve(self) -> Array:
        return self.volumes_ml[:, Label.LV]

    @property
    def phases(self) -> list[int]:
        """The frames of ED and ES."""
        return list(choose_phases(self.lv_curve, *self.chosen_phases))

    def from_end(self, end: End) -> Heart:
        """With that end's slice first."""
        if end == "base":
            return self
        flipped = {name: getattr(self, name)[::-1] for name in ("pixels", "masks", "areas_mm2", "shares")}
        return replace(self, depth_mm=self.depth_mm[-1] - self.depth_mm[::-1], **flipped)

    @property
    def outer_trio(self) -> slice:
        """Three of the first slices, about 10 mm apart, from the inner one to the outermost."""
        step = min(context_step(self.spacing_mm), (len(self.pixels) - 1) // 2)
        return slice(2 * step, None, -step)

    def outermost(
        self, frames: list[int] | slice, window: Window, device: torch.device
    ) -> tuple[Tensor, float]:
        """(frame, 3 slices, 4, row, column): the first slices, inner to outer, as image and label shares.

        The image counts up from its darkest pixel, whose value is returned too.
        """
        sample = Sampler(self.pixels.shape[2:], self.pixel_mm, window, device)
        pixels, masks = self.pixels[self.outer_trio, frames], self.masks[self.outer_trio, frames]
        planes = [sample(pixels), *(sample(masks == label.value) for label in STRUCTURES)]
        return torch.stack(planes, 2).transpose(0, 1), float(
            pixels[:, :, sample.spans[0], sample.spans[1]].min()
        )
