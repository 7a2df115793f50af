"""The parts of an evaluation, apart so that the command line can list them without loading torch."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass

EVALUATION_PARTS = ("segmentation", "completion", "mesh", "quality", "repeatability")
