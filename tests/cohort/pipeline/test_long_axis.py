"""Long-axis views from the input's files to the tables."""

from dataclasses import replace

import numpy as np
import pytest

import cohort
from cohort.kernels.long_axis.labels import Chamber
from cohort.kernels.values import KINDS, Scan
from cohort.pipeline.analyse import analyse
from cohort.pipeline.steps import Steps
from cohort.storage.dicom.biobank_writer import cine_datasets, write_archive
from cohort.storage.inputs.nifti import read_cine, write_nifti
from cohort.storage.store.folder import Store
from cohort.storage.tables.from_records import write_tables
from cohort.storage.tables.long_axis_columns import LONG_AXIS_INDICES
from cohort.synthetic.phantom import Phantom
from tests.measuring import measure_stored
from tests.phantom_visits import FRAMES, short_axis, true_atrial_ml, view, views
from tests.studies import measure_here

VALUES = [
    "la_max_ml",
    "la_min_ml",
    "la_ef_pct",
    "ra_max_ml",
    "ra_min_ml",
    "ra_ef_pct",
    "mapse_mm",
    "tapse_mm",
]


def test_a_whole_visit_has_every_long_axis_value_and_its_curves(models):
    analysis = analyse(Scan(short_axis()[0], views()), Steps(models))
    row, curves = analysis.indices, analysis.rows["curves"]
    assert (row["long_axis_status"], row["long_axis_planes"]) == ("ok", "2ch 3ch 4ch")
    assert [column.name for column in LONG_AXIS_INDICES if row[column.name] is None] == ["long_axis_reason"]
    assert row["lv_gls_pct"] < -5
    np.testing.assert_allclose(curves["la_volume_ml"], true_atrial_ml(0, Chamber.LA), rtol=0.06)
    assert [mask.kind for mask in analysis.derived.long_axis_masks] == list(KINDS)


def test_a_spoilt_view_costs_the_visit_nothing_else(models):
    cine, four_chamber = short_axis()[0], view("4ch")[0]
    frozen = replace(four_chamber, pixels=four_chamber.pixels[:, [0] * FRAMES])
    without, spoilt = (analyse(Scan(cine, given), Steps(models)) for given in ((), (frozen,)))
    assert spoilt.indices["long_axis_status"] == "failed" and "beat" in spoilt.indices["long_axis_reason"]
    assert not {*VALUES, "lv_gls_pct"} & (spoilt.indices.keys() | without.indices.keys())
    assert spoilt.findings == without.findings
    assert spoilt.indices.items() >= (without.indices | {"long_axis_views": 1}).items()


def folder_with(root, name, cine, file="la_4ch.nii.gz"):
    (root / name).mkdir(parents=True)
    write_nifti(root / name / file, cine)


def test_visits_with_a_long_axis_alone(tmp_path):
    cine, masks = view("4ch")
    scans, out = tmp_path / "in", tmp_path / "out"
    folder_with(scans, "two_frames", replace(cine, pixels=cine.pixels[:, [0, 5]], time_ms=None))
    folder_with(scans, "frozen", replace(cine, pixels=cine.pixels[:, [0] * FRAMES]))
    folder_with(scans, "blank", replace(cine, pixels=np.zeros_like(cine.pixels)))
    write_archive(scans / "9000001_20208_2_0.zip", cine_datasets(cine, "9000001"))
    measure_here(scans, out)
    write_tables(Store.open(out))

    table = cohort.read_table(out).set_index("subject_id")
    statuses = {"9000001": "ok", "two_frames": "ok", "frozen": "flagged", "blank": "failed"}
    assert table["status"].to_dict() == statuses
    assert table[VALUES].notna().all(axis=1).equals(table["status"].isin(["ok"]))
    assert table["lv_edv_ml"].isna().all()
    true_ml = true_atrial_ml(0, Chamber.LA)
    np.testing.assert_allclose(table.loc[["9000001", "two_frames"], "la_max_ml"], true_ml.max(), rtol=0.05)
    assert cohort.read_table(out, "curves")["la_volume_ml"].count() == FRAMES + 2

    cohort.export(out, masks=tmp_path / "masks")
    exported = read_cine(tmp_path / "masks/two_frames/seg_la_4ch.nii.gz")[0].pixels[0]
    assert ((exported == Chamber.LA) == (masks[[0, 5]] == Chamber.LA)).mean() > 0.995


def test_another_tool_s_masks_are_measured_and_kept(tmp_path):
    cine, masks = view("4ch")
    without_ra = np.array([0, 3, 2, 1, 7, 0], np.uint8)[masks]
    folder_with(tmp_path / "in", "visit", cine)
    folder_with(tmp_path / "masks", "visit", replace(cine, pixels=without_ra[None]), "seg_la_4ch.nii.gz")
    given = {"masks": tmp_path / "masks", "mask_labels": "lv=3,myocardium=2,rv=1,la=7"}
    record = measure_here(tmp_path / "in", tmp_path / "out", **given)["visit"]
    assert record.is_corrected and record.indices["long_axis_status"] == "partial"
    assert record.indices["la_max_ml"] == pytest.approx(true_atrial_ml(0, Chamber.LA).max(), rel=0.03)
    assert "ra_max_ml" not in record.indices

    again = measure_stored(Store.open(tmp_path / "out"), impute=False)["visit"]
    assert again.method != record.method and again.indices == record.indices


def test_a_given_mask_that_lacks_frames_is_refused(tmp_path):
    cine, masks = view("4ch")
    folder_with(tmp_path / "in", "visit", cine)
    first_only = masks * (np.arange(FRAMES) == 0)[:, None, None]
    folder_with(tmp_path / "masks", "visit", replace(cine, pixels=first_only[None]), "seg_la_4ch.nii.gz")
    given = {"masks": tmp_path / "masks", "mask_labels": "lv=1,myocardium=2,rv=3"}
    assert measure_here(tmp_path / "in", tmp_path / "out", **given)["visit"].causes == {
        "long-axis masks lack frames"
    }


@pytest.mark.parametrize("with_five_labels", [False, True])
def test_ukbb_cardiac_s_left_atrium_is_never_taken_for_the_lv(with_five_labels, tmp_path):
    cine, masks = view("4ch")
    scans, atria_alone = tmp_path / "in", np.array([0, 0, 0, 0, 1, 2], np.uint8)[masks]
    folder_with(scans, "visit", cine)
    write_nifti(scans / "visit/seg_la_4ch.nii.gz", replace(cine, pixels=atria_alone[None]))
    if with_five_labels:
        write_nifti(scans / "visit/seg4_la_4ch.nii.gz", replace(cine, pixels=masks[None]))
    row = measure_here(scans, tmp_path / "out", masks=scans, mask_labels="lv=1,myocardium=2,rv=3")[
        "visit"
    ].indices
    assert row["lv_length_mm"] == pytest.approx(Phantom.whole(0).length_mm, abs=3)
    assert row["long_axis_status"] == "ok" if with_five_labels else "mask not used" in row["long_axis_reason"]
