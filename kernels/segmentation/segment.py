"""Labelling both ventricles in every frame."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.window import (
    Sampler,
    Window,
    context_step,
    out_of_window,
    standardise,
    with_neighbours,
)
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.networks.weights import Weights
from cohort.kernels.segmentation.key_frames import between_keys, key_frames, steadied, with_corrections
from cohort.kernels.segmentation.locate import Location, largest_part
from cohort.kernels.values import Array, Cine, Label

CLOSE_CALL = 1.5  # A difference of logits.
Mirrors = tuple[tuple[int, ...], ...]
AS_IT_IS: Mirrors = ((),)
BOTH_WAYS_UP: Mirrors = ((), (2, 3))
ALL_MIRRORS: Mirrors = ((), (2,), (3,), (2, 3))
FINE_SHARE = 0.5
PROBE_STRIDE = 4


def best_labels(leads: Tensor) -> Tensor:
    """Labels from (frame, 3, row, column) leads over the background. Five times as fast as argmax."""
    lv, myocardium, rv = leads.unbind(1)
    left = torch.maximum(lv, myocardium)
    labels = torch.maximum((myocardium > lv).byte() + 1, (rv > left).byte() * 3)
    return labels * (torch.maximum(left, rv) > 0)


@dataclass(frozen=True)
class Segmenter:
    """`fast` sees the key frames. `fine`, on smaller pixels, sees ED and ES."""

    fast: Runner
    fine: Runner

    @classmethod
    def from_weights(cls, weights: Weights, device: torch.device, precision: str) -> "Segmenter":
        return cls(*(Runner(weights.part(name).unet(), device, precision) for name in ("fast", "fine")))

    @property
    def about(self) -> dict[str, str]:
        return self.fast.about


@dataclass(frozen=True)
class Segmentation:
    """masks: uint8, shaped like the cine's pixels.

    uncertainty: pixels where the network hesitates, at the heart's edge and at the LV cavity's, per heart pixel.
    """

    masks: Array
    uncertainty: Array


def hesitation(leads: Tensor) -> Tensor:
    """Counts of close calls at the two edges, and of heart pixels."""
    best = leads.amax(1)
    inner = ((leads[:, 0] - leads[:, 1]).abs() < CLOSE_CALL) & (leads[:, :2].amax(1) > 0)
    return torch.stack([(best.abs() < CLOSE_CALL).sum(), inner.sum(), (best > 0).sum()])


@dataclass(frozen=True)
class Crop:
    """All that the network's side of the work needs: (slice, frame, row, column) pixels, base first."""

    pixels: Array
    pixel_mm: tuple[float, float]
    window: Window
    step: int
    thorough: bool


Labeller = Callable[[Crop, Segmenter], tuple[Array, Array]]


class Frames:
    """Some frames of a crop, made ready for a network. Its scores are the mean over the views that `mirrors` give."""

    def __init__(self, crop: Crop, network: Runner, frames: list[int], mirrors: Mirrors) -> None:
        self.window = crop.window.regridded(network.design.pixel_mm, network.design.stride)
        sample = Sampler(crop.pixels.shape[2:], crop.pixel_mm, self.window, network.device)
        self.network, self.step, self.mirrors = network, crop.step, mirrors
        self.images = torch.stack(
            [standardise(sample(pixels[frames]), (1, 2)).to(network.dtype) for pixels in crop.pixels]
        )

    def leads(self, index: int, picks: slice | list[int] = slice(None)) -> Tensor:
        """(frame, 3, row, column): how far each structure leads the background in one slice."""
        trios = self.images[with_neighbours(index, self.step, len(self.images))][:, picks]
        views = torch.cat([trios.flip(dims) for dims in self.mirrors], 1)
        scores = self.network.scores(views, 1, 1).to(torch.float32, memory_format=torch.contiguous_format)
        total = reduce(torch.add, map(torch.flip, scores.chunk(len(self.mirrors)), self.mirrors))
        return (total[:, 1:] - total[:, :1]).div_(len(self.mirrors))

    def leads_unless_empty(self, index: int) -> Tensor | None:
        """A slice with no hint of a ventricle in frames all through the beat isn't worth the others."""
        probed = self.leads(index, slice(None, None, PROBE_STRIDE))
        count = self.images.shape[1]
        if count > 2 * PROBE_STRIDE and probed.max() < -CLOSE_CALL:
            return None
        leads = probed.new_empty(count, *probed.shape[1:])
        leads[::PROBE_STRIDE] = probed
        if others := [frame for frame in range(count) if frame % PROBE_STRIDE]:
            leads[others] = self.leads(index, others)
        return steadied(leads)


def likely_phases(leads: Iterable[Tensor], weights: Tensor) -> list[int]:
    """The frames of largest and smallest LV, from each slice's leads in the key frames."""
    cavity = torch.stack([(best_labels(some) == Label.LV.value).sum((1, 2)) for some in leads]).sum(0)
    curve = weights @ cavity.to("cpu", torch.float32)
    return sorted({int(curve.argmax()), int(curve.argmin())})


@torch.inference_mode()
def label_crop(crop: Crop, segmenter: Segmenter) -> tuple[Array, Array]:
    """(frame, slice, row, column) labels of the pixels in the window, and the uncertainty.

    Scores, not labels, go back to the scanner's grid. All of it runs on the segmenter's device.
    """
    (slices, frames, *shape), window = crop.pixels.shape, crop.window
    keys, spans = key_frames(crop.pixels), window.covered(tuple(shape), crop.pixel_mm)
    labels = np.zeros((frames, slices, *(span.stop - span.start for span in spans)), np.uint8)
    at_keys = Frames(crop, segmenter.fast, keys, BOTH_WAYS_UP if crop.thorough else AS_IT_IS)
    leads = {
        index: some for index in range(slices) if (some := at_keys.leads_unless_empty(index)) is not None
    }
    if not leads:
        return labels, np.zeros(2)
    phases = likely_phases(leads.values(), weights := between_keys(keys, frames))
    at_phases = Frames(crop, segmenter.fine, phases, ALL_MIRRORS if crop.thorough else BOTH_WAYS_UP)
    weights, counts = with_corrections(weights, phases, FINE_SHARE).to(segmenter.fast.device), []
    for index, fast in leads.items():
        both = ((fast, at_keys.window), (at_phases.leads(index), at_phases.window))
        on_grid = torch.cat([out_of_window(*each, spans, crop.pixel_mm) for each in both])
        every_frame = torch.tensordot(weights, on_grid, 1)
        labels[:, index] = best_labels(every_frame).cpu().numpy()
        counts.append(hesitation(every_frame[phases]))
    *close_calls, heart_pixels = torch.stack(counts).sum(0).tolist()
    return labels, np.array(close_calls) / (heart_pixels + 1)


def segment(
    cine: Cine, location: Location, segmenter: Segmenter, thorough: bool = False, label: Labeller = label_crop
) -> Segmentation:
    """`thorough` takes a wider crop, and more mirror images. `label` may do its part on another machine."""
    turn, window = location.orientation, location.window(segmenter.fast.design, wide=thorough)
    pixels, pixel_mm = turn.view(cine.pixels), turn.pixel_mm(cine.pixel_mm)
    rows, columns = Sampler(pixels.shape[2:], pixel_mm, window, torch.device("cpu")).spans
    row_mm, column_mm = np.subtract(
        window.centre_mm, np.multiply((rows.start, columns.start), pixel_mm)
    ).tolist()
    window = replace(window, centre_mm=(row_mm, column_mm))
    crop = Crop(pixels[:, :, rows, columns], pixel_mm, window, context_step(cine.slice_spacing_mm), thorough)
    labels, uncertainty = label(crop, segmenter)
    masks = np.zeros(cine.pixels.shape, np.uint8)
    inside = turn.view(masks)[:, :, rows, columns][:, :, *window.covered(crop.pixels.shape[2:], pixel_mm)]
    inside[:] = np.stack([frame * largest_part(frame > 0) for frame in labels], 1)
    return Segmentation(masks, uncertainty)
