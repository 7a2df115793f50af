"""Atrial volumes and longitudinal function, from one view's outlines."""

import numpy as np

from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.lines import length
from cohort.kernels.long_axis.outlines import Outlines
from cohort.kernels.values import Array

FREE_WALL = 0
# Strain is measured on every fourth point of the wall, so that trabeculae don't add to its length.
STRAIN_STEP = 4


def atrial_volumes_ml(outlines: Outlines, atrium: Chamber) -> Array:
    """(frame,) by the single-plane area-length method: 8 A² / 3πL, with L from the valve's centre to the roof."""
    return np.asarray(8 * outlines.area_mm2(atrium) ** 2 / (3 * np.pi * outlines.length_mm(atrium)) / 1000)


def mapse_mm(outlines: Outlines) -> float:
    """How far the middle of the two mitral hinges travels along the LV's axis."""
    return float(np.ptp(outlines.valve_mm(Chamber.LV) @ outlines.towards_apex))


def tapse_mm(outlines: Outlines) -> float:
    """How far the tricuspid valve's free-wall hinge travels along the LV's axis."""
    return float(np.ptp(outlines.hinges_mm(Chamber.RA)[:, FREE_WALL] @ outlines.towards_apex))


def lv_length_mm(outlines: Outlines) -> float:
    """At ED."""
    return float(outlines.length_mm(Chamber.LV)[outlines.phases[0]])


def longitudinal_strain_pct(outlines: Outlines) -> float:
    """The change in the endocardium's length from ED to ES, from hinge to hinge. No tissue is tracked."""
    ed_mm, es_mm = length(outlines.walls_mm[Chamber.LV][outlines.phases, ::STRAIN_STEP])
    return float(100 * (es_mm / ed_mm - 1))
