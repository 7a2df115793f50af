"""Ingesting, dry runs, and masks from another tool."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest

import cohort
from cohort.kernels.metrics.indices import global_indices, mask_volumes_ml
from cohort.storage.inputs import nifti
from cohort.storage.inputs.labelled import ACDC_LABELS
from cohort.synthetic.phantom import Phantom
from tests.studies import measure_here


def test_an_ingested_cohort_runs_without_its_archives(finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "in")
    assert cohort.ingest(folder, tmp_path / "out", workers=1).tally.counts == {"ingested": 2, "failed": 1}
    assert cohort.ingest(folder, tmp_path / "out").measured == 0
    shutil.rmtree(folder)
    elsewhere = measure_here(tmp_path / "out", tmp_path / "other")
    assert [record.status for record in elsewhere.values()] == ["ok", "ok", "failed"]
    cohort.run([], tmp_path / "out", workers=1)
    pd.testing.assert_frame_equal(cohort.read_table(tmp_path / "out"), cohort.read_table(finished[1]))


def test_a_dry_run_counts_and_writes_nothing(finished, tmp_path):
    (tmp_path / "people.csv").write_text("eid,sex,age\n9000000,F,60\n9000077,M,50\n")
    (tmp_path / "gone.txt").write_text("9000001\n")
    plan = cohort.dry_run(
        finished[0], tmp_path / "out", covariates=tmp_path / "people.csv", exclude=tmp_path / "gone.txt"
    )
    assert (plan.found.total(), plan.to_measure, plan.excluded, plan.matched) == (3, 2, 1, 1)
    written = sum(file.stat().st_size for file in (finished[1] / "visits/9000000_2.zarr").rglob("*"))
    assert written < plan.needed_bytes < 2 * written and not (tmp_path / "out").exists()
    assert cohort.dry_run(*finished).to_measure == 0


def test_masks_from_another_tool_are_measured_as_they_are(tmp_path):
    cine, masks = Phantom.random(3).image(4)
    for name in "ab":
        (tmp_path / "in" / name).mkdir(parents=True)
        nifti.write_nifti(tmp_path / "in" / name / "sa.nii.gz", cine)
    options = {"masks": tmp_path / "in", "mask_labels": "rv=1, myocardium=2, LV=3"}
    nifti.write_nifti(tmp_path / "in/a/seg_sa.nii.gz", replace(cine, pixels=ACDC_LABELS[masks]))
    given, absent = measure_here(tmp_path / "in", tmp_path / "out", **options).values()
    truth = global_indices(mask_volumes_ml(masks, cine), cine.heart_rate_bpm)
    assert {name: given.indices[name] for name in truth} == pytest.approx(truth, rel=1e-4)
    assert given.status == "ok" and given.is_corrected and absent.has_values and not absent.correction

    nifti.write_nifti(tmp_path / "in/b/seg_sa.nii.gz", replace(cine, pixels=masks))
    assert measure_here(tmp_path / "in", tmp_path / "out", **options)["b"].status != "ok"
    with pytest.raises(cohort.UsageError, match="what the masks' numbers mean"):
        cohort.run(tmp_path / "in", tmp_path / "out", masks=tmp_path / "in")
