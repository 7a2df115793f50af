"""Keeping the three surfaces out of each other. A point's x and y are often one complex number here."""

import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.shape.template import ENDO, EPI, RINGS, RV, SPOKES, TIP_RING, XY, Z

LEAST_WALL_MM, LEAST_RV_GAP_MM = 1.0, 0.5
FULL_TURN = 2 * torch.pi
EDGE_SHARES = (0.25, 0.5, 0.75)


def in_plane(points: Tensor) -> Tensor:
    return torch.view_as_complex(points[..., XY].contiguous())


def bracket(rising: Tensor, wanted: Tensor, right: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """Along the last axis: the entries before and after each wanted value, and its share of the way between."""
    after = torch.searchsorted(rising.contiguous(), wanted.contiguous(), right=right).clamp(
        1, rising.shape[-1] - 1
    )
    start, stop = rising.gather(-1, after - 1), rising.gather(-1, after)
    return after - 1, after, ((wanted - start) / (stop - start).clamp(min=1e-6)).clamp(0, 1)


def ring_radius_mm(offsets: Tensor, ring: Tensor, direction_rad: Tensor) -> Tensor:
    """(frame, n) the radius of those rings in those directions, from (frame, ring, spoke) offsets."""
    angles = offsets.angle()
    first_spoke = angles[..., :1]
    from_first_spoke = ((angles - first_spoke) % FULL_TURN).cummax(-1).values
    closed = functional.pad(from_first_spoke, (0, 1), value=FULL_TURN)
    radii_mm = torch.cat([offsets, offsets[..., :1]], -1).abs().flatten(1)
    # Each ring's angles are raised above the ring's before it, so that one search serves all rings.
    ring_step = 2 * FULL_TURN
    rising = (closed + ring_step * torch.arange(RINGS)[:, None]).flatten(1)
    wanted = (direction_rad - first_spoke[..., 0].gather(1, ring)) % FULL_TURN + ring_step * ring
    before, after, share = bracket(rising, wanted, right=True)
    return radii_mm.gather(1, before).lerp(radii_mm.gather(1, after), share)


def clearance(epicardium: Tensor, surface: Tensor) -> tuple[Tensor, Tensor]:
    """For (frame, ring, spoke, 3) points: their offsets from the LV's axis, and how far outside the wall they are."""
    points, rings = surface.flatten(1, 2), in_plane(epicardium)
    centres, ring_depths_mm = rings.mean(-1), epicardium[..., Z].mean(-1).cummax(1).values
    above, below, share = bracket(ring_depths_mm, points[..., Z])
    offsets = in_plane(points) - (centres.gather(1, above) * (1 - share) + centres.gather(1, below) * share)
    radius_above, radius_below = (
        ring_radius_mm(rings - centres[..., None], ring, offsets.angle()) for ring in (above, below)
    )
    outside_mm = offsets.abs() - radius_above.lerp(radius_below, share)
    return offsets.view(surface.shape[:3]), outside_mm.view(surface.shape[:3])


def outwards(offsets: Tensor, distance_mm: Tensor) -> Tensor:
    """(..., xy) moves away from the LV's axis."""
    return torch.view_as_real(offsets.sgn() * distance_mm)


def levelled(surface: Tensor) -> Tensor:
    """Slide (frame, ring, spoke, 3) vertices along their spokes until each ring lies in a plane."""
    spokes = surface.transpose(1, 2)
    depths_mm = spokes[..., Z].cummax(-1).values
    wanted_mm = depths_mm.mean(1, keepdim=True).expand(-1, SPOKES, -1)
    above, below, share = bracket(depths_mm, wanted_mm)
    moved = in_plane(spokes).gather(2, above) * (1 - share) + in_plane(spokes).gather(2, below) * share
    return torch.cat([torch.view_as_real(moved), wanted_mm[..., None]], -1).transpose(1, 2)


def draw_inside(endocardium: Tensor, epicardium: Tensor) -> None:
    endocardium[..., Z].clamp_(max=epicardium[:, TIP_RING, None, :, Z] - LEAST_WALL_MM)
    offsets, outside_mm = clearance(epicardium, endocardium)
    excess_mm = (outside_mm + LEAST_WALL_MM).clamp(min=0)
    endocardium[..., XY] -= outwards(offsets, excess_mm.minimum(offsets.abs()))


def push_outside(rv: Tensor, epicardium: Tensor) -> None:
    offsets, outside_mm = clearance(epicardium, rv)
    rv[..., XY] += outwards(offsets, (LEAST_RV_GAP_MM - outside_mm).clamp(min=0))
    # The wall is convex, so an edge can dip into it between two rings that are clear. Both ends then move.
    along_edges_mm = [clearance(epicardium, rv[:, :-1].lerp(rv[:, 1:], share))[1] for share in EDGE_SHARES]
    dips_mm = (LEAST_RV_GAP_MM - torch.stack(along_edges_mm).amin(0)).clamp(min=0)
    dips_mm = functional.pad(dips_mm, (0, 0, 1, 1))
    rv[..., XY] += outwards(offsets, torch.maximum(dips_mm[:, :-1], dips_mm[:, 1:]))
    rv[:, TIP_RING] = rv[:, TIP_RING, :1].clone()


def separated(vertices: Tensor) -> Tensor:
    """The one clean-up of a mesh: the endocardium lies inside the epicardium, and the RV outside it."""
    vertices = vertices.clone()
    epicardium = vertices[:, EPI]
    epicardium[:, :TIP_RING] = levelled(epicardium)[:, :TIP_RING]
    draw_inside(vertices[:, ENDO], epicardium)
    push_outside(vertices[:, RV], epicardium)
    return vertices
