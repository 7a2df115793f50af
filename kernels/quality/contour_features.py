"""What the contours at ED and ES say of themselves (Attar et al., Medical Image Analysis 2019, section 2.3.2).

Features avoid the heart's size and ejection, so that being sick doesn't count against it.
Their order is that of the quality models in format 1, which know them by place and not by name.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.quality.close_up import TINY
from cohort.kernels.shape.contours import Contours
from cohort.kernels.shape.fit import ShapeKit, oriented_contours
from cohort.kernels.shape.fitter import contour_evidence, first_guess, residuals_mm
from cohort.kernels.shape.template import ENDO, EPI, RV
from cohort.kernels.values import Label

Features = dict[str, float]

OFFSETS_MM = torch.arange(-6, 6.1, 1.5)  # Across a contour, outwards from the LV and inwards to the RV.
INSIDE, ON_CONTOUR, OUTSIDE = 2, 4, 6  # The places of -3, 0 and 3 mm among them.
QUANTILES = {"low": 0.2, "median": 0.5, "high": 0.8}
BANDS = ("far_inside", "just_inside", "just_outside", "far_outside")
SURFACES = {"endo": ENDO, "epi": EPI, "rv": RV}
PHASES = ("ed", "es")
STRUCTURES = ("lv", "myocardium", "rv")
WITHIN_SLICE = (1, 2, 3)
FIT_ROUNDS = 2
FROM_MODEL = "{}_distance_from_model_mm"
WALL_STEP_SPOKES = 3


def named(name: str, parts: Iterable[str], values: Tensor) -> Features:
    """`name` has a {} for the part."""
    return {name.format(part): value for part, value in zip(parts, values.flatten().tolist(), strict=True)}


def in_each_phase(parts: Iterable[str]) -> list[str]:
    return [f"{phase}_{part}" for phase in PHASES for part in parts]


def boundary_profiles(heart: Heart, contours: Contours) -> Tensor:
    """(ED and ES, surface, slice, spoke, offset) brightness across the contours, the LV's blood being 1."""
    points = torch.view_as_complex(contours.points)
    tangents = points.roll(-1, -1) - points.roll(1, -1)
    normals = (-1j * tangents).sgn()
    normals[:, RV] *= -1
    aligned_mm = contours.axes.to_fit((points[..., None] + normals[..., None] * OFFSETS_MM).numpy())
    across_mm = torch.from_numpy(aligned_mm + contours.axes.shifts_mm[:, None, None]).transpose(1, 2)

    pixels = heart.pixels[:, heart.phases].astype(np.float32, order="C")
    pixels -= pixels.min(WITHIN_SLICE, keepdims=True)
    images = torch.from_numpy(np.sqrt(pixels, out=pixels))
    is_blood = heart.masks[:, heart.phases] == Label.LV.value
    pairs = zip(pixels, is_blood, strict=True)
    units = torch.tensor([(own[where] if where.any() else own).mean() + TINY for own, where in pairs])

    # grid_sample takes places as (x, y) from -1 to 1, and a batch of images.
    half_sides_mm = ((np.array(images.shape[2:]) - 1) * heart.pixel_mm / 2)[::-1].copy()
    places = (torch.view_as_real(across_mm) / torch.from_numpy(half_sides_mm) - 1).float()
    batch = images.transpose(0, 1).flatten(0, 1)[:, None]
    grid = places.flatten(2, 3).flatten(0, 1)
    values = functional.grid_sample(batch, grid, padding_mode="border", align_corners=True)
    return values.view(across_mm.shape).transpose(1, 2) / units[:, None, None]


def edge_features(profiles: Tensor) -> Features:
    """From one surface's (point, offset) profiles. A true contour lies on an edge: slopes peak at its middle."""
    if len(profiles) < 2:
        profiles = torch.zeros(2, len(OFFSETS_MM))
    slopes, quantiles = profiles.diff().abs(), torch.tensor(list(QUANTILES.values()))
    centred = slopes[:, ON_CONTOUR - 1 : ON_CONTOUR + 1].sum(1) / (slopes.sum(1) + 1e-6)
    drop = profiles[:, INSIDE] - profiles[:, OUTSIDE]
    by_band = slopes.mean(0).view(len(BANDS), -1).sum(1)
    return (
        named("brightness_at_{}_mm", (f"{mm:.0f}" for mm in OFFSETS_MM[::2]), profiles.mean(0)[::2])
        | named("brightness_spread_{}", ("inside", "outside"), profiles.std(0)[[INSIDE, OUTSIDE]])
        | named("{}_share_of_slope_on_contour", QUANTILES, centred.quantile(quantiles))
        | named("{}_drop_across_contour", QUANTILES, drop.quantile(quantiles))
        | named("share_of_slope_{}", BANDS, by_band / (by_band.sum() + 1e-6))
    )


def model_features(contours: Contours, kit: ShapeKit) -> Features:
    """How far the contours are from the shapes that the model allows."""
    start = first_guess(kit.fitter.model.mean, contours)
    vertices = kit.fitter.within_model(start, [contour_evidence(contours)], contours.extents_mm, FIT_ROUNDS)
    scores_sd = kit.fitter.model.scores(vertices)[0]
    distances = named(FROM_MODEL, SURFACES, residuals_mm(vertices, contours))
    return distances | named("{}_mean_square_mode_score", PHASES, scores_sd.square().mean(1))


def outline_features(contours: Contours) -> Features:
    """Gaps and raggedness. Both tensors below are (ED and ES, surface, slice, spoke)."""
    valid, points = contours.valid.float(), torch.view_as_complex(contours.points)
    over_slices_and_spokes, over_all_but_surface = (-2, -1), (0, 2, 3)

    has_wall = valid[:, EPI] * valid[:, ENDO]
    walled_share = has_wall.sum(over_slices_and_spokes) / (valid[:, ENDO].sum(over_slices_and_spokes) + 1)
    has_contour = valid.amax(-1)
    length_share = has_contour.sum(-1) / (has_contour.amax((0, 1)).sum() + 1)
    bends_mm = (points.roll(1, -1) + points.roll(-1, -1) - 2 * points).abs()
    raggedness_mm = (bends_mm * valid).sum(over_all_but_surface) / (valid.sum(over_all_but_surface) + 1)
    wall_mm = (points[:, EPI] - points[:, ENDO]).abs()
    steps_mm = (wall_mm - wall_mm.roll(WALL_STEP_SPOKES, -1)).abs()
    total_mm = (wall_mm * has_wall).sum(over_slices_and_spokes)
    unevenness = (steps_mm * has_wall).sum(over_slices_and_spokes) / (total_mm + 1)
    return (
        named("{}_share_of_cavity_walled", PHASES, walled_share)
        | named("{}_share_of_slices", in_each_phase(SURFACES), length_share)
        | named("{}_raggedness_mm", SURFACES, raggedness_mm)
        | named("{}_wall_unevenness", PHASES, unevenness)
    )


def area_features(heart: Heart) -> Features:
    """Whether areas change smoothly along the stack, the muscle keeps its volume, and the ventricles agree."""
    areas_mm2 = torch.tensor(heart.areas_mm2[:, heart.phases, Label.LV :])
    totals_mm2 = areas_mm2.sum(0) + 1
    roughness = areas_mm2.diff(n=2, dim=0).abs().sum(0) / totals_mm2
    at_ed, at_es = totals_mm2
    lv_left, muscle_left, rv_left = (at_es / at_ed).tolist()
    return named("{}_area_roughness", in_each_phase(STRUCTURES), roughness) | {
        "muscle_at_es_over_ed": muscle_left,
        "lv_less_rv_ejection": rv_left - lv_left,
    }


@torch.inference_mode()
def contour_features(heart: Heart, kit: ShapeKit, with_model: bool) -> Features:
    """Raises VisitError where the masks make no heart that could be fitted."""
    contours = oriented_contours(heart, kit, heart.phases)
    profiles, features = boundary_profiles(heart, contours), Features()
    for name, surface in SURFACES.items():
        of_surface = edge_features(profiles[:, surface][contours.valid[:, surface]])
        features |= {f"{name}_{feature}": value for feature, value in of_surface.items()}
    if with_model:
        features |= model_features(contours, kit)
    return features | outline_features(contours) | area_features(heart)
