"""What the numbers in a long-axis mask mean, and a frame that has such a mask."""

from dataclasses import dataclass
from enum import IntEnum

from cohort.kernels.values import Array, Kind


class Chamber(IntEnum):
    """2 is the myocardium, which we don't draw in the long axis."""

    LV = 1
    RV = 3
    LA = 4
    RA = 5


@dataclass(frozen=True)
class LabelledFrame:
    """image, mask: (row, column). The mask has an LV; any other chamber that it lacks wasn't drawn."""

    image: Array
    mask: Array
    pixel_mm: tuple[float, float]
    kind: Kind
    subject: str
