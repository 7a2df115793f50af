"""The networks' side of segmenting. All of it runs on their device, which may be in another process."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cohort.kernels.geometry.beat import covers_beat
from cohort.kernels.geometry.window import (
    Window,
    out_of_window,
)
from cohort.kernels.metrics.indices import choose_phases
from cohort.kernels.networks.runtime import Runner
from cohort.kernels.networks.weights import Weights
from cohort.kernels.segmentation.key_frames import between_keys, key_frames, with_corrections
from cohort.kernels.segmentation.outputs import MITRAL, OUTPUTS, VALVE_ABOVE, VALVES
from cohort.kernels.segmentation.scores import (
    ALL_MIRRORS,
    AS_IT_IS,
    BOTH_WAYS_UP,
    STRUCTURES,
    Crop,
    Frames,
    Summary,
    best_labels,
    close_calls,
    in_groups,
)
from cohort.kernels.segmentation.valves import (
    LEAST_FRAMES_TO_SMOOTH,
    OFFSETS_MM,
    SecondOpinion,
    ValvePlanes,
    smoothed_planes,
    through,
    ventricles_share,
    voted_planes_mm,
)
from cohort.kernels.values import Array, Label, usual_gap_mm

FINE_SHARE_OF_WALLS, FINE_SHARE_OF_PLANES = 0.5, 0.6


@dataclass(frozen=True)
class Segmenter:
    """`fast` sees the key frames. Its outlines go on past the valves, and it tells each slice's depth below them.

    `fine`, on smaller pixels, sees ED and ES, and draws them as the experts do. It refines walls and planes.
    """

    fast: Runner
    fine: Runner

    @classmethod
    def from_weights(cls, weights: Weights, device: torch.device, precision: str) -> Segmenter:
        return cls(*(Runner(weights.part(name).unet(), device, precision) for name in ("fast", "fine")))

    @property
    def about(self) -> dict[str, str]:
        return self.fast.about

    @property
    def finds_valves(self) -> bool:
        """Networks in model format 1 don't. Their outlines stop where they take the ventricles to end."""
        return self.fast.design.outputs == OUTPUTS

    @property
    def has_second_opinion(self) -> bool:
        """Whether the fine network stops at the valves while the fast one goes on."""
        return self.finds_valves and self.fine.design.outputs == len(Label)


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


@dataclass(frozen=True)
class Scores:
    """(slice, frame, structure, row, column) leads over the background, on a window's pixels."""

    leads: Tensor
    window: Window


def blended_labels(
    crop: Crop,
    fast: Scores,
    fine: Scores,
    to_frames: Tensor,
    phases: list[int],
    trust: Array,
    network: Runner,
) -> tuple[Array, Array]:
    """Labels for every frame, and the `uncertainty`. Scores, not labels, go back to the scanner's grid.

    to_frames: (frame, key) weights. trust: (slice, phase, valve) in the fine network's walls.
    """
    spans, device = crop.window.covered(crop.pixels.shape[2:], crop.pixel_mm), fast.leads.device
    weights = with_corrections(to_frames, phases, FINE_SHARE_OF_WALLS).to(device)
    to_phases, trust_in_fine = to_frames[phases].to(device), fast.leads.new_tensor(trust[:, :, VALVE_ABOVE])
    labels, counts = [], []
    for group in in_groups(list(range(len(trust))), to_frames.shape[1], network):
        part = slice(group[0], group[-1] + 1)
        at_keys, refined = (
            out_of_window(scores.leads[part], scores.window, spans, crop.pixel_mm) for scores in (fast, fine)
        )
        unrefined = (to_phases @ at_keys.flatten(2)).view_as(refined)
        at_phases = torch.lerp(unrefined, refined, trust_in_fine[part, ..., None, None])
        leads = (weights @ torch.cat([at_keys, at_phases], 1).flatten(2)).unflatten(2, at_keys.shape[2:])
        labels.append(best_labels(leads))
        counts.append(close_calls(leads[:, phases]))
    *close, heart_pixels = torch.stack(counts).sum(0).tolist()
    return torch.cat(labels).cpu().numpy(), np.array(close) / (heart_pixels + 1)


@torch.inference_mode()
def label_crop(crop: Crop, segmenter: Segmenter) -> Labelling:
    """The fast network's walls and planes at the key frames, corrected by the fine one's at ED and ES."""
    frames, thorough, gap_mm = crop.pixels.shape[1], crop.effort.thorough, usual_gap_mm(crop.slice_mm)
    keys = key_frames(crop.pixels, crop.effort.every_frame or not covers_beat(crop.phases))
    to_frames = between_keys(keys, frames)
    # With too few frames to smooth the planes over, a second view steadies them instead.
    mirrors = BOTH_WAYS_UP if thorough or frames < LEAST_FRAMES_TO_SMOOTH else AS_IT_IS
    at_keys = Frames(crop, segmenter.fast, keys, mirrors)
    slices, fast = at_keys.outputs_near_heart()
    slice_mm, seen = crop.slice_mm[slices], Summary.of(fast, at_keys.window)
    outlined_mm2 = to_frames.numpy() @ seen.cavities_mm2
    voted_mm = voted_planes_mm(seen.depths_mm, slice_mm) + OFFSETS_MM
    always_lv = ventricles_share(slice_mm - voted_mm[:, MITRAL].max(), gap_mm)
    planes = smoothed_planes(voted_mm, keys, crop.phases, always_lv @ outlined_mm2[..., MITRAL])
    lv_shares = planes.shares(crop.slice_mm)[slices, :, Label.LV] if segmenter.finds_valves else 1
    lv_curve = (lv_shares * outlined_mm2[..., MITRAL]).sum(0)

    phases = sorted(set(choose_phases(lv_curve, crop.ed_frame, crop.es_frame)))
    at_phases = Frames(crop, segmenter.fine, phases, ALL_MIRRORS if thorough else BOTH_WAYS_UP)
    fine, trust = at_phases.outputs(slices), np.ones((len(slices), len(phases), len(VALVES)))
    if segmenter.has_second_opinion:
        drawn_mm2 = Summary.of(fine, at_phases.window).cavities_mm2
        below_mm = slice_mm[:, None, None] - planes.depth_mm[phases]
        opinion = SecondOpinion.of(drawn_mm2, outlined_mm2[:, phases], below_mm, gap_mm)
        moves_mm = FINE_SHARE_OF_PLANES * through(opinion.moves_mm, phases, lv_curve)
        planes, trust = ValvePlanes(planes.depth_mm + moves_mm), opinion.trust_in_walls

    both = Scores(fast[:, :, :STRUCTURES], at_keys.window), Scores(fine[:, :, :STRUCTURES], at_phases.window)
    labels, uncertainty = blended_labels(crop, *both, to_frames, phases, trust, segmenter.fast)

    def in_all_slices(values: Array, elsewhere: float) -> Array:
        everywhere = np.full((len(crop.pixels), *values.shape[1:]), elsewhere, values.dtype)
        everywhere[slices] = values
        return everywhere

    return Labelling(
        labels=in_all_slices(labels, Label.BACKGROUND),
        planes=planes,
        depths_mm=in_all_slices(to_frames.numpy() @ seen.depths_mm, np.nan),
        hesitation=in_all_slices((seen.hesitation @ to_frames.numpy().T).clip(0), 0),
        uncertainty=uncertainty,
    )
