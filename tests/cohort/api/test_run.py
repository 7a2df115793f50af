import json
import shutil
import subprocess
import sys
from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from distributed import LocalCluster

import cohort
from cohort.cli.main import main
from cohort.execution.jobs import plan_jobs
from cohort.kernels.networks.weights import Weights
from cohort.pipeline.model_files import SHIPPED
from cohort.pipeline.settings import Settings
from cohort.storage.inputs import nifti
from cohort.storage.inputs.discovery import discover
from cohort.storage.inputs.sources import Source
from cohort.storage.store.folder import Store
from tests.storage.dicom.oddities import tilt
from tests.studies import measure_here, phantom_cine, phantom_slices, write_folder, write_zip


@pytest.fixture
def copied(finished, tmp_path):
    return tuple(shutil.copytree(folder, tmp_path / folder.name) for folder in finished)


def pending(folder, out):
    jobs = plan_jobs(discover([folder]).sources, Store.open(out), Settings().provenance()["method"])
    return sorted(job.record.subject_id for job in jobs)


def test_a_bad_visit_gets_a_row_and_the_rest_get_values(finished, capsys):
    indices, curves = (cohort.read_table(finished[1], name) for name in ("indices", "curves"))
    assert indices["status"].tolist() == ["ok", "ok", "failed"]
    assert "9000002_20209_2_0.zip is damaged" in indices["reason"][2] and np.isnan(indices["lv_edv_ml"][2])
    largest = curves.groupby("subject_id")["lv_volume_ml"].max()
    assert largest.tolist() == indices["lv_edv_ml"][:2].tolist()
    assert main(["status", str(finished[1])]) == 0
    assert "1 unreadable archive" in capsys.readouterr().out


def test_running_again_takes_up_only_what_is_new_or_changed(copied):
    folder, out = copied
    before = cohort.read_table(out)
    assert cohort.run(folder, out).measured == 0
    pd.testing.assert_frame_equal(cohort.read_table(out), before)
    write_zip(folder / "9000002_20209_2_0.zip", phantom_slices(1))
    write_zip(folder / "new.zip", phantom_slices(0))
    (folder / "9000000_20209_2_0.zip").unlink()
    assert pending(folder, out) == ["9000002", "new"]
    assert [record.status for record in measure_here(folder, out).values()] == ["ok"] * 4


def test_other_weights_measure_every_visit_again_even_without_its_archive(copied, tmp_path):
    folder, out = copied
    trained = Weights.from_bytes((SHIPPED / "segmenter.safetensors").read_bytes())
    trained.tensors["fine.head.bias"][4:8] += 2  # The LV's four sub-pixels.
    (tmp_path / "segmenter.safetensors").write_bytes(trained.to_bytes())
    before = cohort.read_table(out)
    (folder / "9000000_20209_2_0.zip").unlink()
    assert main(["run", str(folder), "-o", str(out), "--models", str(tmp_path), "--workers", "1"]) == 0
    assert (cohort.read_table(out)["lv_edv_ml"][:2] > before["lv_edv_ml"][:2]).all()


def test_someone_elses_scan_under_a_known_name_overwrites_nothing(tmp_path):
    first, second = (write_zip(tmp_path / f"site{seed}/a.zip", phantom_slices(seed)) for seed in (0, 1))
    original = measure_here(first, tmp_path / "out")["a"]
    first.unlink()
    for _ in range(2):
        assert measure_here(second, tmp_path / "out")["a"].causes == {"more than one input for the visit"}
    np.testing.assert_array_equal(cohort.open_visit(tmp_path / "out", "a")["image"], phantom_cine(0).pixels)
    assert measure_here(first.parent, tmp_path / "out")["a"].indices == original.indices
    moved = write_folder(tmp_path / "unzipped/a", phantom_slices(0))
    assert measure_here(moved, tmp_path / "out")["a"].indices == original.indices


def test_part_of_the_input_or_a_damaged_copy_loses_nothing_stored(tmp_path):
    short_axis, out = write_zip(tmp_path / "sa/9000001_20209_2_0.zip", phantom_slices()), tmp_path / "out"
    write_zip(tmp_path / "la/9000001_20208_2_0.zip", tilt(phantom_slices()[4:5], 90))

    def views(folder, **settings):
        return measure_here(tmp_path / folder, out, **settings)["9000001_2"].indices.get("long_axis_views")

    assert [views("sa"), views("la"), views("sa", impute=False)] == [0, 1, 1]
    short_axis.write_bytes(b"cut short")
    assert views("sa") is None
    short_axis.unlink()
    assert views("la") == 1


def test_a_passing_fault_is_tried_again(tmp_path, monkeypatch):
    def unplugged(_):
        raise OSError("stale file handle")

    path = write_zip(tmp_path / "a.zip", phantom_slices())
    with monkeypatch.context() as patch:
        patch.setattr(Source, "read", unplugged)
        assert measure_here(path, tmp_path / "out")["a"].reasons == ["could not read: stale file handle"]
    assert measure_here(path, tmp_path / "out")["a"].status == "ok"


def test_a_users_scheduler_gives_the_same_table(finished, tmp_path):
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        cohort.run(finished[0], tmp_path, scheduler=cluster.scheduler_address)
    pd.testing.assert_frame_equal(cohort.read_table(tmp_path), cohort.read_table(finished[1]))


def test_masks_are_exported_on_the_inputs_own_grid(tmp_path):
    cine = phantom_cine()
    layouts = {"plain": cine.pixels, "turned": cine.pixels[::-1].swapaxes(2, 3)}
    for name, pixels in layouts.items():
        (tmp_path / "in" / name).mkdir(parents=True)
        nifti.write_nifti(tmp_path / "in" / name / "sa.nii.gz", replace(cine, pixels=pixels))
    records = measure_here(tmp_path / "in", tmp_path / "out")
    assert [record.indices["base_first"] for record in records.values()] == [True, False]
    for _ in range(2):
        assert main(["export", str(tmp_path / "out"), "--masks", str(tmp_path / "masks")]) == 0
    plain, turned = (nibabel.load(tmp_path / "masks" / name / "seg_sa.nii.gz") for name in layouts)
    np.testing.assert_allclose(plain.affine, cine.affine, atol=1e-5)
    np.testing.assert_array_equal(plain.dataobj, np.asarray(turned.dataobj)[:, :, ::-1].swapaxes(0, 1))
    shares = json.loads((tmp_path / "masks/plain/seg_sa_shares.json").read_text())["shares"]["1"]
    lv_voxels = (plain.get_fdata()[..., 0] == 1).sum((0, 1)) @ np.array(shares)[:, 0]
    lv_ml = lv_voxels * np.prod(plain.header.get_zooms()[:3]) / 1000
    assert lv_ml == pytest.approx(records["plain"].rows["curves"]["lv_volume_ml"][0])


def test_export_refuses_a_half_finished_change_of_settings(copied, tmp_path):
    store = Store.open(copied[1])
    store.write_record(replace(store.read_record("9000000_2"), method="another"))
    with pytest.raises(cohort.UsageError, match="didn't finish"):
        cohort.export(store.root, masks=tmp_path / "masks")


def test_exit_codes(tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    empty, out = str(tmp_path / "empty"), str(tmp_path / "out")
    assert main(["run", str(tmp_path / "absent"), "-o", out]) == 2
    assert main(["run", empty, "-o", out, "--models", empty]) == 2
    assert main(["run", empty, "-o", empty]) == 2
    assert main(["status", empty]) == 2
    assert main(["run", empty, "-o", out]) == 1
    assert "found no zip archives" in capsys.readouterr().err


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_a_clear_error(finished, tmp_path, capsys):
    assert main(["run", str(finished[0]), "-o", str(tmp_path), "--device", "cuda", "--workers", "1"]) == 2
    assert "sees no GPU" in capsys.readouterr().err
    assert not cohort.status(tmp_path).counts


def test_the_command_line_starts_without_the_heavy_libraries():
    script = "import sys, cohort.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"torch", "dask", "numpy", "pyarrow", "pydicom"} & set(loaded.stdout.split())


def test_the_demo_measures_its_phantoms_and_says_what_they_are(tmp_path):
    table = cohort.demo(tmp_path)
    assert table["status"].tolist() == ["ok"] * 14 + ["flagged"]
    assert table.query("basal_slices_imputed > 0").index.tolist() == ["9000014"]
    # With atria above them, the phantoms' LVs read up to 10% large. docs/accuracy.md has these errors.
    for name in ("lv_edv_ml", "lv_ef_pct", "lv_mass_g", "rv_edv_ml"):
        np.testing.assert_allclose(table[name][:13], table[f"true_{name}"][:13], rtol=0.12)
    assert table["lv_edv_ml"]["9000014"] == pytest.approx(table["true_lv_edv_ml"]["9000014"], rel=0.14)
    np.testing.assert_allclose(table["mapse_mm"], table["true_mapse_mm"], atol=3.5)
    assert "Synthetic data" in (tmp_path / "report.html").read_text("utf-8")
    ranges = (
        cohort.read_table(tmp_path, "reference_ranges").query("measure == 'lv_edv_ml'").dropna(subset="mean")
    )
    assert set(ranges["sex"]) == {"female", "male"} and (tmp_path / "report.html").exists()


def test_phantoms_never_join_real_visits(finished):
    with pytest.raises(cohort.UsageError, match="real visits"):
        cohort.demo(finished[1])
