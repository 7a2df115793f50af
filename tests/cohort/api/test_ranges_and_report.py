import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import cohort
from cohort.api.stored_ranges import forget, refresh
from cohort.cli.main import main
from cohort.storage.export.csv import export_csv
from cohort.storage.store.folder import Store
from cohort.storage.tables.range_columns import RANGE_TABLES
from tests.reviewing import reviewed
from tests.simulation import simulate, write_out


@pytest.fixture
def frame():
    frame = simulate(12).assign(sex="female", age_years=60.0, smoker=[1] * 3 + [0] * 9)
    frame.loc[0, ["status", "reason"]] = "flagged", "doubtful contours: 3 slices"
    return frame


def counts(store):
    table = pd.read_parquet(store.table_path("reference_ranges"))
    return table.query("measure == 'lv_edv_ml'").set_index(["sex", "age_group"])["n"].to_dict()


def test_a_run_keeps_its_covariates_and_they_can_be_corrected_later(finished, tmp_path, capsys):
    out, people = shutil.copytree(finished[1], tmp_path / "out"), tmp_path / "people.csv"
    store = Store.open(out)
    assert list(counts(store)) == [("all", "all")]
    people.write_text("eid,sex,age\n9000000,F,50\n9000001,M,50\n")
    assert main(["run", str(finished[0]), "-o", str(out), "--covariates", str(people)]) == 0
    assert "no row in the covariates: 9000002" in capsys.readouterr().err
    assert list(counts(store)) == [("female", "45-54"), ("male", "45-54")]
    people.write_text("eid,sex,age\n9000000,F,50\n9000001,F,60\n")
    assert main(["ranges", str(out), "--covariates", str(people)]) == 0
    people.unlink()
    assert cohort.run(finished[0], out).measured == 0
    assert list(counts(store)) == [("female", "45-54"), ("female", "55-64")]


def test_options_last_until_they_are_cleared(tmp_path, frame, capsys):
    out, covariates = write_out(tmp_path, frame)
    store, again = Store.open(out), ["ranges", str(out), "--covariates", str(covariates)]
    assert main([*again, "--where", "smoker = 0", "--age-bands", "50,70"]) == main(again) == 0
    assert (
        counts(store) == {("female", "50-69"): 9}
        and 'Kept from before: --where "smoker' in capsys.readouterr().err
    )
    assert main(["ranges", str(out), "--where", "", "-o", str(tmp_path / "everyone.csv")]) == 0
    assert pd.read_csv(tmp_path / "everyone.csv").loc[0, ["age_group", "n"]].tolist() == ["50-69", 11]

    frame[["subject_id", "sex", "age_years"]].to_csv(narrow := tmp_path / "narrow.csv", index=False)
    assert main([*again[:-1], str(narrow)]) == 2 and counts(store) == {("female", "50-69"): 9}
    assert "no covariate is called `smoker`" in refresh(store, narrow)[-1]
    assert counts(store) == {("female", "50-69"): 11}
    assert refresh(store, covariates) == [] and counts(store) == {("female", "50-69"): 9}
    assert main(["ranges", str(out), "--reset"]) == 0 and counts(store) == {("female", "55-64"): 11}


def test_ranges_and_comparisons_replace_or_delete_only_our_own_files(tmp_path, frame):
    frame.to_csv(table := tmp_path / "table.csv", index=False)
    (tmp_path / "comparison_figures").mkdir()
    own = [tmp_path / "study_centile_curves.csv", tmp_path / "comparison_figures/mine.svg"]
    for path in own:
        path.write_text("The user's own")
    frame[["subject_id", "lv_edv_ml"]].to_csv(other := tmp_path / "other.csv", index=False)
    commands = {"study.csv": ["ranges", table, "-o", tmp_path / "study.csv"]}
    commands["comparison.csv"] = ["compare", table, other, "-o", tmp_path]
    for name, command in commands.items():
        assert main(list(map(str, command))) == 0
        (tmp_path / name).write_text("Edited")
        assert main(list(map(str, command))) == 2 and (tmp_path / name).read_text() == "Edited"
    assert all(path.read_text() == "The user's own" for path in own)


def test_a_visit_with_a_long_axis_alone_counts_for_what_it_has(tmp_path, frame):
    frame.loc[:5, frame.filter(regex="^(lv|rv|wall|basal|apical)_").columns] = None
    out, covariates = write_out(tmp_path, frame)
    people = cohort.ranges(out, covariates=covariates).table.set_index("measure")["n"]
    assert people[["lv_edv_ml", "la_max_ml", "la_max_bsa_ml_per_m2"]].tolist() == [6, 11, 11]
    assert "ra_max_ml" not in people


def test_any_table_of_indices_will_do(tmp_path, frame, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame[["subject_id", "lv_ef_pct"]].assign(status="control").to_csv("ef.csv", sep=";", decimal=",")
    frame[["subject_id", "sex", "age_years"]].to_excel("people.xlsx")
    assert main(["ranges", "ef.csv", "--covariates", "people.xlsx", "--where", "status == 'control'"]) == 0
    row = pd.read_parquet("reference_ranges.parquet").squeeze()
    assert (row["measure"], row["n"], row["mean"]) == (
        "lv_ef_pct",
        12,
        pytest.approx(frame["lv_ef_pct"].mean()),
    )
    for wrong in (
        ["ef.csv", "-o", "ef.csv"],
        ["people.xlsx"],
        ["ef.csv", "--age-bands", "60,50"],
        ["absent"],
    ):
        assert main(["ranges", *wrong]) == 2


def test_decisions_feed_the_ranges_and_an_acceptance_covers_only_what_was_seen(tmp_path, frame):
    out, covariates = write_out(tmp_path, frame)
    store = Store.open(out)
    for row, decision in ((0, "accepted"), (1, "rejected"), (2, "rejected"), (3, "rejected"), (3, None)):
        reviewed(store, frame.loc[row], decision)

    def in_reference(**changes):
        write_out(tmp_path, frame.assign(**changes))
        messages = refresh(store, covariates)
        return pd.read_parquet(store.table_path("z_scores"))["in_reference"][:4].tolist(), len(messages)

    assert in_reference() == ([True, False, False, True], 0)
    assert in_reference(lv_edv_ml=frame["lv_edv_ml"] * 1.001) == ([True, False, False, True], 0)
    assert in_reference(lv_edv_ml=frame["lv_edv_ml"] * 1.1) == ([False, False, False, True], 1)
    causes = frame["status"].map({"flagged": "doubtful contours; lost frames"})
    more_doubts = {"reason": frame["reason"] + "; lost frames: 2", "causes": causes}
    assert in_reference(**more_doubts) == ([False, False, False, True], 1)


def test_the_withdrawn_are_forgotten_and_not_saved_again(tmp_path, frame):
    out, covariates = write_out(tmp_path, frame)
    store = Store.open(out)
    reviewed(store, frame.loc[0], "accepted")
    refresh(store, covariates)

    def is_held():
        tables = [pd.read_parquet(store.table_path(name)) for name in ("covariates", "z_scores")]
        return [*("9000001" in set(table["subject_id"]) for table in tables), any(out.glob("reviews/*"))]

    assert all(is_held())
    forget(store, store.withdraw(["9000001"]))
    assert not any(is_held())
    refresh(store, covariates)
    assert not any(is_held())
    with pytest.raises(cohort.UsageError, match="no longer holds"):
        reviewed(store, frame.loc[0], "accepted")


def test_csv_holds_every_table_and_no_formula(tmp_path, frame):
    frame.loc[:4, "reason"] = ["=1+1", " @SUM(A1)", "-2", "a;=1", 'caf\u00e9, "b"']
    out, covariates = write_out(tmp_path, frame)
    refresh(store := Store.open(out), covariates)
    export_csv(store, tmp_path / "csv")
    assert {path.stem for path in (tmp_path / "csv").glob("*.csv")} == {"indices", "regional", *RANGE_TABLES}
    with (tmp_path / "csv/indices.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["reason"] for row in rows[:5]] == ["'=1+1", "' @SUM(A1)", "'-2", "a;'=1", 'caf\u00e9, "b"']
    assert [float(row["lv_gcs_pct"]) for row in rows] == frame["lv_gcs_pct"].tolist()
    for name, table in RANGE_TABLES.items():
        covariates = ["ethnicity", "smoker"] if name == "phenotypes" else []
        declared = [column.name for column in table.columns]
        assert pq.read_schema(store.table_path(name)).names == declared + covariates


def test_the_documented_queries_run(tmp_path, monkeypatch):
    out, covariates = write_out(tmp_path, simulate(600, troubled=0.1))
    cohort.ranges(out, covariates=covariates)
    curves = pd.DataFrame({"subject_id": "9000001", "visit": 2, "frame": [0, 1], "time_ms": [0, 20]})
    curves.assign(lv_volume_ml=150.0).to_parquet(out / "tables/curves.parquet")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[3] / "docs/queries.md").read_text("utf-8"), re.S
    )
    names = {}
    for block in blocks:
        exec(block, names)
        assert len(names.pop("answer")), block
    assert len(blocks) >= 6


def test_the_end_of_a_small_run_loads_nothing_slow(tmp_path, frame):
    out, covariates = write_out(tmp_path, frame)
    script = "import sys, cohort; cohort.ranges(sys.argv[1], covariates=sys.argv[2]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, out, covariates], text=True).split()
    assert not {"statsmodels", "matplotlib", "scipy.stats", "torch"} & set(loaded)
