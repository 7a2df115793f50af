"""When a stack's ends flag its visit: too much is missing, or too little is known of what is."""

from collections.abc import Mapping
from typing import NamedTuple

from cohort.kernels.completion.shortfall import ED, MOST_IMPUTED, Shortfall
from cohort.kernels.geometry.heart import STRUCTURES, End, Heart
from cohort.kernels.metrics.indices import indices_at
from cohort.kernels.values import Finding, Label

MOST_ADDED_SHARES = {Label.LV: 0.4, Label.RV: 0.55}
MOST_GROWTH = 1.6
# How far an interval may reach from its estimate: as a share of it for volumes, and in points for LVEF.
WIDEST_SHARES = {"lv_edv_ml": ("LVEDV", 0.25), "lv_mass_g": ("LV mass", 0.3), "rv_edv_ml": ("RVEDV", 0.5)}
WIDEST_EF_POINTS = 12.0
MOST_LONG_AXIS_GAP_MM = 15.0


class Limits(NamedTuple):
    """The ends of each index's 95% interval."""

    lower: dict[str, float | None]
    upper: dict[str, float | None]


def shortfall_doubts(shortfalls: Mapping[End, Shortfall], lost_in_middle: int, impute: bool) -> list[Finding]:
    doubts = []
    for end, shortfall in shortfalls.items():
        if shortfall.missing > MOST_IMPUTED:
            doubts.append(
                Finding("incomplete stack", f"more than {MOST_IMPUTED} slices are missing at the {end}")
            )
        elif shortfall.missing and not impute:
            doubts.append(
                Finding("incomplete stack", f"{shortfall.missing} missing at the {end}, and imputing is off")
            )
        if (gap_mm := abs(shortfall.long_axis_gap_mm)) > MOST_LONG_AXIS_GAP_MM:
            message = f"the stack and the long axis put the {end} {gap_mm:.0f} mm apart"
            doubts.append(Finding("uncertain coverage", message))
    if lost_in_middle and not impute:
        doubts.append(
            Finding("incomplete stack", f"{lost_in_middle} missing in the middle, and imputing is off")
        )
    return doubts


def completion_doubts(
    acquired: Heart, whole: Heart, shortfalls: Mapping[End, Shortfall], limits: Limits | None
) -> list[Finding]:
    messages = {
        "large completion": too_much_added(whole, shortfalls),
        "implausible completion": too_wide_a_cavity(acquired, whole),
        "uncertain coverage": too_wide_an_interval(whole, limits) if limits else None,
    }
    return [Finding(cause, message) for cause, message in messages.items() if message]


def too_much_added(whole: Heart, shortfalls: Mapping[End, Shortfall]) -> str | None:
    for label, most in MOST_ADDED_SHARES.items():
        added_mm2 = sum(each.areas_mm2[:, ED, STRUCTURES.index(label)].sum() for each in shortfalls.values())
        added_ml, whole_ml = added_mm2 * whole.spacing_mm / 1000, whole.volumes_ml[whole.phases[ED], label]
        if added_ml > most * whole_ml > 0:
            return f"imputed slices hold {added_ml / whole_ml:.0%} of the {label.name} at ED"
    if shortfalls["base"].missing == MOST_IMPUTED:
        return f"{MOST_IMPUTED} slices are imputed at the base"
    return None


def too_wide_a_cavity(acquired: Heart, whole: Heart) -> str | None:
    widest, widest_acquired = (heart.areas_mm2[:, :, Label.LV].max() for heart in (whole, acquired))
    if widest > MOST_GROWTH * widest_acquired:
        return f"an imputed slice has {widest / widest_acquired:.1f} times the largest acquired cavity"
    return None


def too_wide_an_interval(whole: Heart, limits: Limits) -> str | None:
    estimates = indices_at(whole.volumes_ml[whole.phases])
    widest = {
        index: (name, share * (estimates[index] or 0)) for index, (name, share) in WIDEST_SHARES.items()
    }
    for index, (name, most) in (widest | {"lv_ef_pct": ("LVEF", WIDEST_EF_POINTS)}).items():
        lower, upper = limits.lower[index], limits.upper[index]
        if most and lower is not None and upper is not None and (upper - lower) / 2 > most:
            return f"the stack's open ends leave {name} anywhere from {lower:.0f} to {upper:.0f}"
    return None
