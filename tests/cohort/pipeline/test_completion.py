"""Synthetic never passes for measured. On a real study, cut by two slices of LV at its base."""

import json

import nibabel
import numpy as np
import pytest
import xarray as xr
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

import cohort
from cohort.storage.store.visit_zarr import StoredVisit
from cohort.storage.tables.columns import GLOBAL_INDICES
from cohort.storage.tables.schema import renamed
from tests.storage.dicom.oddities import apex_first
from tests.studies import measure_here, phantom_slices, real_slices, write_zip


@pytest.fixture(scope="module")
def runs(data, tmp_path_factory):
    root = tmp_path_factory.mktemp("completion")
    studies = {
        "whole": real_slices(data),
        "cut": real_slices(data)[4:],
        "reversed": apex_first(real_slices(data)[4:]),
    }
    for name, study in (studies | {"short": real_slices(data)[:6]}).items():
        write_zip(root / "in" / f"{name}.zip", study)
    return root, measure_here(root / "in", root / "on"), measure_here(root / "in", root / "off", impute=False)


def test_the_lost_volume_comes_back_inside_its_interval(runs):
    whole, cut = runs[1]["whole"].indices, runs[1]["cut"].indices
    assert (whole["basal_slices_imputed"], whole["basal_missing_probability"]) == (0, 0)
    assert runs[1]["cut"].status == "ok" and cut["basal_slices_imputed"] > 0
    assert abs(cut["lv_edv_ml"] - whole["lv_edv_ml"]) < (whole["lv_edv_ml"] - cut["lv_edv_acquired_ml"]) / 2
    assert cut["lv_edv_acquired_ml"] <= cut["lv_edv_lower_ml"] < whole["lv_edv_ml"] < cut["lv_edv_upper_ml"]
    assert "imputed" in runs[1]["cut"].rows["regional"]["basis"][:6]


def test_acquired_values_and_masks_dont_depend_on_imputing(runs):
    root, on, off = runs
    assert off["cut"].causes == {"incomplete stack"} and off["whole"].status == "ok"
    for name in (column.name for column in GLOBAL_INDICES):
        assert on["cut"].indices[renamed(name, "acquired")] == off["cut"].indices[name]
    with_, without = (cohort.open_visit(root / out, "cut") for out in ("on", "off"))
    xr.testing.assert_equal(with_["mask"], without["mask"])
    assert "imputed_image" in with_ and "imputed_mask" not in without


def test_more_than_three_missing_flags_the_visit(runs):
    record = runs[1]["short"]
    assert (
        "more than 3 slices are missing at the apex" in record.reasons[0]
        and record.indices["apical_slices_imputed"] == 3
    )


def test_synthetic_slices_lie_at_the_base_in_either_order_and_beat_smoothly(runs):
    (images, masks, is_new), turned = (
        StoredVisit(runs[0] / f"on/visits/{name}.zarr").completed() for name in ("cut", "reversed")
    )
    assert is_new[0] and not is_new[-1]
    np.testing.assert_array_equal(masks, turned[1][::-1])
    # Flicker is change that turns round from frame to frame; a beat is change that goes on.
    drawn, first = images[:, :, images[0].any(0)].astype(float), is_new.sum()
    steps, turns = (np.abs(np.diff(drawn, order, axis=1)).mean((1, 2)) for order in (1, 2))
    assert ((turns / steps)[:first] < (turns / steps)[first]).all()


def test_exports_keep_synthetic_slices_apart_and_agree_with_the_table(runs, tmp_path):
    cohort.export(runs[0] / "on", masks=tmp_path)
    row, folder = runs[1]["cut"].indices, tmp_path / "cut"
    acquired, completed = (nibabel.load(folder / f"{stem}.nii.gz") for stem in ("seg_sa", "seg_sa_completed"))
    added = json.loads((folder / "seg_sa_completed.json").read_text())["synthetic_slices"]
    assert added == list(range(row["basal_slices_imputed"]))
    np.testing.assert_allclose(completed.affine @ [0, 0, len(added), 1], acquired.affine[:, 3], atol=1e-3)
    for image, name in ((acquired, "lv_edv_acquired_ml"), (completed, "lv_edv_ml")):
        voxels = (np.asarray(image.dataobj)[..., row["ed_frame"]] == 1).sum()
        assert voxels * np.prod(image.header.get_zooms()[:3]) / 1000 == pytest.approx(row[name], rel=1e-3)
    cohort.export(runs[0] / "off", masks=tmp_path)
    assert [file.name for file in folder.glob("*.nii.gz")] == ["seg_sa.nii.gz"]
    assert not list(folder.glob("*completed*"))


def test_exported_meshes_mark_what_rests_on_synthetic_slices(runs, tmp_path):
    cohort.export(runs[0] / "on", meshes=tmp_path)
    marked = {}
    for name in ("whole", "cut", "reversed"):
        (reader := vtkXMLPolyDataReader()).SetFileName(str(tmp_path / name / "heart_000.vtp"))
        reader.Update()
        segment, imputed = (
            np.array(reader.GetOutput().GetPointData().GetArray(a)) for a in ("aha_segment", "imputed")
        )
        marked[name] = set(segment[imputed == 1])
    assert not marked["whole"] and set(range(7)) <= marked["cut"] == marked["reversed"] <= set(range(13))


def test_a_lost_middle_slice_is_filled_in_place(tmp_path):
    write_zip(tmp_path / "in/whole.zip", slices := phantom_slices())
    write_zip(tmp_path / "in/gap.zip", slices[:4] + slices[5:])
    gap, whole = measure_here(tmp_path / "in", tmp_path / "out").values()
    assert gap.causes == {"lost slice"} and gap.indices["middle_slices_imputed"] == 1
    assert gap.indices["lv_edv_ml"] == pytest.approx(whole.indices["lv_edv_ml"], rel=0.02)
    assert gap.indices["lv_edv_acquired_ml"] < 0.9 * whole.indices["lv_edv_ml"]
    assert cohort.open_visit(tmp_path / "out", "gap")["imputed_z_mm"].values == pytest.approx([40], abs=0.01)
