"""A visit's long-axis views once they are outlined, and the short-axis stack that they cross."""

from dataclasses import dataclass

import numpy as np

from cohort.kernels.geometry.axis import LvAxis, find_lv_axis
from cohort.kernels.geometry.beat import frame_phases
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.long_axis.kinds import Bearings
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.outlines import Outlines
from cohort.kernels.long_axis.placement import DEPTH, Placement, Plane
from cohort.kernels.values import Array, Cine, Finding, Kind, Label, LongAxisMask, VisitError

ATRIA = (Chamber.LA, Chamber.RA)
MOST_TILT_DEG = 40.0
# A plane that passes this far from the LV's axis is a view of something else, such as the RV's outflow tract.
OTHER_VIEW_MM = 25.0


@dataclass(frozen=True)
class Stack:
    """What the short axis tells the long axis.

    phases: its frames' shares of the beat. axis: None where its masks are too poor to show one.
    """

    heart: Heart
    phases: Array
    axis: LvAxis | None

    @classmethod
    def of(cls, heart: Heart, cine: Cine) -> Stack:
        try:
            return cls(heart, frame_phases(cine), find_lv_axis(heart))
        except VisitError:
            return cls(heart, frame_phases(cine), None)

    def is_crossed_by(self, cine: Cine) -> bool:
        """False for a plane like the slices' own. Files without a true orientation give that."""
        normal = Plane.of(cine, self.heart.to_patient).normal
        return bool(abs(normal[DEPTH]) < np.sin(np.radians(MOST_TILT_DEG)))

    def lies_along(self, cine: Cine, axis: LvAxis) -> bool:
        """Whether a plane crosses the slices, and passes through the middle of the LV."""
        middle_mm = np.average(self.heart.depth_mm, weights=self.heart.areas_mm2[:, :, Label.LV].mean(1))
        off_axis_mm = Plane.of(cine, self.heart.to_patient).distance_mm(axis.points_mm(middle_mm))
        return self.is_crossed_by(cine) and bool(abs(off_axis_mm) < OTHER_VIEW_MM)

    def bearings(self, axis: LvAxis) -> Bearings:
        septum = np.cos(axis.septum_rad), np.sin(axis.septum_rad), 0
        turn = self.heart.to_patient[:3, :3]
        return Bearings(turn[:, DEPTH], turn @ septum)


@dataclass(frozen=True)
class View:
    """index: among the scan's long-axis cines. sound: the chambers whose outlines passed their checks.

    timing: (visit's frame, view's frame) weights for its curves. None if it has too few frames to share any.
    """

    index: int
    kind: Kind
    cine: Cine
    outlines: Outlines
    placement: Placement | None = None
    timing: Array | None = None
    sound: frozenset[Chamber] = frozenset()
    given_masks: Array | None = None

    def mask(self) -> LongAxisMask:
        """Masks from another tool are kept as they came."""
        masks = self.given_masks
        if masks is None:
            masks = self.outlines.masks(self.cine.pixels.shape[1:], self.cine.pixel_mm)
        return LongAxisMask(self.index, self.kind, masks)


@dataclass(frozen=True)
class LongAxis:
    """At most one view of each kind, sound or not, and why anything is left out."""

    views: tuple[View, ...] = ()
    findings: tuple[Finding, ...] = ()

    def showing(self, chamber: Chamber) -> list[View]:
        """The views in which that chamber is sound."""
        return [view for view in self.views if chamber in view.sound]

    def four_chamber(self, chamber: Chamber) -> View | None:
        return next((view for view in self.showing(chamber) if view.kind == "4ch"), None)

    def anchors(self, chamber: Chamber) -> list[tuple[View, Placement]]:
        """The views that can tell the stack where that chamber is, in every frame."""
        views = self.showing(chamber)
        return [(view, view.placement) for view in views if view.placement and view.timing is not None]

    def masks(self) -> tuple[LongAxisMask, ...]:
        return tuple(view.mask() for view in self.views)
