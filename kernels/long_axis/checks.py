"""Whether a long-axis view can be trusted. Every finding is a note: it costs a visit nothing but these values."""

from collections.abc import Iterator

import numpy as np

from cohort.kernels.geometry.axis import LvAxis
from cohort.kernels.geometry.heart import Heart
from cohort.kernels.long_axis.function import lv_length_mm
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.lines import unit
from cohort.kernels.long_axis.outlines import Outlines
from cohort.kernels.long_axis.placement import DEPTH, Placement, sampled
from cohort.kernels.values import Cine, Finding, Label

LEAST_SURENESS = {Chamber.LV: 0.7, Chamber.LA: 0.65, Chamber.RA: 0.62}
MOST_JITTER_MM = {Chamber.LV: 3.0, Chamber.LA: 4.0, Chamber.RA: 5.0}
LEAST_WALL_SHARE = 0.7  # Of the LV's outline, where the image is darker outside than inside.
WALL_PROBE_SHARE = 0.04  # Of the LV's length: how far inside and outside that is read.
FRAMES_OF_A_BEAT, LEAST_AREA_CHANGE = 10, 0.03
MOST_ERRATIC_SHARE = 0.6
LEAST_ATRIUM_SHARE = 0.22  # Its greatest length, over the LV's.
LEAST_LENGTH_SHARE = 0.85  # Of the LV's length in the view that shows it longest.
MOST_SHIFT_MM, LEAST_AGREEMENT = 18.0, 0.5
MOST_APEX_SHORTFALL_MM, MOST_OFF_AXIS_MM = 8.0, 14.0
LEAST_CAVITY_SHARE = 0.1  # Of the widest slice's. A speck of cavity may lie past the true apex.
DISAGREES = "long axis disagrees with the stack"
NAMES = {Chamber.LV: "LV", Chamber.LA: "left atrium", Chamber.RA: "right atrium"}


def note(cause: str, message: str) -> Finding:
    return Finding(cause, message, "note")


def contour_faults(cine: Cine, outlines: Outlines, chamber: Chamber) -> Iterator[Finding]:
    name, cause = NAMES[chamber], "unclear long-axis view" if chamber == Chamber.LV else "unclear atrium"
    if chamber not in outlines.walls_mm:
        yield note(cause, f"the {name} is not seen in every frame")
        return
    if (sureness := outlines.sureness.get(chamber, 1)) < LEAST_SURENESS[chamber]:
        yield note(
            cause, f"the network's sureness of the {name} is {sureness:.2f}, under {LEAST_SURENESS[chamber]}"
        )
    if (jitter_mm := outlines.jitter_mm.get(chamber, 0)) > MOST_JITTER_MM[chamber]:
        yield note(cause, f"the {name}'s contour jumps by {jitter_mm:.1f} mm between frames")
    # Blank margins are no part of the image.
    shown = np.argwhere(cine.pixels[0].max(0) > cine.pixels.min())
    places = outlines.walls_mm[chamber] / cine.pixel_mm
    if not len(shown) or (places < shown.min(0) + 0.5).any() or (places > shown.max(0) - 0.5).any():
        yield note("long-axis view cut off", f"the {name} reaches the edge of the image")


def wall_share(cine: Cine, outlines: Outlines) -> float:
    """How much of the LV's outline has blood inside and darker muscle outside, in the worst of its frames."""
    walls = outlines.walls_mm[Chamber.LV]
    outward = unit(np.gradient(walls, axis=1))[..., ::-1] * [1, -1]
    outward *= np.sign((outward * (walls - walls.mean(1, keepdims=True))).sum((1, 2)))[:, None, None]
    reach = outward * WALL_PROBE_SHARE * lv_length_mm(outlines)
    shares = []
    for image, wall, step in zip(cine.pixels[0], walls, reach, strict=True):
        inside, outside = sampled(image, cine.pixel_mm, np.array([wall - step, wall + step]))
        shares.append((inside > outside).mean())
    return float(min(shares))


def lv_faults(cine: Cine, outlines: Outlines) -> Iterator[Finding]:
    yield from contour_faults(cine, outlines, Chamber.LV)
    if (share := wall_share(cine, outlines)) < LEAST_WALL_SHARE:
        yield note(
            "unclear long-axis view", f"in one frame only {share:.0%} of the LV's contour lies on a wall"
        )
    lv_mm2 = outlines.area_mm2(Chamber.LV)
    least_change = LEAST_AREA_CHANGE if len(lv_mm2) >= FRAMES_OF_A_BEAT else 0  # A few frames may be alike.
    if np.ptp(lv_mm2) <= least_change * lv_mm2.max():
        yield note("long-axis view doesn't beat", "the LV is the same size in every frame")
    elif outlines.erratic_share > MOST_ERRATIC_SHARE:
        yield note(
            "long-axis view doesn't beat", "the LV's size jumps about, as when frames are out of order"
        )


def length_faults(outlines: Outlines, longest_mm: float) -> Iterator[Finding]:
    """`longest_mm` is the LV's length in the visit's view that shows it longest."""
    if (length_mm := lv_length_mm(outlines)) < LEAST_LENGTH_SHARE * longest_mm:
        message = f"the LV is {length_mm:.0f} mm long, and {longest_mm:.0f} mm in another view"
        yield note("foreshortened long-axis view", message)


def atrium_faults(cine: Cine, outlines: Outlines, atrium: Chamber) -> Iterator[Finding]:
    yield from contour_faults(cine, outlines, atrium)
    if atrium in outlines.walls_mm:
        length_mm = outlines.length_mm(atrium).max()
        if length_mm < LEAST_ATRIUM_SHARE * lv_length_mm(outlines):
            yield note(
                "foreshortened atrium", f"the plane shows only {length_mm:.0f} mm of the {NAMES[atrium]}"
            )


def stack_faults(outlines: Outlines, placement: Placement, heart: Heart, axis: LvAxis) -> Iterator[Finding]:
    shift_mm = np.linalg.norm(placement.shift_mm)
    if placement.agreement < LEAST_AGREEMENT:
        yield note(DISAGREES, f"where they cross, the images' correlation is {placement.agreement:.2f}")
        return
    if shift_mm > MOST_SHIFT_MM:
        yield note(DISAGREES, f"the heart lies {shift_mm:.0f} mm or more from its place in the stack")
        return
    cavity_mm2 = heart.areas_mm2[:, heart.phases[0], Label.LV]
    cavity_mm = heart.depth_mm[cavity_mm2 >= LEAST_CAVITY_SHARE * cavity_mm2.max()]
    apex_mm = placement.plane.in_space(outlines.far_end_mm(Chamber.LV)[outlines.phases[0]])
    off_axis_mm = np.abs(placement.plane.distance_mm(axis.points_mm(cavity_mm[[0, -1]]))).max()
    if (shortfall_mm := cavity_mm[-1] - apex_mm[DEPTH]) > MOST_APEX_SHORTFALL_MM:
        yield note(
            "foreshortened long-axis view", f"the LV ends {shortfall_mm:.0f} mm short of the stack's apex"
        )
    elif off_axis_mm > MOST_OFF_AXIS_MM:
        yield note(
            "foreshortened long-axis view", f"the plane passes {off_axis_mm:.0f} mm from the LV's axis"
        )
