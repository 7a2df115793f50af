"""An ordinal model of the count over ConvLSTMs' votes and slice areas, and a ridge regression of the areas."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from cohort.kernels.completion.conv_lstm import DenseBlocks
from cohort.kernels.completion.end_profile import reaches_past_ventricle
from cohort.kernels.completion.format_1.features import PLANES, area_features, count_features, end_view
from cohort.kernels.completion.shortfall import (
    ED,
    MOST_IMPUTED,
    PHASES,
    Landmarks,
    Shortfall,
    without_specks,
)
from cohort.kernels.geometry.heart import ENDS, STRUCTURES, End, Heart
from cohort.kernels.networks.weights import Weights
from cohort.kernels.values import Array, Label

STEM, GROWTH = 12, 8
KNOTS_MM = np.array([5.0, 15.0, 25.0, 35.0])
KNOT_FREEDOM = 0.5


class Voter(nn.Module):
    """(n, 3, PLANES, row, column) to (n, 2): the logit that a slice is missing, and the length missing."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(PLANES, STEM, 4, 2, 1)
        self.layers = DenseBlocks(STEM, GROWTH)
        self.mix = nn.Sequential(nn.Conv2d(3 * self.layers.outputs, 48, 1), nn.BatchNorm2d(48), nn.ReLU())
        self.head = nn.Sequential(nn.Linear(96, 32), nn.ReLU(), nn.Linear(32, 2))

    def forward(self, views: Tensor) -> Tensor:
        features = self.stem(views.transpose(0, 1).flatten(0, 1)).unflatten(0, (3, len(views)))
        mixed = self.mix(self.layers(features).transpose(0, 1).flatten(1, 2))
        votes: Tensor = self.head(torch.cat([mixed.mean((2, 3)), mixed.amax((2, 3))], 1))
        return votes


def widest_slice_ml(heart: Heart) -> float:
    """Errors grow with the heart's girth and with the depth of a slice, as this does."""
    return float(heart.areas_mm2[:, heart.phases[ED], Label.LV :].sum(1).max() * heart.spacing_mm / 1000)


def count_design(features: Array, spacing_mm: float) -> Array:
    """A row for each question "are j or more slices missing?", put as a length so that any spacing works."""
    length_mm = (np.arange(MOST_IMPUTED + 1) + 0.5) * spacing_mm
    shares = np.transpose([np.interp(length_mm, KNOTS_MM, row) for row in np.eye(len(KNOTS_MM))])
    by_knot = KNOT_FREEDOM * (shares[:, :, None] * features).reshape(len(shares), -1)
    return np.asarray(np.c_[np.tile(features, (len(shares), 1)), by_knot, 5 * shares, length_mm / 2])


def area_design(features: Array, count: int, spacing_mm: float) -> Array:
    """A row for each of `count` missing slices: the features, weighted by how far out and how near the end."""
    out_cm = np.arange(1, count + 1) * spacing_mm / 10
    left_cm = out_cm[-1] - out_cm
    weights = np.c_[np.ones(count), 0.3 * (out_cm - 1), np.exp(-2 * left_cm), np.exp(-0.7 * left_cm)]
    return np.asarray(np.c_[(weights[:, :, None] * features).reshape(count, -1), 30 * weights])


@dataclass(frozen=True)
class EndModel:
    """errors_ml: (case, phase, structure), truth minus completion on subjects left out of the fit.

    error_counts, error_scales: (case,) the slices that each was given, and its `widest_slice_ml`.
    """

    voters: tuple[Voter, ...]
    centre: Array
    scale: Array
    count_weights: Array
    threshold: Array
    area_weights: Array
    errors_ml: Array
    error_counts: Array
    error_scales: Array

    @classmethod
    def from_weights(cls, weights: Weights, end: End) -> EndModel:
        voters = tuple(Voter().eval() for _ in range(weights.about["networks"]))
        for index, voter in enumerate(voters):
            voter.load_state_dict(weights.under(f"{end}{index}"))
        return cls(voters, **weights.arrays(end))

    @torch.inference_mode()
    def shortfall(self, heart: Heart, beyond_mm: float | None) -> Shortfall:
        """`heart` has this end first. Such a model kept no errors of the stacks that it left as they were."""
        if reaches_past_ventricle(heart):
            return Shortfall()
        view = end_view(heart)[None]
        votes = np.mean([voter(view)[0].numpy() for voter in self.voters], 0)
        features = (np.append(count_features(heart, beyond_mm), votes) - self.centre) / self.scale
        chances = np.minimum.accumulate(expit(count_design(features, heart.spacing_mm) @ self.count_weights))
        if chances[0] <= self.threshold:
            return Shortfall(chance=float(chances[0]))

        missing = int((chances >= chances[0] / 2).sum())  # The median, given that something is missing.
        count = min(missing, MOST_IMPUTED)
        areas_cm2 = area_design(area_features(heart), missing, heart.spacing_mm)[:count] @ self.area_weights
        areas_mm2 = without_specks(100 * areas_cm2).reshape(count, len(PHASES), len(STRUCTURES))
        levels_mm = np.tile((missing - np.arange(count))[:, None] * heart.spacing_mm, len(PHASES))
        distance = np.abs(self.error_counts - count)
        like = distance == distance.min()
        errors_ml = self.errors_ml[like] * (widest_slice_ml(heart) / self.error_scales[like])[:, None, None]
        return Shortfall(missing, float(chances[0]), areas_mm2, levels_mm, errors_ml)


@dataclass(frozen=True)
class Format1Coverage:
    ends: dict[End, EndModel]

    @classmethod
    def from_weights(cls, weights: Weights) -> Format1Coverage:
        return cls({end: EndModel.from_weights(weights, end) for end in ENDS})

    def shortfalls(self, heart: Heart, landmarks: Landmarks) -> dict[End, Shortfall]:
        """The apex comes first, as the base's model is told the ventricle's whole length."""
        apex = self.ends["apex"].shortfall(heart.from_end("apex"), None)
        if landmarks.base_is_whole:
            return {"base": Shortfall(), "apex": apex}
        return {"base": self.ends["base"].shortfall(heart, apex.missing * heart.spacing_mm), "apex": apex}
