"""Everything that is measured of a segmented scan in order to judge it, by the rules and by the forest."""

from dataclasses import dataclass

from cohort.kernels.quality.close_up import CloseUp, imaged_area
from cohort.kernels.quality.departures import Departures
from cohort.kernels.quality.image_faults import ImageQuality
from cohort.kernels.quality.slice_order import Likeness
from cohort.kernels.quality.timing import Timing
from cohort.kernels.segmentation.segment import Segmentation
from cohort.kernels.values import Array


@dataclass(frozen=True)
class Inspection:
    """`imaged` is what `imaged_area` gives."""

    found: Segmentation
    imaged: Array
    view: CloseUp
    likeness: Likeness
    quality: ImageQuality
    departures: Departures
    timing: Timing

    @classmethod
    def of(cls, found: Segmentation, numbers: tuple[int, ...]) -> Inspection:
        """`numbers` gives the place in the stored scan of each of the cine's slices."""
        imaged = imaged_area(found.heart)
        view = CloseUp.of(found.heart, numbers[::-1] if found.turn.reverses_slices else numbers, imaged)
        likeness = Likeness.of(view)
        quality, departures = ImageQuality.of(view, likeness), Departures.of(view, likeness)
        return cls(found, imaged, view, likeness, quality, departures, Timing.of(view))
