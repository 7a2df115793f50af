"""Labelling both ventricles in every frame."""

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.locate import Location, largest_part
from cohort.kernels.runtime import Runner
from cohort.kernels.values import Array, Cine
from cohort.kernels.window import Sampler, context_step, out_of_window, standardise


def best_labels(leads: Tensor) -> Tensor:
    """Labels from (frame, 3, row, column) leads over the background. Five times as fast as argmax."""
    lv, myocardium, rv = leads.unbind(1)
    left = torch.maximum(lv, myocardium)
    labels = torch.maximum((myocardium > lv).byte() + 1, (rv > left).byte() * 3)
    return labels * (torch.maximum(left, rv) > 0)


@torch.inference_mode()
def segment(cine: Cine, location: Location, segmenter: Runner) -> Array:
    """uint8 masks shaped like the cine's pixels. Scores, not labels, go back to the scanner's grid."""
    turn, window = location.orientation, location.window(segmenter.design)
    pixels, pixel_mm = turn.view(cine.pixels), turn.pixel_mm(cine.pixel_mm)
    sample = Sampler(pixels.shape[2:], pixel_mm, window, segmenter.device)
    images = torch.stack([standardise(sample(frames), (0, 1, 2)).to(segmenter.dtype) for frames in pixels])
    spans, step = window.covered(pixels.shape[2:], pixel_mm), context_step(cine.slice_spacing_mm)
    slices = []
    for index in range(len(images)):
        scores = segmenter.scores(images, index, step).to(
            torch.float32, memory_format=torch.contiguous_format
        )
        slices.append(best_labels(out_of_window(scores[:, 1:] - scores[:, :1], window, spans, pixel_mm)))
    labels = torch.stack(slices, 1).cpu().numpy()
    for frame in labels:
        frame *= largest_part(frame > 0)
    masks = np.zeros(cine.pixels.shape, np.uint8)
    turn.view(masks)[:, :, spans[0], spans[1]] = labels.swapaxes(0, 1)
    return masks
