"""A view's chambers through the beat, as lines from hinge to hinge. Masks and measures both come from these."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from cohort.kernels.geometry.polygons import fill_polygon
from cohort.kernels.long_axis.hinges import mitral_hinges, tricuspid_hinges
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.lines import area, cross, evenly_spaced, farthest_end, outline, unit
from cohort.kernels.values import Array

WALL_POINTS = 49
ENDS = [0, -1]
LEAST_RING_POINTS = 12


@dataclass(frozen=True)
class Outlines:
    """walls_mm: for each chamber seen in every frame, (frame, point, 2) as (row, column) millimetres.

    A wall starts at one hinge of its valve and ends at the other. The right heart's start at the free wall.
    sureness: for each chamber, how crisp the network's region is, from 0 to 1. Given masks have none.
    jitter_mm: for each chamber, how far the worst frame's wall lies from the smooth motion.
    erratic_share: how much of the spread of the LV's area over the frames that motion leaves unexplained.
    """

    walls_mm: dict[Chamber, Array]
    sureness: dict[Chamber, float] = field(default_factory=dict)
    jitter_mm: dict[Chamber, float] = field(default_factory=dict)
    erratic_share: float = 0.0

    def hinges_mm(self, chamber: Chamber) -> Array:
        """(frame, 2, 2)."""
        return self.walls_mm[chamber][:, ENDS]

    def valve_mm(self, chamber: Chamber) -> Array:
        """(frame, 2) the centre of the chamber's valve."""
        return np.asarray(self.hinges_mm(chamber).mean(1))

    def far_end_mm(self, chamber: Chamber) -> Array:
        """(frame, 2) a ventricle's apex or an atrium's roof."""
        return farthest_end(self.walls_mm[chamber], self.valve_mm(chamber))

    def length_mm(self, chamber: Chamber) -> Array:
        """(frame,) from the valve's centre to the far end."""
        return np.asarray(np.linalg.norm(self.far_end_mm(chamber) - self.valve_mm(chamber), axis=1))

    def area_mm2(self, chamber: Chamber) -> Array:
        return area(self.walls_mm[chamber])

    @property
    def phases(self) -> list[int]:
        """The frames of ED and ES in this view."""
        lv_mm2 = self.area_mm2(Chamber.LV)
        return [int(lv_mm2.argmax()), int(lv_mm2.argmin())]

    @property
    def towards_apex(self) -> Array:
        """(2,) along the LV at ED."""
        return unit((self.far_end_mm(Chamber.LV) - self.valve_mm(Chamber.LV))[self.phases[0]])

    def masks(self, shape: tuple[int, ...], pixel_mm: tuple[float, float]) -> Array:
        """(frame, row, column) labels of the pixels whose centres lie inside each wall."""
        masks = np.zeros(shape, np.uint8)
        for chamber in (Chamber.RV, Chamber.RA, Chamber.LA, Chamber.LV):
            if chamber in self.walls_mm:
                for mask, polygon in zip(masks, self.walls_mm[chamber] / pixel_mm, strict=True):
                    fill_polygon(mask, polygon, chamber)
        return masks

    @classmethod
    def of_masks(cls, masks: Array, pixel_mm: tuple[float, float]) -> Outlines:
        """From (frame, row, column) labels, each with an LV. A chamber that some frame lacks is left out."""
        frames = []
        for mask in masks:
            mitral = mitral_hinges(mask)
            tricuspid = tricuspid_hinges(mask, mitral)
            valves = {Chamber.LV: mitral, Chamber.LA: mitral, Chamber.RA: tricuspid}
            frame = {}
            for chamber, hinges in valves.items():
                # Blurring takes the pixels' steps out of the wall, which would add to its length.
                ring = outline(cv2.GaussianBlur((mask == chamber).astype(np.float32), (0, 0), 0.8) - 0.5)
                if hinges is not None and len(ring) >= LEAST_RING_POINTS:
                    frame[chamber] = wall_between(ring, hinges) * pixel_mm
            frames.append(frame)
        walls_mm = in_every_frame(frames)
        # The mitral hinges came in any order. Each frame now starts on the same side of the LV.
        for chamber in walls_mm.keys() & {Chamber.LV, Chamber.LA}:
            walls = walls_mm[chamber]
            is_reversed = (walls[:, -1] - walls[:, 0]) @ (walls[0, -1] - walls[0, 0]) < 0
            walls[is_reversed] = walls[is_reversed, ::-1]
        return cls(walls_mm)


def in_every_frame(frames: list[dict[Chamber, Array]]) -> dict[Chamber, Array]:
    return {
        chamber: np.array([frame[chamber] for frame in frames])
        for chamber in Chamber
        if all(chamber in frame for frame in frames)
    }


def wall_between(ring: Array, hinges: Array) -> Array:
    """(WALL_POINTS, 2): a closed outline without its valve, from the first hinge round to the second."""
    ring = ring[:-1]
    first, second = np.linalg.norm(ring[:, None] - hinges, axis=2).argmin(0)
    ring, cut = np.roll(ring, -first, 0), (second - first) % len(ring)
    one_way, other_way = ring[1:cut], ring[:cut:-1]
    wall = max(one_way, other_way, key=len)
    # Points on the valve's plane or past it would make the wall double back at a hinge.
    heights = cross(unit(hinges[1] - hinges[0]), wall - hinges[0])
    wall = wall[heights * np.sign(heights.sum()) > 0.5]
    return evenly_spaced(np.vstack([hinges[0], wall, hinges[1]]), WALL_POINTS)
