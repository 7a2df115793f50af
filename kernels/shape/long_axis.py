"""What long-axis views add to a fit: the mitral ring, the apex, and the walls between and beyond the slices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.shape.appearance import Appearance, View
from cohort.kernels.shape.extents import BASE, LEAST_CAP_MM, TIP
from cohort.kernels.shape.fitter import Candidates, Evidence
from cohort.kernels.shape.template import ENDO, EPI, SURFACE_VERTICES, Z, outward_normals
from cohort.kernels.values import Array

# Beside the short axis's contours, which count 1. Where there are slices they decide, and elsewhere these do.
CONTOUR_WEIGHT, APPEARANCE_WEIGHT = 0.25, 0.15
FINER = 3
FARTHEST_PULL_MM = 8.0  # A contour much farther off is of something else, such as the outflow tract.


@dataclass(frozen=True)
class Guide:
    """A sound long-axis view at the short axis's frames, without its breath-hold shift.

    pixels: (frame, row, column). affine: from (column, row, 0) to patient coordinates.
    endocardium_mm: (frame, point, 3) from one mitral hinge to the other, and apex_mm: (frame, 3), in those too.
    """

    pixels: Array
    affine: Array
    endocardium_mm: Array
    apex_mm: Array


def in_fit(points_mm: Array, to_patient: Array) -> Tensor:
    to_fit = np.linalg.inv(to_patient)
    return torch.tensor(points_mm @ to_fit[:3, :3].T + to_fit[:3, 3], dtype=torch.float32)


def anchored_extents_mm(
    extents_mm: Tensor, guides: Sequence[Guide], frames: list[int], to_patient: Array
) -> Tensor:
    """The LV from its mitral hinges to its apex. Slices a centimetre apart show neither well."""
    hinges = in_fit(
        np.concatenate([guide.endocardium_mm[frames][:, [0, -1]] for guide in guides], 1), to_patient
    )
    apexes = in_fit(np.stack([guide.apex_mm[frames] for guide in guides], 1), to_patient)
    anchored = extents_mm.clone()
    anchored[:, [ENDO, EPI], BASE] = hinges[..., Z].mean(1, keepdim=True)
    anchored[:, ENDO, TIP] = apexes[..., Z].mean(1)
    # The outside of the apex hardly moves, though the slices make it jump.
    anchored[:, EPI, TIP] = (anchored[:, ENDO, TIP] + LEAST_CAP_MM).clamp(min=extents_mm[:, EPI, TIP].mean())
    return anchored


def wall_evidence(view: View, endocardium_mm: Tensor) -> Evidence:
    """Where the view cuts the endocardium, that is drawn to the nearest point of its (frame, point, 3) contour.

    The epicardium goes with it, so that the wall keeps its thickness where no slice shows it.
    """
    points = FINER * (endocardium_mm.shape[1] - 1) + 1
    contours = functional.interpolate(endocardium_mm.mT, points, mode="linear", align_corners=True).mT

    def candidates(vertices: Tensor) -> Candidates:
        cut = view.crossings(vertices)
        cut = cut.where(cut.surface == ENDO)
        offsets = contours[cut.frame] - cut.of(vertices)[:, None]
        nearest = offsets[torch.arange(len(offsets)), offsets.square().sum(-1).argmin(1)]
        normals = functional.normalize(cut.of(outward_normals(vertices)), dim=1)
        moves_mm = (nearest * normals).sum(1, keepdim=True) * normals
        weights = CONTOUR_WEIGHT / (1 + (nearest.norm(dim=1) / FARTHEST_PULL_MM) ** 4)
        both_sides = cut.joined_with(cut.shifted((EPI - ENDO) * SURFACE_VERTICES))
        return Candidates(both_sides, moves_mm.repeat(2, 1), weights.repeat(2))

    return candidates


def long_axis_evidence(
    guides: Sequence[Guide], appearance: Appearance, frames: list[int], to_patient: Array
) -> tuple[list[Evidence], list[Evidence]]:
    """From the views' contours, and from their images. The images alone show the epicardium and the RV."""
    views = [View.of(guide.pixels[frames], np.linalg.inv(to_patient) @ guide.affine) for guide in guides]
    contours = [
        wall_evidence(view, in_fit(guide.endocardium_mm[frames], to_patient))
        for view, guide in zip(views, guides, strict=True)
    ]
    return contours, [appearance.evidence(view, APPEARANCE_WEIGHT) for view in views]
