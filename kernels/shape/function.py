"""Regional and global function, measured on the fit (Attar et al. 2019, section 2.5)."""

from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from cohort.kernels.shape.fit import Fit
from cohort.kernels.shape.template import (
    APICAL,
    BASAL,
    CAP,
    ENDO,
    EPI,
    MID,
    RV,
    SPOKES,
    Z,
    aha_segments,
    enclosed_ml,
)
from cohort.kernels.values import Array, VisitError

SEGMENTS = np.arange(1, 18)
BELOW_RIM = slice(1, CAP.start)  # The rings that are wall on every side.
FINER, RIPPLE_MM = 3, 25.0


def finer(surface: Tensor) -> Array:
    """(n, 3) points all over a (ring, spoke, 3) surface."""
    closed = torch.cat([surface, surface[:, :1]], 1).permute(2, 0, 1)[None]
    size = [(side - 1) * FINER + 1 for side in closed.shape[2:]]
    dense = torch.nn.functional.interpolate(closed, size, mode="bilinear", align_corners=True)
    return dense.reshape(3, -1).T.numpy()


def thickness_mm(vertices: Tensor) -> Array:
    """(ring, spoke) shortest distance across the wall: the mean from each side."""
    # Ripples from the pixels would make every shortest distance a little short.
    girth_mm = (vertices[ENDO] - vertices[ENDO].roll(1, 1)).norm(dim=-1).sum(1, keepdim=True)
    is_kept = torch.arange(SPOKES // 2 + 1) <= (girth_mm / RIPPLE_MM).clamp(min=2)
    vertices = torch.fft.irfft(torch.fft.rfft(vertices, dim=2) * is_kept[..., None], SPOKES, dim=2)
    sides = [
        KDTree(finer(vertices[to]), balanced_tree=False).query(vertices[start].numpy())[0]
        for start, to in ((ENDO, EPI), (EPI, ENDO))
    ]
    return np.asarray(np.mean(sides, 0))


def by_segment(values: Array) -> Array:
    segments = aha_segments().ravel()
    return np.asarray(np.bincount(segments, values.ravel())[1:] / np.bincount(segments)[1:])


def bases(fit: Fit, is_imputed: Array) -> list[str]:
    """What each segment rests on: the least of what it does at ED and at ES."""
    found, segments = [], aha_segments()
    depth_mm, has_wall = fit.contours.depth_mm.numpy(), fit.contours.valid[:, EPI].numpy()
    heights = fit.vertices[:, ENDO, :, :, Z].mean(-1).numpy()
    for level in (BASAL, MID, APICAL):
        top, bottom = heights[:, max(level.start - 1, 0), None], heights[:, level.stop, None]
        within = (depth_mm >= top) & (depth_mm <= bottom)
        for segment in np.unique(segments[level]):
            seen = within & has_wall[:, :, segments[level.start] == segment].any(-1)
            found.append(
                "model" if not seen.any(1).all() else "imputed" if (seen & is_imputed).any() else "acquired"
            )
    # No short-axis slice shows how thick the apical cap is.
    return [*found, "acquired" if fit.long_axis_views else "model"]


def regional(fit: Fit, is_imputed: Array) -> dict[str, list[Any]]:
    """Columns of 17 values."""
    ed, es = fit.vertices
    ed_mm, es_mm = by_segment(thickness_mm(ed)), by_segment(thickness_mm(es))
    return {
        "segment": SEGMENTS.tolist(),
        "thickness_ed_mm": ed_mm.tolist(),
        "thickness_es_mm": es_mm.tolist(),
        "thickening_mm": (es_mm - ed_mm).tolist(),
        "motion_mm": np.sqrt(by_segment((es[ENDO] - ed[ENDO]).square().sum(-1).numpy())).tolist(),
        "basis": bases(fit, is_imputed),
    }


def mesh_volumes_ml(vertices: Tensor) -> Array:
    """(frame, label), as the masks' volumes are."""
    endo, epi, rv = enclosed_ml(vertices)[:, [ENDO, EPI, RV]].double().numpy().T
    return np.stack([np.zeros_like(endo), endo, epi - endo, rv], 1)


def greatest_thickness_mm(fit: Fit, is_imputed: Array) -> float | None:
    """At ED, at any place that an acquired slice shows. Measured in 3D, as slices cut the apical wall aslant."""
    ed, depth_mm = fit.vertices[0], fit.contours.depth_mm.numpy()
    nearest_slice = np.abs(ed[ENDO, BELOW_RIM, :, Z, None].numpy() - depth_mm).argmin(-1)
    has_wall = fit.contours.valid[0, EPI].numpy() & ~is_imputed[:, None]
    is_seen = has_wall[nearest_slice, np.arange(SPOKES)]
    return float(thickness_mm(ed)[BELOW_RIM][is_seen].max()) if is_seen.any() else None


def sphericity(fit: Fit, is_imputed: Array) -> float | None:
    """The cavity's volume at ED over that of a sphere as wide as it is long.

    One slice more or less moves this by a quarter. So it is None unless both ends of the cavity were seen:
    in a long-axis view, or because the stack goes on past them.
    """
    has_cavity = fit.contours.valid[0, ENDO].any(-1).numpy()[~is_imputed]
    if not fit.long_axis_views and (has_cavity[0] or has_cavity[-1]):
        return None
    cavity = fit.vertices[0, ENDO]
    length_mm = (cavity[-1].mean(0) - cavity[0].mean(0)).norm()
    return float(1000 * enclosed_ml(cavity) / (torch.pi / 6 * length_mm**3))


def strains_and_mean_thickness(ed_and_es: Tensor, segments: dict[str, list[Any]]) -> dict[str, float]:
    """Strains are changes in length from ED to ES, over the length at ED. No tissue is tracked."""
    mid_wall = ed_and_es[:, [ENDO, EPI]].mean(1)
    around_mm = (mid_wall - mid_wall.roll(1, 2))[:, : CAP.start].norm(dim=-1).sum((1, 2))
    is_seen = np.array(segments["basis"][:16]) != "model"
    if not is_seen.any():
        raise VisitError("no 3D fit", "no slice shows any segment's wall at both ED and ES")
    ed_mm, es_mm = (np.array(segments[f"thickness_{phase}_mm"][:16])[is_seen] for phase in ("ed", "es"))
    return {
        "wall_thickness_mean_mm": float(ed_mm.mean()),
        "lv_gcs_pct": float(100 * (around_mm[1] / around_mm[0] - 1)),
        "lv_grs_pct": float(100 * (es_mm.mean() / ed_mm.mean() - 1)),
    }
