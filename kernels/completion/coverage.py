"""How many slices an end lacks, how large they would be, and how wrong that may be."""

from dataclasses import dataclass

import numpy as np
import torch

from cohort.kernels.completion.conv_lstm import DenseConvLSTM
from cohort.kernels.completion.end_profile import area_features, count_features, reaches_past_ventricle
from cohort.kernels.completion.end_view import end_view
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.networks.weights import Weights
from cohort.kernels.values import Array

MOST_IMPUTED = 3
KNOTS_MM = np.array([5.0, 15.0, 25.0, 35.0])
KNOT_FREEDOM = 0.5
LEAST_AREA_MM2 = 15.0


def knot_shares(length_mm: Array) -> Array:
    """(n, knot) weights of linear interpolation."""
    return np.transpose([np.interp(length_mm, KNOTS_MM, row) for row in np.eye(len(KNOTS_MM))])


def count_design(features: Array, spacing_mm: float) -> Array:
    """A row for each question "are j or more slices missing?", put as a length so that any spacing works."""
    length_mm = (np.arange(MOST_IMPUTED + 1) + 0.5) * spacing_mm
    shares = knot_shares(length_mm)
    by_knot = KNOT_FREEDOM * (shares[:, :, None] * features).reshape(len(shares), -1)
    return np.asarray(np.c_[np.tile(features, (len(shares), 1)), by_knot, 5 * shares, length_mm / 2])


def area_design(features: Array, count: int, spacing_mm: float) -> Array:
    """A row for each of `count` missing slices: the features, weighted by how far out and how near the end."""
    out = np.arange(1, count + 1) * spacing_mm / 10
    left = out[-1] - out
    weights = np.c_[np.ones(count), 0.3 * (out - 1), np.exp(-2 * left), np.exp(-0.7 * left)]
    return np.asarray(np.c_[(weights[:, :, None] * features).reshape(count, -1), 30 * weights])


def count_from(chances: Array, threshold: float) -> int:
    """Past the threshold, the median count given that something is missing."""
    return 0 if chances[0] <= threshold else int((chances >= chances[0] / 2).sum())


def predicted_areas_mm2(weights: Array, features: Array, count: int, spacing_mm: float) -> Array:
    """(missing slice, ED and ES, structure)."""
    areas = 100 * area_design(features, count, spacing_mm) @ weights
    return np.where(areas > LEAST_AREA_MM2, areas, 0).reshape(count, 2, 3)


@dataclass(frozen=True)
class Coverage:
    """`missing` stops at MOST_IMPUTED + 1. `chance` is that of one slice or more."""

    missing: int
    chance: float


@dataclass(frozen=True)
class EndModel:
    """errors_ml: (case, ED and ES, structure), truth minus completion on subjects left out of the fit.

    error_counts, error_scales: (case,) the slices that each was given, and `error_scale` for it.
    """

    networks: tuple[DenseConvLSTM, ...]
    centre: Array
    scale: Array
    count_weights: Array
    threshold: Array
    area_weights: Array
    errors_ml: Array
    error_counts: Array
    error_scales: Array

    @classmethod
    def from_weights(cls, weights: Weights, end: str) -> "EndModel":
        networks = tuple(DenseConvLSTM().eval() for _ in range(weights.about["networks"]))
        for index, network in enumerate(networks):
            network.load_state_dict(weights.under(f"{end}{index}"))
        return cls(networks, **weights.arrays(end))

    @torch.inference_mode()
    def coverage(self, heart: Heart, beyond_mm: float | None) -> Coverage:
        """`heart` has this end first. An end with a slice beyond the ventricle is whole."""
        if reaches_past_ventricle(heart):
            return Coverage(0, 0.0)
        view = end_view(heart)[None]
        votes = np.mean([network(view)[0].numpy() for network in self.networks], 0)
        features = (np.append(count_features(heart, beyond_mm), votes) - self.centre) / self.scale
        chances = chances_from(self.count_weights, features, heart.spacing_mm)
        return Coverage(count_from(chances, float(self.threshold)), float(chances[0]))

    def areas_mm2(self, heart: Heart, count: int) -> Array:
        return predicted_areas_mm2(self.area_weights, area_features(heart), count, heart.spacing_mm)

    def likely_errors_ml(self, heart: Heart, count: int) -> Array:
        """(case, ED and ES, structure) errors of like completions, scaled to this heart."""
        distance = np.abs(self.error_counts - count)
        like = distance == distance.min()
        return np.asarray(
            self.errors_ml[like] * (error_scale(heart) / self.error_scales[like])[:, None, None]
        )


def chances_from(weights: Array, features: Array, spacing_mm: float) -> Array:
    """Of one slice or more missing, of two or more, and so on."""
    return np.minimum.accumulate(0.5 + np.tanh(count_design(features, spacing_mm) @ weights / 2) / 2)


def error_scale(heart: Heart) -> float:
    """Errors grow with the heart's girth and with the depth of a slice."""
    return float(heart.areas_mm2[:, heart.phases[0]].sum(1).max() * heart.spacing_mm / 1000)
