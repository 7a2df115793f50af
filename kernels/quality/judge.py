"""Judging a segmentation without labels (Attar et al., Medical Image Analysis 2019, section 2.3.2).

Features avoid the heart's size and ejection, so that being sick doesn't count against it.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.networks.weights import Weights
from cohort.kernels.quality.forest import Forest
from cohort.kernels.shape.appearance import View
from cohort.kernels.shape.contours import Contours
from cohort.kernels.shape.fit import ShapeKit, oriented_contours
from cohort.kernels.shape.fitter import contour_evidence, first_guess, residuals_mm
from cohort.kernels.shape.template import ENDO, EPI, RV
from cohort.kernels.values import Array, Label, VisitError

OFFSETS_MM = torch.arange(-6, 6.1, 1.5)


def boundary_profiles(heart: Heart, contours: Contours) -> Tensor:
    """(ED and ES, surface, slice, spoke, offset) brightness across the contours, the LV's blood being 1."""
    points = torch.view_as_complex(contours.points)
    normals = (-1j * (points.roll(-1, -1) - points.roll(1, -1))).sgn() * torch.tensor([1, 1, -1])[
        :, None, None
    ]
    across = contours.axes.to_fit((points[..., None] + normals[..., None] * OFFSETS_MM).numpy())
    across = across + contours.axes.shifts_mm[:, None, None]
    to_mm, profiles = np.diag([*heart.pixel_mm[::-1], 1, 1]), []
    for index, places in enumerate(np.moveaxis(across, 2, 0)):
        view = View.of(heart.pixels[index, heart.phases], to_mm)
        blood = view.images[torch.from_numpy(heart.masks[index, heart.phases] == Label.LV.value)]
        xyz = torch.tensor(np.stack([places.real, places.imag, 0 * places.real], -1), dtype=torch.float32)
        profiles.append(
            view.at(torch.arange(2), xyz) / ((blood if len(blood) else view.images).mean() + 1e-9)
        )
    return torch.stack(profiles, 2)


def boundary_features(heart: Heart, contours: Contours) -> list[Tensor]:
    """A true contour lies on an edge: slopes peak at its middle."""
    profiles, features = boundary_profiles(heart, contours), []
    for surface in (ENDO, EPI, RV):
        found = profiles[:, surface][contours.valid[:, surface]]
        found = found if len(found) > 1 else torch.zeros(2, len(OFFSETS_MM))
        slopes = found.diff().abs()
        centred = slopes[:, 3:5].sum(1) / (slopes.sum(1) + 1e-6)
        drop = found[:, 2] - found[:, 6]
        quartiles = torch.tensor([0.2, 0.5, 0.8])
        features += [
            found.mean(0)[::2],
            found.std(0)[[2, 6]],
            centred.quantile(quartiles),
            drop.quantile(quartiles),
        ]
        features.append(slopes.mean(0).view(4, 2).sum(1) / (slopes.mean(0).sum() + 1e-6))
    return features


def shape_features(heart: Heart, contours: Contours, kit: ShapeKit) -> list[Tensor]:
    """Distance from what the model allows, gaps, raggedness, and whether the muscle keeps its volume."""
    start = first_guess(kit.fitter.model.mean, contours)
    vertices = kit.fitter.within_model(start, [contour_evidence(contours)], contours.extents_mm, rounds=2)
    scores = kit.fitter.model.scores(vertices)[0]
    valid, points = contours.valid.float(), torch.view_as_complex(contours.points)
    wall_mm = (points[:, EPI] - points[:, ENDO]).abs()
    has_wall = valid[:, EPI] * valid[:, ENDO]
    bends = (points.roll(1, -1) + points.roll(-1, -1) - 2 * points).abs()
    areas = torch.tensor(heart.areas_mm2[:, heart.phases, 1:])
    volumes = areas.sum(0) + 1
    return [
        residuals_mm(vertices, contours),
        scores.square().mean(1),
        has_wall.sum((1, 2)) / (valid[:, ENDO].sum((1, 2)) + 1),
        valid.amax(-1).sum(-1).flatten() / (valid.amax((0, 1, 3)).sum() + 1),
        (bends * valid).sum((0, 2, 3)) / (valid.sum((0, 2, 3)) + 1),
        ((wall_mm - wall_mm.roll(3, -1)).abs() * has_wall).sum((1, 2))
        / ((wall_mm * has_wall).sum((1, 2)) + 1),
        (areas.diff(n=2, dim=0).abs().sum(0) / volumes).flatten(),
        (volumes[1, 1] / volumes[0, 1])[None],
        (volumes[1, 2] / volumes[0, 2] - volumes[1, 0] / volumes[0, 0])[None],
    ]


@torch.inference_mode()
def quality_features(heart: Heart, uncertainty: Array, kit: ShapeKit) -> Array | None:
    """None where the masks make no heart that could be fitted."""
    try:
        contours = oriented_contours(heart, kit, heart.phases)
        parts = [*boundary_features(heart, contours), *shape_features(heart, contours, kit)]
    except VisitError:
        return None
    return np.asarray(np.nan_to_num(np.concatenate([*(part.numpy() for part in parts), uncertainty])))


@dataclass(frozen=True)
class Judge:
    """Scores under `threshold` are doubtful. `usual_uncertainty` stands in for that of masks from another tool."""

    forest: Forest
    threshold: float
    usual_uncertainty: Array

    @classmethod
    def from_weights(cls, weights: Weights) -> "Judge":
        return cls(
            Forest(**weights.arrays("forest")),
            weights.about["threshold"],
            np.array(weights.about["usual_uncertainty"]),
        )

    def score(self, heart: Heart, uncertainty: Array, kit: ShapeKit) -> float:
        features = quality_features(heart, uncertainty, kit)
        return 0.0 if features is None else self.forest.predict(features)
