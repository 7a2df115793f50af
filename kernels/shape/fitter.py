"""The sparse active shape model (Attar et al. 2019, section 2.4.2), over all frames at once.

Evidence comes from planes of any orientation. Wherever a mesh edge crosses a plane, the evidence
proposes a move; Gaussian propagation spreads the moves; the model's bounded modes tidy the result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from cohort.kernels.shape.contours import Contours
from cohort.kernels.shape.model import ShapeModel
from cohort.kernels.shape.template import EPI, MESH_VERTICES, RINGS, RV, SPOKES, SURFACE_VERTICES, Z
from cohort.kernels.values import VisitError

MODEL_ROUNDS, RESIDUAL_ROUNDS = 3, 3
FACING_THE_APEX = 0.7  # The cosine of 45°: a plane that faces the apex more than this cuts spokes, not rings.
PRIOR_WEIGHT = 0.05  # Far from any evidence, a vertex stays where the model put it.


@dataclass(frozen=True)
class Crossings:
    """Edges that cross planes. `start` and `stop` number vertices through all frames; all are (n,)."""

    plane: Tensor
    start: Tensor
    stop: Tensor
    share: Tensor

    def of(self, values: Tensor) -> Tensor:
        """(n, k): per-vertex values (frame, surface, ring, spoke, k) at the crossings."""
        flat = values.reshape(-1, values.shape[-1])
        return flat.index_select(0, self.start).lerp(flat.index_select(0, self.stop), self.share[:, None])

    @property
    def frame(self) -> Tensor:
        return self.start // MESH_VERTICES

    @property
    def vertex(self) -> Tensor:
        return self.start % MESH_VERTICES

    @property
    def surface(self) -> Tensor:
        return self.vertex // SURFACE_VERTICES

    def where(self, is_kept: Tensor) -> Crossings:
        return Crossings(*(values[is_kept] for values in vars(self).values()))

    def shifted(self, vertices: int) -> Crossings:
        """The same edges, that many vertices further on: those of another surface."""
        return Crossings(self.plane, self.start + vertices, self.stop + vertices, self.share)

    def joined_with(self, other: Crossings) -> Crossings:
        return Crossings(*map(torch.cat, zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class Candidates:
    crossings: Crossings
    moves_mm: Tensor
    weights: Tensor


Evidence = Callable[[Tensor], Candidates]


def cross_planes(vertices: Tensor, normal: Tensor, offsets_mm: Tensor) -> Crossings:
    """With parallel planes `normal @ x = offset`, in rising order: along spokes or rings, as meets them best."""
    heights = (vertices @ normal).contiguous()
    slabs = torch.bucketize(heights, offsets_mm)
    numbers = torch.arange(heights.numel()).view_as(heights)
    if abs(normal[Z]) > FACING_THE_APEX:
        start, stop, below, above = numbers[:, :, :-1], numbers[:, :, 1:], slabs[:, :, :-1], slabs[:, :, 1:]
    else:
        start, stop, below, above = numbers, numbers.roll(-1, -1), slabs, slabs.roll(-1, -1)
    counts = (above - below).abs().flatten()
    edges = torch.repeat_interleave(counts)  # A long edge crosses several planes.
    place_on_edge = torch.arange(len(edges)) - (counts.cumsum(0) - counts)[edges]
    plane = torch.minimum(below, above).flatten()[edges] + place_on_edge
    start, stop, heights = start.flatten()[edges], stop.flatten()[edges], heights.flatten()
    return Crossings(
        plane, start, stop, (offsets_mm[plane] - heights[start]) / (heights[stop] - heights[start])
    )


def contour_evidence(contours: Contours) -> Evidence:
    """Each spoke is drawn to its own point on each slice's contour."""
    points, valid = contours.points.reshape(-1, 2), contours.valid.flatten().float()

    def candidates(vertices: Tensor) -> Candidates:
        found = cross_planes(vertices, torch.tensor([0.0, 0, 1]), contours.depth_mm)
        contour = found.start // SURFACE_VERTICES * len(contours.depth_mm) + found.plane
        places = contour * SPOKES + found.start % SPOKES
        moves = points.index_select(0, places) - found.of(vertices)[:, :2]
        return Candidates(found, torch.nn.functional.pad(moves, (0, 1)), valid[places])

    return candidates


def stretch(vertices: Tensor, extents_mm: Tensor) -> Tensor:
    """Lay each surface between its base and tip."""
    z = vertices[..., Z]
    base, tip = z[:, :, :1], z[:, :, -1:].mean(-1, keepdim=True)
    new_base, new_tip = extents_mm[..., None, None].unbind(2)
    new_z = new_base + (z - base) / (tip - base) * (new_tip - new_base)
    return torch.cat([vertices[..., :2], new_z[..., None]], -1)


def first_guess(mean: Tensor, contours: Contours) -> Tensor:
    """The mean shape, turned, scaled and moved in plane to the epicardial contours."""
    vertices = stretch(mean.expand(len(contours.points), *mean.shape), contours.extents_mm)
    found = contour_evidence(contours)(vertices)
    weights = found.weights * (found.crossings.surface == EPI)
    if weights.sum() < SPOKES:
        raise VisitError("no 3D fit", "the LV has no wall")
    here = torch.view_as_complex(found.crossings.of(vertices)[:, :2].contiguous())
    there = here + torch.view_as_complex(found.moves_mm[:, :2].contiguous())
    here_mean, there_mean = ((weights * points).sum() / weights.sum() for points in (here, there))
    here, there = here - here_mean, there - there_mean
    turn = (weights * there * here.conj()).sum() / (weights * here.abs().square()).sum()
    moved = (torch.view_as_complex(vertices[..., :2].contiguous()) - here_mean) * turn + there_mean
    return torch.cat([torch.view_as_real(moved), vertices[..., 2:]], -1)


@dataclass(frozen=True)
class Fitter:
    """bound_sd, spread_mm: the paper's beta and sigma. residual_mm: sigma once the modes are let go."""

    model: ShapeModel
    bound_sd: float
    spread_mm: float
    residual_mm: float

    @cached_property
    def kernels(self) -> dict[float, Tensor]:
        """(surface, vertex, vertex) Gaussian weights, by distance on the mean shape."""
        points = self.model.mean.flatten(1, 2)
        squares = torch.cdist(points, points).square()
        # The RV's two walls lie close near the insertions, yet must move apart.
        apart = (
            torch.arange(SURFACE_VERTICES)[:, None] - torch.arange(SURFACE_VERTICES) + SPOKES // 2
        ) % SPOKES
        girth_mm = (points[RV] - self.model.mean[RV].mean(1).repeat_interleave(SPOKES, 0)).norm(dim=1)
        around_mm = (apart - SPOKES // 2) * torch.pi / SPOKES * (girth_mm[:, None] + girth_mm)
        squares[RV] = torch.maximum(squares[RV], around_mm.square())
        gaussians = {sigma: (-squares / (2 * sigma**2)).exp() for sigma in (self.spread_mm, self.residual_mm)}
        return {sigma: weights * (weights > 1e-4) for sigma, weights in gaussians.items()}  # No denormals.

    def moved(self, vertices: Tensor, evidence: Sequence[Evidence], sigma_mm: float) -> Tensor:
        sums = torch.zeros(4, vertices[..., 0].numel())
        for found in (source(vertices) for source in evidence):
            weighted = torch.cat([found.moves_mm.T * found.weights, found.weights[None]])
            sums.index_add_(1, found.crossings.start, weighted * (1 - found.crossings.share))
            sums.index_add_(1, found.crossings.stop, weighted * found.crossings.share)
        spread = sums.view(-1, 3, SURFACE_VERTICES).transpose(0, 1) @ self.kernels[sigma_mm]
        spread = spread.view(3, 4, len(vertices), RINGS, SPOKES).permute(2, 0, 3, 4, 1)
        vertices = vertices + spread[..., :3] / (spread[..., 3:] + PRIOR_WEIGHT)
        vertices[:, :, -1] = vertices[:, :, -1].mean(-2, keepdim=True)
        return vertices.contiguous()

    def within_model(
        self, vertices: Tensor, evidence: Sequence[Evidence], extents_mm: Tensor, rounds: int = MODEL_ROUNDS
    ) -> Tensor:
        for _ in range(rounds):
            moved = self.moved(vertices, evidence, self.spread_mm)
            vertices = stretch(self.model.nearest(moved, self.bound_sd), extents_mm)
        return vertices

    def beyond_model(
        self, vertices: Tensor, evidence: Sequence[Evidence], rounds: int = RESIDUAL_ROUNDS
    ) -> Tensor:
        """A smooth residual, for the hearts that the modes can't follow."""
        for _ in range(rounds):
            vertices = self.moved(vertices, evidence, self.residual_mm)
        return vertices

    def fit(self, contours: Contours, more_evidence: Sequence[Evidence] = ()) -> Tensor:
        """(frame, surface, ring, spoke, 3)."""
        evidence = [contour_evidence(contours), *more_evidence]
        start = first_guess(self.model.mean, contours)
        return self.beyond_model(self.within_model(start, evidence, contours.extents_mm), evidence)


def residuals_mm(vertices: Tensor, contours: Contours) -> Tensor:
    """(surface,) mean distance from each spoke to its contour points."""
    found = contour_evidence(contours)(vertices)
    surface = found.crossings.surface
    distances = found.moves_mm.norm(dim=1) * found.weights
    return surface.bincount(distances, 3) / surface.bincount(found.weights, 3).clamp(min=1)
