"""How one visit is to be analysed."""

from dataclasses import dataclass, field

from cohort.kernels.segmentation.labelling import Labeller, label_crop
from cohort.kernels.values import Correction
from cohort.pipeline.models import Models
from cohort.pipeline.stopwatch import Stopwatch


@dataclass(frozen=True)
class Steps:
    """label: runs the segmenter's networks, here or on a GPU worker.

    correction: what a reviewer or another tool has settled. If its masks cover every frame, no network draws any.
    ed_is_first_frame: take frame 0 as ED, rather than the frame of largest LV.
    every_frame: segment every frame, rather than key frames.
    """

    models: Models
    timed: Stopwatch = field(default_factory=Stopwatch)
    impute: bool = True
    label: Labeller = label_crop
    correction: Correction = field(default_factory=Correction)
    ed_is_first_frame: bool = False
    every_frame: bool = False
