"""Rules that catch impossible masks and results. The bounds are wide enough for any sick heart to pass."""

from collections.abc import Iterator

import cv2
import numpy as np

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.metrics.indices import indices_at
from cohort.kernels.quality.close_up import below_mitral_valve
from cohort.kernels.values import Array, Finding, Label, slabs_mm

POSSIBLE = {
    "lv_edv_ml": (25, 800),
    "lv_ef_pct": (2, 95),
    "lv_mass_g": (20, 600),
    "rv_edv_ml": (15, 800),
    "rv_ef_pct": (-10, 95),  # At the LV's ES, a failing RV may not have emptied at all.
}
# A valve that lets three quarters of a stroke back is past the severest regurgitation.
MOST_STROKE_RATIO, MOST_STROKE_GAP_ML = 4.0, 60.0
LEAST_FRAMES_FOR_JUMPS = 15
JUMP_SHARE_OF_EDV = 0.3
SOLID_AREA_MM2 = 400.0
CLOSED_SHARE = 0.75
PARTS = {Label.LV: "LV cavity", Label.MYOCARDIUM: "LV wall", Label.RV: "RV"}
MOST_OUT_OF_LINE = {Label.LV: 0.05, Label.MYOCARDIUM: 0.07, Label.RV: 0.08}  # Of the volume at ED.


def implausible_values(heart: Heart) -> Iterator[Finding]:
    indices = indices_at(heart.volumes_ml[heart.phases])
    for name, (low, high) in POSSIBLE.items():
        value = indices[name]
        if value is None:
            yield Finding("implausible value", f"{name} could not be measured")
        elif not low <= value <= high:
            yield Finding("implausible value", f"{name} is {value:.0f}, outside {low} to {high}")

    lv_ml, rv_ml = indices["lv_sv_ml"], indices["rv_sv_ml"]
    if lv_ml is not None and rv_ml is not None:
        smaller, larger = sorted((lv_ml, rv_ml))
        if larger > MOST_STROKE_RATIO * smaller and larger - smaller > MOST_STROKE_GAP_ML:
            yield Finding(
                "stroke volumes disagree", f"the LV ejects {lv_ml:.0f} mL and the RV {rv_ml:.0f} mL"
            )


def out_of_line(heart: Heart) -> Array:
    """(slice, frame, label) how far each area lies outside the range of its neighbours', as a share of the
    structure's volume at ED. A ventricle tapers or bulges gently, so a sound slice has next to nothing.
    """
    areas_mm2, beyond_mm2 = heart.areas_mm2, np.zeros(heart.areas_mm2.shape)
    before, own, after = areas_mm2[:-2], areas_mm2[1:-1], areas_mm2[2:]
    smaller, larger = np.minimum(before, after), np.maximum(before, after)
    # A slice under a valve is often the widest by far, as the one above it is partly atrium.
    is_below_first = np.concatenate([np.zeros_like(own[:1], bool), areas_mm2[:-3] > 0])[: len(own)]
    beyond_mm2[1:-1] = np.maximum(smaller - own, (own - larger) * is_below_first).clip(0)
    beyond_ml = beyond_mm2 * slabs_mm(heart.depth_mm)[:, None, None] / 1000
    return np.asarray(beyond_ml / (heart.volumes_ml[heart.phases[0]] + 1))


def walled_share(mask: Array) -> float:
    """How much of the cavity's edge has muscle behind it, in one (row, column) mask."""
    mask = np.ascontiguousarray(mask)
    cavity = (mask == Label.LV.value).view(np.uint8)
    is_edge = cv2.dilate(cavity, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > cavity
    return float(np.mean(mask[is_edge] == Label.MYOCARDIUM.value))


def broken_shapes(heart: Heart, numbers: tuple[int, ...]) -> Iterator[Finding]:
    """`numbers` gives each slice's place in the stored scan."""

    def found(cause: str, index: int, frame: int, fault: str) -> Finding:
        number = numbers[index]
        return Finding(cause, f"in frame {frame}, slice {number} {fault}", slice=number, frame=int(frame))

    areas_mm2 = heart.areas_mm2
    solid = areas_mm2[:, :, Label.LV] + areas_mm2[:, :, Label.MYOCARDIUM] > SOLID_AREA_MM2
    is_below_base = np.maximum.accumulate(solid)
    is_below_base[below_mitral_valve(heart), heart.phases[0]] = True
    between = is_below_base & np.maximum.accumulate(solid[::-1])[::-1]
    if (holes := np.argwhere(between & ~solid)).size:
        index, frame = holes[0].tolist()
        yield found("broken ventricle", index, frame, "lacks the LV")
        return

    # The wall is open at the outflow tract and thin at the apex, so only the middle slices must be closed.
    for frame in heart.phases:
        for index in np.flatnonzero(areas_mm2[:, frame, Label.LV] > SOLID_AREA_MM2)[2:-2].tolist():
            if walled_share(heart.masks[index, frame]) < CLOSED_SHARE:
                yield found("broken ring", index, frame, "has an open LV wall")
                return

    shares = out_of_line(heart)
    for label, most in MOST_OUT_OF_LINE.items():
        index, frame = divmod(int(shares[:, :, label].argmax()), shares.shape[1])
        if shares[index, frame, label] > most:
            yield found("uneven ventricle", index, frame, f"has an {PARTS[label]} unlike its neighbours'")
            return


def jumps(heart: Heart) -> Iterator[Finding]:
    """A faulty frame makes two. One alone may be the end of a prospectively gated cine, in any frame."""
    lv_ml = heart.lv_curve
    steps_ml = np.abs(np.roll(lv_ml, -1) - lv_ml)
    large = np.flatnonzero(steps_ml > JUMP_SHARE_OF_EDV * lv_ml.max())
    if len(lv_ml) >= LEAST_FRAMES_FOR_JUMPS and len(large) > 1:
        message = f"LV volume changes by {steps_ml[large[0]]:.0f} mL after frame {large[0]}"
        yield Finding("jump between frames", message, frame=int(large[0]))


def implausibilities(heart: Heart, numbers: tuple[int, ...]) -> list[Finding]:
    return [*implausible_values(heart), *broken_shapes(heart, numbers), *jumps(heart)]
