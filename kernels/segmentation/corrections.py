"""Putting what a reviewer has settled in place of what the networks found."""

from dataclasses import replace

import numpy as np

from cohort.kernels.metrics.indices import choose_phases
from cohort.kernels.segmentation.outputs import LABELS_BELOW, MITRAL
from cohort.kernels.segmentation.segment import Segmentation
from cohort.kernels.segmentation.valves import DRAWN_SHARE, ValvePlanes, through
from cohort.kernels.values import Array, Label, VisitError, slabs_mm


def with_base_at(found: Segmentation, base_slice: int) -> Segmentation:
    """At ED this slice of the cine is then the LV's first, and counts whole. The planes keep their motion.

    The RV loses only what lies above this slice. Where the LV gains, the RV gains as much, up to this slice.
    """
    depth_mm, ed = found.turn.depth_mm(found.cine), found.heart.phases[0]
    first = len(depth_mm) - 1 - base_slice if found.turn.reverses_slices else base_slice
    has_lv = found.outline_areas_mm2[:, :, Label.LV] > 0
    if not has_lv[first:, ed].any():
        raise VisitError("base beyond the apex", f"there is no LV in slice {base_slice} or nearer the apex")
    top_mm = depth_mm[first] - slabs_mm(depth_mm)[first] / 2
    mitral_mm, tricuspid_mm = found.planes.depth_mm[ed]
    gain_mm = max(0, mitral_mm - top_mm)
    moves_mm = np.array([top_mm - mitral_mm, max(top_mm - tricuspid_mm, -gain_mm)])
    moved = found.ended_at(ValvePlanes(found.planes.depth_mm + moves_mm))
    # Far past where they put the valve, the networks draw nothing. The nearest outline then stands in.
    outlines = found.outlines.copy()
    for frame, nearest in enumerate(has_lv.argmax(0)):
        is_left = np.isin(outlines[nearest, frame], LABELS_BELOW[MITRAL])
        np.copyto(outlines[first:nearest, frame], outlines[nearest, frame], where=is_left)
    return replace(moved, outlines=outlines)


def with_frames_drawn(found: Segmentation, masks: Array) -> Segmentation:
    """`masks`, laid out as the cine is, replace the frames that have any label. Those count as they stand.

    The other frames keep their outlines, and count for a little more or less, so that the curves pass through
    the drawn frames without a step.
    """
    drawn = np.flatnonzero(masks.any((0, 2, 3))).tolist()
    joined = found.masks.copy()
    joined[:, drawn] = masks[:, drawn]
    given, ours_ml = Segmentation.of_masks(found.cine, joined, found.turn), found.heart.volumes_ml
    theirs_ml = given.heart.volumes_ml[drawn]
    ratios = np.divide(theirs_ml, ours_ml[drawn], out=np.ones_like(theirs_ml), where=ours_ml[drawn] > 0)
    shares = found.counted * through(ratios, drawn, ours_ml[:, Label.LV])
    shares[:, drawn] = 1
    ed, es = (drawn[place] for place in choose_phases(theirs_ml[:, Label.LV]))
    if len(drawn) == 1:  # It stands for the phase that it is nearer to.
        is_full = ours_ml[ed, Label.LV] > (ours_ml[:, Label.LV].max() + ours_ml[:, Label.LV].min()) / 2
        ed, es = (ed, found.heart.phases[1]) if is_full else (found.heart.phases[0], es)
    ed_frame = ed if found.ed_frame is None else found.ed_frame
    es_frame = es if found.es_frame is None else found.es_frame
    # A share under the least for drawing would clear a slice that is meant to stay.
    shares = np.where(shares > 0, np.maximum(shares, DRAWN_SHARE), 0)
    return replace(given, shares=shares, ed_frame=ed_frame, es_frame=es_frame)
