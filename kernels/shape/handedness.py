"""Which side of the septum is anterior. A mirrored scan would otherwise swap the AHA segments."""

from dataclasses import replace

import numpy as np

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.rays import RV_REACH_MM, STEP_MM, along_rays, ray_points
from cohort.kernels.shape.contours import Axes
from cohort.kernels.values import Array, Label

USUAL_APEX = np.array([-0.62, 0.62, -0.48])  # From the base, in RAS: left, anterior, inferior.
USUAL_SEPTUM = np.array([0.7, 0.7, 0.0])  # From the LV: right and anterior.
USUAL_COSINE = np.cos(np.radians(45))
SECTORS, RAYS_PER_SECTOR = 16, 3
SURROUNDINGS_MM = (6, 30)


def asymmetry(heart: Heart, axes: Axes) -> Array:
    """One side minus the other, at three levels: the RV's depth, and the brightness around the heart.

    The outflow tract and the lung are anterior; the RV's sharp margin and the liver are inferior.
    """
    ed, rays = heart.phases[0], SECTORS * RAYS_PER_SECTOR
    directions, profiles = axes.directions((np.arange(rays) + 0.5) * 360 / rays), []
    for index in np.flatnonzero(heart.areas_mm2[:, ed, Label.LV]):
        points_mm = ray_points(axes.centres_mm[index], directions, RV_REACH_MM)
        labels, image = (
            along_rays(stack[index, ed : ed + 1], heart.pixel_mm, points_mm)[..., 0]
            for stack in (heart.masks, heart.pixels)
        )
        roots = np.sqrt(image.astype(float) - image.min())
        beyond_mm = (np.arange(len(labels))[:, None] - (labels > 0).sum(0)) * STEP_MM
        around = (beyond_mm > SURROUNDINGS_MM[0]) & (beyond_mm < SURROUNDINGS_MM[1])
        brightness = (roots * around).sum(0) / (around.sum(0) + 1) / (roots.mean() + 1e-9)
        profiles.append([(labels == Label.RV).sum(0) * STEP_MM / 20, 2 * brightness])
    levels = np.array([level.mean(0) for level in np.split(np.repeat(profiles, 3, 0), 3)])
    sectors = levels.reshape(3, 2, SECTORS, RAYS_PER_SECTOR).mean(-1)
    return np.ravel((sectors - sectors[..., ::-1])[..., : SECTORS // 2])


def mirrored_by_geometry(axes: Axes, to_patient: Array) -> bool | None:
    """None unless the affine puts this heart as hearts lie: NIfTI affines are often made up."""
    x, y, z = (to_patient[:3, :3] / np.linalg.norm(to_patient[:3, :3], axis=0)).T
    septum = np.cos(axes.septum_rad) * x + np.sin(axes.septum_rad) * y
    if z @ USUAL_APEX < USUAL_COSINE or septum @ USUAL_SEPTUM < USUAL_COSINE:
        return None
    return bool((np.cos(axes.septum_rad) * y - np.sin(axes.septum_rad) * x) @ np.cross(septum, z) < 0)


def with_handedness(heart: Heart, axes: Axes, weights: Array, to_patient: Array) -> Axes:
    mirrored = mirrored_by_geometry(axes, to_patient)
    return replace(
        axes, mirrored=bool(asymmetry(heart, axes) @ weights < 0) if mirrored is None else mirrored
    )
