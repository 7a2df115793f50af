"""Keeping the three surfaces out of each other."""

import torch
from torch import Tensor

from cohort.kernels.shape.template import ENDO, EPI, RINGS, RV, SPOKES

WALL_MM, GAP_MM = 1.0, 0.5


def epicardium_at(epicardium: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """The complex centre at each (frame, n, 3) point's height, and the radius towards that point."""
    rings, heights = torch.view_as_complex(epicardium[..., :2].contiguous()), epicardium[..., 2]
    centres, here = rings.mean(-1), torch.view_as_complex(points[..., :2].contiguous())
    z = points[..., 2].contiguous()
    lower = torch.searchsorted(heights.mean(-1).cummax(1).values, z).clamp(1, RINGS - 1)
    levels = [heights.mean(-1).gather(1, ring) for ring in (lower - 1, lower)]
    share = ((z - levels[0]) / (levels[1] - levels[0]).clamp(min=1e-3)).clamp(0, 1)
    centre = centres.gather(1, lower - 1) * (1 - share) + centres.gather(1, lower) * share

    # Unwrapped and stacked ring after ring, the angles of a frame make one rising list to search.
    offsets, turn = rings - centres[..., None], 2 * torch.pi
    first = offsets[..., :1].angle()
    angles = ((offsets.angle() - first) % turn).cummax(-1).values
    angles = (
        torch.nn.functional.pad(angles, (0, 1), value=turn) + 2 * turn * torch.arange(RINGS)[:, None]
    ).flatten(1)
    radii = torch.cat([offsets, offsets[..., :1]], -1).abs().flatten(1)
    radius, direction = torch.zeros_like(z), (here - centre).angle()
    for ring, weight in ((lower - 1, 1 - share), (lower, share)):
        wanted = (direction - first[..., 0].gather(1, ring)) % turn + 2 * turn * ring
        after = torch.searchsorted(angles, wanted, right=True).clamp(1, RINGS * (SPOKES + 1) - 1)
        start, stop = angles.gather(1, after - 1), angles.gather(1, after)
        along = ((wanted - start) / (stop - start).clamp(min=1e-6)).clamp(0, 1)
        radius += weight * radii.gather(1, after - 1).lerp(radii.gather(1, after), along)
    return centre, radius


def separated(vertices: Tensor) -> Tensor:
    """Draw the endocardium inside the epicardium, and push the RV outside it."""
    vertices = vertices.clone()
    vertices[:, ENDO, ..., 2].clamp_(max=vertices[:, EPI, -1:, :, 2] - WALL_MM)
    points = vertices[:, [ENDO, RV]].flatten(1, 3)
    centre, radius = epicardium_at(vertices[:, EPI], points)
    offsets = torch.view_as_complex(points[..., :2].contiguous()) - centre
    (endo_mm, rv_mm), (endo_limit, rv_limit) = offsets.abs().chunk(2, 1), radius.chunk(2, 1)
    lengths = torch.cat(
        [endo_mm.minimum((endo_limit - WALL_MM).clamp(min=0)), rv_mm.maximum(rv_limit + GAP_MM)], 1
    )
    moved = torch.view_as_real(centre + offsets.sgn() * lengths)
    vertices[:, [ENDO, RV], ..., :2] = moved.view(-1, 2, RINGS, SPOKES, 2)
    return vertices
