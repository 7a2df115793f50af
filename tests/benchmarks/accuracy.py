"""The segmenter on real scans that it never saw, beside its targets. Exits 1 if a figure falls through its floor."""

import sys
import zipfile
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
import pydicom
import torch
from matplotlib.path import Path as Outline
from scipy import ndimage

import cohort
from cohort.evaluation.repeatability import repeatability_table
from cohort.kernels.geometry.orientation import Orientation
from cohort.kernels.segmentation.labelling import Segmenter
from cohort.kernels.segmentation.locate import Location
from cohort.kernels.segmentation.segment import segment
from cohort.kernels.segmentation.valves import ValvePlanes
from cohort.kernels.values import Cine, Label
from cohort.pipeline.model_files import weights_path
from cohort.pipeline.models import load_models, read_weights
from cohort.pipeline.settings import Settings
from cohort.pipeline.steps import Steps
from cohort.storage.inputs.labelled import (
    OWN_LABELS,
    is_held_out,
    labelled_folders,
    read_reference,
    sunnybrook_stacks,
)
from cohort.storage.inputs.nifti import write_nifti
from tests import bowl
from tests.accuracy_figures import (
    EJECTION_FRACTIONS,
    LEAST_DICE,
    acdc_figures,
    fast_minus_every_frame,
    repeatability_figures,
    whole_cines,
)
from tests.benchmarks.parts import run_parts
from tests.figures import Figure

FAR_ABOVE = ValvePlanes(np.full((1, 2), -100.0))
VOLUMES = ["lv_edv_ml", "lv_esv_ml", "lv_mass_g", "rv_edv_ml", "rv_esv_ml"]


def scores(data, models, **options):
    return cohort.evaluate(data, parts=["segmentation"], models=models, progress=False, **options).subjects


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


def loose_slice_dice(data, models):
    """The outlines alone, around each drawn cavity of the unseen subjects. One slice has no valve plane."""
    weights = read_weights(weights_path(models, "segmenter"))
    segmenter, found = Segmenter.from_weights(weights, torch.device("cpu"), "float32"), []
    for stack in sunnybrook_stacks(data / "sunnybrook/labelled-slices.zip"):
        for image, truth in zip(stack.images, stack.masks == Label.LV, strict=True):
            if stack.subject not in weights.subjects and truth.any():
                cine = Cine(np.tile(image, (2, 1, 1, 1)), stack.pixel_mm, np.array([0, 10.0]), np.eye(4))
                centre_mm = np.argwhere(truth).mean(0) * stack.pixel_mm
                location = Location(Orientation((), False), centre_mm - 60, centre_mm + 60)
                ours = segment(cine, location, segmenter).ended_at(FAR_ABOVE).masks[0, 0] == Label.LV
                found.append((stack.subject, 2 * (ours & truth).sum(), ours.sum() + truth.sum()))
    slices = pd.DataFrame(found, columns=["subject", "shared", "total"]).set_index("subject")
    subjects = slices.groupby("subject").sum()
    return [(counts["shared"] / counts["total"]).mean() for counts in (slices, subjects)]


def arithmetic_figures(name, found, exact):
    """Machines of different kinds must be able to share a cohort."""
    volume_gaps_pct = 100 * (found[VOLUMES] / exact[VOLUMES] - 1)
    ef_gaps = found[EJECTION_FRACTIONS] - exact[EJECTION_FRACTIONS]
    gaps = pd.concat([volume_gaps_pct, ef_gaps], axis=1)
    print(f"{name} minus float32, in % or points\n{gaps.agg(['mean', 'sem']).round(3).to_string()}")
    return [
        Figure(f"{name} against float32: worst volume, %", volume_gaps_pct.abs().mean().max(), "<=", 0.5),
        Figure(f"{name} against float32: worst EF, points", ef_gaps.abs().mean().max(), "<=", 0.3),
    ]


def acdc(data, models, scratch):
    usual, on_gpus, exact = (
        scores(data / "acdc", models, device="cpu", precision=each)
        for each in ("int8", "bfloat16", "float32")
    )
    write_resampled(data, scratch / "coarse", 1.8)
    coarse = scores(scratch / "coarse", models, device="cpu")
    lost = {name: (usual[f"{name}_dice"] - coarse[f"{name}_dice"]).mean() for name in LEAST_DICE}
    return [
        *acdc_figures(usual),
        *(Figure(f"Dice lost at 1.8 mm, {name}", dice, "<=", 0.01) for name, dice in lost.items()),
        *arithmetic_figures("int8", usual, exact),
        *arithmetic_figures("bfloat16", on_gpus, exact),
    ]


def sunnybrook(data, models, scratch):
    cohort.run(data / "sunnybrook/studies", out := scratch / "sunnybrook", models=models, progress=False)
    edv_errors_pct, ef_errors = sunnybrook_errors(data, out).T
    by_slice, by_subject = loose_slice_dice(data, models)
    print(f"Sunnybrook by study: LVEDV {edv_errors_pct.round(1)} %, LVEF {ef_errors.round(1)} points")
    return [
        Figure("Sunnybrook, contoured slices: LVEDV error, %", np.abs(edv_errors_pct).mean(), "<=", 8),
        Figure("Sunnybrook, contoured slices: LVEF error, points", np.abs(ef_errors).mean(), "<=", 4),
        Figure("Sunnybrook, loose slices: LV Dice by slice", by_slice, ">=", 0.92, 0.895),
        Figure("Sunnybrook, loose slices: LV Dice by subject", by_subject, ">=", 0.92, 0.917),
    ]


def with_ejection_fraction(table):
    return table.assign(lv_ef_pct=100 * (1 - table["lv_esv_ml"] / table["lv_edv_ml"]))


def reaches_the_edge(out, subject):
    """Whether the image's edge cuts the heart, by our own masks."""
    heart = cohort.open_visit(out, subject)["mask"].values.any((0, 1))
    return heart[[0, -1]].any() or heart[:, [0, -1]].any()


def bowl_adults(data, models, scratch):
    """Against the clinicians, beside what ukbb_cardiac measured on the original scans."""
    adults = bowl.validation_adults(data / "bowl")
    bowl.write_stacks(data / "bowl", adults, scratch / "bowl")
    cohort.run(scratch / "bowl", out := scratch / "bowl-out", models=models, progress=False)
    ours = cohort.read_table(out).set_index("subject_id")
    clinicians, ukbb_cardiac = (
        with_ejection_fraction(adults.filter(like=who).rename(columns=lambda name, who=who: name[len(who) :]))
        for who in ("clinical_", "ukbb_cardiac_")
    )
    differences = {
        "ours - clinicians": ours[clinicians.columns] - clinicians,
        "ukbb_cardiac - clinicians": ukbb_cardiac[clinicians.columns] - clinicians,
        "ours - ukbb_cardiac": ours[ukbb_cardiac.columns] - ukbb_cardiac,
    }
    for name, gaps in differences.items():
        summary = pd.DataFrame(
            {"n": gaps.count(), "mean": gaps.mean(), "sd": gaps.std(), "absolute": gaps.abs().mean()}
        )
        print(f"Bowl, {name}\n{summary.round(1).to_string()}")
    print(f"Bowl, ukbb_cardiac's means\n{ukbb_cardiac.mean().round(1).to_string()}")
    uncut = ours[
        [row.status == "failed" or not reaches_the_edge(out, row.Index) for row in ours.itertuples()]
    ]
    print(f"Bowl, causes among uncut hearts\n{uncut['causes'].explode().value_counts().to_string()}")
    errors = differences["ours - clinicians"]
    return [
        Figure("Bowl: SD of the LVEDV difference, mL", errors["lv_edv_ml"].std(), "<=", 11.5, 16),
        Figure("Bowl: mean LVEF error, points", errors["lv_ef_pct"].abs().mean(), "<=", 4.8),
        Figure(f"Bowl: ok, % of {len(uncut)} uncut hearts", 100 * (uncut["status"] == "ok").mean(), ">=", 93),
    ]


def repeatability(data, models, _scratch):
    settings = Settings.of(models=models, device="cpu")
    steps, scans = Steps(load_models(settings, settings.provenance()["method"])), whole_cines(data).values()
    table, gaps = repeatability_table(scans, steps), fast_minus_every_frame(scans, steps)
    print(table.round(2).to_string(), f"Key frames minus every frame\n{gaps.round(2).to_string()}", sep="\n")
    return [
        *repeatability_figures(table.loc["whole cines"]),
        Figure("Key frames against every frame: EF, points", gaps.abs().max().max(), "<=", 0.3, 5),
    ]


if __name__ == "__main__":
    sys.exit(run_parts(__doc__, acdc, sunnybrook, bowl_adults, repeatability))
