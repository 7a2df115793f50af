"""The mesh that every heart shares: three surfaces of rings and spokes.

Vertices are (..., surface, ring, spoke, xyz) in millimetres, z running from base to apex. Each
surface's last ring is drawn together into its tip. LV spokes turn from mid-septum towards anterior.
RV spokes follow the septum from inferior to anterior, then the free wall back.
"""

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.values import Array

ENDO, EPI, RV = SURFACES = 0, 1, 2
SPOKES, RV_SEPTAL_SPOKES = 48, 18
# Each ring's share of the way to the tip. The AHA levels are thirds of the cavity's length.
HEIGHTS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.79, 0.87, 0.93, 0.97, 0.992, 1)
RINGS = len(HEIGHTS)
TIP_RING = RINGS - 1
SURFACE_VERTICES = RINGS * SPOKES
MESH_VERTICES = len(SURFACES) * SURFACE_VERTICES
XY, Z = slice(0, 2), 2
BASAL, MID, APICAL, CAP = slice(0, 4), slice(4, 7), slice(7, 11), slice(11, RINGS)
SPOKE_DEG = (np.arange(SPOKES) + 0.5) * 360 / SPOKES
INSERTION_DEG = 60  # Spokes are spread so that the RV meets the LV this far each side of mid-septum.


def aha_segments() -> Array:
    """(ring, spoke) segment numbers of the LV (Cerqueira et al., Circulation 2002)."""
    segments = np.full((RINGS, SPOKES), 17)
    sixths = np.array([2, 1, 6, 5, 4, 3])[(SPOKE_DEG // 60).astype(int)]
    segments[BASAL], segments[MID] = sixths, sixths + 6
    segments[APICAL] = np.array([14, 13, 16, 15])[((SPOKE_DEG + 45) % 360 // 90).astype(int)]
    return segments


def plain_shape() -> Tensor:
    """Half-ellipsoids and a crescent: the template before it has seen a heart."""
    height, angle = np.array(HEIGHTS)[:, None], np.radians(SPOKE_DEG)
    girth = np.sqrt(1 - height**2)
    septal, free = (
        np.linspace(-1, 1, RV_SEPTAL_SPOKES),
        np.linspace(1, -1, SPOKES - RV_SEPTAL_SPOKES + 2)[1:-1],
    )
    rv_radius = np.append(np.full(RV_SEPTAL_SPOKES, 35), 35 + 30 * np.sqrt(1 - free**2))
    rv_ring = rv_radius * np.exp(1j * np.radians(70) * np.append(septal, free))
    rings = [26 * girth * np.exp(1j * angle), 34 * girth * np.exp(1j * angle), 24 + girth * (rv_ring - 24)]
    surfaces = [
        np.stack(np.broadcast_arrays(ring.real, ring.imag, length * height), -1)
        for ring, length in zip(rings, (80, 86, 72), strict=True)
    ]
    return torch.tensor(np.stack(surfaces), dtype=torch.float32)


def strip(upper: Array, lower: Array) -> Array:
    """(n, 3) triangles between two rings of vertex numbers."""
    upper_next, lower_next = np.roll(upper, -1, -1), np.roll(lower, -1, -1)
    triangles = np.stack(
        [np.stack([upper, upper_next, lower], -1), np.stack([upper_next, lower_next, lower], -1)]
    )
    return triangles.reshape(-1, 3)


def vertex_numbers() -> Array:
    """(surface, ring, spoke) places in the flattened mesh, a tip being one vertex."""
    numbers = np.arange(MESH_VERTICES).reshape(-1, RINGS, SPOKES)
    numbers[:, -1] = numbers[:, -1, :1]
    return numbers


def triangles() -> Array:
    """(n, 3), facing out of the muscle and out of the RV. The LV wall is closed by a rim; the RV is open."""
    numbers = vertex_numbers()
    surfaces = [strip(surface[:-1], surface[1:]) for surface in numbers]
    faces = np.concatenate([surfaces[ENDO][:, ::-1], surfaces[EPI], surfaces[RV][:, ::-1]])
    faces = np.concatenate([faces, strip(numbers[ENDO, 0], numbers[EPI, 0])])
    return np.asarray(faces[(faces != np.roll(faces, 1, 1)).all(1)])


def enclosed_ml(surfaces: Tensor) -> Tensor:
    """(...,) volumes of (..., ring, spoke, xyz) surfaces, closed over the first ring."""
    points = surfaces - surfaces[..., :1, :, :].mean(-2, keepdim=True)
    upper, lower = points[..., :-1, :, :], points[..., 1:, :, :]
    upper_next, lower_next = upper.roll(-1, -2), lower.roll(-1, -2)
    sixfold: Tensor = (torch.linalg.cross(upper - lower_next, upper_next) * lower).sum((-3, -2, -1))
    return sixfold.abs() / 6000


def outward_normals(vertices: Tensor) -> Tensor:
    """Unit normals of (..., surface, ring, spoke, xyz), pointing away from each surface's inside."""
    around = vertices.roll(-1, -2) - vertices.roll(1, -2)
    normals = torch.linalg.cross(around, torch.gradient(vertices, dim=-3)[0])
    normals[..., RV, :, :, :] *= -1
    normals[..., -1, :, :] = torch.tensor([0.0, 0.0, 1.0])
    return torch.nn.functional.normalize(normals, dim=-1)
