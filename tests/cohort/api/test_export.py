"""An export loses nothing of the user's, and only reads OUT."""

import json
import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

import cohort
from cohort.cli.main import main
from cohort.execution.jobs import plan_jobs
from cohort.kernels.values import Derived, LongAxisMask
from cohort.storage.inputs import nifti
from cohort.storage.inputs.discovery import discover
from cohort.storage.store.folder import Store
from cohort.storage.store.visit_zarr import StoredVisit, write_visit
from cohort.synthetic.phantom import Phantom
from tests.snapshots import snapshot
from tests.studies import measure_here


def test_out_is_only_read_even_while_it_is_locked(out, tmp_path):
    before = snapshot(out)
    with Store.open(out).locked():
        assert cohort.export(out, masks=tmp_path / "a", csv=tmp_path / "a") == 2
    (out / ".lock").unlink(missing_ok=True)
    changed_at = out.stat().st_mtime_ns
    cohort.export(out, masks=tmp_path / "b", csv=tmp_path / "b")
    assert snapshot(out) == before and out.stat().st_mtime_ns == changed_at


@pytest.mark.parametrize(
    ("option", "name"),
    [
        ("masks", "9000001_2/seg_sa.nii.gz"),
        ("masks", "9000002_2/seg_sa.nii.gz"),  # A failed visit's.
        ("images", "9000001_2/sa.nii.gz"),
        ("meshes", "9000001_2/heart_077.vtp"),
        ("csv", "exclusions.csv"),
    ],
)
def test_a_users_file_stops_the_export_before_anything_is_written(option, name, finished, tmp_path, capsys):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(b"mine")
    assert main(["export", str(finished[1]), f"--{option}", str(tmp_path)]) == 2
    assert name in capsys.readouterr().err and snapshot(tmp_path) == {name: b"mine"}


def test_our_files_are_replaced_or_removed_and_an_edited_one_is_not(out, tmp_path):
    store, masks = Store.open(out), tmp_path / "masks"
    cohort.export(out, masks=masks)
    (masks / "9000001_2/notes.txt").write_text("mine")
    store.write_record(replace(store.read_record("9000001_2"), status="failed"))
    assert cohort.export(out, masks=masks) == 1
    assert [path.name for path in masks.glob("9000001_2/[!.]*")] == ["notes.txt"]
    (masks / "9000000_2/seg_sa.nii.gz").write_bytes(b"edited")
    with pytest.raises(cohort.UsageError, match=r"9000000_2.seg_sa\.nii\.gz"):
        cohort.export(out, masks=masks)


def test_exporting_again_removes_our_files_of_those_who_withdrew(out, tmp_path):
    files = tmp_path / "files"
    cohort.export(out, masks=files, images=files, pictures=files)
    (files / "9000001_2/seg_sa.nii.gz").write_bytes(b"edited")
    (tmp_path / "gone.txt").write_text("9000001\n")
    cohort.withdraw(out, tmp_path / "gone.txt")
    cohort.export(out, masks=files, pictures=files)
    assert [path.name for path in files.glob("9000001_2/[!.]*")] == ["seg_sa.nii.gz"]
    assert sorted(path.stem for path in files.glob("*.png")) == ["9000000_2", "9000002_2"]


def test_an_equal_export_of_release_0_1_0_is_left_in_place(finished, tmp_path):
    (path := tmp_path / "9000000_2/seg_sa.nii.gz").parent.mkdir()
    nifti.write_nifti(path, StoredVisit(finished[1] / "visits/9000000_2.zarr").cine("mask"))
    before = path.read_bytes()
    assert cohort.export(finished[1], masks=tmp_path) == 2 and path.read_bytes() == before


def test_exporting_never_writes_into_the_input_even_once_that_is_renamed(tmp_path):
    (tmp_path / "in/a").mkdir(parents=True)
    nifti.write_nifti(path := tmp_path / "in/a/sa.nii.gz", Phantom.random(0).image(2)[0])
    image = nibabel.load(path)
    image.header["descrip"] = "the only copy"
    nibabel.save(nibabel.Nifti1Image(np.asarray(image.dataobj), None, image.header), path)
    measure_here(tmp_path / "in", tmp_path / "out")
    for kind in ("images", "masks"):
        with pytest.raises(cohort.UsageError, match="into the input"):
            cohort.export(tmp_path / "out", **{kind: tmp_path / "out/../in"})
    before = snapshot(renamed := (tmp_path / "in").rename(tmp_path / "renamed"))
    with pytest.raises(cohort.UsageError, match=r"sa\.nii\.gz"):
        cohort.export(tmp_path / "out", images=renamed)
    assert snapshot(renamed) == before


def test_exported_images_never_replace_the_scans_that_they_came_from(out, tmp_path):
    cohort.export(out, images=tmp_path / "images")
    store = Store.open(out)
    assert plan_jobs(discover([tmp_path / "images"]).sources, store, store.about()["method"]) == []


def test_subjects_choose_visits_and_rows(finished, tmp_path, capsys):
    call = ["export", str(finished[1]), "--masks", str(tmp_path / "masks"), "--csv", str(tmp_path)]
    assert main([*call, "--subject", "9000001", "--subject", "9000007"]) == 2
    assert "no visit of 9000007" in capsys.readouterr().err and not snapshot(tmp_path)
    assert main([*call, "--subject", "9000001", "--subject", "9000001_20209_2_0"]) == 0
    assert [path.name for path in (tmp_path / "masks").iterdir()] == ["9000001_2"]
    assert set(pd.read_csv(tmp_path / "curves.csv")["subject_id"]) == {9000001}
    es_frame = cohort.read_table(finished[1])["es_frame"][1]
    whole, es = (nibabel.load(tmp_path / f"masks/9000001_2/seg_sa{end}.nii.gz") for end in ("", "_ES"))
    np.testing.assert_array_equal(es.dataobj, whole.dataobj[..., int(es_frame)])


def test_the_masks_and_their_shares_give_the_volumes(finished, tmp_path):
    cohort.export(finished[1], masks=tmp_path, subject="9000000")
    row = cohort.read_table(finished[1]).iloc[0]
    masks = np.asarray(nibabel.load(tmp_path / "9000000_2/seg_sa.nii.gz").dataobj)
    sidecar = json.loads((tmp_path / "9000000_2/seg_sa_shares.json").read_text())
    for label, side in (("1", "lv"), ("3", "rv")):
        areas_mm2 = (masks == int(label)).sum(axis=(0, 1)) * sidecar["pixel_area_mm2"]
        curve_ml = np.array(sidecar["slab_mm"]) @ (areas_mm2 * sidecar["shares"][label]) / 1000
        for phase in ("ed", "es"):
            expected = row[f"{side}_{phase}v_acquired_ml"]
            assert curve_ml[int(row[f"{phase}_frame"])] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("is_alone", [False, True])
def test_long_axis_masks_are_exported_on_their_views_own_grids(is_alone, out, tmp_path):
    store, rng = Store.open(out), np.random.default_rng(0)
    visit = StoredVisit(path := store.zarr_path("9000000_2"))
    scan, masks = visit.scan(), visit.array("mask")
    cine = replace(scan.short_axis, slice_mm=np.zeros(1))
    views = tuple(replace(cine, pixels=cine.pixels[4:5, :, :rows]) for rows in (90, 100, 80))
    drawn = tuple(
        LongAxisMask(view, "4ch", rng.integers(6, size=views[view].pixels.shape[1:], dtype=np.uint8))
        for view in (0, 2)
    )
    shutil.rmtree(path)
    scan = replace(scan, short_axis=None if is_alone else scan.short_axis, long_axes=views)
    write_visit(path, scan, Derived(masks, long_axis_masks=drawn), {})
    cohort.export(out, subject=["9000000"], masks=tmp_path, images=tmp_path, meshes=tmp_path)
    folder, opened = tmp_path / "9000000_2", cohort.open_visit(out, "9000000")
    assert (folder / "sa.nii.gz").exists() == ("image" in opened) == (not is_alone)
    assert opened["kind"].values.tolist() == ["4ch", "", "4ch"]
    for stem, each in zip(("la_4ch", "la_4ch_2"), drawn, strict=True):
        image, mask = (nibabel.load(folder / f"{start}{stem}.nii.gz") for start in ("", "seg_"))
        np.testing.assert_array_equal(mask.dataobj, each.masks.T[:, :, None])
        np.testing.assert_array_equal(image.dataobj, views[each.view].pixels[0].T[:, :, None])
        np.testing.assert_array_equal(
            opened["long_axis_mask"][each.view, :, : each.masks.shape[1]], each.masks
        )


def test_vtk_reads_the_exported_meshes(finished, tmp_path):
    cohort.export(finished[1], meshes=tmp_path)
    frames = pd.read_xml(tmp_path / "9000000_2/heart.pvd", xpath="./Collection/DataSet", parser="etree")
    assert len(frames) == 10 and frames["timestep"].is_monotonic_increasing
    (reader := vtkXMLPolyDataReader()).SetFileName(str(tmp_path / "9000000_2" / frames["file"][0]))
    reader.Update()
    mesh = reader.GetOutput()
    assert (
        mesh.GetPointData().GetArray("aha_segment").GetRange() == (0, 17) and mesh.GetNumberOfPolys() > 3000
    )
