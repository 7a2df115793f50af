import io

import pandas as pd
import pytest

from cohort import UsageError
from cohort.storage.covariates import table_files
from cohort.storage.covariates.id_lists import read_ids
from cohort.storage.covariates.people import attach, count_matches, read_covariates
from cohort.storage.covariates.saved import widened

CLEAN = "subject_id,sex,age,height,weight\n9000001,F,55,165.5,61.2\n9000002,M,63,180,82.5\n"
EXPECTED = [["female", 55, 165.5, 61.2], ["male", 63, 180, 82.5]]
BASICS = ["sex", "age_years", "height_cm", "weight_kg"]
ROWS = "\n9000001,0,55,165.5,61.2\n9000002,1,63,180,82.5\n"
SAVED_OTHERWISE = {
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "capitals and padding": CLEAN.upper().replace(",", " , "),
    "a title": "sep=,\nParticipants, by ID and age\n\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "a spare column": CLEAN.replace("\n", ",\n"),
    "R's row names": '"","ID","Gender","Age","Height","Weight"\n"1",9.000001e+06,"Female",55,165.5,61.2\n'
    '"2",9000002,"Male",63,180,82.5\n',
    "IDs as floats": CLEAN.replace("01,", "01.0,"),
    "metres": CLEAN.replace("165.5", "1.655").replace("180", "1.8"),
    "units in headers": CLEAN.replace("age,height,weight", "Age (years),Height [cm],weight_in_kg"),
    "visits in the IDs": CLEAN.replace("01,", "01_2,").replace("02,", "02_20209_2_0 (1).zip,"),
    "a row of totals": CLEAN + "Mean,,59,172.75,71.85",
    "a row twice": CLEAN + CLEAN.splitlines()[1],
    "ukbconv": "eid,31-0.0,21003-2.0,50-2.0,21002-2.0" + ROWS,
    "ukbconv for R": "f.eid,f.31.0.0,f.21003.2.0,f.50.2.0,f.21002.2.0" + ROWS,
    "RAP": "participant.eid,participant.p31,p21003_i2,p50_i2,p21002_i2" + ROWS,
    "renamed fields": "eid,sex,Age when attended assessment centre | Instance 2,height,weight" + ROWS,
}
REFUSED = {
    "ambiguous codes 1, 2": CLEAN.replace("F", "2").replace("M", "1"),
    "ambiguous codes 0, 1": CLEAN.replace("F", "0").replace("M", "1"),
    "duplicate IDs whose rows differ: 9000002": CLEAN + "9000002,M,64,180,82.5",
    "no header row with an ID": CLEAN.replace("subject_id", "who"),
    "no header row": "",
    "header and no rows": CLEAN.splitlines()[0],
    "more than one column called age": CLEAN.replace("weight", "age"),
    "Expected 5 columns, got 6: 9000001": CLEAN.replace("61.2", "61,2"),
    "never closed": CLEAN.replace("82.5", '"82.5'),
    "`height` has a median of 68": CLEAN.replace("165.5", "65").replace("180", "71"),
    "`weight` has a median of 158": CLEAN.replace("61.2", "135").replace("82.5", "181"),
    "`weight` looks like pounds": CLEAN.replace("61.2", "125").replace("82.5", "130").replace("180", "160"),
    "agree with any that the ID gives": "eid,visit,age\n9000001_2,3,50",
    "9.00E\\+06 was formatted": CLEAN.replace("9000001", "9.00E+06"),
    "`visit` must be.*9000001 \\(baseline\\)": "eid,visit,age\n9000001,baseline,50",
    "neither female nor male for 9000001 \\(x\\)": "eid,sex\n9000001,x",
}


def saved(tmp_path, text, name="people.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


def attached(path, identities=(("9000001", 2), ("9000002", 2)), **columns):
    visits = pd.DataFrame(list(identities), columns=["subject_id", "visit"]).assign(**columns)
    people, _, messages = attach(visits, [read_covariates(path)])
    return people, "\n".join(messages)


@pytest.mark.parametrize("form", SAVED_OTHERWISE)
def test_a_file_saved_another_way_gives_the_same_people(tmp_path, form):
    assert attached(saved(tmp_path, SAVED_OTHERWISE[form]))[0][BASICS].to_numpy().tolist() == EXPECTED


def test_workbooks_parquet_and_stata_give_the_same_people(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN))
    with pd.ExcelWriter(tmp_path / "people.xlsx") as workbook:
        pd.DataFrame({"About": ["Nothing"]}).to_excel(workbook, sheet_name="Notes")
        frame.to_excel(workbook, sheet_name="People", startrow=2, startcol=1, index=False)
    frame.astype({"sex": "category"}).set_index("subject_id").to_parquet(tmp_path / "people.parquet")
    coded = frame.assign(sex=[1, 2]).astype({"weight": "float32"})
    coded.to_stata(tmp_path / "people.dta", write_index=False, value_labels={"sex": {1: "Female", 2: "Male"}})
    for name in ("people.xlsx", "people.parquet", "people.dta"):
        assert attached(tmp_path / name)[0][BASICS].to_numpy().tolist() == EXPECTED


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_ambiguous_is_refused_by_name(tmp_path, cause):
    with pytest.raises(UsageError, match=cause):
        read_covariates(saved(tmp_path, REFUSED[cause]))


def test_files_that_cannot_be_read_say_why(tmp_path, monkeypatch):
    (tmp_path / "wide.csv").write_text(CLEAN, "utf-16")
    causes = {"wide.csv": "not UTF-8", "absent.csv": "not a file", "a.xlsx": "workbook", "a.parquet": "table"}
    causes["a.dta"] = "Stata"
    for name in ("a.xlsx", "a.parquet", "a.dta"):
        saved(tmp_path, CLEAN, name)
    for name, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            read_covariates(tmp_path / name)
    monkeypatch.setattr(table_files, "MOST_GIB", 0)
    with pytest.raises(UsageError, match="over the limit"):
        read_covariates(saved(tmp_path, CLEAN))


def test_pounds_and_inches_are_converted_when_the_header_says_so(tmp_path):
    people, _ = attached(saved(tmp_path, "id,Height (in),Weight (lbs)\n9000001,70,200"))
    assert people.loc[0, BASICS[2:]].tolist() == pytest.approx([177.8, 90.718], abs=1e-3)


def test_each_visit_gets_its_own_instance_and_never_recruitments(tmp_path):
    header = "eid,31-0.0,21022-0.0,21003-0.0,21003-2.0,21003-3.0,54-2.0,21000-0.0"
    path = saved(tmp_path, f"{header}\n9000001,0,48,48,57,60,11025,1001\n9000002,1,50,50,59,,11027,3001")
    identities = [("9000001", 2), ("9000001", 3), ("9000002", 3), ("9000001", None), ("9000002", None)]
    people, messages = attached(path, identities)
    assert people["age_years"].fillna(0).tolist() == [57, 60, 0, 0, 59]
    assert people.loc[0, ["sex", "centre", "ethnicity"]].tolist() == ["female", 11025, 1001]
    assert "2 visit(s) have no age in the covariates for their instance: 9000002, 9000001" in messages
    people, messages = attached(saved(tmp_path, "eid,p31,p21003_i0\n9000001,Female,48"))
    assert people["age_years"].isna().all() and "`p21003_i0` dates from before the scan" in messages


def test_dicom_fills_only_the_gaps_and_every_fault_is_named(tmp_path):
    path = saved(tmp_path, CLEAN.replace("165.5", "1655").replace("82.5", "NA") + "9000009,F,50,160,60")
    identities = [("9000001", 2), ("9000002", 2), ("9000003", 2)]
    dicom = {"dicom_sex": "male", "dicom_age_years": 70.0, "dicom_height_cm": 170.0, "dicom_weight_kg": 75.0}
    people, messages = attached(path, identities, **dicom)
    expected = [["female", 55, 170, 61.2], ["male", 63, 180, 75], ["male", 70, 170, 75]]
    assert people[BASICS].to_numpy().tolist() == expected
    for words in (
        "9000001 (1655)",
        "no row in the covariates: 9000003",
        "match no scan: 9000009",
        "another sex",
    ):
        assert words in messages
    assert count_matches(read_covariates(path), identities) == 2
    assert count_matches(read_covariates(path), []) == 0


def test_ids_keep_their_zeros_spaces_and_accents(tmp_path):
    covariates = read_covariates(saved(tmp_path, "id,age\n009,50\n9 b,51\n9\u00e9,52"))
    assert count_matches(covariates, [("009", None), ("9 b", None), ("9e\u0301", None)]) == 3
    assert count_matches(covariates, [("9", None)]) == 0


def test_a_real_cohorts_file_is_read_as_it_is(data):
    people, messages = attached(data / "sunnybrook/participants.csv", [("SCD0000101", None)])
    assert people.loc[0, "sex"] == "male" and people.loc[0, "age_years"] > 18 and not messages


@pytest.mark.parametrize(
    "text", ["9000001\n09\n", '\ufeff"9000001"\r\n\r\n 09 \r\n', "9000001.0,\r09;\r9000001", "9000001\t\n09"]
)
def test_id_lists_as_people_save_them(tmp_path, text):
    assert read_ids(saved(tmp_path, text)) == ["9000001", "09"]


@pytest.mark.parametrize(
    "line", ["9000001,9000002", '"1",9000001', "9000001 9000002", "9,000,001", "9E+06", "9\x000"]
)
def test_a_line_that_is_not_one_id_is_refused(tmp_path, line):
    with pytest.raises(UsageError, match=r"line 2|formatted as a number"):
        read_ids(saved(tmp_path, f"9000003\n{line}\n"))


@pytest.mark.parametrize(("header", "in_pounds"), [("weight", 10), ("weight_kg", 40), ("21002-2.0", 40)])
def test_pounds_never_pass_as_kilograms(tmp_path, header, in_pounds):
    weights = pd.Series(range(60, 100), dtype=float)
    people = pd.DataFrame({"eid": range(9000000, 9000040), "height": 168, header: weights})
    people.to_csv(path := tmp_path / "people.csv", index=False)
    assert read_covariates(path).table["weight_kg"].median() == 79.5
    people.loc[: in_pounds - 1, header] *= 2.2046
    people.to_csv(path, index=False)
    with pytest.raises(UsageError, match="looks like pounds"):
        read_covariates(path)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (("2019-03-01", "2020-12-31 10:30"), ["2019-03-01", "2020-12-31"]),
        (("20190301", "20201231"), ["2019-03-01", "2020-12-31"]),
        (("01.03.2019", "31.12.2020"), ["2019-03-01", "2020-12-31"]),
        (("3/1/2019", "12/31/2020"), ["2019-03-01", "2020-12-31"]),
        (("1 Mar 2019", "31 Dec 2020"), ["2019-03-01", "2020-12-31"]),
        (("01mar2019", "31dec2020"), ["2019-03-01", "2020-12-31"]),
        (("01/03/2019", "02/04/2020"), []),
        (("2019", "2020"), []),
    ],
)
def test_dates_are_read_unless_they_could_be_two_days(tmp_path, written, expected):
    people, messages = attached(saved(tmp_path, "eid,53-2.0\n9000001,{}\n9000002,{}".format(*written)))
    assert people.reindex(columns=["scan_date"])["scan_date"].dropna().tolist() == expected
    assert ("2019-03-01" in messages) == (not expected)


def test_a_wide_file_is_read_only_as_far_as_it_is_needed(tmp_path):
    others = [f"{100000 + number}-2.0" for number in range(12_000)]
    lines = [",".join(["eid", *others, "31-0.0", "21003-2.0"])]
    lines += [",".join([f"900000{person}", *[str(person)] * len(others), "1", "60"]) for person in (1, 2)]
    covariates = read_covariates(saved(tmp_path, "\n".join(lines)), ["100007-2.0"])
    assert set(covariates.table) == {"subject_id", "visit", "sex", "age_years", "100007-2.0"}
    assert widened(covariates, ["111999-2.0"]).table.loc[1, ["100007-2.0", "111999-2.0"]].tolist() == [2, 2]
    saved(tmp_path, "\n".join(lines[:2]))
    with pytest.raises(UsageError, match="moved or changed"):
        widened(covariates, ["111999-2.0"])
