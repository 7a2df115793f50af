"""Drawing the slices that a stack lacks, with masks of given areas."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from cohort.kernels.completion.generator import PIXEL_MM, SIDE, STAGES, Generator, advance, hints_for
from cohort.kernels.geometry.heart import STRUCTURES, Heart
from cohort.kernels.geometry.window import Window, out_of_window
from cohort.kernels.networks.runtime import CPU_BATCH
from cohort.kernels.networks.weights import Weights
from cohort.kernels.values import Array

BLEND_MM = 5.0


def load_cascade(weights: Weights, device: torch.device) -> tuple[Generator, ...]:
    stages = tuple(Generator().eval() for _ in range(STAGES))
    for index, stage in enumerate(stages):
        stage.load_state_dict(weights.under(str(index)))
    return tuple(stage.to(device) for stage in stages)


def masks_of_area(chances: Array, areas_mm2: Array, pixel_mm: tuple[float, float]) -> Array:
    """From (frame, structure, row, column), give each structure in turn its likeliest free pixels."""
    masks = np.zeros((len(chances), chances[0, 0].size), np.uint8)
    counts = np.rint(areas_mm2 / np.prod(pixel_mm)).astype(int)
    for mask, frame_chances, frame_counts in zip(masks, chances, counts, strict=True):
        for label, chance, count in zip(STRUCTURES, frame_chances, frame_counts, strict=True):
            if count := min(count, np.count_nonzero(mask == 0) - 1):
                mask[np.argpartition(np.where(mask, np.inf, -chance.ravel()), count)[:count]] = label
    return masks.reshape(len(chances), *chances.shape[2:])


def through_cycle(heart: Heart, areas_mm2: Array) -> Array:
    """(slice, frame, structure) from areas at ED and ES: they beat in step with the acquired volume."""
    curve = heart.lv_curve
    contraction = ((curve.max() - curve) / max(np.ptp(curve), 1))[:, None]
    return np.asarray(areas_mm2[:, :1] * (1 - contraction) + areas_mm2[:, 1:] * contraction)


def as_stored(values: Array, dtype: np.dtype[np.generic]) -> Array:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype.str)
        values = np.rint(values).clip(limits.min, limits.max)
    return values.astype(dtype)


def draw(stage: Generator, stack: Tensor, hints: Tensor) -> tuple[Tensor, Tensor]:
    size = len(stack) if stack.is_cuda else CPU_BATCH
    images, scores = zip(*map(stage, stack.split(size), hints.split(size)), strict=True)
    return torch.cat(images), torch.cat(scores)


@torch.inference_mode()
def extend(
    heart: Heart, is_apex: bool, areas_mm2: Array, cascade: Sequence[Generator]
) -> tuple[Array, Array]:
    """Pixels and masks of the slices before `heart`'s first, nearest first. Only the heart's crop is drawn."""
    device, window = next(cascade[0].parameters()).device, Window(heart.centre_mm, (SIDE, SIDE), PIXEL_MM)
    stack, floor = heart.outermost(slice(None), window, device)
    spread, mean = torch.std_mean(stack[:, -1, 0].sqrt())
    stack[:, :, 0] = (stack[:, :, 0].sqrt() - mean) / (spread + 1e-9)
    spans, by_frame = window.covered(heart.pixels.shape[2:], heart.pixel_mm), through_cycle(heart, areas_mm2)
    pixels, masks = (np.zeros((len(by_frame), *a.shape[1:]), a.dtype) for a in (heart.pixels, heart.masks))
    pixels[:] = floor
    settings = [stack.new_full((len(stack),), value) for value in (is_apex, heart.spacing_mm)]
    for index, (stage, areas) in enumerate(zip(cascade, by_frame, strict=False)):
        image, scores = draw(stage, stack, hints_for(stack, stack.new_tensor(areas), *settings))
        stack = advance(stack, image, scores)
        planes = torch.cat([(image * spread + mean).clamp(min=0).square(), scores.softmax(1)[:, 1:]], 1)
        on_grid = out_of_window(planes, window, spans, heart.pixel_mm).cpu().numpy()
        pixels[index, :, *spans] = as_stored(on_grid[:, 0] + floor, pixels.dtype)
        masks[index, :, *spans] = masks_of_area(on_grid[:, 1:], areas, heart.pixel_mm)
    return pixels, masks


def between(heart: Heart, before: int, share: float) -> tuple[Array, Array]:
    """Pixels and masks that share of the way from slice `before` to the next: a blend of the two."""
    pair, weights = slice(before, before + 2), np.array([1 - share, share], np.float32)
    masks = np.zeros_like(heart.masks[0])
    if boxes := ndimage.find_objects(heart.masks[pair].any((0, 1)).astype(np.uint8)):
        crop, sigma = heart.masks[pair, :, *boxes[0]], BLEND_MM / np.array(heart.pixel_mm)
        shares = np.stack([np.tensordot(weights, crop == label.value, 1) for label in STRUCTURES], 1)
        shares[:, 1] += shares[:, 0]  # The wall is what the epicardium holds once the cavity is taken.
        chances = ndimage.gaussian_filter(shares, sigma, mode="constant", axes=(2, 3))
        areas_mm2 = np.tensordot(weights, heart.areas_mm2[pair, :, 1:], 1)
        masks[:, *boxes[0]] = masks_of_area(chances, areas_mm2, heart.pixel_mm)
    return as_stored(np.tensordot(weights, heart.pixels[pair], 1), heart.pixels.dtype), masks
