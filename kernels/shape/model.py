"""The point distribution model (Attar et al., Medical Image Analysis 2019, equations 1 to 4)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cohort.kernels.shape.template import plain_shape

KEPT_VARIANCE = 0.98


def align(shapes: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Procrustes: (n, point, 3) shapes laid on a centred target; the matrices and centres that undo it."""
    centres = shapes.mean(1, keepdim=True)
    centred = shapes - centres
    left, overlap, right = torch.linalg.svd(centred.mT @ target)
    left[..., -1] *= torch.linalg.det(left @ right).sign()[:, None]
    rotation, size = left @ right, (overlap.sum(1) / target.square().sum())[:, None, None]
    return centred @ (rotation / size), rotation.mT * size, centres


@dataclass(frozen=True)
class ShapeModel:
    """mean: (surface, ring, spoke, 3), centred. modes: (mode, coordinate), of unit length. spreads: (mode,)."""

    mean: Tensor
    modes: Tensor
    spreads: Tensor

    @classmethod
    def of(cls, shapes: Tensor) -> ShapeModel:
        """Generalised Procrustes analysis of (n, surface, ring, spoke, 3), then principal components."""
        points = shapes.flatten(1, 3)
        centred = points - points.mean(1, keepdim=True)
        # Starting from the template keeps z along the LV's axis, as the fitter expects of the mean.
        mean, size = plain_shape().view(-1, 3), centred.flatten(1).norm(dim=1).mean()
        mean = mean - mean.mean(0)
        for _ in range(5):
            aligned = align(points, mean * size / mean.norm())[0]
            mean = aligned.mean(0)
        _, singular, modes = torch.linalg.svd((aligned - mean).flatten(1), full_matrices=False)
        count = int((singular.square().cumsum(0) / singular.square().sum() < KEPT_VARIANCE).sum()) + 1
        return cls(mean.view_as(shapes[0]), modes[:count], singular[:count] / (len(shapes) - 1) ** 0.5)

    def scores(self, shapes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(n, mode) scores in standard deviations, with the poses that `align` gives."""
        aligned, matrices, centres = align(shapes.flatten(1, 3), self.mean.view(-1, 3))
        return (aligned.flatten(1) - self.mean.flatten()) @ self.modes.T / self.spreads, matrices, centres

    def nearest(self, shapes: Tensor, bound_sd: float) -> Tensor:
        """The nearest shapes with no mode beyond the bound."""
        scores, matrices, centres = self.scores(shapes)
        allowed = self.mean.flatten() + (scores.clamp(-bound_sd, bound_sd) * self.spreads) @ self.modes
        return (allowed.view(len(shapes), -1, 3) @ matrices + centres).view_as(shapes)
