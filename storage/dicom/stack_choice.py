"""Choosing the short-axis stack and the long-axis views among a study's acquisitions.

Geometry decides. Descriptions and image types only rank acquisitions that compete.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cohort.kernels.values import Array, Finding, VisitError, usual_gap_mm
from cohort.storage.dicom.acquisitions import Acquisition
from cohort.storage.inputs import size_limits

PARALLEL_DEG = 2.0
REPLAN_DEG = 30.0
LONG_AXIS_DEG = 60.0
SAME_SLICE_MM = 1.5
WHOLE_PLAN_SHARE = 0.8
CINE_SHARE = 0.4  # Still pictures taken again, as in late enhancement, look like a cine of few frames.
MOST_LONG_AXES = 12
USUAL_HEART_AXIS = np.array([0.62, -0.62, -0.48])  # Base to apex in LPS: left, anterior, inferior.

Plan = list[Acquisition]


@dataclass
class Choice:
    """`stack` runs along its normal, in the direction in which it was acquired."""

    stack: Plan
    notes: list[str] = field(default_factory=list)
    doubts: list[Finding] = field(default_factory=list)


def angle_deg(one: Array, other: Array) -> float:
    """Between two lines, 0 to 90."""
    return float(np.degrees(np.arccos(min(1.0, abs(float(one @ other))))))


def depths_mm(acquisitions: Sequence[Acquisition], normal: Array) -> Array:
    return np.array([acquisition.plane.centre_mm @ normal for acquisition in acquisitions])


def slots(plan: Plan) -> list[Plan]:
    """Acquisitions by slice position, in order along the normal."""
    depths = depths_mm(plan, plan[0].plane.normal)
    order = depths.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(depths[order]) > SAME_SLICE_MM) + 1
    return [[plan[index] for index in sorted(indices)] for indices in np.split(order, starts)]


def are_alike(one: Acquisition, other: Acquisition) -> bool:
    """Parallel, and of one protocol."""
    return (
        angle_deg(one.plane.normal, other.plane.normal) <= PARALLEL_DEG
        and np.allclose(sorted(one.plane.pixel_mm), sorted(other.plane.pixel_mm), rtol=0.002)
        and one.first.header.get("ScanningSequence") == other.first.header.get("ScanningSequence")
        and abs(one.first.header.number("SliceThickness") - other.first.header.number("SliceThickness")) < 0.5
    )


def split_shifted(family: Plan) -> list[Plan]:
    """Separate parallel plans whose slices fall between each other's."""
    depths = depths_mm(family, family[0].plane.normal)
    steps, gaps = np.diff(depths), np.diff(np.sort(depths))
    steps, gaps = steps[np.abs(steps) > SAME_SLICE_MM], gaps[gaps > SAME_SLICE_MM]
    if not len(gaps) or (steps > 0).all() or (steps < 0).all():
        return [family]
    spacing = np.quantile(np.abs(steps), 0.5, method="lower")
    if gaps.min() >= 0.75 * min(spacing, family[0].first.header.number("SliceThickness") or spacing):
        return [family]
    on_grid = np.abs((depths - depths[-1] + spacing / 2) % spacing - spacing / 2) <= SAME_SLICE_MM
    latest = [acquisition for acquisition, on in zip(family, on_grid, strict=True) if on]
    earlier = [acquisition for acquisition, on in zip(family, on_grid, strict=True) if not on]
    return [*split_shifted(earlier), latest] if earlier else [latest]


def last_pass(plan: Plan) -> Plan:
    """Where the stack was taken again some slices along, the first pass is a plan of its own and gives none."""
    positions = slots(plan)
    repeated = [slot for slot in positions if len(slot) > 1 and not slot[-1].lost_frames]
    if len(repeated) < size_limits.LEAST_SLICES:
        return plan
    # The second pass begins at the longest jump between the first takes and the repeats.
    earliest = max(plan.index(slot[-2]) for slot in repeated) + 1
    latest = min(plan.index(slot[-1]) for slot in repeated)
    jumps = np.abs(np.diff(depths_mm(plan, plan[0].plane.normal)))
    start = max(range(earliest, latest + 1), key=lambda index: jumps[index - 1], default=0)
    again = plan[start:]
    if not start or len(slots(again)) < WHOLE_PLAN_SHARE * len(slots(plan[:start])):
        return plan
    # A slice of the first pass stays only where the second reaches no further than it did.
    moved = any(len(slot) == 1 and slot[0] in again for slot in (positions[0], positions[-1]))
    return again if moved else plan


def find_plans(acquisitions: Sequence[Acquisition]) -> list[Plan]:
    families: list[Plan] = []
    for acquisition in acquisitions:
        family = next((family for family in families if are_alike(family[0], acquisition)), None)
        if family is None:
            families.append([acquisition])
        else:
            family.append(acquisition)
    return [last_pass(plan) for family in families for plan in split_shifted(family)]


def latest_whole_plan(plans: list[Plan]) -> Plan:
    """Of the stacks that cut across the heart's axis, the last that wasn't broken off."""
    frames = [np.median([acquisition.frames for acquisition in plan]) for plan in plans]
    plans = [plan for plan, count in zip(plans, frames, strict=True) if count >= CINE_SHARE * max(frames)]
    axis = min(
        (plan[0].plane.normal for plan in plans), key=lambda normal: angle_deg(normal, USUAL_HEART_AXIS)
    )
    plans = [plan for plan in plans if angle_deg(plan[0].plane.normal, axis) <= REPLAN_DEG]
    sizes = [sum(max(len(a.images) / a.frames for a in slot) for slot in slots(plan)) for plan in plans]
    whole = [plan for plan, size in zip(plans, sizes, strict=True) if size >= WHOLE_PLAN_SHARE * max(sizes)]
    return max(whole, key=lambda plan: plan[-1].order)


def refuse_mixed_studies(cines: Sequence[Acquisition], stacks: Sequence[Plan]) -> None:
    advice = "give each its own archive or folder"
    if (
        len({str(cine.first.header.get("PatientID")) for cine in cines if cine.first.header.get("PatientID")})
        > 1
    ):
        raise VisitError("more than one study", f"the cines have different patient IDs; {advice}")
    studies = Counter(str(cine.first.header.get("StudyInstanceUID")) for stack in stacks for cine in stack)
    if sum(count >= size_limits.LEAST_SLICES for count in studies.values()) > 1:
        raise VisitError("more than one study", f"stacks have different study UIDs; {advice}")


def overlaps(plan: Plan, other: Plan) -> bool:
    """Whether most of `other` lies within the plan's reach, and so isn't its continuation."""
    own, theirs = (depths_mm(some, plan[0].plane.normal) for some in (plan, other))
    return bool(own.min() - SAME_SLICE_MM <= np.median(theirs) <= own.max() + SAME_SLICE_MM)


def choose_stack(acquisitions: Sequence[Acquisition]) -> Choice:
    cines = [
        acquisition for acquisition in acquisitions if len(acquisition.images) >= size_limits.LEAST_FRAMES
    ]
    if not cines:
        raise VisitError("not a cine", "no slice has two frames or more")
    plain = [cine for cine in cines if not cine.first.is_named_otherwise]
    for candidates in ([cine for cine in plain if not cine.first.is_derived], plain, cines):
        plans = find_plans(candidates)
        if stacks := [plan for plan in plans if len(slots(plan)) >= size_limits.LEAST_SLICES]:
            break
    else:
        most = max(len(slots(plan)) for plan in plans)
        raise VisitError(
            "too few slices", f"{most} parallel, and at least {size_limits.LEAST_SLICES} are needed"
        )
    refuse_mixed_studies(cines, stacks)
    plan = latest_whole_plan(stacks)
    choice = Choice([])
    if len(stacks) > 1:
        choice.notes.append(f"used the latest whole short-axis stack of {len(stacks)} stacks")
    if candidates is cines:
        choice.doubts.append(
            Finding("other sequence", "the only stack is described as something other than a plain cine")
        )
    pick_slices(choice, plan, [cine for cine in cines if cine not in candidates])
    rivals = {acquisition for stack in stacks if overlaps(plan, stack) for acquisition in stack}
    others = [a for a in acquisitions if a not in rivals and not a.first.is_named_otherwise]
    doubt_strays(choice, [a for a in others if not are_alike(plan[0], a) or len(a.images) == 1])
    if unused := len(acquisitions) - len(plan):
        choice.notes.append(f"{unused} acquisitions are not part of the short-axis stack")
    return choice


def pick_slices(choice: Choice, plan: Plan, reserves: Sequence[Acquisition]) -> None:
    """Take the latest whole acquisition at each position. A mislabelled one may fill an empty position."""
    frames = Counter(acquisition.frames for acquisition in plan).most_common(1)[0][0]
    normal = plan[0].plane.normal
    depths = depths_mm([slot[0] for slot in slots(plan)], normal)
    spacing = usual_gap_mm(depths)
    fitting = [reserve for reserve in reserves if are_alike(plan[0], reserve) and reserve.frames == frames]
    for reserve, depth in zip(fitting, depths_mm(fitting, normal), strict=True):
        if abs(np.abs(depths - depth).min() - spacing) <= SAME_SLICE_MM:
            plan, depths = [*plan, reserve], np.append(depths, depth)
            choice.notes.append("a slice marked as derived or as another sequence filled an empty position")
    positions = slots(plan)
    choice.stack = [
        max(slot, key=lambda a: (-a.lost_frames, len(a.images) >= WHOLE_PLAN_SHARE * frames, a.order))
        for slot in positions
    ]
    if repeated := sum(len(slot) > 1 for slot in positions):
        choice.notes.append(f"{repeated} slices were taken more than once; used the latest whole one of each")
    first_taken = [min(acquisition.order for acquisition in slot) for slot in positions]
    if first_taken[0] > first_taken[-1]:
        choice.stack.reverse()


def doubt_strays(choice: Choice, others: Sequence[Acquisition]) -> None:
    """A slice meant for the stack that can't join it is lost coverage, even at the stack's end."""
    normal = choice.stack[0].plane.normal
    depths = depths_mm(choice.stack, normal)
    spacing = usual_gap_mm(depths)
    series = {acquisition.first.series for acquisition in choice.stack}
    for other, depth in zip(others, depths_mm(others, normal), strict=True):
        tilt = angle_deg(other.plane.normal, normal)
        is_meant = len(other.images) > 1 or other.declared_frames > 1 or other.first.series in series
        if is_meant and tilt <= REPLAN_DEG and 0.7 < np.abs(depths - depth).min() / spacing < 1.3:
            fault = f"is tilted by {tilt:.0f} degrees" if tilt > PARALLEL_DEG else "has another protocol"
            fault = "has one frame only" if len(other.images) == 1 else fault
            choice.doubts.append(Finding("slice left out", f"that of {other.first.name} {fault}"))


def choose_long_axes(acquisitions: Sequence[Acquisition], stack_normal: Array | None) -> list[Acquisition]:
    """The latest plain cine on each plane that runs along the heart's axis; without a stack, on any plane."""
    views: list[Acquisition] = []
    for view in sorted(acquisitions, key=lambda a: (not a.first.is_derived, -a.lost_frames, a.order))[::-1]:
        is_cine = len(view.images) >= size_limits.LEAST_FRAMES and not view.first.is_named_otherwise
        if is_cine and (stack_normal is None or angle_deg(view.plane.normal, stack_normal) >= LONG_AXIS_DEG):
            parallel = [
                kept for kept in views if angle_deg(kept.plane.normal, view.plane.normal) <= PARALLEL_DEG
            ]
            depths = depths_mm([view, *parallel], view.plane.normal)
            if (np.abs(depths[1:] - depths[0]) > SAME_SLICE_MM).all():
                views.append(view)
    return sorted(views[:MOST_LONG_AXES], key=lambda view: view.order)
