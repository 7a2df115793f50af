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
    first = (angles := offsets.angle())[
        ..., :1
    ]  # Computed twice, it could round to a whole turn from itself.
    angles = ((angles - first) % turn).cummax(-1).values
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


def clearance(epicardium: Tensor, surface: Tensor) -> tuple[Tensor, Tensor]:
    """For (frame, ring, spoke, 3) points: complex offsets from the LV's axis, and how far outside the wall."""
    points = surface.flatten(1, 2)
    centre, radius = epicardium_at(epicardium, points)
    offsets = torch.view_as_complex(points[..., :2].contiguous()) - centre
    return offsets.view(surface.shape[:3]), (offsets.abs() - radius).view(surface.shape[:3])


def levelled(surface: Tensor) -> Tensor:
    """Slide (frame, ring, spoke, 3) vertices along their spokes until each ring lies in a plane."""
    spokes = surface.transpose(1, 2)
    heights = spokes[..., 2].cummax(-1).values.contiguous()
    wanted = heights.mean(1, keepdim=True).expand_as(heights).contiguous()
    after = torch.searchsorted(heights, wanted).clamp(1, RINGS - 1)
    start, stop = heights.gather(2, after - 1), heights.gather(2, after)
    share = ((wanted - start) / (stop - start).clamp(min=1e-3)).clamp(0, 1)[..., None]
    above, below = (spokes.gather(2, ring[..., None].expand(-1, -1, -1, 2)) for ring in (after - 1, after))
    return torch.cat([above.lerp(below, share), wanted[..., None]], -1).transpose(1, 2)


def separated(vertices: Tensor) -> Tensor:
    """Draw the endocardium inside the epicardium, and push the RV outside it."""
    vertices = vertices.clone()
    endo, epi, rv = vertices[:, ENDO], vertices[:, EPI], vertices[:, RV]
    epi[:, :-1] = levelled(epi)[:, :-1]
    endo[..., 2].clamp_(max=epi[:, -1:, :, 2] - WALL_MM)
    offsets, outside_mm = clearance(epi, endo)
    endo[..., :2] -= torch.view_as_real(
        offsets.sgn() * (outside_mm + WALL_MM).clamp(min=0).minimum(offsets.abs())
    )
    offsets, outside_mm = clearance(epi, rv)
    rv[..., :2] += torch.view_as_real(offsets.sgn() * (GAP_MM - outside_mm).clamp(min=0))
    # The wall is convex, so an edge can dip into it between two vertices that are clear.
    along = [clearance(epi, rv[:, :-1].lerp(rv[:, 1:], share))[1] for share in (0.25, 0.5, 0.75)]
    dips_mm = torch.nn.functional.pad((GAP_MM - torch.stack(along).amin(0)).clamp(min=0), (0, 0, 1, 1))
    rv[..., :2] += torch.view_as_real(offsets.sgn() * torch.maximum(dips_mm[:, :-1], dips_mm[:, 1:]))
    rv[:, -1] = rv[:, -1, :1].clone()
    return vertices
