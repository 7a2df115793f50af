"""Labelling both ventricles in every frame: first their outlines, then where they end."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from cohort.kernels.geometry.beat import frame_phases
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.geometry.window import Sampler
from cohort.kernels.metrics.indices import slice_areas_mm2
from cohort.kernels.segmentation.labelling import Labeller, Segmenter, label_crop
from cohort.kernels.segmentation.locate import Location
from cohort.kernels.segmentation.outlines import clean_up
from cohort.kernels.segmentation.scores import Crop, Effort
from cohort.kernels.segmentation.valves import ValvePlanes, counted_shares
from cohort.kernels.values import Array, Cine, Label


@dataclass(frozen=True)
class Evidence:
    """What the checks may want to know of how outlines came about. Slices are base first.

    depths_mm, hesitation, uncertainty: as in `Labelling`.
    cleaned_mm2: (slice, frame) the area that changed when the outlines were made whole.
    """

    depths_mm: Array
    hesitation: Array
    cleaned_mm2: Array
    uncertainty: Array


@dataclass(frozen=True)
class Segmentation:
    """outlines: (slice, frame, row, column) whole shapes, which go on past the valves. They lie in `box` of
    the cine once `turn` has put its base first.

    shares: (slice, frame, label), base first, how much of each outline is ventricle.
    evidence: None where no network drew the outlines.
    """

    cine: Cine
    turn: Orientation
    box: tuple[slice, slice]
    outlines: Array
    planes: ValvePlanes
    shares: Array
    evidence: Evidence | None = None
    ed_frame: int | None = None
    es_frame: int | None = None

    @classmethod
    def of_masks(cls, cine: Cine, masks: Array, turn: Orientation) -> Segmentation:
        """Masks that are laid out as the cine is, and count as they stand."""
        outlines = turn.view(masks)
        areas_mm2 = slice_areas_mm2(outlines, cine.pixel_mm)
        planes = ValvePlanes.of_masks(areas_mm2, turn.depth_mm(cine))
        return cls(cine, turn, (slice(None), slice(None)), outlines, planes, np.ones(areas_mm2.shape))

    def ended_at(self, planes: ValvePlanes) -> Segmentation:
        return replace(self, planes=planes, shares=planes.shares(self.turn.depth_mm(self.cine)))

    @property
    def seen_planes_mm(self) -> Array | None:
        """(frame, valve), if a network placed the planes. Those taken from masks can't lie beyond the stack."""
        is_seen = self.evidence is not None and not np.isnan(self.evidence.depths_mm).all()
        return self.planes.depth_mm if is_seen else None

    @cached_property
    def outline_areas_mm2(self) -> Array:
        return slice_areas_mm2(self.outlines, self.cine.pixel_mm)

    @cached_property
    def counted(self) -> Array:
        """(slice, frame, label), base first: the volumes are the masks' sums with these weights."""
        return counted_shares(self.outline_areas_mm2, self.shares)

    @cached_property
    def masks(self) -> Array:
        """Laid out as the cine is: the outlines of slices that are mostly ventricle."""
        masks = np.zeros(self.cine.pixels.shape, np.uint8)
        inside = self.turn.view(masks)[:, :, *self.box]
        inside[:] = self.outlines
        for index, frame, label in np.argwhere((self.counted == 0) & (self.outline_areas_mm2 > 0)):
            inside[index, frame][self.outlines[index, frame] == label] = Label.BACKGROUND
        return masks

    @cached_property
    def heart(self) -> Heart:
        heart = Heart.of(self.cine, self.masks, self.turn, self.outline_areas_mm2 * (self.counted > 0))
        valves_mm, chosen = self.planes.depth_mm, (self.ed_frame, self.es_frame)
        return replace(heart, shares=self.counted, valve_depths_mm=valves_mm, chosen_phases=chosen)


@dataclass(frozen=True)
class Request:
    """How to segment. `label` may do its part on another machine. The user may have chosen ED or ES."""

    effort: Effort = field(default_factory=Effort)
    label: Labeller = label_crop
    ed_frame: int | None = None
    es_frame: int | None = None


def segment(
    cine: Cine, location: Location, segmenter: Segmenter, request: Request | None = None
) -> Segmentation:
    request, turn = request or Request(), location.orientation
    window = location.window(segmenter.fast.design, wide=request.effort.thorough)
    pixels, pixel_mm, slice_mm = turn.view(cine.pixels), turn.pixel_mm(cine.pixel_mm), turn.depth_mm(cine)
    rows, columns = Sampler(pixels.shape[2:], pixel_mm, window, torch.device("cpu")).spans
    row_mm, column_mm = np.subtract(
        window.centre_mm, np.multiply((rows.start, columns.start), pixel_mm)
    ).tolist()
    window = replace(window, centre_mm=(row_mm, column_mm))
    chosen = request.ed_frame, request.es_frame
    crop = Crop(
        pixels[:, :, rows, columns], pixel_mm, slice_mm, frame_phases(cine), window, request.effort, *chosen
    )

    seen = request.label(crop, segmenter)
    outlines = np.require(seen.labels, requirements="W")
    cleaned_mm2 = clean_up(outlines) * np.prod(pixel_mm)
    row_span, column_span = (
        slice(outer.start + inner.start, outer.start + inner.stop)
        for outer, inner in zip((rows, columns), window.covered(crop.pixels.shape[2:], pixel_mm), strict=True)
    )
    planes, shares = seen.planes, seen.planes.shares(slice_mm)
    if not segmenter.finds_valves:
        planes, shares = (
            ValvePlanes.of_masks(slice_areas_mm2(outlines, pixel_mm), slice_mm),
            np.ones_like(shares),
        )
    evidence = Evidence(seen.depths_mm, seen.hesitation, cleaned_mm2, seen.uncertainty)
    return Segmentation(cine, turn, (row_span, column_span), outlines, planes, shares, evidence, *chosen)
