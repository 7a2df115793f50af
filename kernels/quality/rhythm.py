"""When in the beat each slice moves and when it rests.

All levels share that rhythm, whatever they show: the atria move when the ventricles do. So it tells a slice's
timing even at the valves, or where slices lie too far apart to look alike.
"""

from collections.abc import Iterator

import numpy as np

from cohort.kernels.quality.close_up import PLANE, TINY, CloseUp
from cohort.kernels.values import Array, Finding

OUT_OF_TIME = "slice out of time"

LEAST_FRAMES = 10
REACH_SHARE = 1 / 6  # Of the beat. Frames further apart differ in ways that depend on the level.
LEAST_DISTANCE = 0.003  # Below any scanner's noise. It keeps logarithms finite.
LEAST_LAG_SHARE = (
    0.065  # Of the beat. The heart's rate drifts between breath-holds, which shifts a slice less.
)
# Limits on correlations between rhythms. Sound slices have 0.6 or more, and gain nothing by a shift.
CLEAR_FIT, MOST_GAIN, LEAST_FIT = 0.45, 0.25, 0.25
LEAST_STAYING_AWAY = 0.7  # A slice that shows one beat has over 0.95.


def frame_distances(view: CloseUp) -> Array:
    """(slice, frame, frame) how unlike each two frames are, whatever their brightness. Unrelated ones have 1."""
    images = np.sqrt(view.images).reshape(*view.images.shape[:2], -1)  # Or flow in bright blood would be all.
    images -= images.mean(-1, keepdims=True)
    products = images @ images.swapaxes(1, 2)
    norms = np.sqrt(products.diagonal(0, 1, 2)) + TINY
    return np.asarray(np.sqrt((1 - products / norms[:, :, None] / norms[:, None]).clip(0)))


def by_lag(pairs: Array) -> Array:
    """(..., frame, lag) from (..., frame, frame): each frame paired with the one that many later."""
    frames = np.arange(pairs.shape[-1])
    return np.asarray(pairs[..., frames[:, None], (frames[:, None] + frames) % len(frames)])


def unit(patterns: Array) -> Array:
    return np.asarray(patterns / (np.linalg.norm(patterns, axis=PLANE, keepdims=True) + TINY))


def rhythms_of(distances: Array) -> Array:
    """(slice, frame, lag) of norm 1: how much further than usual the image moves in the next few frames."""
    reach = round(REACH_SHARE * distances.shape[1])
    moves = np.log(by_lag(distances)[:, :, 1 : 1 + reach] + LEAST_DISTANCE)
    return unit(moves - moves.mean(1, keepdims=True))


def fits_by_lag(rhythms: Array, own: Array, others: Array) -> Array:
    """(group, lag) the correlation of two mixtures of the rhythms, whose (group, slice) weights are given."""
    first, second = (unit(np.tensordot(weights, rhythms, 1)) for weights in (own, others))
    return np.asarray(by_lag(first @ second.swapaxes(1, 2)).sum(1))


def gains_by_shift(fits: Array) -> Array:
    """(group,) how much better each would fit at another time; 0 unless that time is clear and well away."""
    frames, best_lags, best = fits.shape[1], fits.argmax(1), fits.max(1)
    is_far = np.minimum(best_lags, frames - best_lags) > max(1, LEAST_LAG_SHARE * frames)
    return np.asarray(np.where(is_far & (best > CLEAR_FIT), best - fits[:, 0], 0))


def staying_away(distances: Array) -> Array:
    """(slice,) within half a beat, an image moves ever further from what it was. This is under 1 if it comes back."""
    usual = by_lag(distances).mean(1)[:, 1 : distances.shape[1] // 2 + 1] + LEAST_DISTANCE
    return np.asarray((usual / np.maximum.accumulate(usual, 1)).min(1))


def slices_out_of_rhythm(distances: Array, numbers: tuple[int, ...]) -> Iterator[Finding]:
    """Each slice against the others, of which the nearest count most."""
    if distances.shape[1] < LEAST_FRAMES:
        return
    places = np.arange(len(numbers))
    apart = np.abs(places[:, None] - places)
    fits = fits_by_lag(rhythms_of(distances), apart == 0, (apart > 0) / np.maximum(apart, 1))
    is_odd = (fits[:, 0] < LEAST_FIT) & (np.median(fits[:, 0]) > CLEAR_FIT)
    beats_twice = staying_away(distances) < LEAST_STAYING_AWAY
    for place in np.flatnonzero(is_odd | beats_twice | (gains_by_shift(fits) > MOST_GAIN)):
        number = numbers[place]
        yield Finding(
            OUT_OF_TIME, f"slice {number} moves and rests at other times than the rest", slice=number
        )


def changes_of_rhythm(distances: Array, numbers: tuple[int, ...]) -> Iterator[Finding]:
    """The slices above each level against those below. Where half are late, no single one stands out."""
    if distances.shape[1] < LEAST_FRAMES or len(numbers) < 2:
        return
    is_above = np.tri(len(numbers) - 1, len(numbers), dtype=bool)
    gains = gains_by_shift(fits_by_lag(rhythms_of(distances), is_above, ~is_above))
    if gains.max() > MOST_GAIN:
        above, below = numbers[gains.argmax()], numbers[gains.argmax() + 1]
        message = f"the timing of the beat changes between slices {above} and {below}"
        yield Finding(OUT_OF_TIME, message, slice=below)
