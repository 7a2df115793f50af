"""The shipped models on real scans, beside their targets. Exits 1 if one is missed."""

import argparse
import os
import sys
import tempfile
import zipfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import torch
from matplotlib.path import Path as Outline
from scipy import ndimage

import cohort
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.segmentation.locate import Location
from cohort.kernels.segmentation.segment import segment
from cohort.kernels.values import Cine, Label
from cohort.pipeline.model_files import weights_path
from cohort.pipeline.models import read_weights
from cohort.storage.inputs.labelled import (
    OWN_LABELS,
    is_held_out,
    labelled_folders,
    read_reference,
    sunnybrook_stacks,
)
from cohort.storage.inputs.nifti import write_nifti
from tests.benchmarks.throughput import report

LEAST_DICE = {"lv": 0.947, "myocardium": 0.908, "rv": 0.912}
MOST_ERROR = {"lv_edv_ml": 5, "lv_ef_pct": 2.1, "lv_mass_g": 6.5, "rv_ef_pct": 4.5}
VOLUMES = ["lv_edv_ml", "lv_esv_ml", "lv_mass_g", "rv_edv_ml", "rv_esv_ml"]
EJECTIONS = ["lv_ef_pct", "rv_ef_pct"]


def scores(data, **options):
    return cohort.evaluate(data, parts=["segmentation"], progress=False, **options).subjects


def completion_rows(data, models):
    tables = cohort.evaluate(data, parts=["completion"], models=models, progress=False).tables
    rows = []
    for end, least_fall_pct in {"base": 75, "apex": 65}.items():
        found = tables["detection"]["mean"][end]
        rows += [
            (f"{end}: balanced accuracy, %", found["balanced_accuracy_pct"], ">=", 91),
            (f"{end}: fall in LVEDV's error, %", found["lv_edv_error_fall_pct"], ">=", least_fall_pct),
            (f"{end}: worst LVEDV bias, mL", found.filter(like="bias").abs().max(), "<=", 3),
            (
                f"{end}: intervals' coverage, points from 94%",
                abs(found["interval_coverage_pct"] - 94),
                "<=",
                4,
            ),
        ]
    return [
        *rows,
        ("Whole stacks: change in LVEDV, mL", found["uncut_lv_edv_change_ml"], "<=", 2),
    ]


def write_resampled(data, folder, pixel_mm):
    """The validation patients and their labels, on another grid."""
    for reference in (read_reference(path) for path in labelled_folders(data) if is_held_out(path.name)):
        cine = reference.cine
        steps = pixel_mm / np.array(cine.pixel_mm)
        shape = (*cine.pixels.shape[:2], *(cine.pixels.shape[2:] / steps).astype(int))

        def resampled(images, steps=steps, shape=shape):
            planes = images.astype(np.float32).reshape(-1, *images.shape[2:])
            return np.reshape(
                [ndimage.affine_transform(p, steps, 0, shape[2:], order=1) for p in planes], shape
            )

        masks = np.argmax([resampled(reference.masks == label) for label in Label], 0).astype(np.uint8)
        grid = replace(cine, pixel_mm=(pixel_mm, pixel_mm), affine=cine.affine * [*steps[::-1], 1, 1])
        (folder / reference.subject).mkdir(parents=True)
        write_nifti(folder / reference.subject / "sa.nii.gz", replace(grid, pixels=resampled(cine.pixels)))
        write_nifti(folder / reference.subject / OWN_LABELS, replace(grid, pixels=masks))


def contoured_volumes(data, out, subject):
    """{frame: (ours, theirs)} LV volumes in mL, over the slices that have a contour in that frame."""
    visit, areas = cohort.open_visit(out, subject).load(), defaultdict(lambda: np.zeros(2))
    pixels = np.indices(visit["image"].shape[2:])[::-1].reshape(2, -1).T
    with (
        zipfile.ZipFile(data / "sunnybrook/contours.zip") as contours,
        zipfile.ZipFile(data / f"sunnybrook/studies/{subject}.zip") as study,
    ):
        for name in (n for n in contours.namelist() if n.startswith(subject) and "icontour" in n):
            image = pydicom.dcmread(study.open(f"{int(name.split('-')[2])}.dcm")).pixel_array
            ((index, frame),) = np.argwhere((visit["image"].values == image).all((2, 3)))
            inside = Outline(np.loadtxt(contours.open(name))).contains_points(pixels)
            areas[frame] += (visit["mask"].values[index, frame] == Label.LV).sum(), inside.sum()
    voxel_ml = np.prod(visit.attrs["pixel_mm"]) * np.diff(visit["z_mm"]).mean() / 1000
    return {frame: counts * voxel_ml for frame, counts in areas.items()}


def sunnybrook_errors(data, out):
    """Per study: LVEDV's error in per cent, and LVEF's in points."""
    errors = []
    for study in pd.read_csv(data / "sunnybrook/volumes.csv").itertuples():
        volumes = contoured_volumes(data, out, study.subject)
        edv, esv = volumes[study.ed_frame0], volumes[study.es_frame0]
        errors.append((100 * (edv[0] / edv[1] - 1), -np.diff(100 * (1 - esv / edv))[0]))
    return np.array(errors)


def loose_slice_dice(data, models=None):
    """The networks alone, a slice at a time, around each drawn cavity of the unseen subjects."""
    weights = read_weights(weights_path(models, "segmenter"))
    segmenter, found = Segmenter.from_weights(weights, torch.device("cpu"), "float32"), []
    for stack in sunnybrook_stacks(data / "sunnybrook/labelled-slices.zip"):
        for image, truth in zip(stack.images, stack.masks == Label.LV, strict=True):
            if stack.subject not in weights.subjects and truth.any():
                cine = Cine(np.tile(image, (2, 1, 1, 1)), stack.pixel_mm, np.array([0, 10.0]), np.eye(4))
                centre_mm = np.argwhere(truth).mean(0) * stack.pixel_mm
                location = Location(Orientation((), False), centre_mm - 60, centre_mm + 60)
                ours = segment(cine, location, segmenter).masks[0, 0] == Label.LV
                found.append((stack.subject, 2 * (ours & truth).sum(), ours.sum() + truth.sum()))
    slices = pd.DataFrame(found, columns=["subject", "shared", "total"]).set_index("subject")
    subjects = slices.groupby("subject").sum()
    return [(counts["shared"] / counts["total"]).mean() for counts in (slices, subjects)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path)
    models = parser.parse_args().models
    if "COHORT_DATA" not in os.environ:
        parser.error("set COHORT_DATA to the folder that holds acdc/ and sunnybrook/")
    data = Path(os.environ["COHORT_DATA"])
    fast, exact = (scores(data, models=models, precision=precision) for precision in ("bfloat16", "float32"))
    with tempfile.TemporaryDirectory() as scratch:
        write_resampled(data, Path(scratch, "coarse"), 1.8)
        coarse = scores(Path(scratch, "coarse"), models=models)
        cohort.run(data / "sunnybrook/studies", out := Path(scratch, "out"), models=models, progress=False)
        edv_errors_pct, ef_errors = sunnybrook_errors(data, out).T
    by_slice, by_subject = loose_slice_dice(data, models)
    volume_gaps_pct, ef_gaps = 100 * (fast[VOLUMES] / exact[VOLUMES] - 1), fast[EJECTIONS] - exact[EJECTIONS]
    rows = [(f"Dice, {name}", fast[f"{name}_dice"].mean(), ">=", least) for name, least in LEAST_DICE.items()]
    rows += [
        (f"Error, {name}", fast[f"{name}_error"].abs().mean(), "<=", most)
        for name, most in MOST_ERROR.items()
    ]
    rows += [
        (f"Dice lost at 1.8 mm, {name}", (fast[f"{name}_dice"] - coarse[f"{name}_dice"]).mean(), "<=", 0.01)
        for name in LEAST_DICE
    ]
    rows += [
        ("Sunnybrook, contoured slices: LVEDV error, %", np.abs(edv_errors_pct).mean(), "<=", 8),
        ("Sunnybrook, contoured slices: LVEF error, points", np.abs(ef_errors).mean(), "<=", 4),
        ("Sunnybrook, loose slices: LV Dice by slice", by_slice, ">=", 0.92),
        ("Sunnybrook, loose slices: LV Dice by subject", by_subject, ">=", 0.92),
        ("bfloat16 against float32: worst volume, %", volume_gaps_pct.abs().mean().max(), "<=", 0.5),
        ("bfloat16 against float32: worst EF, points", ef_gaps.abs().mean().max(), "<=", 0.3),
    ]
    print(f"Sunnybrook by study: LVEDV {edv_errors_pct.round(1)} %, LVEF {ef_errors.round(1)} points")
    gaps = pd.concat([volume_gaps_pct, ef_gaps], axis=1)
    print(f"bfloat16 minus float32, in % or points\n{gaps.agg(['mean', 'sem']).round(3).to_string()}")
    return 0 if report(rows + completion_rows(data, models)) else 1


if __name__ == "__main__":
    sys.exit(main())
