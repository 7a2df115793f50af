"""The long-axis stage: reading a visit's views, letting them constrain its stack, and their rows."""

from dataclasses import replace

import numpy as np

from cohort.kernels.geometry.heart import Heart
from cohort.kernels.long_axis import function
from cohort.kernels.long_axis.checks import note
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.reading import read_long_axis
from cohort.kernels.long_axis.valves import base_gap_mm, combined_planes
from cohort.kernels.long_axis.views import ATRIA, LongAxis, Stack
from cohort.kernels.segmentation.segment import Segmentation
from cohort.kernels.shape.long_axis import Guide
from cohort.kernels.values import Scan
from cohort.pipeline.rows import Row, Rows
from cohort.pipeline.steps import Steps
from cohort.storage.identity import as_text
from cohort.storage.inputs.views import LEFT_OUT


def long_axis_of(scan: Scan, found: Segmentation | None, steps: Steps) -> LongAxis:
    """Its findings begin with the views that could not be read. Nothing in a view can fail the visit."""
    unread = tuple(finding for finding in scan.doubts if finding.cause == LEFT_OUT)
    if not scan.long_axes:
        return LongAxis(findings=unread)
    try:
        stack = Stack.of(found.heart, found.cine) if found else None
        read = read_long_axis(scan.long_axes, steps.models.long_axis, stack, steps.correction.long_axis_masks)
    except (ValueError, IndexError) as error:
        read = LongAxis(findings=(note("long axis not measured", str(error)),))
    return replace(read, findings=unread + read.findings)


def constrained(found: Segmentation, long_axis: LongAxis, steps: Steps) -> Segmentation:
    """With valve planes that follow the hinges. A base that a person or another tool has settled stands."""
    is_settled = steps.correction.masks is not None or steps.correction.base_slice is not None
    if is_settled or not steps.models.segmenter.finds_valves or not long_axis.anchors(Chamber.LV):
        return found
    return found.ended_at(combined_planes(found.planes, long_axis))


def guides(long_axis: LongAxis) -> list[Guide]:
    """For the 3D fit."""
    found = []
    for view, placement in long_axis.anchors(Chamber.LV):
        affine = view.cine.affine.copy()
        affine[:3, 3] += placement.to_patient[:3, :3] @ placement.shift_mm
        wall_mm, apex_mm = view.outlines.walls_mm[Chamber.LV], view.outlines.far_end_mm(Chamber.LV)
        pixels = view.cine.pixels[0, placement.timing.argmax(1)]
        found.append(Guide(pixels, affine, placement.in_patient(wall_mm), placement.in_patient(apex_mm)))
    return found


def values(long_axis: LongAxis) -> Row:
    """All come from the four-chamber view, so that they mean the same whichever other views a visit has."""
    row: Row = {}
    if view := long_axis.four_chamber(Chamber.LV):
        row["mapse_mm"] = function.mapse_mm(view.outlines)
        row["lv_length_mm"] = function.lv_length_mm(view.outlines)
        row["lv_gls_pct"] = function.longitudinal_strain_pct(view.outlines)
        row["lv_gls_basis"] = "long_axis"
    if view := long_axis.four_chamber(Chamber.RA):
        row["tapse_mm"] = function.tapse_mm(view.outlines)
    for atrium in ATRIA:
        if view := long_axis.four_chamber(atrium):
            name, volumes_ml = atrium.name.lower(), function.atrial_volumes_ml(view.outlines, atrium)
            largest_ml, smallest_ml = float(volumes_ml.max()), float(volumes_ml.min())
            row |= {f"{name}_max_ml": largest_ml, f"{name}_min_ml": smallest_ml}
            row[f"{name}_ef_pct"] = 100 * (1 - smallest_ml / largest_ml)
    return row


def indices(long_axis: LongAxis, acquired: Heart | None) -> Row:
    """The values with their verdict. Empty for a visit that came without long-axis views."""
    if not long_axis.views and not long_axis.findings:
        return {}
    row, sound = values(long_axis), long_axis.showing(Chamber.LV)
    shifts_mm = [float(np.linalg.norm(view.placement.shift_mm)) for view in sound if view.placement]
    return row | {
        "long_axis_status": "failed" if not row else "partial" if long_axis.findings else "ok",
        "long_axis_reason": as_text("; ".join(map(str, long_axis.findings))) or None,
        "long_axis_planes": " ".join(sorted(view.kind for view in sound)) or None,
        "long_axis_shift_max_mm": max(shifts_mm, default=None),
        "long_axis_base_gap_mm": base_gap_mm(long_axis, acquired) if acquired else None,
    }


def atrial_curves(long_axis: LongAxis) -> Rows:
    """At the stack's frames, or without a stack at the view's own."""
    curves: Rows = {}
    for atrium in ATRIA:
        view = long_axis.four_chamber(atrium)
        if view and view.timing is not None:
            volumes_ml = view.timing @ function.atrial_volumes_ml(view.outlines, atrium)
            curves[f"{atrium.name.lower()}_volume_ml"] = volumes_ml.tolist()
    return curves
