"""Ingesting, rehearsing, withdrawing, and masks from another tool."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

import cohort
from cohort.cli.main import main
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


def traces(out, subject_id):
    """Files that hold the ID in their name, their bytes or a table."""
    return {
        file.name
        for file in out.rglob("*")
        if subject_id in str(file)
        or (file.is_file() and subject_id.encode() in file.read_bytes())
        or (file.suffix == ".parquet" and subject_id in pd.read_parquet(file).to_csv())
    }


@pytest.mark.parametrize("how", ["withdraw", "exclude"])
def test_a_withdrawn_participant_is_gone_and_stays_out(how, finished, tmp_path):
    out, ids, people = (
        shutil.copytree(finished[1], tmp_path / "out"),
        tmp_path / "w.csv",
        tmp_path / "people.csv",
    )
    ids.write_bytes(b"9000001\r\n9000099\r\n")
    people.write_text("eid,sex,age\n9000000,F,60\n9000001,M,50\n")
    cohort.run(finished[0], out, covariates=people)
    assert len(traces(out, "9000001")) > 5
    call = ["withdraw", out, ids] if how == "withdraw" else ["run", finished[0], "-o", out, "--exclude", ids]
    assert main(list(map(str, call))) == 0
    assert traces(out, "9000001") == {"withdrawn.json"}
    assert cohort.run(finished[0], out, covariates=people).measured == 0
    assert traces(out, "9000001") == {"withdrawn.json"}
    assert cohort.read_table(out)["subject_id"].tolist() == ["9000000", "9000002"]


def test_a_biobank_id_is_withdrawn_from_folders_named_after_its_visits(tmp_path):
    for name in ("9000001_2", "9000001_20209_3_0", "90000011"):
        (tmp_path / "in" / name).mkdir(parents=True)
        (tmp_path / "in" / name / "sa.nii.gz").write_bytes(b"")
    measure_here(tmp_path / "in", tmp_path / "out")
    cohort.run(tmp_path / "in", tmp_path / "out")
    (tmp_path / "gone.txt").write_text("9000001\n")
    assert cohort.withdraw(tmp_path / "out", tmp_path / "gone.txt") == 2
    assert cohort.read_table(tmp_path / "out")["subject_id"].tolist() == ["90000011"]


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
    assert given.status == "ok" and absent.causes == {"no masks given"}

    nifti.write_nifti(tmp_path / "in/b/seg_sa.nii.gz", replace(cine, pixels=masks))
    assert measure_here(tmp_path / "in", tmp_path / "out", **options)["b"].status != "ok"
    assert measure_here(tmp_path / "in", tmp_path / "out", **options)["b"].causes != {"no masks given"}
    with pytest.raises(cohort.UsageError, match="what the masks' numbers mean"):
        cohort.run(tmp_path / "in", tmp_path / "out", masks=tmp_path / "in")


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


def test_exporting_never_writes_into_the_input(tmp_path):
    (tmp_path / "in/a").mkdir(parents=True)
    nifti.write_nifti(tmp_path / "in/a/sa.nii.gz", Phantom.random(0).image(2)[0])
    measure_here(tmp_path / "in", tmp_path / "out")
    for kind in ("images", "masks"):
        with pytest.raises(cohort.UsageError, match="into the input"):
            cohort.export(tmp_path / "out", **{kind: tmp_path / "out/../in"})
