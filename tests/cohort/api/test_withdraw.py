import shutil
from dataclasses import replace

import pytest

import cohort
from cohort.cli.main import main
from cohort.storage.own_files import write_own
from cohort.storage.store.folder import Store
from cohort.storage.store.origin import Origin
from cohort.storage.store.records import Record
from cohort.storage.tables.from_records import write_tables
from tests.snapshots import snapshot, traces


def store_of(root, *identities):
    """Failed visits are enough to tell who is withdrawn."""
    store = Store.create(root / "out")
    for subject_id, visit in identities:
        store.write_record(Record(subject_id, visit, Origin("", 0, "a"), "a"))
    write_tables(store)
    return store


def withdraw(store, *lines):
    (path := store.root.with_name("gone.txt")).write_text("\n".join(lines), encoding="utf-8")
    return main(["withdraw", str(store.root), str(path)])


@pytest.mark.parametrize("how", ["withdraw", "exclude"])
def test_a_withdrawn_participant_is_gone_and_stays_out(how, finished, out, tmp_path, capsys):
    ids, people = tmp_path / "w.csv", tmp_path / "people.csv"
    ids.write_bytes(b"9000001\r\n9000099\r\n")
    people.write_text("eid,sex,age\n9000000,F,60\n9000001,M,50\n")
    cohort.run(finished[0], out, covariates=people)
    assert len(traces(out, "9000001")) > 5
    call = ["withdraw", out, ids] if how == "withdraw" else ["run", finished[0], "-o", out, "--exclude", ids]
    assert main(list(map(str, call))) == 0
    assert "match no visit, and are kept out of later runs: 9000099\n" in capsys.readouterr().err
    assert traces(out, "9000001") == {"withdrawn.json"}
    assert cohort.run(finished[0], out, covariates=people).measured == 0
    assert traces(out, "9000001") == {"withdrawn.json"}
    assert cohort.read_table(out)["subject_id"].tolist() == ["9000000", "9000002"]


@pytest.mark.parametrize(
    ("held", "listed"), [("0942", "942"), ("942", "0942"), ("Case9", "case9"), ("sub-09", "09")]
)
def test_a_list_with_a_misspelt_id_is_refused(held, listed, tmp_path, capsys):
    store = store_of(tmp_path, (held, None), ("9000001", 2))
    before = snapshot(store.root)
    assert withdraw(store, "9000001", listed) == 2
    assert f"{listed} (not {held})" in capsys.readouterr().err and snapshot(store.root) == before
    assert withdraw(store, "9000001", listed, held) == 0 and not store.names()


@pytest.mark.parametrize(
    ("listed", "gone"),
    [
        ("9000001", ["9000001_2", "9000001_3"]),
        ("9000001_20209_3_0 (1).zip", ["9000001_3"]),
        ("9", ["9_1"]),
        ("9_2", ["9_2"]),
        ("9_1", ["9_1"]),
        ("9_ses-01", ["9_1"]),
        ("case[1]", ["case[1]"]),
        ("Zoë", ["Zoe\u0308"]),
    ],
)
def test_an_id_takes_its_own_visits_and_no_others(listed, gone, tmp_path):
    undated = [(name, None) for name in ("90000011", "9_2", "case1", "case[1]", "Zoe\u0308")]
    store = store_of(tmp_path, ("9000001", 2), ("9000001", 3), ("9", 1), *undated)
    before = store.names()
    assert withdraw(store, listed) == 0
    assert [name for name in before if name not in store.names()] == gone
    assert len(cohort.read_table(store.root)) == len(before) - len(gone)


def test_python_warns_of_an_id_that_matches_nobody(tmp_path):
    store = store_of(tmp_path, ("9000001", 2))
    (tmp_path / "gone.txt").write_text("9000007\n")
    with pytest.warns(UserWarning, match="9000007"):
        assert cohort.withdraw(store.root, tmp_path / "gone.txt") == 0


def test_the_start_of_other_peoples_ids_matches_nobody(tmp_path, capsys):
    store = store_of(tmp_path, ("P7_2", None), ("P7_3", None))
    assert withdraw(store, "P7") == 0
    assert "match no visit" in capsys.readouterr().err and len(store.names()) == 2


def test_second_copies_that_an_upgrade_set_aside_go_too(tmp_path):
    store = store_of(tmp_path, ("scan", None), ("9000001", 2), ("other", None))
    for name in ("scan (1)", "9000001_20209_2_0 (1)", "other (1)"):
        (store.superseded / name / "visit.zarr").mkdir(parents=True)
    assert withdraw(store, "scan", "9000001") == 0
    assert [path.name for path in store.superseded.iterdir()] == ["other (1)"]


def test_the_next_export_removes_the_files_of_each_of_their_visits(tmp_path):
    store = store_of(tmp_path, ("P7", 2), ("P7_3", None))
    for name in store.names():
        write_own(tmp_path / "masks" / name / "heart.pvd", b"exported earlier")
    withdraw(store, "P7")
    cohort.export(store.root, masks=tmp_path / "masks")
    assert [path.parent.name for path in tmp_path.glob("masks/*/heart.pvd")] == ["P7_3"]


def test_scans_without_a_record_go_too_and_a_users_table_stays(out):
    store = Store.open(out)
    store.record_path("9000001_2").unlink()
    mine = shutil.copy(store.table_path("indices"), store.table_path("mine"))
    before = mine.read_bytes()
    assert withdraw(store, "9000001") == 0
    assert traces(out, "9000001") == {"withdrawn.json", "mine.parquet"} and mine.read_bytes() == before


def test_status_shows_the_traceback_of_an_unexpected_error(tmp_path, capsys):
    store = store_of(tmp_path, ("9000001", 2), ("9000002", 2))
    try:
        {}["slice"]
    except KeyError as error:
        failed = store.read_record("9000001_2").failed_with(error)
    for subject_id in ("9000001", "9000002"):
        store.write_record(replace(failed, subject_id=subject_id))
    assert main(["status", str(store.root)]) == 0 and "--traceback" in capsys.readouterr().err
    for chosen, name in (([], "9000001_2"), (["9000002"], "9000002_2")):
        assert main(["status", str(store.root), "--traceback", *chosen]) == 0
        shown = capsys.readouterr().out
        assert shown.startswith(name) and shown.count("Traceback") == 1 and '{}["slice"]' in shown
