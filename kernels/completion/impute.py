"""Drawing the slices that a stack lacks, with masks of given areas."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from cohort.kernels.completion.detail import with_detail
from cohort.kernels.completion.detector import cavity_centre_mm
from cohort.kernels.completion.generator import (
    FORMAT_1_DESIGN,
    STAGES,
    Drawing,
    Generator,
    GeneratorDesign,
    Request,
    advance,
    hints_for,
)
from cohort.kernels.completion.shortfall import ED
from cohort.kernels.completion.upright import CAVITY_TO_CENTRE_MM, Turn, upright_axes
from cohort.kernels.geometry.heart import STRUCTURES, End, Heart
from cohort.kernels.geometry.window import Window, out_of_window
from cohort.kernels.networks.runtime import BatchRunner
from cohort.kernels.networks.weights import Weights
from cohort.kernels.segmentation.key_frames import between_keys, key_frames
from cohort.kernels.values import Array, Label

BLEND_MM = 5.0
CPU_BATCH = 4
TURNING_MARGIN_PIXELS, RIM_PIXELS = 24, 3
STEADYING, LEAST_FRAMES_TO_STEADY = (0.15, 0.7, 0.15), 8


@dataclass(frozen=True)
class Cascade:
    """A generator for the first missing slice, one for the second and one for the third.

    handedness: for an upright design, the weights that tell the anterior side from the inferior.
    """

    design: GeneratorDesign
    stages: tuple[BatchRunner, ...]
    handedness: Array | None = None

    @classmethod
    def from_weights(cls, weights: Weights, device: torch.device) -> Cascade:
        design = GeneratorDesign(**weights.about["design"]) if "design" in weights.about else FORMAT_1_DESIGN
        stages = [Generator(design) for _ in range(STAGES)]
        for index, stage in enumerate(stages):
            stage.load_state_dict(weights.under(str(index)))
        runners = tuple(BatchRunner(stage, device, cpu_batch=CPU_BATCH) for stage in stages)
        return cls(design, runners, weights.tensors["handedness"].numpy() if design.upright else None)

    def turn(self, heart: Heart, end: End) -> Turn:
        """To the picture that the generators see of that end. `heart` is base first."""
        axes, centre_mm = np.eye(2), np.array(heart.centre_mm)
        outward = heart.from_end(end)
        outer_masks = outward.masks[outward.outer_trio, heart.phases[ED]]
        if self.handedness is not None and (outer_masks == Label.LV).any():
            axes = upright_axes(heart, self.handedness)
            centre_mm = cavity_centre_mm(outer_masks, heart.pixel_mm) + CAVITY_TO_CENTRE_MM @ axes
        return Turn.of(self.design.side, self.design.pixel_mm, axes, centre_mm)


def masks_of_area(chances: Array, areas_mm2: Array, pixel_mm: tuple[float, float]) -> Array:
    """From (frame, structure, row, column), give each structure in turn its likeliest free pixels."""
    masks = np.zeros((len(chances), chances[0, 0].size), np.uint8)
    counts = np.rint(areas_mm2 / np.prod(pixel_mm)).astype(int)
    for mask, frame_chances, frame_counts in zip(masks, chances, counts, strict=True):
        for label, chance, count in zip(STRUCTURES, frame_chances, frame_counts, strict=True):
            if count := min(count, np.count_nonzero(mask == 0) - 1):
                mask[np.argpartition(np.where(mask, np.inf, -chance.ravel()), count)[:count]] = label
    return masks.reshape(len(chances), *chances.shape[2:])


def through_cycle(heart: Heart, at_ed_and_es: Array) -> Array:
    """(frame, ...) from (phase, ...) values. They beat in step with the acquired volume, so they can't flicker."""
    curve, (ed, es) = heart.lv_curve, heart.phases
    contraction = np.clip((curve[ed] - curve) / max(curve[ed] - curve[es], 1), 0, 1)
    return np.tensordot(np.column_stack([1 - contraction, contraction]), at_ed_and_es, 1)


def steadied(images: Array) -> Array:
    """(frame, row, column) through the beat. Each frame is drawn on its own, so they would flicker a little."""
    if len(images) < LEAST_FRAMES_TO_STEADY:
        return images
    return np.asarray(ndimage.convolve1d(images, STEADYING, axis=0, mode="wrap"))


def as_stored(values: Array, dtype: np.dtype[np.generic]) -> Array:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype.str)
        values = np.rint(values).clip(limits.min, limits.max)
    return values.astype(dtype)


def rim_fade(side: int) -> Tensor:
    """(row, column) 1, falling to 0 at the picture's edges."""
    inward = (torch.arange(side).minimum(torch.arange(side).flip(0)) / RIM_PIXELS).clamp(max=1)
    return inward[:, None] * inward


@torch.inference_mode()
def extend(
    whole: Heart, end: End, areas_mm2: Array, levels_mm: Array, cascade: Cascade
) -> tuple[Array, Array]:
    """Pixels and masks of the slices beyond that end of a base-first heart, nearest first. Only its crop is drawn.

    areas_mm2: (slice, phase, structure) and levels_mm: (slice, phase) of those slices.
    The generators draw key frames, and the frames between are interpolated. Where their turned picture doesn't
    reach the crop's corners, the outermost slice shows.
    """
    heart, turn, design = whole.from_end(end), cascade.turn(whole, end), cascade.design
    crop = Window(heart.centre_mm, (design.side, design.side), design.pixel_mm)
    spans = crop.covered(heart.pixels.shape[2:], heart.pixel_mm)
    keys = key_frames(heart.pixels[heart.outer_trio, :, *spans])
    to_frames = between_keys(keys, heart.pixels.shape[1]).numpy()
    margin, fade = (TURNING_MARGIN_PIXELS, rim_fade(design.side)) if design.upright else (0, 1.0)
    wide = replace(crop, shape=(design.side + 2 * margin,) * 2)
    planes, darkest = heart.outermost(keys, wide, torch.device("cpu"))
    planes[:, :, 0].sqrt_()
    stack = turn.forth(planes.flatten(1, 2), wide).unflatten(1, planes.shape[1:3])
    spread, mean = torch.std_mean(stack[:, -1, 0])
    stack[:, :, 0] = (stack[:, :, 0] - mean) / (spread + 1e-9)
    outermost = stack[:, -1, 0]
    acquired = (heart.pixels[0, keys][:, *spans].astype(np.float32) - darkest).clip(0)

    pixels = np.full((len(areas_mm2), *heart.pixels.shape[1:]), darkest, heart.pixels.dtype)
    masks = np.zeros(pixels.shape, heart.masks.dtype)
    for index, stage in enumerate(cascade.stages[: len(areas_mm2)]):
        frame_areas_mm2 = through_cycle(heart, areas_mm2[index])
        request = Request(
            areas_mm2=stack.new_tensor(frame_areas_mm2[keys]),
            level_mm=stack.new_tensor(through_cycle(heart, levels_mm[index])[keys]),
            is_apex=stack.new_full((len(keys),), end == "apex"),
            spacing_mm=stack.new_full((len(keys),), heart.spacing_mm),
        )
        stack = advance(stack, Drawing(*stage(stack, hints_for(stack, request, design))))
        new = stack[:, -1].clone()
        new[:, 0] = spread * (new[:, 0] - outermost) * fade
        new = turn.back(new, wide)
        new[:, 0] = (planes[:, -1, 0] + new[:, 0]).clamp(min=0).square()
        at_keys = out_of_window(new, wide, spans, heart.pixel_mm).numpy()
        images = [with_detail(*pair, heart.pixel_mm) for pair in zip(at_keys[:, 0], acquired, strict=True)]
        at_keys[:, 0] = steadied(np.array(images))
        drawn = np.tensordot(to_frames, at_keys, 1)
        pixels[index, :, *spans] = as_stored(drawn[:, 0].clip(0) + darkest, pixels.dtype)
        masks[index, :, *spans] = masks_of_area(drawn[:, 1:], frame_areas_mm2, heart.pixel_mm)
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
