"""`cohort train shape`: register the template to the labels, build the models, choose the fitter's settings."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from torch import Tensor

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.metrics.overlap import surface_distances_mm
from cohort.kernels.networks.weights import Weights, prefixed
from cohort.kernels.segmentation.locate import locate
from cohort.kernels.segmentation.segment import segment
from cohort.kernels.shape.appearance import Appearance, patch_of
from cohort.kernels.shape.contours import Contours, find_axes, find_contours
from cohort.kernels.shape.fit import fit_by_appearance, short_axis_views
from cohort.kernels.shape.fitter import Fitter, contour_evidence, first_guess
from cohort.kernels.shape.handedness import asymmetry
from cohort.kernels.shape.model import ShapeModel
from cohort.kernels.shape.sections import mesh_masks
from cohort.kernels.shape.template import plain_shape
from cohort.kernels.values import Array, VisitError
from cohort.training.crossfit import Subject, cross_fitted
from cohort.training.training_run import TrainingRun

# The settings that are compared.
BOUNDS_SD, SPREADS_MM, RESIDUALS_MM = (2.0, 2.5, 3.0), (5.0, 7.0, 9.0), (2.0, 3.0, 4.5)
PROFILE_SAMPLES = (7, 11, 15)
TUNING_SHARE = 4  # One training subject in this many is kept out of the models while settings are compared.

Case = tuple[Heart, Contours, Tensor]  # A labelled heart, with the template registered to it.
Trial = tuple[Heart, Contours, Array]  # A heart as segmented by a network that never saw it, with its labels.


def learn_handedness(hearts: Sequence[Heart]) -> tuple[Array, Array, float]:
    """Weights, which hearts are mirrored, and how often the weights agree with that on hearts left out.

    Scanners show most short-axis images as seen from the apex. Those that aren't stand out, and are turned.
    """
    features = np.array([asymmetry(heart, find_axes(heart)) for heart in hearts])
    both = np.concatenate([features, -features])
    classifier, mirrored = LogisticRegression(alpha=3.3, fit_intercept=False), np.zeros(len(hearts), bool)
    for _ in range(3):
        classifier.fit(both, np.append(~mirrored, mirrored))
        mirrored = ~classifier.predict(features)
    folds = np.tile(np.arange(len(hearts)) % 10, 2)
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(10)]
    truth = np.append(~mirrored, mirrored)
    return (
        classifier.coef_[0],
        mirrored,
        float((cross_val_predict(classifier, both, truth, cv=splits) == truth).mean()),
    )


def register(template: Tensor, all_contours: Sequence[Contours]) -> list[Tensor]:
    """Deform the template to each heart, coarse to fine, with no modes to hold it."""
    free = ShapeModel(template, torch.empty(0), torch.empty(0))
    fitters = [Fitter(free, 0, sigma_mm, sigma_mm) for sigma_mm in (16.0, 8.0, 5.0)]
    shapes = []
    for contours in all_contours:
        vertices = first_guess(template, contours)
        for fitter in fitters:
            vertices = fitter.beyond_model(vertices, [contour_evidence(contours)], rounds=2)
        shapes.append(vertices)
    return shapes


def learn_appearance(cases: Sequence[Case], samples: int) -> Appearance:
    found = [
        view.profiles(vertices, samples)
        for heart, contours, vertices in cases
        for view in short_axis_views(heart, contours.axes)
    ]
    return Appearance.of(torch.cat([patch_of(f[0].vertex) for f in found]), torch.cat([f[2] for f in found]))


def contour_distance_mm(vertices: Tensor, trial: Trial) -> float:
    heart, contours, labels = trial
    distances_mm = surface_distances_mm(mesh_masks(vertices, heart, contours.axes), labels, heart.pixel_mm)
    return float(np.mean(list(distances_mm.values())))


def choose_settings(cases: Sequence[Case], trials: Sequence[Trial]) -> tuple[Fitter, int]:
    """A grid search as in Attar's section 2.4.3, for the fit nearest the labels; then the profiles' length."""
    model = ShapeModel.of(torch.cat([case[2] for case in cases]))
    fitter = min(
        (Fitter(model, *settings) for settings in product(BOUNDS_SD, SPREADS_MM, RESIDUALS_MM)),
        key=lambda fitter: np.mean([contour_distance_mm(fitter.fit(trial[1]), trial) for trial in trials]),
    )

    def appearance_error_mm(samples: int) -> float:
        appearance = learn_appearance(cases, samples)
        fits = [fit_by_appearance(heart, contours, fitter, appearance) for heart, contours, _ in trials]
        return float(np.mean(list(map(contour_distance_mm, fits, trials, strict=True))))

    return fitter, min(PROFILE_SAMPLES, key=appearance_error_mm)


def train_shape(training: TrainingRun) -> Weights:
    pairs, locator = cross_fitted(training), training.locator()
    segmented = [
        segment(subject.cine, locate(subject.cine, locator), segmenter).masks
        for subject, segmenter in pairs[::TUNING_SHARE]
    ]
    return learn_shape([subject for subject, _ in pairs], segmented)


def learn_shape(subjects: Sequence[Subject], segmented: Sequence[Array]) -> Weights:
    """`segmented` has a network's masks of one subject in every TUNING_SHARE, starting with the first."""
    hearts = [Heart.of(subject.cine, subject.masks, Orientation((), False)) for subject in subjects]
    handedness, mirrored, agreement = learn_handedness(hearts)
    all_contours = [
        find_contours(heart, replace(find_axes(heart), mirrored=bool(flip)), slice(None))
        for heart, flip in zip(hearts, mirrored, strict=True)
    ]
    template = plain_shape()
    for _ in range(2):
        shapes = register(template, all_contours)
        template = ShapeModel.of(torch.cat(shapes)).mean
    cases = list(zip(hearts, all_contours, shapes, strict=True))

    trials = []
    for subject, labelled, masks in zip(
        subjects[::TUNING_SHARE], all_contours[::TUNING_SHARE], segmented, strict=True
    ):
        heart = Heart.of(subject.cine, masks, Orientation((), False))
        with suppress(VisitError):
            axes = replace(find_axes(heart), mirrored=labelled.axes.mirrored)
            trials.append((heart, find_contours(heart, axes, slice(None)), subject.masks))
    fitter, samples = choose_settings(
        [case for index, case in enumerate(cases) if index % TUNING_SHARE], trials
    )

    model = ShapeModel.of(torch.cat(shapes))
    tensors = prefixed("model", vars(model)) | prefixed("appearance", vars(learn_appearance(cases, samples)))
    about = {
        "fitter": {name: getattr(fitter, name) for name in ("bound_sd", "spread_mm", "residual_mm")},
        "figures": {
            "modes": len(model.modes),
            "profile_samples": samples,
            "mirrored": int(mirrored.sum()),
            "handedness_agreement": agreement,
        },
    }
    return Weights(tensors | {"handedness": torch.tensor(handedness)}, tuple(s.name for s in subjects), about)
