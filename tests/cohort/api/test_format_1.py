"""Every command on a folder that release 0.1.0 wrote. tests/fixtures/make_format_1.py says what it holds."""

import json
import shutil
from itertools import count
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest

import cohort
from cohort.cli.main import main
from cohort.storage.own_files import OwnFiles
from cohort.storage.store import upgrade
from cohort.storage.store.corrections import read_history, read_mask
from cohort.storage.store.folder import Store
from cohort.storage.store.migrations import causes_from_reason
from cohort.storage.store.visit_zarr import StoredVisit
from cohort.storage.tables.columns import TABLES
from cohort.storage.tables.index_tables import measured_in_store
from cohort.storage.tables.parquet import read_frame
from cohort.storage.tables.range_columns import RANGE_TABLES
from tests.measuring import measure_stored
from tests.snapshots import snapshot, traces

FIXTURE = Path(__file__).parents[2] / "fixtures/format_1"
VISITS = [("9000001", 2), ("9000002", 2), ("9000002", 3), ("9000003", 2)]


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "out", copy_function=shutil.copyfile)


def upgraded(out):
    with (store := Store.open(out)).locked():
        return store


def identities(table):
    return list(zip(table["subject_id"], table["visit"], strict=True))


def test_readers_see_it_whole_and_change_nothing(out, tmp_path, capsys):
    before = snapshot(out)
    assert cohort.status(out).counts == {"ok": 4, "flagged": 1, "failed": 1}
    for name, declared in TABLES.items():
        if (path := out / f"tables/{name}.parquet").exists():
            table, as_written = cohort.read_table(out, name), pd.read_parquet(path)
            assert {column.name for column in declared.columns} <= set(table)
            pd.testing.assert_frame_equal(table[as_written.columns], as_written)
    indices = cohort.read_table(out).set_index("subject_id")
    assert indices["causes"].dropna().to_dict() == {
        "9000002_3": "missing pixels",
        "9000003": "unreadable archive",
    }
    assert indices["corrected"].tolist() == [False] * 6
    assert cohort.open_visit(out, "9000001", 2)["long_axis"].shape == (1, 3, 104, 100)
    assert cohort.open_visit(out, "9000002", 2)["imputed_image"].shape[0] == 2

    files = tmp_path / "files"
    kinds = [f"--{kind}={files}" for kind in ("masks", "images", "meshes", "csv", "labels")]
    assert main(["export", str(out), *kinds]) == 0 and "Exported 5 visits" in capsys.readouterr().out
    mask = nibabel.load(files / "9000002_3/seg_sa.nii.gz")
    lv_ml = (mask.get_fdata()[..., 0] == 1).sum() * np.prod(mask.header.get_zooms()[:3]) / 1000
    assert lv_ml == pytest.approx(indices.loc["9000002_3", "lv_edv_ml"], rel=1e-4)
    assert (files / "9000002_2/sa_completed.nii.gz").exists() and (files / "9000001_2/heart.pvd").exists()
    assert "causes" in pd.read_csv(files / "indices.csv")
    assert len(cohort.compare(out, out).table) and cohort.dry_run([], out).to_measure == 5
    assert snapshot(out) == before


def check_upgraded(out):
    store, old = Store.open(out), cohort.read_table(FIXTURE).set_index("subject_id")
    assert store.about()["format_version"] == 2
    assert [record.identity for record in store.records()] == VISITS
    indices = cohort.read_table(out)
    assert identities(indices) == VISITS and identities(cohort.read_table(out, "curves"))[::3] == VISITS
    # The good second download of 9000003 stands in for the one that was cut short.
    kept = ["9000001", "9000002_2", "9000002_3", "9000003_20209_2_0 (1)"]
    assert indices["lv_edv_ml"].tolist() == old.loc[kept, "lv_edv_ml"].tolist()
    for (subject_id, visit), name in zip(VISITS, ["9000001_2", *kept[1:]], strict=True):
        now = StoredVisit(store.zarr_path(f"{subject_id}_{visit}"))
        assert (now.about["subject_id"], now.about["visit"]) == (subject_id, visit)
        np.testing.assert_array_equal(
            now.array("mask"), StoredVisit(Store(FIXTURE).zarr_path(name)).array("mask")
        )
    assert measured_in_store(store).visits["decision"].tolist() == ["rejected", "", "accepted", ""]
    people = read_frame(store.table_path("covariates")).fillna({"visit": 0})
    ages = dict(zip(identities(people), people["age_years"], strict=True))
    assert ages == {("9000001", 0): 61, ("9000002", 2): 58, ("9000002", 3): 61, ("9000003", 2): 66}
    assert "9000004" in store.withdrawn()
    assert StoredVisit(store.superseded / "9000001_20209_2_0 (1)/visit.zarr").has_masks


def test_the_first_writer_makes_one_person_of_each(out):
    check_upgraded(upgraded(out).root)


def test_a_second_download_of_any_name_is_known_by_its_pixels(out):
    for name, source in (("scan", "9000002_2"), ("scan (1)", "9000002_2"), ("scan (2)", "9000002_3")):
        shutil.copytree(out / f"visits/{source}.zarr", out / f"visits/{name}.zarr")
        record = json.loads((out / f"records/{source}.json").read_bytes())
        (out / f"records/{name}.json").write_text(json.dumps(record | {"subject_id": name}))
    shutil.copy(out / "reviews/9000002_3.json", out / "reviews/scan (1).json")
    store = upgraded(out)
    assert [name for name in store.names() if name.startswith("scan")] == ["scan", "scan (2)"]
    assert json.loads((out / "reviews/scan.json").read_bytes())["subject_id"] == "scan"
    assert (store.superseded / "scan (1)/visit.zarr").exists()


def test_an_upgrade_that_is_killed_at_any_step_ends_the_same(out, tmp_path, monkeypatch):
    for name in ("regional", *RANGE_TABLES):
        (out / f"tables/{name}.parquet").unlink(missing_ok=True)  # Three tables show as much as ten.
    writes, last = count(), None

    def ending_at_last(write):
        def counted(*arguments):
            write(*arguments)
            if next(writes) == last:
                raise KeyboardInterrupt

        return counted

    for name in ("move", "remove_file", "write_json", "write_arrow"):
        monkeypatch.setattr(upgrade, name, ending_at_last(getattr(upgrade, name)))
    expected = snapshot(upgraded(shutil.copytree(out, tmp_path / "whole")).root)
    steps = next(writes)
    assert steps > len(VISITS)
    for last in range(steps):
        writes, killed = count(), shutil.copytree(out, tmp_path / str(last))
        with pytest.raises(KeyboardInterrupt):
            upgraded(killed)
        assert snapshot(upgraded(killed).root) == expected


def test_its_report_is_ours_to_replace_unless_it_was_edited(out, tmp_path):
    edited = shutil.copytree(out, tmp_path / "edited")
    with (edited / "report_figures/coverage.svg").open("a") as file:
        file.write("<!-- mine -->")
    with (edited / "report.html").open("a") as file:
        file.write("<p>mine")
    assert OwnFiles(upgraded(edited).root).listed() == []
    assert len(OwnFiles(upgraded(out).root).listed()) == 3
    assert main(["ranges", str(out)]) == main(["report", str(out)]) == 0
    assert (out / "report.html").read_bytes() != (FIXTURE / "report.html").read_bytes()


def test_a_withdrawal_takes_the_second_download_too(out, tmp_path):
    (tmp_path / "gone.txt").write_text("9000001\n9000003\n")
    assert cohort.withdraw(out, tmp_path / "gone.txt") == 2
    assert traces(out, "9000001") == traces(out, "9000003") == {"withdrawn.json"}


def test_a_correction_is_undone_to_the_old_releases_own_result(out):
    before, masks = cohort.read_table(upgraded(out).root), cohort.open_visit(out, "9000002", 2)["mask"].values
    corrected = cohort.correct(out, "9000002", 2, impute=False)
    assert (
        corrected.record.indices["basal_slices_imputed"] == 0 and "Another release" in corrected.messages[0]
    )
    assert cohort.read_table(out)["corrected"].tolist() == [False, True, False, False]
    cohort.correct(out, "9000002", 2, undo=True)
    pd.testing.assert_frame_equal(cohort.read_table(out), before)
    np.testing.assert_array_equal(cohort.open_visit(out, "9000002", 2)["mask"], masks)


def test_a_run_measures_its_scans_again_and_keeps_masks_that_were_given(out):
    path = out / "records/9000002_3.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"masks_fingerprint": "512 1.0"}))
    given = cohort.open_visit(out, "9000002_3")["mask"].values
    records = measure_stored(store := upgraded(out))
    assert [(record.has_values, record.is_corrected) for record in records.values()] == [
        (True, name == "9000002_3") for name in ("9000001_2", "9000002_2", "9000002_3", "9000003_2")
    ]
    assert records["9000001_2"].indices["long_axis_views"] == 1
    np.testing.assert_array_equal(cohort.open_visit(out, "9000002", 3)["mask"], given)
    kept = read_history(store, "9000002_3").in_force.mask_file
    np.testing.assert_array_equal(read_mask(store, "9000002_3", kept), given)


def test_weights_of_the_users_own_are_not_dropped_in_silence(out):
    about = json.loads((out / "cohort.json").read_text())
    about["weights_sha256"]["segmenter"] = "0" * 64
    (out / "cohort.json").write_text(json.dumps(about))
    with pytest.raises(cohort.UsageError, match="--models shipped"):
        cohort.run([], out)
    assert cohort.dry_run([], out, models="shipped").to_measure == 5


def test_causes_are_told_from_advice():
    reason = "long axis left out: over a size limit: 9 files; the limit is 5; lost frames: 2; no base"
    assert causes_from_reason(reason) == ["long axis left out", "lost frames", "no base"]
    assert causes_from_reason("too few slices: 2; lost frames: 3", "failed") == ["too few slices"]
