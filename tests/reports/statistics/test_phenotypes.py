import pandas as pd
import pytest

import cohort
from cohort.storage.store.folder import Store
from tests.reviewing import reviewed
from tests.simulation import simulate, write_out

PEOPLE = """eid,31-0.0,21003-2.0,21003-3.0,53-2.0,53-3.0,50-2.0,21002-2.0,20116-2.0,status
9000001,0,60,62,2016-01-01,2018-07-02,160,60,-3,case
9000002,1,50,54,,,180,80,1,control
9000003,1,50,,,,180,80,0,control
9000004,1,50,53,,,180,80,0,control
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    root = tmp_path_factory.mktemp("phenotypes")
    first = simulate(4).assign(lv_edv_ml=150.0, lv_mass_g=90.0)
    frame = pd.concat([first, first.assign(visit=3, lv_edv_ml=140.0)], ignore_index=True)
    frame.loc[7, "status"] = "failed"
    out, covariates = write_out(root, frame)
    reviewed(Store.open(out), frame.loc[3], "rejected")
    covariates.write_text(PEOPLE)
    cohort.ranges(out, covariates=covariates)
    return out


def test_phenotypes_need_no_join(out):
    table = cohort.read_table(out, "phenotypes")
    assert table["sex"].tolist() == ["female", "male", "male", "male"] * 2
    assert table["in_reference"].tolist() == [True] * 3 + [False] * 5
    assert table["sound"].tolist() == [True, True, True, False] * 2
    assert table.loc[3, ["decision", "left_out"]].tolist() == ["rejected", "Rejected on review"]
    row, bsa_m2 = table.loc[0], 0.007184 * 60**0.425 * 160**0.725
    expected = {"bsa_m2": bsa_m2, "lv_edv_bsa_ml_per_m2": 150 / bsa_m2, "lv_mass_to_volume_g_per_ml": 0.6}
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert (row["status"], row["covariate_status"], table.loc[4, "age_years"]) == ("ok", "case", 62)
    assert pd.isna(row["20116-2.0"]) and table.loc[1, "20116-2.0"] == 1


def test_changes_use_dates_and_then_ages(out):
    table = cohort.read_table(out, "changes")
    assert table["subject_id"].tolist() == ["9000001", "9000002", "9000003"]
    assert table["lv_edv_ml_change"].tolist() == [-10] * 3
    assert table["interval_basis"].fillna("").tolist() == ["dates", "ages", ""]
    assert table["lv_edv_ml_change_per_year"].tolist() == pytest.approx(
        [-4, -2.5, float("nan")], 1e-3, nan_ok=True
    )


def test_a_scan_without_a_number_is_the_first_of_a_person_who_came_again(tmp_path):
    rows = [f"{who}{ending},{edv_ml}" for who in "abc" for ending, edv_ml in (("", 150), ("_visit2", 140))]
    (table := tmp_path / "table.csv").write_text("\n".join(["id,lv_edv_ml", *rows]))
    (people := tmp_path / "people.csv").write_text("id,visit,sex,age\na,1,F,60\na,2,F,62\n")
    found = cohort.ranges(table, covariates=people)
    assert found["phenotypes"]["in_reference"].tolist()[:2] == [True, False]
    assert found["changes"]["lv_edv_ml_change_per_year"][0] == -5
    assert cohort.compare(table, visits=(1, 2)).table["bias"].tolist() == [-10]
