"""What the segmenter's networks give for each pixel: a score for each label, then a depth below each valve."""

import torch
from torch import Tensor

from cohort.kernels.values import Label

MITRAL, TRICUSPID = VALVES = (0, 1)
LABELS_BELOW = {MITRAL: [Label.LV, Label.MYOCARDIUM], TRICUSPID: [Label.RV]}
CAVITY_BELOW = {MITRAL: Label.LV, TRICUSPID: Label.RV}
VALVE_ABOVE = [MITRAL, MITRAL, TRICUSPID]  # The LV cavity, the myocardium and the RV.
OUTPUTS = len(Label) + len(VALVES)
DEPTH_UNIT_MM = 10.0
DEEPEST_MM = 40.0  # Further from a valve than this, a slice only knows that it is far.
SPREAD_AT_VALVE_MM, SPREAD_PER_MM = 1.3, 0.08


def footprints(chances: Tensor) -> Tensor:
    """(..., valve, row, column) where each ventricle lies, from (..., structure, row, column) chances."""
    lv, myocardium, rv = chances.unbind(-3)
    return torch.stack([lv + myocardium, rv], -3)


def pooled(maps: Tensor, footprint: Tensor) -> Tensor:
    """The mean of (..., valve, row, column) maps over each ventricle's footprint."""
    return (maps * footprint).sum((-2, -1)) / (footprint.sum((-2, -1)) + 1e-6)


def depth_spread_mm(depth_mm: Tensor) -> Tensor:
    """The logistic scale of a slice's error: the nearer it lies to a valve, the better it tells its depth."""
    return SPREAD_AT_VALVE_MM + SPREAD_PER_MM * depth_mm.abs()
