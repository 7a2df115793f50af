"""Everything that is measured of a segmented scan in order to judge it, by the rules and by the forest."""

from dataclasses import dataclass

import numpy as np

from cohort.kernels.quality.close_up import PIXEL_MM, TINY, CloseUp, imaged_area
from cohort.kernels.quality.contour_features import Features, contour_features
from cohort.kernels.quality.image_faults import ImageQuality, graininess, shading
from cohort.kernels.quality.plausibility import out_of_line
from cohort.kernels.quality.slice_order import Likeness
from cohort.kernels.quality.timing import Timing
from cohort.kernels.segmentation.outputs import DEEPEST_MM
from cohort.kernels.segmentation.segment import Evidence, Segmentation
from cohort.kernels.shape.fit import ShapeKit
from cohort.kernels.values import Array, Label

CLOSE_CALLS = ("close_calls_at_heart_edge", "close_calls_at_cavity_edge")
TELLING_DEPTH_MM = 0.7 * DEEPEST_MM  # Further down, a slice can't tell how far it is from a valve.


@dataclass(frozen=True)
class Inspection:
    """`imaged` is what `imaged_area` gives."""

    found: Segmentation
    imaged: Array
    view: CloseUp
    likeness: Likeness
    quality: ImageQuality
    timing: Timing

    @classmethod
    def of(cls, found: Segmentation, numbers: tuple[int, ...]) -> "Inspection":
        """`numbers` gives the place in the stored scan of each of the cine's slices."""
        imaged = imaged_area(found.heart)
        view = CloseUp.of(found.heart, numbers[::-1] if found.turn.reverses_slices else numbers, imaged)
        likeness = Likeness.of(view)
        return cls(found, imaged, view, likeness, ImageQuality.of(view, likeness), Timing.of(view))

    def features(self, kit: ShapeKit) -> Features:
        """Those of the networks are left out where no network drew the masks."""
        features = contour_features(self.found.heart, kit)
        features |= self.image_features() | self.tissue_features() | self.stack_features()
        if self.found.evidence is not None:
            features |= self.network_features(self.found.evidence)
        return features

    def image_features(self) -> Features:
        """Whole cines have more frames in which to be worst, so ED and ES stand for all."""
        view, quality = self.view, self.quality
        images = np.ix_(view.judged, view.heart.phases)
        return {
            "usual_graininess": float(np.median(graininess(view)[images])),
            "most_noise": quality.noise[images].max(),
            "least_sharpness": quality.sharpness[images].min(),
            "least_contrast": quality.contrast[images].min(),
            "least_blood_brightness": quality.blood[images].min(),
            "shading": shading(view),
            "most_lost_stroke": self.timing.lost_strokes.max(),
        }

    def tissue_features(self) -> Features:
        """In a sound cine, blood is evenly bright and muscle evenly dark, in every slice."""
        view, features = self.view, Features()
        images = view.images[:, view.heart.phases]
        for label in (Label.LV, Label.MYOCARDIUM, Label.RV):
            tissue = images[view.masks == label.value]
            low, median, high = np.quantile(tissue, [0.05, 0.5, 0.95]) if len(tissue) else (0, 0, 0)
            name = label.name.lower()
            features |= {f"{name}_darkest": low, f"{name}_brightest": high}
            if label != Label.LV:  # Its median is the unit.
                features[f"{name}_brightness"] = median

        def by_slice(where: Array) -> Array:
            return np.asarray((images * where).sum((1, 2, 3)) / (where.sum((1, 2, 3)) + TINY))

        muscle, blood = by_slice(view.masks == Label.MYOCARDIUM.value), by_slice(view.is_blood)
        muscle_to_blood = (muscle / (blood + TINY))[(view.sections > 0.4) & (blood > 0)]
        return features | {
            "worst_slice_muscle_to_blood": muscle_to_blood.max(initial=0),
            "odd_slice_muscle_to_blood": np.abs(np.diff(muscle_to_blood)).max(initial=0),
        }

    def stack_features(self) -> Features:
        """How well the slices follow one another."""
        view, likeness, slices = self.view, self.likeness, list(self.view.judged)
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
        for label in (Label.LV, Label.MYOCARDIUM, Label.RV):
            name, at_ed, at_es = label.name.lower(), *areas_mm2[:, :, label].T
            features[f"{name}_most_out_of_line"] = beyond[:, :, label].max()
            features[f"{name}_steepest_taper"] = -np.diff(at_ed).min() / (at_ed.max() + 1)
            features[f"{name}_most_growth_in_systole"] = (at_es - at_ed).max() / (at_ed.sum() + 1)
        return features

    def network_features(self, evidence: Evidence) -> Features:
        heart, planes = self.found.heart, self.found.planes
        images = np.ix_(self.view.judged, heart.phases)
        hesitation, widest_mm2 = evidence.hesitation[images], heart.areas_mm2.sum(2).max()
        features = dict(zip(CLOSE_CALLS, evidence.uncertainty, strict=True)) | {
            "most_hesitation": hesitation.max(),
            "usual_hesitation": float(np.median(hesitation)),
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
