"""How the images change through the beat, and whether all slices are in step."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cohort.kernels.quality.close_up import TINY, CloseUp
from cohort.kernels.quality.rhythm import (
    OUT_OF_TIME,
    by_lag,
    changes_of_rhythm,
    frame_distances,
    slices_out_of_rhythm,
)
from cohort.kernels.values import Array, Finding, Label

LEAST_MOTION_RATIO = 0.3
LEAST_FRAMES_FOR_CUTS = 12
MOST_STEP_RATIO = 2.5

CAVITY_SHARE = 0.25  # Of the widest cavity. In a smaller one the beat can't be followed.
BRIGHT_QUANTILE = 0.6
LEAST_CORRELATION = 0.8
MOST_LOST_STROKE = 0.7  # Of an average slice's.
MOST_LOST_EF_POINTS = 3.0
BASAL_TRUST = 0.5  # In systole the first slice may show an atrium, which fills as the ventricles empty.
CLEAR_AGREEMENT, MOST_AGREEMENT_LOST = 0.3, 0.4
CHANCE_AGREEMENT = 0.1
MOST_VALVE_RISE_MM = 3.0  # In systole the valves descend. In sound stacks they seem to rise by less.


def changes(view: CloseUp) -> Array:
    """(slice, frame, pixel) how each image departs from its slice's mean, whatever its own brightness."""
    images = (view.over_heart - view.over_heart.mean(-1, keepdims=True)) / view.contrast[..., None]
    return np.asarray(images - images.mean(1, keepdims=True))


def beat_curve(products: Array) -> Array:
    """(frame,) the main way in which the images change, from 0 to 1. Either end may be systole.

    products: (frame, frame) of their `changes`.
    """
    curve = np.linalg.eigh(products).eigenvectors[:, -1]
    return np.asarray((curve - curve.min()) / (np.ptp(curve) + TINY))


def agreement_by_lag(changing: Array, motion: Array) -> Array:
    """(slice - 1, lag) the correlation of each slice's changes with the next one's, that many frames later."""
    products = changing[:-1] @ changing[1:].swapaxes(1, 2) / changing.shape[2]
    return np.asarray(by_lag(products).mean(1) / (motion[:-1] * motion[1:] + TINY)[:, None])


def blood_curve(view: CloseUp, index: int) -> Array:
    """(frame,) roughly how much blood a slice shows, about its mean: muscle darkens the places it moves into."""
    pool = view.images[index][:, view.is_blood[index].any(0)]
    if not pool.size:
        return np.zeros(len(pool))
    bright = np.sort(pool, None)[int(BRIGHT_QUANTILE * pool.size)]
    amounts = np.minimum(pool / (bright + TINY), 1).sum(1)
    return np.asarray(amounts - amounts.mean())


def lost_strokes(view: CloseUp) -> Array:
    """(slice,) the share of the heart's stroke that each would add, were it shifted in time to fit the others."""
    slices = slices_with_cavity(view)
    curves = np.array([blood_curve(view, index) for index in slices])
    frames = np.arange(curves.shape[1])
    lagged = curves[:, (frames[:, None] + frames) % len(frames)]  # (slice, lag, frame)
    others = curves.sum(0) - curves
    others /= np.linalg.norm(others, axis=1, keepdims=True) + TINY
    strokes = np.einsum("slf,sf->sl", lagged, others)
    best, present = strokes.max(1), strokes[:, 0]
    # A slice through a valve follows a curve of another shape, which no shift would fit.
    would_fit = best > LEAST_CORRELATION * np.linalg.norm(curves, axis=1)
    lost = np.zeros(len(view.images))
    lost[slices] = would_fit * (best - present) / (best.sum() + TINY)
    lost[slices[0]] *= BASAL_TRUST
    return lost


def slices_with_cavity(view: CloseUp) -> Array:
    cavity_mm2 = view.heart.areas_mm2[:, :, Label.LV].max(1)
    return np.flatnonzero(cavity_mm2 >= CAVITY_SHARE * cavity_mm2.max())


def moving_slices(view: CloseUp) -> range:
    """Those whose timing matters. One that is late or frozen may pass for atrium, so the one above the base counts."""
    first = view.judged[0] if view.is_embedded else view.in_heart[0]
    with_cavity = slices_with_cavity(view)
    return range(min(first, with_cavity[0]), with_cavity[-1] + 1)


@dataclass(frozen=True)
class Timing:
    """motion: (slice,) how much the images change through the beat, as a share of their contrast.

    steps: (slice, frame) how much they change to the next frame.
    agreement, beat, lost_strokes, distances: as `agreement_by_lag`, `beat_curve`, `lost_strokes` and
    `frame_distances` give them.
    """

    motion: Array
    steps: Array
    agreement: Array
    beat: Array
    lost_strokes: Array
    distances: Array

    @classmethod
    def of(cls, view: CloseUp) -> Timing:
        changing = changes(view)
        products = changing @ changing.swapaxes(1, 2) / changing.shape[2]
        squares, with_next = np.moveaxis(by_lag(products).take([0, 1], -1, mode="wrap"), -1, 0)
        steps = np.sqrt((squares + np.roll(squares, -1, 1) - 2 * with_next).clip(0))
        motion, beat = np.sqrt(squares.mean(1)), beat_curve(products[view.in_heart].sum(0))
        agreement = agreement_by_lag(changing, motion)
        return cls(motion, steps, agreement, beat, lost_strokes(view), frame_distances(view))


def slices_out_of_time(view: CloseUp, timing: Timing) -> Iterator[Finding]:
    slices, lv_ml = slices_with_cavity(view), view.heart.lv_curve
    ef_pct = 100 * np.ptp(lv_ml) / lv_ml.max()
    is_still = timing.motion < LEAST_MOTION_RATIO * view.beside(timing.motion).min(0)
    own_steps = np.quantile(timing.steps, 0.75, axis=1, keepdims=True)
    abruptness = timing.steps / (np.maximum(view.beside(timing.steps).max(0), own_steps) + TINY)
    # A slice may change abruptly as a valve or the apex passes through it.
    is_always_lv = (view.heart.areas_mm2[:, :, Label.LV] > 0).all(1)
    is_cut = is_always_lv & (abruptness.max(1) > MOST_STEP_RATIO) & (len(lv_ml) >= LEAST_FRAMES_FOR_CUTS)
    for index in moving_slices(view):
        number, lost = view.numbers[index], timing.lost_strokes[index]
        if is_still[index]:
            yield Finding(OUT_OF_TIME, f"slice {number} stands still while the others move", slice=number)
        elif lost * len(slices) > MOST_LOST_STROKE or lost * ef_pct > MOST_LOST_EF_POINTS:
            yield Finding(OUT_OF_TIME, f"slice {number} doesn't contract with the others", slice=number)
        elif is_cut[index] and index in slices:
            frame = int(abruptness[index].argmax())
            message = f"slice {number} changes abruptly after frame {frame}"
            yield Finding(OUT_OF_TIME, message, slice=number, frame=frame)


def base_out_of_time(view: CloseUp, timing: Timing, depths_mm: Array | None) -> Iterator[Finding]:
    """The valves pass through the first slice, so its blood tells little. Its walls still move with the next.

    If it shows systole at ED, it is taken for atrium and has no cavity. But the valves then seem to rise in it.
    depths_mm: (slice, frame, valve) how far below the valves each image looks, if a network saw them.
    """
    first, (ed, es) = slices_with_cavity(view)[0], view.heart.phases
    rises_mm = (
        np.zeros(len(view.images)) if depths_mm is None else (depths_mm[:, es] - depths_mm[:, ed]).mean(1)
    )
    rising = [
        index for index in range(moving_slices(view)[0], first + 1) if rises_mm[index] > MOST_VALVE_RISE_MM
    ]
    for number in (view.numbers[index] for index in rising):
        yield Finding(
            OUT_OF_TIME, f"slice {number} shows diastole when the others show systole", slice=number
        )
    if not rising and first < len(timing.agreement):
        number = view.numbers[first]
        agreement = timing.agreement[first]
        if agreement.max() > CLEAR_AGREEMENT and agreement.max() - agreement[0] > MOST_AGREEMENT_LOST:
            yield Finding(OUT_OF_TIME, f"slice {number} doesn't move with the next", slice=number)


def have_company(view: CloseUp, timing: Timing, late: list[Finding]) -> bool:
    """Whether one of those slices moves with a neighbour, which is then out of time too, however little it shows."""
    is_late = np.array([any(each.slice == number for each in late) for number in view.numbers])
    at_present, at_best = timing.agreement[:, 0], timing.agreement.max(1)
    in_step = at_present > np.maximum(CHANCE_AGREEMENT, at_best - CHANCE_AGREEMENT)
    return bool((in_step & (is_late[:-1] != is_late[1:])).any())


def timing_findings(
    view: CloseUp, timing: Timing, depths_mm: Array | None
) -> tuple[list[Finding], list[Finding]]:
    """Faults of several slices' timing, and of single slices'. `depths_mm` is as for `base_out_of_time`."""
    moving = moving_slices(view)
    distances, numbers = timing.distances[moving], view.numbers[moving.start : moving.stop]
    late = (
        list(slices_out_of_time(view, timing))
        or list(slices_out_of_rhythm(distances, numbers))
        or list(base_out_of_time(view, timing, depths_mm))
    )
    if not late:
        return list(changes_of_rhythm(distances, numbers)), []
    return (late, []) if have_company(view, timing, late) else ([], late)
