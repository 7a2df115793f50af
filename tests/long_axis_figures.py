"""The long axis on real scans: the Bowl's validation frames, and the multiview study against biv-me's points."""

import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy.spatial import KDTree

from cohort.evaluation.long_axis import frame_scores, hinge_error_mm
from cohort.kernels.geometry.cutout import Cutout
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.long_axis.placement import Plane
from cohort.kernels.shape.fit import expand
from cohort.kernels.shape.function import finer
from cohort.kernels.shape.template import ENDO, EPI
from cohort.pipeline.acquired import best_attempt
from cohort.pipeline.analyse import analyse
from cohort.pipeline.long_axis import long_axis_of
from cohort.storage.inputs.discovery import discover
from cohort.storage.inputs.labelled import is_held_out
from cohort.storage.inputs.long_axis_masks import LabelledView
from cohort.synthetic.cuts import cut
from cohort.training.atrial_labels import as_cine, patients
from tests.figures import Figure

SLICE_IDS = {"4ch": 7, "3ch": 8, "2ch": 9}


def validation_views(data):
    return [
        LabelledView(patient, "4ch", as_cine(images), lvs.astype(np.uint8))
        for patient, _, images, lvs in patients(data / "bowl/four-chamber.zip", is_held_out)
    ]


def validation_figures(data, steps):
    means = frame_scores(validation_views(data), steps).mean(numeric_only=True)
    return [
        Figure("Four-chamber validation frames: LV Dice", means["lv_dice"], ">=", 0.94, 0.938),
        Figure(
            "Four-chamber validation frames: mitral hinges, mm", means["mitral_hinge_error_mm"], "<=", 3, 5.2
        ),
    ]


def guide_points(data):
    """A function from a view and a contour's name to each frame's points, in RAS."""
    with zipfile.ZipFile(data / "multiview-guide-points.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.startswith("GPFile"))
        frames = [pd.read_csv(archive.open(name), sep="\t") for name in names]

    def points(kind, contour):
        chosen = (
            each[(each["frameID"] == SLICE_IDS[kind]) & (each["contour type"] == contour)] for each in frames
        )
        return [each[["x", "y", "z"]].to_numpy() * [-1, -1, 1] for each in chosen]

    return points


def hinge_figures(data, long_axis):
    points, views = guide_points(data), {view.kind: view for view in long_axis.views}

    def error_mm(kind, chamber, contour):
        ours = Plane.of(views[kind].cine).in_space(views[kind].outlines.hinges_mm(chamber))
        pairs = zip(ours, points(kind, contour), strict=True)
        return np.mean([hinge_error_mm(found, theirs) for found, theirs in pairs if len(theirs) == 2])

    return [
        Figure("Multiview: mitral hinges in 4ch, mm", error_mm("4ch", Chamber.LV, "MITRAL_VALVE"), "<=", 3),
        Figure(
            "Multiview: mitral hinges in 3ch, mm", error_mm("3ch", Chamber.LV, "MITRAL_VALVE"), "<=", 3, 5.5
        ),
        Figure("Multiview: mitral hinges in 2ch, mm", error_mm("2ch", Chamber.LV, "MITRAL_VALVE"), "<=", 3),
        Figure(
            "Multiview: tricuspid hinges, mm", error_mm("4ch", Chamber.RA, "TRICUSPID_VALVE"), "<=", 4, 5.3
        ),
    ]


def atrial_figures(analysis):
    curves, figures = pd.DataFrame(analysis.rows["curves"]), []
    for name in ("LA", "RA"):
        volumes_ml = curves[f"{name.lower()}_volume_ml"].to_numpy()
        apart = abs(volumes_ml.argmax() - curves["lv_volume_ml"].argmin()) / len(curves)
        kinks_ml = np.abs(volumes_ml - (np.roll(volumes_ml, 1) + np.roll(volumes_ml, -1)) / 2)
        kink_pct = 100 * kinks_ml.max() / volumes_ml.max()
        figures += [
            Figure(
                f"Multiview: {name} maximum from ES, % of the beat", 100 * min(apart, 1 - apart), "<=", 12
            ),
            Figure(
                f"Multiview: {name} curve's worst kink, % of its maximum",
                kink_pct,
                "<=",
                8,
                9,
            ),
        ]
    return figures


def mesh_figures(data, long_axis, fit):
    """biv-me's contours are moved by each view's breath-hold shift, as the mesh lies where the stack does."""
    points, figures = guide_points(data), []
    meshes_mm = (
        expand(fit) @ torch.tensor(fit.to_patient[:3, :3].T).float()
        + torch.tensor(fit.to_patient[:3, 3]).float()
    )
    for name, surface in (("endocardi", ENDO), ("epicardi", EPI)):
        walls = [KDTree(finer(mesh[surface])) for mesh in meshes_mm]
        distances_mm = [
            wall.query(theirs + placement.to_patient[:3, :3] @ placement.shift_mm)[0].mean()
            for view, placement in long_axis.anchors(Chamber.LV)
            for wall, theirs in zip(walls, points(view.kind, f"LAX_LV_{name.upper()}AL"), strict=True)
        ]
        figures.append(
            Figure(f"Multiview: long-axis {name}um to the mesh, mm", np.mean(distances_mm), "<=", 3)
        )
    return figures


def multiview_figures(data, steps):
    scan = discover([data / "multiview/patient1.zip"]).sources[0].read()
    long_axis = long_axis_of(scan, best_attempt(Cutout.of(scan.short_axis), steps).found, steps)
    analysis = analyse(scan, steps)
    # The first slice lies above the ventricles, and the second stands for 18 mm of them.
    shortened = analyse(replace(scan, short_axis=cut(scan.short_axis, slice(2, None))), steps).indices
    return [
        *hinge_figures(data, long_axis),
        *atrial_figures(analysis),
        *mesh_figures(data, long_axis, analysis.derived.fit),
        Figure("Multiview: gap at the base, mm", analysis.indices["long_axis_base_gap_mm"], "<=", 0),
        Figure("Multiview without its base: gap, mm", shortened["long_axis_base_gap_mm"], ">=", 9),
        Figure("Multiview without its base: slices missing", shortened["basal_slices_missing"], ">=", 1),
    ]
