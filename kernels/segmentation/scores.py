"""A network's scores for some frames of a crop, and what is read from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.window import (
    Sampler,
    Window,
    context_step,
    standardise,
    with_neighbours,
)
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.segmentation.outputs import CAVITY_BELOW, DEPTH_UNIT_MM, VALVES, footprints, pooled
from cohort.kernels.values import Array, Label, usual_gap_mm

CLOSE_CALL = 1.5  # A difference of logits.
ROWS, COLUMNS = -2, -1
Mirrors = tuple[tuple[int, ...], ...]
AS_IT_IS: Mirrors = ((),)
BOTH_WAYS_UP: Mirrors = ((), (ROWS, COLUMNS))
ALL_MIRRORS: Mirrors = ((), (ROWS,), (COLUMNS,), (ROWS, COLUMNS))
PROBE_STRIDE = 4
COARSE_STRIDE = 3
STRUCTURES = len(Label) - 1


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


def mirrored(images: Tensor, axes: tuple[int, ...]) -> Tensor:
    """torch would copy the images even for no axes."""
    return images.flip(axes) if axes else images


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
            views = torch.stack([mirrored(trios, axes) for axes in self.mirrors])
            scores = self.network(views.flatten(0, 2)).unflatten(0, views.shape[:3])
            scores = scores.to(torch.float32, memory_format=torch.contiguous_format)
            mean = reduce(Tensor.add_, map(mirrored, scores, self.mirrors, strict=True))
            if len(self.mirrors) > 1:
                mean /= len(self.mirrors)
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
    """A few numbers for each (slice, frame) that a network saw. Areas and depths are for each valve."""

    cavities_mm2: Array
    hesitation: Array
    depths_mm: Array

    @classmethod
    def of(cls, outputs: Tensor, window: Window) -> Summary:
        coarse = outputs[..., ::COARSE_STRIDE, ::COARSE_STRIDE]
        leads, depth_maps = coarse[:, :, :STRUCTURES], coarse[:, :, STRUCTURES:]
        chances = torch.cat([torch.zeros_like(leads[:, :, :1]), leads], 2).softmax(2)
        widest = chances[:, :, 1:].sum((2, 3, 4)).amax(0) + 1
        columns = [
            torch.stack([chances[:, :, CAVITY_BELOW[valve]].sum((ROWS, COLUMNS)) for valve in VALVES], 2),
            ((1 - chances.amax(2)).sum((ROWS, COLUMNS)) / widest)[..., None],
        ]
        if depth_maps.numel():
            columns.append(DEPTH_UNIT_MM * pooled(depth_maps, footprints(chances[:, :, 1:].mean(0))))
        numbers = torch.cat(columns, 2).cpu().double().numpy()  # One wait for the device.
        pixels, hesitation, depths_mm = np.split(numbers, [len(VALVES), len(VALVES) + 1], 2)
        cavities_mm2 = pixels * (COARSE_STRIDE * window.pixel_mm) ** 2
        return cls(
            cavities_mm2, hesitation[..., 0], depths_mm if depths_mm.size else np.full_like(pixels, np.nan)
        )
