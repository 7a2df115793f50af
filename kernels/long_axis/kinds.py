"""Telling two-, three- and four-chamber views apart, by what they show and how they lie."""

from dataclasses import dataclass

import numpy as np

from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.lines import cross, unit
from cohort.kernels.long_axis.outlines import Outlines
from cohort.kernels.long_axis.placement import Plane
from cohort.kernels.values import Array, Kind

# A plane's angle about the LV's axis runs from the right heart (0) through the aorta to the anterior wall.
FOUR_CHAMBER_DEG, FOUR_CHAMBER_WITH_ATRIUM_DEG, THREE_CHAMBER_DEG = 20.0, 45.0, 75.0
LIKELY = 0.5
OUTFLOW_SHARE = 0.12  # Of the LV's length: how far an outflow tract reaches sideways past a mitral hinge.


@dataclass(frozen=True)
class Bearings:
    """Unit vectors in patient coordinates, from the LV's base to its apex and from the LV to the right heart."""

    apex: Array
    right_heart: Array

    @classmethod
    def of_four_chamber(cls, plane: Plane, outlines: Outlines) -> Bearings:
        apex, in_space = unit(plane.to_space[:, :2] @ outlines.towards_apex), plane.in_space
        tricuspid, mitral = (in_space(outlines.valve_mm(each).mean(0)) for each in (Chamber.RA, Chamber.LV))
        aside = tricuspid - mitral
        return cls(apex, unit(aside - (aside @ apex) * apex))

    def angle_deg(self, plane: Plane) -> float:
        """From -45 to 135."""
        across, anterior = np.cross(plane.normal, self.apex), np.cross(self.right_heart, self.apex)
        angle_deg = np.degrees(np.arctan2(across @ anterior, across @ self.right_heart))
        return float((angle_deg + FOUR_CHAMBER_WITH_ATRIUM_DEG) % 180 - FOUR_CHAMBER_WITH_ATRIUM_DEG)


def shows_right_atrium(outlines: Outlines) -> bool:
    """The network sometimes takes a three-chamber view's aorta for one, but is then unsure."""
    return outlines.sureness.get(Chamber.RA, 0) > LIKELY


def shows_outflow_tract(outlines: Outlines) -> bool:
    ed = outlines.phases[0]
    wall, (first, second) = outlines.walls_mm[Chamber.LV][ed], outlines.hinges_mm(Chamber.LV)[ed]
    along, length_mm = unit(second - first), outlines.length_mm(Chamber.LV)[ed]
    near_valve = wall[np.abs(cross(along, wall - first)) < 0.08 * length_mm]
    past_mm = max(((near_valve - second) @ along).max(), ((first - near_valve) @ along).max())
    return bool(past_mm > OUTFLOW_SHARE * length_mm)


def kind_of(outlines: Outlines, angle_deg: float | None) -> Kind:
    """The angle is None if the geometry says nothing."""
    has_right_atrium = shows_right_atrium(outlines)
    if angle_deg is not None:
        if angle_deg < (FOUR_CHAMBER_WITH_ATRIUM_DEG if has_right_atrium else FOUR_CHAMBER_DEG):
            return "4ch"
        return "3ch" if angle_deg < THREE_CHAMBER_DEG else "2ch"
    return "4ch" if has_right_atrium else "3ch" if shows_outflow_tract(outlines) else "2ch"
