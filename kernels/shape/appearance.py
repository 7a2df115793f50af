"""The intensity appearance model (Attar et al. 2019, equation 5): evidence from images without masks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.shape.fitter import Candidates, Crossings, Evidence, cross_planes
from cohort.kernels.shape.template import RINGS, SPOKES, SURFACE_VERTICES, outward_normals
from cohort.kernels.values import Array

STEP_MM = 1.0
SEARCH_STEPS = 4
LEVELS, SECTORS = 3, 8
PATCHES = 3 * LEVELS * SECTORS
SHRINKAGE = 0.1


@dataclass(frozen=True)
class View:
    """images: (frame, row, column) roots of the signal. to_fit: (4, 4) from (column, row, 0) to the fit."""

    images: Tensor
    to_fit: Tensor

    @classmethod
    def of(cls, pixels: Array, to_fit: Array) -> View:
        images = torch.from_numpy(pixels.astype(np.float32, order="C"))
        return cls(images.sub_(images.min()).sqrt_(), torch.tensor(to_fit, dtype=torch.float32))

    @property
    def normal(self) -> Tensor:
        return functional.normalize(torch.linalg.cross(self.to_fit[:3, 0], self.to_fit[:3, 1]), dim=0)

    def crossings(self, vertices: Tensor) -> Crossings:
        return cross_planes(vertices, self.normal, (self.normal @ self.to_fit[:3, 3])[None])

    def at(self, frames: Tensor, points_mm: Tensor) -> Tensor:
        """Bilinear values at (n, ..., 3) points in the plane, each row of points in its own frame."""
        places = (points_mm - self.to_fit[:3, 3]) @ torch.linalg.pinv(self.to_fit[:3, :2]).T
        count, rows, columns = self.images.shape
        # Frames are laid one below another, so that one lookup serves them all.
        row = places[..., 1].clamp(0, rows - 1) + frames.view(-1, *[1] * (places.ndim - 2)) * rows
        grid = torch.stack([places[..., 0] / (columns - 1), row / (count * rows - 1)], -1) * 2 - 1
        sheet = self.images.view(1, 1, -1, columns)
        values = functional.grid_sample(
            sheet, grid.view(1, 1, -1, 2), padding_mode="border", align_corners=True
        )
        return values.view(places.shape[:-1])

    def profiles(self, vertices: Tensor, samples: int) -> tuple[Crossings, Tensor, Tensor]:
        """Crossings; the surface's normals there, laid in the plane; and (n, samples) values along them."""
        found = self.crossings(vertices)
        normals = found.of(outward_normals(vertices))
        normals = normals - (normals @ self.normal)[:, None] * self.normal
        along = (torch.arange(samples) - (samples - 1) / 2)[:, None] * STEP_MM
        points = found.of(vertices)[:, None] + along * functional.normalize(normals, dim=1)[:, None]
        return found, normals, self.at(found.frame, points)


def patch_of(vertex: Tensor) -> Tensor:
    """Neighbouring vertices share their statistics: 80 patients are too few for a covariance each."""
    surface, ring, spoke = vertex // SURFACE_VERTICES, vertex // SPOKES % RINGS, vertex % SPOKES
    return (surface * LEVELS + (ring // 4).clamp(max=LEVELS - 1)) * SECTORS + spoke * SECTORS // SPOKES


def edges(profiles: Tensor) -> Tensor:
    """Slopes of unit length, so that neither brightness nor contrast counts."""
    return functional.normalize(profiles.diff(), dim=-1)


@dataclass(frozen=True)
class Appearance:
    """means: (patch, slope). whiteners: (patch, slope, slope), giving Mahalanobis distance as a length."""

    means: Tensor
    whiteners: Tensor

    @classmethod
    def of(cls, patches: Tensor, profiles: Tensor) -> Appearance:
        groups = [edges(profiles[patches == patch]) for patch in range(PATCHES)]
        covariances = torch.stack([group.T.cov() for group in groups])
        size = covariances.shape[-1]
        shrunk = covariances + SHRINKAGE / size * torch.eye(size)
        return cls(torch.stack([group.mean(0) for group in groups]), torch.linalg.cholesky(shrunk.inverse()))

    def evidence(self, view: View, weight: float = 1.0) -> Evidence:
        """Each crossing is drawn along its normal to the profile that is most like its patch's."""
        samples = self.means.shape[1] + 1

        def candidates(vertices: Tensor) -> Candidates:
            found, normals, profiles = view.profiles(vertices, samples + 2 * SEARCH_STEPS)
            patches = patch_of(found.vertex)
            gaps = edges(profiles.unfold(1, samples, 1)) - self.means[patches, None]
            distances = (gaps @ self.whiteners[patches]).square().sum(-1)
            steps = (-distances).softmax(1) @ torch.arange(-SEARCH_STEPS, SEARCH_STEPS + 1.0)
            # Where the plane only grazes the surface, its edge is a blur.
            squareness = normals.norm(dim=1)
            return Candidates(
                found,
                steps[:, None] * STEP_MM * normals / (squareness[:, None] + 1e-6),
                weight * squareness**4,
            )

        return candidates
