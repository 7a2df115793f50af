"""`cohort correct` and `run --masks`, from the files that a reviewer would give."""

import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest

import cohort
from cohort.cli.main import main
from cohort.execution.jobs import plan_jobs
from cohort.kernels.networks.weights import Weights
from cohort.kernels.values import Label
from cohort.pipeline.model_files import SHIPPED
from cohort.pipeline.settings import Settings
from cohort.storage.inputs import nifti
from cohort.storage.inputs.labelled import read_reference
from cohort.storage.store.folder import Store
from cohort.storage.tables.columns import TABLES
from cohort.storage.tables.from_records import write_tables
from cohort.synthetic.phantom import Phantom
from tests.measuring import measure_stored
from tests.snapshots import snapshot, traces
from tests.studies import FRAMES, measure_here, phantom_cine, phantom_slices, write_zip

SUBJECT, NAME, LABELS = "9000000", "9000000_2", "lv=1,myocardium=2,rv=3"
ED, ES = 0, 4
VOXEL_ML = 1.8 * 1.8 * 10 / 1000


@pytest.fixture(scope="module")
def true_masks():
    return Phantom.random(0).image(FRAMES)[1]


def saved(path, masks):
    path.parent.mkdir(parents=True, exist_ok=True)
    nifti.write_nifti(path, replace(phantom_cine(), pixels=masks, time_ms=None))
    return path


def lv_ml(masks, frame):
    return pytest.approx((masks[:, frame] == Label.LV).sum() * VOXEL_ML, rel=1e-4)


def tables(out):
    return {name: cohort.read_table(out, name) for name in TABLES}


def assert_tables_equal(ours, theirs):
    for name in TABLES:
        pd.testing.assert_frame_equal(ours[name], theirs[name])


def test_a_mask_is_measured_kept_exported_undone_and_withdrawn(out, true_masks, tmp_path, capsys):
    store, original = Store.open(out), tables(out)
    path = saved(tmp_path / "edited.nii.gz", true_masks[:, [ED, ES]])
    frames = ["--ed-frame", str(ED), "--es-frame", str(ES)]
    assert main(["correct", str(out), SUBJECT, "--mask", str(path), *frames, "--reviewer", "R1"]) == 0
    assert "R1: mask of frame 0 and 4 from edited.nii.gz" in capsys.readouterr().out
    path.unlink()
    corrected = tables(out)
    row = corrected["indices"].iloc[0]
    assert (row["lv_edv_acquired_ml"], row["lv_esv_acquired_ml"]) == (
        lv_ml(true_masks, ED),
        lv_ml(true_masks, ES),
    )
    assert corrected["indices"]["corrected"].tolist() == [True, False, False]
    write_tables(store)
    assert_tables_equal(corrected, tables(out))
    assert cohort.dry_run([], out).to_measure == 0

    assert cohort.export(out, labels=tmp_path / "labels") == 1
    reference = read_reference(tmp_path / "labels" / NAME)
    assert reference.frames == [ED, ES] and [path.name for path in (tmp_path / "labels").iterdir()] == [NAME]
    np.testing.assert_array_equal(reference.masks, true_masks[:, [ED, ES]])

    cohort.correct(out, SUBJECT, undo=True)
    assert_tables_equal(original, tables(out))
    again = cohort.correct(out, SUBJECT, 2, undo_last=True)
    assert_tables_equal(corrected, tables(out))
    assert [step.action for step in again.history.steps] == ["correct", "undo", "undo last"]
    assert cohort.corrections(out) == {NAME: again.history}

    (tmp_path / "gone.txt").write_text(SUBJECT)
    cohort.withdraw(out, tmp_path / "gone.txt")
    assert traces(out, SUBJECT) == {"withdrawn.json"}


def test_corrections_add_up_and_survive_other_models(out, tmp_path):
    store = Store.open(out)
    before = cohort.correct(out, SUBJECT, es_frame=2).before
    record = cohort.correct(out, SUBJECT, drop_slice=4, base=2).record
    assert (record.indices["es_frame"], record.indices["middle_slices_imputed"]) == (2, 1)
    assert record.indices["lv_edv_acquired_ml"] < 0.8 * before.indices["lv_edv_acquired_ml"]
    cohort.export(out, subject=SUBJECT, masks=tmp_path)
    assert nibabel.load(tmp_path / NAME / "seg_sa_completed.nii.gz").shape[2] == len(phantom_cine().pixels)

    (models := tmp_path / "models").mkdir()
    weights = Weights.from_bytes((SHIPPED / "locator.safetensors").read_bytes())
    weights.about["note"] = "another file"
    (models / "locator.safetensors").write_bytes(weights.to_bytes())
    remeasured = measure_stored(store, models=models)[NAME]
    assert remeasured.method != record.method and remeasured.is_corrected
    assert remeasured.indices["lv_esv_ml"] == pytest.approx(record.indices["lv_esv_ml"], rel=0.02)
    assert cohort.dry_run([], out).to_measure == 0 < cohort.dry_run([], out, models="shipped").to_measure
    assert cohort.correct(out, SUBJECT, undo_last=True).record.method == remeasured.method


def test_an_edit_of_ed_alone_is_not_undone_by_the_next_frame(out, tmp_path):
    before = Store.open(out).read_record(NAME).indices
    masks, ed_frame = cohort.open_visit(out, SUBJECT)["mask"].values, before["ed_frame"]
    masks[:3, ed_frame] = 0
    after = cohort.correct(out, SUBJECT, mask=saved(tmp_path / "seg_sa.nii.gz", masks)).record.indices
    assert (after["ed_frame"], after["lv_edv_acquired_ml"]) == (ed_frame, lv_ml(masks, ed_frame))


def test_frames_that_are_saved_one_by_one_find_their_places(out, true_masks, tmp_path):
    before = Store.open(out).read_record(NAME).indices
    masks, ed_frame = cohort.open_visit(out, SUBJECT)["mask"].values, before["ed_frame"]
    masks[:2, ed_frame] = 0
    cohort.correct(out, SUBJECT, mask=saved(tmp_path / "Segmentation.nii", masks[:, [ed_frame]]))
    after = cohort.correct(
        out, SUBJECT, mask=saved(tmp_path / "mine_ES.nii", true_masks[:, [ES]])
    ).record.indices
    assert (after["ed_frame"], after["es_frame"]) == (ed_frame, before["es_frame"])
    assert (after["lv_edv_acquired_ml"], after["lv_esv_acquired_ml"]) == (
        lv_ml(masks, ed_frame),
        lv_ml(true_masks, ES),
    )


def test_a_wrong_call_changes_nothing(out, true_masks, tmp_path):
    before = snapshot(out)
    wrong = [
        ({"base": 11}, "0 to 10"),
        ({"es_frame": -1}, "0 to 9"),
        ({"ed_frame": 1.5}, "whole number"),
        ({"ed_frame": 3, "es_frame": 3}, "both"),
        ({"drop_slice": range(11)}, "too few slices"),
        ({"undo": True}, "no correction to undo"),
        ({"undo": True, "base": 1}, "alone"),
        ({"mask": tmp_path / "absent.nii"}, "not a file"),
        ({"mask": saved(tmp_path / "three.nii", true_masks[:, :3])}, "3 frames"),
        ({"mask": saved(tmp_path / "one.nii", np.roll(true_masks[:, :1], 3, -1))}, "which frame"),
        ({"subject_id": "9000002", "base": 1}, "no scans"),
        ({"visit": 3, "base": 1}, "no visit of 9000000_3"),
    ]
    for options, message in wrong:
        with pytest.raises(cohort.UsageError, match=message):
            cohort.correct(out, **{"subject_id": SUBJECT} | options)
    assert snapshot(out) == before


def test_a_correction_is_not_applied_to_other_images(tmp_path):
    path, out = write_zip(tmp_path / "a.zip", phantom_slices(0)), tmp_path / "out"
    measure_here(path, out)
    cohort.correct(out, "a", es_frame=2)
    record = measure_here(write_zip(path, phantom_slices(1)), out)["a"]
    assert record.causes == {"correction out of date"} and not record.is_corrected
    assert record.indices["es_frame"] != 2 and cohort.dry_run(path, out).to_measure == 0


def test_one_persons_mask_leaves_the_others_alone_and_outlives_the_option(out, true_masks, tmp_path):
    store, hand = Store.open(out), tmp_path / "hand"
    cohort.export(out, masks=hand)
    path = saved(hand / NAME / "seg_sa.nii.gz", true_masks)
    shutil.copytree(hand / NAME, hand / "9000077_20209_2_0")
    other = snapshot(store.zarr_path("9000001_2")), store.read_record("9000001_2")
    record = measure_stored(store, masks=hand, mask_labels=LABELS)[NAME]
    assert record.is_corrected and record.indices["lv_edv_acquired_ml"] == lv_ml(true_masks, ED)
    assert other == (snapshot(store.zarr_path("9000001_2")), store.read_record("9000001_2"))
    outcome = cohort.run([], out, masks=hand, mask_labels=LABELS)
    assert outcome.measured == 0 and any("match no visit: 9000077_2" in each for each in outcome.messages)

    path.write_bytes(b"cut short")
    assert measure_stored(store, masks=hand, mask_labels=LABELS)[NAME].causes == {"unreadable mask"}
    np.testing.assert_array_equal(cohort.open_visit(out, SUBJECT)["mask"], true_masks)
    shutil.rmtree(hand)
    assert measure_stored(store)[NAME].indices == record.indices


def test_the_next_run_finishes_a_correction_that_was_killed(out, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("cohort.api.correct.keep", killed)
    assert main(["correct", str(out), SUBJECT, "--es-frame", "2"]) == 130
    jobs = plan_jobs([], Store.open(out), Settings().provenance()["method"])
    assert [job.record.name for job in jobs] == [NAME]


@pytest.mark.parametrize(("frames", "step"), [(slice(None), 1), ([ED, ES], -1)])
def test_a_heart_that_was_not_found_can_be_drawn(frames, step, true_masks, tmp_path):
    noise = np.random.default_rng(0).integers(1, 50, true_masks.shape, np.uint16)
    (tmp_path / "in/a").mkdir(parents=True)
    nifti.write_nifti(tmp_path / "in/a/sa.nii.gz", replace(phantom_cine(), pixels=noise))
    assert measure_here(tmp_path / "in", tmp_path / "out")["a"].causes == {"no heart in view"}
    path = saved(tmp_path / "drawn.nii", true_masks[::step, frames])
    record = cohort.correct(tmp_path / "out", "a", mask=path, ed_frame=ED, es_frame=ES).record
    assert record.is_corrected and record.indices["base_first"] == (step == 1)
    assert record.indices["lv_edv_acquired_ml"] == lv_ml(true_masks, ED)
    assert cohort.correct(tmp_path / "out", "a", undo=True).record.status == "failed"
