"""How much an end lacks, how large the missing slices would be, and how wrong that may be.

The detector, the valve planes and the taper of the slices each tell the outermost slice's level. One regression
joins them to decide whether anything is missing, and another to say how much.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from cohort.kernels.completion.detector import Detector, end_view, seen_levels_mm
from cohort.kernels.completion.end_profile import EndProfile, level_below_mm, reaches_past_ventricle
from cohort.kernels.completion.format_1.coverage import Format1Coverage
from cohort.kernels.completion.regressors import area_terms, level_terms
from cohort.kernels.completion.shortfall import (
    ED,
    MOST_IMPUTED,
    CoverageModel,
    Landmarks,
    Shortfall,
    without_specks,
)
from cohort.kernels.geometry.heart import ENDS, End, Heart
from cohort.kernels.networks.runtime import BatchRunner
from cohort.kernels.networks.weights import Weights
from cohort.kernels.values import Array

# Masks from another tool come without valve planes, so the base has a fit that does without.
FITS = ("base", "base_without_valves", "apex")
LIKE_SHARE, LEAST_LIKE_CASES = 0.22, 40
# Under this chance, a stack that is extended may yet be whole. Few of the like stacks were, so one in ten is
# taken to be, and the interval reaches down to the acquired volumes.
SURE_CHANCE, WHOLE_ONE_IN = 0.8, 10
# The standard errors of a level. The stack's is measured; the long axis's are assumed.
STACK_SPREAD_MM, STACK_SPREAD_PER_MM = 2.0, 0.08
LONG_AXIS_SPREAD_MM = {"base": 4.0, "apex": 6.0}
TIP_WITHOUT_CAVITY_MM = 1.5


class Estimate(NamedTuple):
    """levels_mm: (phase,) of the outermost slice.

    shortness_mm: the score that best tells short stacks from whole ones. It rises as the level does.
    """

    levels_mm: Array
    shortness_mm: float

    def moved(self, by_mm: float) -> Estimate:
        return Estimate(self.levels_mm + by_mm, self.shortness_mm + by_mm)

    def lost_slices(self, spacing_mm: float) -> float:
        """Whatever of its level the outermost slice doesn't hold itself."""
        return float(self.levels_mm[ED] / spacing_mm - 1)


@dataclass(frozen=True)
class EndFit:
    """The regressions of one end.

    level_weights: (term, phase). shortness_weights: (term,). area_weights: (phase, structure, term).
    least_shortness_mm: slices are added from there on.
    count_offset: added to the lost slices, it rounds to the count.
    chance_weights: the slope on the shortness, and the intercept, of the logit that a slice is missing.
    errors: (case, phase, structure) truth minus completion, over each stack's `EndProfile.ml_per_mm`.
    error_shortness_mm: (case,) how short each of those stacks seemed.
    """

    level_weights: Array
    shortness_weights: Array
    area_weights: Array
    least_shortness_mm: Array
    count_offset: Array
    chance_weights: Array
    errors: Array
    error_shortness_mm: Array

    def estimate(self, profile: EndProfile) -> Estimate:
        terms = level_terms(profile)
        return Estimate(terms @ self.level_weights, float(terms @ self.shortness_weights))

    def count(self, estimate: Estimate, spacing_mm: float) -> int:
        if estimate.shortness_mm <= self.least_shortness_mm:
            return 0
        return int(
            np.clip(np.rint(estimate.lost_slices(spacing_mm) + self.count_offset), 1, MOST_IMPUTED + 1)
        )

    def shortfall(self, profile: EndProfile, estimate: Estimate) -> Shortfall:
        missing, (slope, intercept) = self.count(estimate, profile.spacing_mm), self.chance_weights
        terms = area_terms(profile, estimate.levels_mm, missing)[:MOST_IMPUTED]
        outward_mm = profile.spacing_mm * np.arange(1, len(terms) + 1)
        chance = float(expit(slope * estimate.shortness_mm + intercept))
        areas_mm2 = without_specks((terms * self.area_weights).sum(-1))
        errors_ml = self.like_errors(estimate.shortness_mm) * profile.ml_per_mm
        if missing and chance < SURE_CHANCE:
            errors_ml[::WHOLE_ONE_IN] = -areas_mm2.sum(0) * profile.spacing_mm / 1000
        return Shortfall(missing, chance, areas_mm2, estimate.levels_mm - outward_mm[:, None], errors_ml)

    def like_errors(self, shortness_mm: float) -> Array:
        """Of the stacks that seemed about as short, and were treated alike."""
        others_mm, least_mm = self.error_shortness_mm, self.least_shortness_mm
        is_treated_otherwise = (others_mm > least_mm) != (shortness_mm > least_mm)
        order = np.lexsort([np.abs(others_mm - shortness_mm), is_treated_otherwise])
        return np.asarray(self.errors[order[: max(LEAST_LIKE_CASES, round(LIKE_SHARE * len(order)))]])


def level_by_long_axis_mm(heart: Heart, end: End, landmarks: Landmarks) -> float | None:
    """Of that end's outermost slice, at ED. `heart` is base first."""
    if end == "base" and landmarks.mitral_mm is not None:
        return float(level_below_mm(heart, landmarks.mitral_mm[heart.phases[ED]]))
    if end == "apex" and landmarks.apex_mm is not None:
        return float(landmarks.apex_mm - heart.depth_mm[-1] - TIP_WITHOUT_CAVITY_MM)
    return None


def long_axis_weight(level_mm: float, end: End) -> float:
    """The further a stack ends from the valve or the apex, the more the long axis counts beside it."""
    stack_variance = (STACK_SPREAD_MM + STACK_SPREAD_PER_MM * abs(level_mm)) ** 2
    return stack_variance / (stack_variance + LONG_AXIS_SPREAD_MM[end] ** 2)


@dataclass(frozen=True)
class Coverage:
    detector: BatchRunner
    fits: dict[str, EndFit]

    def shortfalls(self, heart: Heart, landmarks: Landmarks) -> dict[End, Shortfall]:
        return {end: self.shortfall(heart, end, landmarks) for end in ENDS}

    def shortfall(self, heart: Heart, end: End, landmarks: Landmarks) -> Shortfall:
        """An end with a slice beyond the ventricle is whole."""
        outward = heart.from_end(end)
        if reaches_past_ventricle(outward) or (end == "base" and landmarks.base_is_whole):
            return Shortfall()
        valves_mm = landmarks.valves_mm if end == "base" else None
        profile = EndProfile.of(outward, seen_levels_mm(self.detector, end_view(outward), end), valves_mm)
        fit = self.fits["base_without_valves" if end == "base" and valves_mm is None else end]
        estimate, by_long_axis_mm = fit.estimate(profile), level_by_long_axis_mm(heart, end, landmarks)
        gap_mm = 0.0 if by_long_axis_mm is None else by_long_axis_mm - estimate.levels_mm[ED]
        shortfall = fit.shortfall(
            profile, estimate.moved(long_axis_weight(estimate.levels_mm[ED], end) * gap_mm)
        )
        return replace(shortfall, long_axis_gap_mm=gap_mm)


def load_coverage(weights: Weights, device: torch.device) -> CoverageModel:
    if "networks" in weights.about:
        return Format1Coverage.from_weights(weights)
    detector = Detector()
    detector.load_state_dict(weights.under("detector"))
    return Coverage(BatchRunner(detector, device), {name: EndFit(**weights.arrays(name)) for name in FITS})
