"""Fitting one end's regressions, threshold and intervals to cut stacks. It takes seconds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from cohort.kernels.completion.coverage import EndFit, Estimate
from cohort.kernels.completion.end_profile import EndProfile
from cohort.kernels.completion.regressors import area_terms, level_terms
from cohort.kernels.completion.shortfall import ED, MOST_IMPUTED, PHASES
from cohort.kernels.geometry.heart import STRUCTURES, End, Heart
from cohort.kernels.values import Array, Label
from cohort.training.cut_stacks import CutStack
from cohort.training.slice_levels import levels_from_first_mm

# Of whole stacks with that end open. A slice wrongly added at the base holds far more volume.
FALSE_ALARMS = {"base": 0.02, "apex": 0.045}
WHOLE_LOST_SHARE, SHORT_LOST_SHARE = 0.02, 0.06  # Of LVEDV.
LV_AT_ED = (ED, STRUCTURES.index(Label.LV))
SHORT_SHARE_OF_COHORT = 1 / 17  # Xia et al. 2022, section 4.3.
LEVEL_PENALTY, AREA_PENALTY = 300.0, 3000.0
SHORTNESS_SHRINKAGE = 6.0  # Dividing the terms by it raises the penalty on their weights.
WEIGHT_HALVES_MM = 15.0  # A level matters most where it decides between whole and short.


@dataclass(frozen=True)
class Case:
    """One end of a cut stack, and the truth as the uncut stack shows it.

    missing: the cut slices that hold LV at ED. levels_mm: (phase,) of the outermost slice.
    lost_mm2: (slice, phase, structure) of the cut slices, nearest first.
    lost_ml, whole_ml: (phase, structure). The loss includes any change in how the other slices are drawn.
    """

    end: End
    fold: int
    profile: EndProfile
    missing: int
    levels_mm: Array
    lost_mm2: Array
    lost_ml: Array
    whole_ml: Array

    @classmethod
    def of(cls, stack: CutStack, seen_levels_mm: Array, fold: int) -> Case:
        heart, whole = stack.heart, stack.whole
        counted_mm2 = (whole.areas_mm2 * whole.shares)[:, whole.phases, Label.LV :]
        cavities_mm2 = counted_mm2[..., STRUCTURES.index(Label.LV)]
        return cls(
            end=stack.end,
            fold=fold,
            profile=EndProfile.of(
                heart, seen_levels_mm, heart.valve_depths_mm if stack.end == "base" else None
            ),
            missing=int(np.count_nonzero(cavities_mm2[: stack.dropped, ED])),
            levels_mm=np.array([counted_levels_mm(whole, frame)[stack.dropped] for frame in whole.phases]),
            lost_mm2=counted_mm2[: stack.dropped][::-1],
            lost_ml=structure_volumes_ml(whole) - structure_volumes_ml(heart),
            whole_ml=structure_volumes_ml(whole),
        )

    @property
    def is_short(self) -> bool:
        return self.missing > 0 or self.lost_ml[LV_AT_ED] > SHORT_LOST_SHARE * self.whole_ml[LV_AT_ED]

    @property
    def is_whole(self) -> bool:
        """One that lost only a part of a slice may be neither whole nor short."""
        return self.missing == 0 and self.lost_ml[LV_AT_ED] < WHOLE_LOST_SHARE * self.whole_ml[LV_AT_ED]

    def without_valves(self) -> Case:
        return replace(self, profile=replace(self.profile, by_valves_mm=None))

    def areas_to_draw_mm2(self, count: int) -> Array:
        """(slice, phase, structure) with which `count` slices would make good the loss. The last takes the rest."""
        areas_mm2 = np.zeros((count, *self.lost_ml.shape))
        inner = self.lost_mm2[: count - 1]
        areas_mm2[: len(inner)] = inner
        areas_mm2[-1] = 1000 * self.lost_ml / self.profile.spacing_mm - inner.sum(0)
        return areas_mm2


def counted_levels_mm(whole: Heart, frame: int) -> Array:
    """(slice,) where the outermost cavity counts for the share of it that the valve plane leaves."""
    cavity_mm2 = whole.areas_mm2[:, frame, Label.LV]
    share = whole.shares[np.argmax(cavity_mm2 > 0), frame, Label.LV]
    return np.asarray(levels_from_first_mm(cavity_mm2, whole.spacing_mm) + (share - 1) * whole.spacing_mm)


def structure_volumes_ml(heart: Heart) -> Array:
    return heart.volumes_ml[heart.phases, Label.LV :]


def fit_levels(cases: Sequence[Case]) -> Array:
    terms = np.array([level_terms(case.profile) for case in cases])
    truth_mm = np.array([case.levels_mm for case in cases])
    weights = 1 / (1 + truth_mm[:, ED].clip(0) / WEIGHT_HALVES_MM) ** 2
    return np.asarray(Ridge(LEVEL_PENALTY, fit_intercept=False).fit(terms, truth_mm, weights).coef_.T)


def fit_chance(shortness_mm: Array, is_short: Array) -> Array:
    """The cases are weighted so that as few are short as in a cohort."""
    weights = np.where(
        is_short, SHORT_SHARE_OF_COHORT / is_short.mean(), (1 - SHORT_SHARE_OF_COHORT) / (~is_short).mean()
    )
    model = LogisticRegression().fit(shortness_mm[:, None], is_short, weights)
    return np.array([model.coef_.item(), model.intercept_.item()])


def fit_areas(cases: Sequence[Case], levels_mm: Array, counts: Sequence[int]) -> Array:
    """With the estimated levels and counts, false alarms included, as the areas will be asked for in use."""
    terms, truth_mm2 = [], []
    for case, levels, count in zip(cases, levels_mm, counts, strict=True):
        if count:
            girth_mm = np.sqrt(case.profile.largest_mm2[ED].sum())  # Else large hearts would decide the fit.
            terms.append(area_terms(case.profile, levels, count) / girth_mm)
            truth_mm2.append(case.areas_to_draw_mm2(count) / girth_mm)
    all_terms, all_truth = np.concatenate(terms), np.concatenate(truth_mm2)
    weights = np.zeros(all_terms.shape[1:])
    for place in np.ndindex(len(PHASES), len(STRUCTURES)):
        ridge = Ridge(AREA_PENALTY, fit_intercept=False)
        weights[place] = ridge.fit(all_terms[:, *place], all_truth[:, *place]).coef_
    return weights


def fit_shortness(cases: Sequence[Case], levels_mm: Array) -> Array:
    """A logistic regression of the stacks that are plainly whole or short, scaled to rise as `levels_mm` do."""
    terms = np.array([level_terms(case.profile) for case in cases]) / SHORTNESS_SHRINKAGE
    is_short, is_whole = np.transpose([(case.is_short, case.is_whole) for case in cases])
    is_plain = is_short | is_whole
    weights = LogisticRegression(solver="newton-cholesky").fit(terms[is_plain], is_short[is_plain]).coef_[0]
    logits_per_mm, _ = np.polyfit(levels_mm, terms @ weights, 1)
    return np.asarray(weights / logits_per_mm / SHORTNESS_SHRINKAGE)


def fit_regressions(cases: Sequence[Case]) -> EndFit:
    """All but the errors, which must come from cases that the fit never saw."""
    terms, level_weights = np.array([level_terms(case.profile) for case in cases]), fit_levels(cases)
    levels_mm = terms @ level_weights
    shortness_weights = fit_shortness(cases, levels_mm[:, ED])
    shortness_mm = terms @ shortness_weights
    estimates = list(map(Estimate, levels_mm, shortness_mm, strict=True))
    spacings_mm = [case.profile.spacing_mm for case in cases]
    missing = np.array([case.missing for case in cases])
    miscounts = missing - list(map(Estimate.lost_slices, estimates, spacings_mm, strict=True))
    is_mendable = missing <= MOST_IMPUTED
    fit = EndFit(
        level_weights=level_weights,
        shortness_weights=shortness_weights,
        area_weights=np.zeros(0),
        least_shortness_mm=np.quantile(
            shortness_mm[[case.is_whole for case in cases]], 1 - FALSE_ALARMS[cases[0].end]
        ),
        count_offset=np.asarray(np.median(miscounts[(missing > 0) & is_mendable])),
        chance_weights=fit_chance(shortness_mm[is_mendable], missing[is_mendable] > 0),
        errors=np.zeros((0, len(PHASES), len(STRUCTURES))),
        error_shortness_mm=np.zeros(0),
    )
    counts = list(map(fit.count, estimates, spacings_mm, strict=True))
    return replace(fit, area_weights=fit_areas(cases, levels_mm, counts))


@dataclass(frozen=True)
class Outcome:
    """What a fit makes of a case. error_ml: (phase, structure), truth minus completion."""

    case: Case
    shortness_mm: float
    count: int
    error_ml: Array

    @classmethod
    def of(cls, case: Case, fit: EndFit) -> Outcome:
        estimate, spacing_mm = fit.estimate(case.profile), case.profile.spacing_mm
        shortfall = fit.shortfall(case.profile, estimate)
        added_ml = shortfall.areas_mm2.sum(0) * spacing_mm / 1000
        return cls(case, estimate.shortness_mm, shortfall.missing, case.lost_ml - added_ml)


def fit_end(cases: Sequence[Case]) -> tuple[EndFit, list[Outcome]]:
    """The fit to all cases, and each case's outcome under a fit to the other folds."""
    folds = {case.fold for case in cases}
    fits = {fold: fit_regressions([case for case in cases if case.fold != fold]) for fold in folds}
    outcomes = [Outcome.of(case, fits[case.fold]) for case in cases]
    fit = replace(
        fit_regressions(cases),
        errors=np.array([each.error_ml / each.case.profile.ml_per_mm for each in outcomes]),
        error_shortness_mm=np.array([each.shortness_mm for each in outcomes]),
    )
    return fit, outcomes
