"""The named numbers from which the forest scores a segmentation.

None is a size or an ejection fraction, so that being sick doesn't count against a heart.
"""

import numpy as np
from scipy import ndimage

from cohort.kernels.quality.close_up import PIXEL_MM, TINY, CloseUp
from cohort.kernels.quality.contour_features import Features, contour_features
from cohort.kernels.quality.image_faults import graininess
from cohort.kernels.quality.inspection import Inspection
from cohort.kernels.quality.plausibility import out_of_line
from cohort.kernels.quality.shared_faults import shading
from cohort.kernels.segmentation.outputs import DEEPEST_MM
from cohort.kernels.segmentation.segment import Evidence
from cohort.kernels.shape.fit import ShapeKit
from cohort.kernels.values import Array, Label

CLOSE_CALLS = ("close_calls_at_heart_edge", "close_calls_at_cavity_edge")
TELLING_DEPTH_MM = 0.7 * DEEPEST_MM  # Further down, a slice can't tell how far it is from a valve.
WIDE_SECTION = 0.4  # Of the widest. Narrower slices are mostly partial volume.
FAR_FROM_EDGE_MM = 25.0
STRUCTURES = (Label.LV, Label.MYOCARDIUM, Label.RV)


def features_of(seen: Inspection, kit: ShapeKit, with_model: bool = False) -> Features:
    """Those of the networks are left out where no network drew the masks.

    with_model: add the distances from the shape model, which the forests of releases 0.1.0 and 0.2.0 read. They
    take a fit, and count an unusual heart as a failure.
    Raises VisitError where the masks make no heart that could be fitted.
    """
    features = contour_features(seen.found.heart, kit, with_model)
    features |= image_features(seen) | tissue_features(seen) | stack_features(seen) | room_features(seen)
    features |= departure_features(seen)
    if seen.found.evidence is not None:
        features |= network_features(seen, seen.found.evidence)
    return features


def image_features(seen: Inspection) -> Features:
    """Whole cines have more frames in which to be worst, so ED and ES stand for all."""
    view, quality = seen.view, seen.quality
    images, in_heart = (np.ix_(slices, view.heart.phases) for slices in (view.judged, view.in_heart))
    is_wide = view.sections > WIDE_SECTION
    return {
        "usual_graininess": float(np.median(graininess(view)[images])),
        "most_noise": quality.noise[images].max(),
        "least_sharpness": quality.sharpness[images].min(),
        "least_contrast": quality.contrast[in_heart].min(),
        "least_blood_brightness": quality.blood[images].min(),
        "darkest_patch": quality.darkest_patch[in_heart].min(),
        "shading": shading(view),
        "most_lost_stroke": seen.timing.lost_strokes.max(),
        "least_agreement_in_motion": seen.timing.agreement[is_wide[:-1] | is_wide[1:], 0].min(),
    }


def departure_features(seen: Inspection) -> Features:
    """Of the worst slice, and again of those at the valves, where a slight fault moves the indices most."""
    view, departures, features = seen.view, seen.departures, Features()
    for name, slices in (("most", view.judged), ("basal", basal_slices(view))):
        dark, usual = departures.brightening[slices].max(0)
        features |= {
            f"{name}_dim_area_cm2": departures.dim_cm2[slices].max(),
            f"{name}_wave_ratio": departures.waves[slices].max(),
            f"{name}_brightening_of_darks": dark,
            f"{name}_brightening": usual,
        }
    images = np.ix_(basal_slices(view), view.heart.phases)
    return features | {
        "basal_noise": seen.quality.noise[images].max(),
        "basal_sharpness": seen.quality.sharpness[images].min(),
    }


def basal_slices(view: CloseUp) -> range:
    """The ventricles' first, and any above it."""
    return range(view.judged[0], view.in_heart[0] + 1)


def tissue_features(seen: Inspection) -> Features:
    """In a sound cine, blood is evenly bright and muscle evenly dark, in every slice."""
    view, features = seen.view, Features()
    images = view.images[:, view.heart.phases]
    for label in STRUCTURES:
        tissue = images[view.masks == label.value]
        low, median, high = np.quantile(tissue, [0.05, 0.5, 0.95]) if len(tissue) else (0, 0, 0)
        name = label.name.lower()
        features |= {f"{name}_darkest": low, f"{name}_brightest": high}
        if label != Label.LV:  # Its median is the unit.
            features[f"{name}_brightness"] = median

    def by_slice(where: Array) -> Array:
        return np.asarray((images * where).sum((1, 2, 3)) / (where.sum((1, 2, 3)) + TINY))

    muscle, blood = by_slice(view.masks == Label.MYOCARDIUM.value), by_slice(view.is_blood)
    muscle_to_blood = (muscle / (blood + TINY))[(view.sections > WIDE_SECTION) & (blood > 0)]
    return features | {
        "worst_slice_muscle_to_blood": muscle_to_blood.max(initial=0),
        "odd_slice_muscle_to_blood": np.abs(np.diff(muscle_to_blood)).max(initial=0),
    }


def stack_features(seen: Inspection) -> Features:
    """How well the slices follow one another."""
    view, likeness, slices = seen.view, seen.likeness, list(seen.view.judged)
    steps = likeness.along(slices) if len(slices) > 1 else np.ones(1)
    shifts_mm = PIXEL_MM * np.linalg.norm(likeness.shifts[slices[:-1], slices[1:]], axis=1)
    features = {
        "least_likeness": steps.min(),
        "least_likeness_over_usual": steps.min() / (np.median(steps) + TINY),
        "basal_likeness_over_usual": steps[0] / (np.median(steps) + TINY),
        "most_detour": max((likeness.detour(index) for index in slices[1:-1]), default=0),
        "most_shift_mm": shifts_mm.max(initial=0),
    }
    heart = view.heart
    areas_mm2, beyond = heart.areas_mm2[:, heart.phases], out_of_line(heart)[:, heart.phases]
    for label in STRUCTURES:
        name, at_ed, at_es = label.name.lower(), *areas_mm2[:, :, label].T
        features[f"{name}_most_out_of_line"] = beyond[:, :, label].max()
        features[f"{name}_steepest_taper"] = -np.diff(at_ed).min() / (at_ed.max() + 1)
        features[f"{name}_most_growth_in_systole"] = (at_es - at_ed).max() / (at_ed.sum() + 1)
    return features


def room_features(seen: Inspection) -> Features:
    """How near the image's edge is. A network may draw little of a ventricle that the edge cuts."""
    view, features = seen.view, Features()
    from_edge_mm = PIXEL_MM * ndimage.distance_transform_edt(view.is_imaged)
    for label in (Label.MYOCARDIUM, Label.RV):
        where = (view.masks == label.value).any((0, 1)) & ~view.is_imaged.all()
        features[f"{label.name.lower()}_from_edge_mm"] = from_edge_mm[where].min(initial=FAR_FROM_EDGE_MM)
    return features


def network_features(seen: Inspection, evidence: Evidence) -> Features:
    heart, planes = seen.found.heart, seen.found.planes
    images = np.ix_(seen.view.judged, heart.phases)
    hesitation, widest_mm2 = evidence.hesitation[images], heart.areas_mm2.sum(2).max()
    features = dict(zip(CLOSE_CALLS, evidence.uncertainty, strict=True)) | {
        "most_hesitation": hesitation.max(),
        "usual_hesitation": float(np.median(hesitation)),
        "odd_slice_hesitation": hesitation.max() / (np.median(hesitation) + TINY),
        "basal_hesitation": hesitation[: len(basal_slices(seen.view))].max(),
        "most_cleaned": evidence.cleaned_mm2[images].max() / widest_mm2,
    }
    # Each slice's own depth below a valve should be the one that its place in the stack gives it.
    own_mm = evidence.depths_mm[images]
    placed_mm = (heart.depth_mm[:, None, None] - planes.depth_mm)[images]
    is_telling = np.minimum(own_mm, placed_mm) < TELLING_DEPTH_MM
    misses_mm = np.where(is_telling, np.abs(own_mm - placed_mm), 0)
    for valve, name in enumerate(("mitral", "tricuspid")):
        features[f"{name}_most_depth_miss_mm"] = misses_mm[..., valve].max()
        features[f"{name}_mean_depth_miss_mm"] = misses_mm[..., valve].sum() / (
            is_telling[..., valve].sum() + 1
        )
    ed, es = heart.phases
    mitral_mm, tricuspid_mm = planes.depth_mm.T
    return features | {
        "valves_apart_at_ed_mm": tricuspid_mm[ed] - mitral_mm[ed],
        "mitral_rise_in_systole_mm": max(0, mitral_mm[ed] - mitral_mm[es]),
        "tricuspid_rise_in_systole_mm": max(0, tricuspid_mm[ed] - tricuspid_mm[es]),
    }
