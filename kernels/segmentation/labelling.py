"""The networks' side of segmenting. All of it runs on their device, which may be in another process."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.beat import covers_beat
from cohort.kernels.geometry.window import (
    Sampler,
    Window,
    context_step,
    out_of_window,
    standardise,
    with_neighbours,
)
from cohort.kernels.metrics.indices import choose_phases
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.networks.weights import Weights
from cohort.kernels.segmentation.key_frames import between_keys, key_frames, with_corrections
from cohort.kernels.segmentation.outputs import DEPTH_UNIT_MM, OUTPUTS, VALVES, footprints, pooled
from cohort.kernels.segmentation.valves import ValvePlanes, smoothed_planes, through, voted_planes_mm
from cohort.kernels.values import Array, Label, usual_gap_mm

CLOSE_CALL = 1.5  # A difference of logits.
ROWS, COLUMNS = -2, -1
Mirrors = tuple[tuple[int, ...], ...]
AS_IT_IS: Mirrors = ((),)
BOTH_WAYS_UP: Mirrors = ((), (ROWS, COLUMNS))
ALL_MIRRORS: Mirrors = ((), (ROWS,), (COLUMNS,), (ROWS, COLUMNS))
FINE_SHARE = 0.5
PROBE_STRIDE = 4
COARSE_STRIDE = 3
STRUCTURES = len(Label) - 1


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

    @property
    def finds_valves(self) -> bool:
        """Networks in model format 1 don't. Their outlines stop where they take the ventricles to end."""
        return self.fast.design.outputs == OUTPUTS


@dataclass(frozen=True)
class Effort:
    """thorough: a wider crop and more mirror images. every_frame: no frame's scores are interpolated."""

    thorough: bool = False
    every_frame: bool = False


@dataclass(frozen=True)
class Crop:
    """All that the networks need. pixels: (slice, frame, row, column), base first. phases: (frame,) of the beat.

    ed_frame, es_frame: where the user has chosen them.
    """

    pixels: Array
    pixel_mm: tuple[float, float]
    slice_mm: Array
    phases: Array
    window: Window
    effort: Effort
    ed_frame: int | None = None
    es_frame: int | None = None


@dataclass(frozen=True)
class Labelling:
    """What the networks saw, base first, before any clean-up.

    labels: (slice, frame, row, column) of the pixels in the window. They go on past the valves.
    depths_mm: (slice, frame, valve) each slice's own estimate of its depth below the valves; NaN if it is empty.
    hesitation: (slice, frame) the doubt in the slice's labels, per pixel of heart in the stack's widest slice.
    uncertainty: close calls at the heart's edge and at the LV cavity's, per heart pixel, at ED and ES.
    """

    labels: Array
    planes: ValvePlanes
    depths_mm: Array
    hesitation: Array
    uncertainty: Array


Labeller = Callable[[Crop, Segmenter], Labelling]


def best_labels(leads: Tensor) -> Tensor:
    """Labels from (..., 3, row, column) leads over the background. Five times as fast as argmax."""
    lv, myocardium, rv = leads.unbind(-3)
    left = torch.maximum(lv, myocardium)
    labels = torch.maximum((myocardium > lv).byte() + 1, (rv > left).byte() * 3)
    return labels * (torch.maximum(left, rv) > 0)


def close_calls(leads: Tensor) -> Tensor:
    """Counts of close calls at the two edges, and of heart pixels."""
    (lv, myocardium, _), best = leads.unbind(-3), leads.amax(-3)
    inner = ((lv - myocardium).abs() < CLOSE_CALL) & (torch.maximum(lv, myocardium) > 0)
    return torch.stack([(best.abs() < CLOSE_CALL).sum(), inner.sum(), (best > 0).sum()])


def in_groups(slices: list[int], images_each: int, network: Runner) -> Iterator[list[int]]:
    """A slice at a time on a CPU, whose cache holds no more; a whole visit on a GPU."""
    size = max(1, network.batch_size // images_each)
    return (slices[start : start + size] for start in range(0, len(slices), size))


class Frames:
    """Some frames of a crop, made ready for a network. Its scores are the mean over the views that `mirrors` give."""

    def __init__(self, crop: Crop, network: Runner, frames: list[int], mirrors: Mirrors) -> None:
        self.window = crop.window.regridded(network.design.pixel_mm, network.design.stride)
        self.network, self.mirrors, self.step = network, mirrors, context_step(usual_gap_mm(crop.slice_mm))
        sample = Sampler(crop.pixels.shape[2:], crop.pixel_mm, self.window, network.device)
        groups = in_groups(list(range(len(crop.pixels))), len(frames), network)
        sampled = (sample(crop.pixels[np.ix_(group, frames)]) for group in groups)
        self.images = torch.cat([standardise(each, (ROWS, COLUMNS)).to(network.dtype) for each in sampled])

    def outputs(self, slices: list[int], frames: slice | list[int] = slice(None)) -> Tensor:
        """(slice, frame, output, row, column): each structure's lead over the background, then the depths."""
        images, parts = self.images[:, frames], []
        for group in in_groups(slices, images.shape[1] * len(self.mirrors), self.network):
            neighbours = [with_neighbours(index, self.step, len(images)) for index in group]
            trios = images[torch.tensor(neighbours)].transpose(1, 2)
            views = torch.stack([trios.flip(axes) for axes in self.mirrors])
            scores = self.network(views.flatten(0, 2)).unflatten(0, views.shape[:3])
            scores = scores.to(torch.float32, memory_format=torch.contiguous_format)
            mean = reduce(torch.add, map(torch.flip, scores, self.mirrors)).div_(len(self.mirrors))
            mean[:, :, 1 : len(Label)] -= mean[:, :, :1]
            parts.append(mean[:, :, 1:])
        return torch.cat(parts)

    def outputs_near_heart(self) -> tuple[list[int], Tensor]:
        """A slice with no hint of a ventricle in frames all through the beat isn't worth the others."""
        slices, count = list(range(len(self.images))), self.images.shape[1]
        if count <= 2 * PROBE_STRIDE:
            return slices, self.outputs(slices)
        probed = self.outputs(slices, slice(None, None, PROBE_STRIDE))
        has_hint = (probed[:, :, :STRUCTURES].amax((1, 2, 3, 4)) > -CLOSE_CALL).tolist()
        slices = [index for index in slices if has_hint[index]] or slices[:1]
        others = [frame for frame in range(count) if frame % PROBE_STRIDE]
        outputs = probed.new_empty(len(slices), count, *probed.shape[2:])
        outputs[:, ::PROBE_STRIDE], outputs[:, others] = probed[slices], self.outputs(slices, others)
        return slices, outputs


@dataclass(frozen=True)
class Summary:
    """A few numbers for each (slice, frame) that a network saw."""

    cavity_pixels: Array
    hesitation: Array
    depths_mm: Array

    @classmethod
    def of(cls, outputs: Tensor) -> "Summary":
        coarse = outputs[..., ::COARSE_STRIDE, ::COARSE_STRIDE]
        leads, depth_maps = coarse[:, :, :STRUCTURES], coarse[:, :, STRUCTURES:]
        chances = torch.cat([torch.zeros_like(leads[:, :, :1]), leads], 2).softmax(2)
        widest = chances[:, :, 1:].sum((2, 3, 4)).amax(0) + 1
        columns = [
            chances[:, :, Label.LV].sum((ROWS, COLUMNS))[..., None],
            ((1 - chances.amax(2)).sum((ROWS, COLUMNS)) / widest)[..., None],
        ]
        if depth_maps.numel():
            columns.append(DEPTH_UNIT_MM * pooled(depth_maps, footprints(chances[:, :, 1:].mean(0))))
        numbers = torch.cat(columns, 2).cpu().double().numpy()  # One wait for the device.
        depths_mm = (
            numbers[..., 2:] if depth_maps.numel() else np.full((*numbers.shape[:2], len(VALVES)), np.nan)
        )
        return cls(numbers[..., 0], numbers[..., 1], depths_mm)


@torch.inference_mode()
def label_crop(crop: Crop, segmenter: Segmenter) -> Labelling:
    """The fast network's scores at the key frames, corrected by the fine one's at ED and ES."""
    frames, thorough = crop.pixels.shape[1], crop.effort.thorough
    keys = key_frames(crop.pixels, crop.effort.every_frame or not covers_beat(crop.phases))
    to_frames = between_keys(keys, frames)
    at_keys = Frames(crop, segmenter.fast, keys, BOTH_WAYS_UP if thorough or frames <= 4 else AS_IT_IS)
    slices, fast = at_keys.outputs_near_heart()
    slice_mm, seen = crop.slice_mm[slices], Summary.of(fast)
    planes = smoothed_planes(voted_planes_mm(seen.depths_mm, slice_mm), keys, crop.phases)
    lv_shares = planes.shares(crop.slice_mm)[slices, :, Label.LV] if segmenter.finds_valves else 1
    lv_curve = (lv_shares * (seen.cavity_pixels @ to_frames.numpy().T)).sum(0)

    phases = sorted(set(choose_phases(lv_curve, crop.ed_frame, crop.es_frame)))
    at_phases = Frames(crop, segmenter.fine, phases, ALL_MIRRORS if thorough else BOTH_WAYS_UP)
    fine = at_phases.outputs(slices)
    changes_mm = voted_planes_mm(Summary.of(fine).depths_mm, slice_mm) - planes.depth_mm[phases]
    planes = ValvePlanes(planes.depth_mm + FINE_SHARE * through(changes_mm, phases, lv_curve))

    # Scores, not labels, go back to the scanner's grid.
    spans = crop.window.covered(crop.pixels.shape[2:], crop.pixel_mm)
    labels = np.zeros((*crop.pixels.shape[:2], *(span.stop - span.start for span in spans)), np.uint8)
    weights, counts = with_corrections(to_frames, phases, FINE_SHARE).to(fast.device), []
    for group in in_groups(list(range(len(slices))), len(keys), segmenter.fast):
        part = slice(group[0], group[-1] + 1)
        both = ((fast[part, :, :STRUCTURES], at_keys.window), (fine[part, :, :STRUCTURES], at_phases.window))
        on_grid = torch.cat([out_of_window(*each, spans, crop.pixel_mm) for each in both], 1)
        leads = (weights @ on_grid.flatten(2)).unflatten(2, on_grid.shape[2:])
        labels[slices[part]] = best_labels(leads).cpu().numpy()
        counts.append(close_calls(leads[:, phases]))
    *close, heart_pixels = torch.stack(counts).sum(0).tolist()

    depths_mm, hesitation = np.full((*labels.shape[:2], len(VALVES)), np.nan), np.zeros(labels.shape[:2])
    depths_mm[slices] = to_frames.numpy() @ seen.depths_mm
    hesitation[slices] = (seen.hesitation @ to_frames.numpy().T).clip(0)
    return Labelling(labels, planes, depths_mm, hesitation, np.array(close) / (heart_pixels + 1))
