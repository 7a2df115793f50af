"""No command replaces a user's file, and no option that is left out discards what it made."""

import pandas as pd
import pytest

import cohort
from cohort.cli.main import main
from cohort.storage.store.folder import Store
from tests.measuring import measure_stored
from tests.snapshots import snapshot


@pytest.mark.parametrize("command", ["run", "ingest"])
def test_a_folder_that_holds_other_things_is_not_taken_over(command, finished, tmp_path, capsys):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/indices.parquet").write_bytes(b"mine")
    assert main([command, str(finished[0]), "-o", str(tmp_path)]) == 2
    assert "`tables`" in capsys.readouterr().err and list(snapshot(tmp_path).values()) == [b"mine"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("train locator data -o .", "locator.safetensors"),
        ("pack data -o slices.npz", "slices.npz"),
        ("evaluate data -o scores.parquet", "scores.parquet"),
    ],
)
def test_a_users_file_stops_long_work_before_it_starts(command, name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(b"mine")
    assert main(command.split()) == 2
    assert f"won't replace or delete {name}" in capsys.readouterr().err
    assert snapshot(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize(
    "command",
    ["run -o out", "ranges out", "report out", "correct out 9000000 --base 3", "withdraw out gone.txt"],
)
def test_a_table_that_the_user_saved_over_ours_is_kept(command, out, monkeypatch, capsys):
    monkeypatch.chdir(out.parent)
    (out.parent / "gone.txt").write_text("9000001\n")
    pd.read_parquet(path := out / "tables/z_scores.parquet").assign(mine=1).to_parquet(path)
    before = snapshot(out)
    assert main(command.split()) == 2
    assert path.name in capsys.readouterr().err and snapshot(out) == before


def test_a_damaged_table_is_written_anew(out):
    before = cohort.read_table(out)
    (out / "tables/indices.parquet").write_bytes(b"PAR1 cut short")
    assert cohort.run([], out).measured == 0
    pd.testing.assert_frame_equal(cohort.read_table(out), before)


def test_options_that_change_results_stay_until_they_are_changed(out, capsys):
    measure_stored(Store.open(out), impute=False, ed="first")
    assert main(["run", "-o", str(out)]) == 0
    printed = capsys.readouterr()
    assert "Measured 0 now" in printed.out and "--no-impute --ed first" in printed.err
    assert main(["run", "-o", str(out), "--impute", "--dry-run"]) == 0
    assert "2 would be measured" in capsys.readouterr().out


def test_a_first_run_that_was_stopped_keeps_its_options(finished, tmp_path, monkeypatch):
    def stopped(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("cohort.api.run.work", stopped)
    monkeypatch.setattr("cohort.api.run.start_fork_server", lambda _: None)
    assert main(["run", str(finished[0]), "-o", str(tmp_path), "--no-impute"]) == 130
    assert "Measured with --no-impute" in " ".join(cohort.run([], tmp_path).messages)
