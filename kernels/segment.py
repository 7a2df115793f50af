"""Labelling both ventricles in every frame."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.locate import Location, largest_part
from cohort.kernels.runtime import Runner
from cohort.kernels.values import Array, Cine
from cohort.kernels.window import Sampler, Window, context_step, out_of_window, standardise

CLOSE_CALL = 1.5  # A difference of logits.
MIRRORS = ((2,), (3,), (2, 3))


def best_labels(leads: Tensor) -> Tensor:
    """Labels from (frame, 3, row, column) leads over the background. Five times as fast as argmax."""
    lv, myocardium, rv = leads.unbind(1)
    left = torch.maximum(lv, myocardium)
    labels = torch.maximum((myocardium > lv).byte() + 1, (rv > left).byte() * 3)
    return labels * (torch.maximum(left, rv) > 0)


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


Labeller = Callable[[Crop, Runner], tuple[Array, Array]]


@torch.inference_mode()
def label_crop(crop: Crop, segmenter: Runner) -> tuple[Array, Array]:
    """(frame, slice, row, column) labels of the pixels in the window, and the uncertainty.

    Scores, not labels, go back to the scanner's grid. All of it runs on the segmenter's device.
    """
    shape, window = crop.pixels.shape[2:], crop.window
    sample, spans = (
        Sampler(shape, crop.pixel_mm, window, segmenter.device),
        window.covered(shape, crop.pixel_mm),
    )
    images = torch.stack(
        [standardise(sample(frames), (0, 1, 2)).to(segmenter.dtype) for frames in crop.pixels]
    )
    mirrors = {dims: images.flip(dims) for dims in (MIRRORS if crop.thorough else ())}
    slices, counts = [], []
    for index in range(len(images)):
        scores = segmenter.scores(images, index, crop.step).to(
            torch.float32, memory_format=torch.contiguous_format
        )
        for dims, mirrored in mirrors.items():
            scores += segmenter.scores(mirrored, index, crop.step).flip(dims)
        leads = (scores[:, 1:] - scores[:, :1]).div_(1 + len(mirrors))
        counts.append(hesitation(leads[:: max(1, len(leads) // 4)]))
        slices.append(best_labels(out_of_window(leads, window, spans, crop.pixel_mm)))
    *close_calls, heart_pixels = torch.stack(counts).sum(0).tolist()
    return torch.stack(slices, 1).cpu().numpy(), np.array(close_calls) / (heart_pixels + 1)


def segment(
    cine: Cine, location: Location, segmenter: Runner, thorough: bool = False, label: Labeller = label_crop
) -> Segmentation:
    """`thorough` averages four mirror images of a wider crop. `label` may do its part on another machine."""
    turn, window = location.orientation, location.window(segmenter.design, wide=thorough)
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
