"""`cohort train coverage`. Thresholds and errors come from subjects left out of every fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from torch import Tensor

from cohort.kernels.completion.coverage import (
    MOST_IMPUTED,
    area_design,
    chances_from,
    count_design,
    count_from,
    error_scale,
    predicted_areas_mm2,
)
from cohort.kernels.completion.end_profile import area_features, count_features, reaches_past_ventricle
from cohort.kernels.completion.end_view import end_view
from cohort.kernels.geometry.heart import ENDS, End, Heart
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.metrics.indices import slice_areas_mm2
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.networks.weights import Weights, prefixed
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import segment
from cohort.kernels.values import Array
from cohort.synthetic.cuts import cut, kept_slices
from cohort.training.crossfit import Subject, cross_fitted
from cohort.training.detector_trainer import STEPS, DetectorTrainer
from cohort.training.training_run import TrainingRun

FOLDS = 4
FALSE_ALARMS = {"base": 0.035, "apex": 0.05}  # One at the base adds several times as much volume.
COUNT_PENALTY, AREA_PENALTY = 100.0, 30.0


@dataclass(frozen=True)
class Case:
    """One end of a cut stack. lost_mm2: (cut slice, ED and ES, structure) from the labels, nearest first."""

    fold: int
    is_predicted: bool
    is_closed: bool
    missing: int
    spacing_mm: float
    view: Tensor
    count_features: Array
    area_features: Array
    lost_mm2: Array
    error_scale: float


def cases_of(subject: Subject, end: End, locator: Runner, segmenter: Segmenter) -> Iterator[Case]:
    """Each cut twice: with the stranger's masks, and with the labels, which a better segmenter comes nearer."""
    areas_mm2 = slice_areas_mm2(subject.masks, subject.cine.pixel_mm)[..., 1:]
    for missing in range(MOST_IMPUTED + 2):
        if (kept := kept_slices(subject.masks[:, 0], end, missing)) is None:
            break
        cine = cut(subject.cine, kept)
        lost = areas_mm2[: kept.start][::-1] if end == "base" else areas_mm2[kept.stop :]
        # Slivers of wall or RV beyond the last cavity count with its slice.
        lost = np.add.reduceat(lost, range(missing)) if missing else lost
        location = locate(cine, locator)
        if not location.base_first:
            location = replace(location, orientation=location.orientation.with_slices_reversed())
        for masks in (segment(cine, location, segmenter).masks, None):
            heart = Heart.of(
                cine, subject.masks[kept] if masks is None else masks, Orientation((), False)
            ).from_end(end)
            yield Case(
                fold=subject.group % FOLDS,
                is_predicted=masks is not None,
                is_closed=reaches_past_ventricle(heart),
                missing=missing,
                spacing_mm=heart.spacing_mm,
                view=end_view(heart),
                count_features=count_features(heart, 0.0 if end == "base" else None),
                area_features=area_features(heart),
                lost_mm2=lost,
                error_scale=error_scale(heart),
            )


def train_networks(training: TrainingRun, end: End, cases: Sequence[Case]) -> tuple[dict[str, Tensor], Array]:
    """A ConvLSTM for each fold, and (case, 2) votes from the one that never saw the case."""
    tensors, votes = dict[str, Tensor](), np.zeros((len(cases), 2))
    for fold in range(FOLDS):
        seen = [case for case in cases if case.fold != fold and not case.is_closed]
        views, missing_mm = [case.view for case in seen], [case.missing * case.spacing_mm for case in seen]
        trainer = DetectorTrainer(views, missing_mm, training.steps or STEPS, training.device)
        training.work_through(f"coverage-{end}{fold}", trainer)
        unseen = [index for index, case in enumerate(cases) if case.fold == fold]
        with torch.inference_mode():
            votes[unseen] = trainer.network.cpu().eval()(torch.stack([cases[i].view for i in unseen])).numpy()
        tensors |= prefixed(f"{end}{fold}", trainer.network.state_dict())
    return tensors, votes


def fit_linear(cases: Sequence[Case], features: Array) -> tuple[Array, Array]:
    """Weights for the count and for the areas."""
    rows = [(case, row) for case, row in zip(cases, features, strict=True) if not case.is_closed]
    design = np.concatenate([count_design(row, case.spacing_mm) for case, row in rows])
    truth = np.concatenate([np.arange(MOST_IMPUTED + 1) < case.missing for case, _ in rows])
    counts = LogisticRegression(C=1 / COUNT_PENALTY, fit_intercept=False, solver="newton-cholesky").fit(
        design, truth
    )
    cuts = [case for case in cases if case.missing]
    design = np.concatenate([area_design(case.area_features, case.missing, case.spacing_mm) for case in cuts])
    truth = np.concatenate([case.lost_mm2.reshape(case.missing, -1) / 100 for case in cuts])
    return counts.coef_[0], Ridge(AREA_PENALTY, fit_intercept=False).fit(design, truth).coef_.T


def calibrate(
    cases: Sequence[Case], votes: Array, false_alarms: float
) -> tuple[dict[str, Any], dict[str, Any]]:
    """An end model's arrays, and its cross-validated figures."""
    features = np.c_[[case.count_features for case in cases], votes]
    centre, scale = features.mean(0), features.std(0) + 1e-6
    features, folds = (features - centre) / scale, np.array([case.fold for case in cases])
    fits = [
        fit_linear([c for c in cases if c.fold != fold], features[folds != fold]) for fold in range(FOLDS)
    ]
    tested = [
        (case, chances_from(fits[case.fold][0], row, case.spacing_mm) * (not case.is_closed))
        for case, row in zip(cases, features, strict=True)
        if case.is_predicted and case.missing <= MOST_IMPUTED
    ]
    whole = [chances[0] for case, chances in tested if not case.missing]
    threshold = max(0.5, np.quantile(whole, 1 - false_alarms))
    counts = np.array([count_from(chances, threshold) for _, chances in tested])
    errors_ml = np.array(
        [error_ml(case, count, fits[case.fold][1]) for (case, _), count in zip(tested, counts, strict=True)]
    )
    count_weights, area_weights = fit_linear(cases, features)
    arrays = {"centre": centre, "scale": scale, "count_weights": count_weights, "area_weights": area_weights}
    arrays |= {"threshold": threshold, "errors_ml": errors_ml[counts > 0]}
    arrays |= {"error_counts": counts[counts > 0].clip(max=MOST_IMPUTED)}
    arrays |= {"error_scales": np.array([case.error_scale for case, _ in tested])[counts > 0]}
    return arrays, figures(tested, counts, errors_ml[:, 0, 0])


def error_ml(case: Case, count: int, area_weights: Array) -> Array:
    added = (
        predicted_areas_mm2(area_weights, case.area_features, count, case.spacing_mm)
        if count
        else np.zeros(1)
    )
    return np.asarray((case.lost_mm2.sum(0) - added[:MOST_IMPUTED].sum(0)) * case.spacing_mm / 1000)


def figures(tested: Sequence[tuple[Case, Array]], counts: Array, edv_errors_ml: Array) -> dict[str, float]:
    missing = np.array([case.missing for case, _ in tested])
    lost_ml = np.array([case.lost_mm2[:, 0, 0].sum() * case.spacing_mm / 1000 for case, _ in tested])
    is_cut, chance = missing > 0, np.array([chances[0] for _, chances in tested])
    found = {
        "balanced_accuracy_pct": 50 * ((counts[is_cut] > 0).mean() + (counts[~is_cut] == 0).mean()),
        "auc_pct": 100 * roc_auc_score(is_cut, chance),
        "count_right_pct": 100 * (counts == missing).mean(),
        "lv_edv_error_fall_pct": 100 * (1 - np.abs(edv_errors_ml[is_cut]).sum() / lost_ml.sum()),
    }
    found |= {f"lv_edv_bias_{n}_ml": -edv_errors_ml[missing == n].mean() for n in np.unique(missing)}
    return {name: round(float(value), 1) for name, value in found.items()}


def train_coverage(training: TrainingRun) -> Weights:
    pairs, locator = cross_fitted(training), training.locator()
    tensors, about = dict[str, Tensor](), {}
    for end in ENDS:
        cases = [case for subject, segmenter in pairs for case in cases_of(subject, end, locator, segmenter)]
        networks, votes = train_networks(training, end, cases)
        arrays, about[end] = calibrate(cases, votes, FALSE_ALARMS[end])
        tensors |= networks | prefixed(end, arrays)
    return Weights(
        tensors, tuple(subject.name for subject, _ in pairs), {"networks": FOLDS, "figures": about}
    )
