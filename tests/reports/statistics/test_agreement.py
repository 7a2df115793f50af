import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cohort
from cohort.cli.main import main
from cohort.reports.statistics.agreement import icc
from cohort.storage.store.folder import Store
from tests.reviewing import reviewed
from tests.simulation import simulate, with_acquisition, write_out


def test_icc_equals_the_two_way_analysis_of_variance():
    ratings = np.array([[9, 2], [6, 1], [8, 4], [7, 1], [10, 5], [6, 2]], float)
    rows, columns = 2 * ratings.mean(1).var(ddof=1), 6 * ratings.mean(0).var(ddof=1)
    error = (ratings.var() * 12 - 5 * rows - columns) / 5
    assert icc(*ratings.T) == pytest.approx((rows - error) / (rows + error + 2 * (columns - error) / 6))


def test_our_table_against_ukbb_cardiacs(tmp_path, capsys):
    ours = simulate(400, troubled=0.1)
    theirs = ours["lv_edv_ml"] + np.random.default_rng(0).normal(4, 6, len(ours))
    ours.to_parquet(first := tmp_path / "ours.parquet")
    peers = pd.DataFrame({"LVEDV (mL)": theirs.to_numpy()}, ours["subject_id"].to_numpy())
    peers[::-1].to_csv(second := tmp_path / "<b>.csv")
    assert main(["compare", str(first), str(second), "-o", str(tmp_path)]) == 0
    assert "flagged or failed visit" in capsys.readouterr().err
    a, b = (values[ours["status"] == "ok"] for values in (ours["lv_edv_ml"], theirs))
    expected = {
        "n": len(a),
        "bias": (b - a).mean(),
        "loa_upper": (b - a).mean() + 1.96 * (b - a).std(),
        "bias_ci_low": stats.ttest_rel(b, a).confidence_interval().low,
        "pearson_r": stats.pearsonr(a, b).statistic,
        "ks_p": stats.ks_2samp(a, b).pvalue,
    }
    assert pd.read_csv(tmp_path / "comparison.csv").loc[0, list(expected)].to_dict() == pytest.approx(
        expected
    )
    page = (tmp_path / "comparison.html").read_text("utf-8")
    assert (
        page.count("<img") == len(list(tmp_path.glob("comparison_figures/*.pdf"))) == 3 and "<b>" not in page
    )


def test_tables_of_other_people_are_compared_as_samples(tmp_path):
    frame = simulate(100)[["subject_id", "lv_edv_ml", "lv_mass_g"]]
    frame[:60].to_csv(tmp_path / "a.csv", index=False)
    frame[60:].to_csv(tmp_path / "b.csv", index=False)
    comparison = cohort.compare(tmp_path / "a.csv", tmp_path / "b.csv", output=tmp_path)
    assert "bias" not in comparison.table and comparison.table["n_second"].tolist() == [40, 40]
    frame.assign(lv_mass_g="heavy").to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(cohort.UsageError, match=r"`lv_mass_g` is not a number for 9000001 \(heavy\)"):
        cohort.compare(tmp_path / "a.csv", tmp_path / "b.csv")


def test_a_repeat_scan_is_not_paired_with_a_first_one(tmp_path):
    first = pd.DataFrame({"subject_id": list("abcde"), "lv_edv_ml": [120.0, 150, 170, 140, 160]})
    ours = first.assign(visit=2, status=["flagged"] + ["ok"] * 4)
    pd.concat([ours, ours[:1].assign(visit=3, status="ok", lv_edv_ml=90)]).to_csv(
        tmp_path / "b.csv", index=False
    )
    first.to_csv(tmp_path / "a.csv", index=False)
    assert cohort.compare(tmp_path / "a.csv", tmp_path / "b.csv").table["bias"].tolist() == [0]


@pytest.fixture
def two_visits():
    first = with_acquisition(simulate(30).assign(basal_slices_imputed=1))
    return pd.concat([first, first[:20].assign(visit=3, lv_edv_ml=first["lv_edv_ml"] - 5)], ignore_index=True)


def edv_of(comparison):
    return comparison.table.set_index("measure").loc["lv_edv_ml"]


def test_two_visits_are_paired_only_when_asked(tmp_path, two_visits):
    two_visits.to_csv(both := tmp_path / "both.csv", index=False)
    assert edv_of(cohort.compare(both, visits=(2, 3)))[["n", "bias"]].tolist() == pytest.approx([20, -5])
    two_visits[:30].to_csv(early := tmp_path / "early.csv", index=False)
    two_visits[30:].to_csv(late := tmp_path / "late.csv", index=False)
    assert not cohort.compare(early, late).is_paired
    two_visits[30:].drop(columns="visit").to_csv(late, index=False)
    assert not cohort.compare(both, late).is_paired
    assert edv_of(cohort.compare(both, late, visits=3))[["n", "bias"]].tolist() == pytest.approx([20, 0])
    for options, cause in (({}, "give a second table"), ({"visits": (2, 4)}, "no visit 4")):
        with pytest.raises(cohort.UsageError, match=cause):
            cohort.compare(both, **options)


@pytest.mark.parametrize(
    "header", ["24100-{}.0", "f.24100.{}.0", "p24100_i{}", "LV end diastolic volume | Instance {}"]
)
def test_acquired_values_against_uk_biobanks_fields(tmp_path, two_visits, header):
    two_visits.to_parquet(ours := tmp_path / "ours.parquet")
    fields = two_visits.pivot(index="subject_id", columns="visit", values="lv_edv_acquired_ml")
    fields.loc["9000007", 3] += 50
    fields.rename(columns=header.format).rename_axis("eid").to_csv(theirs := tmp_path / "fields.csv")
    comparison = cohort.compare(ours, theirs, acquired=True)
    assert edv_of(comparison)[["n", "bias"]].tolist() == pytest.approx([50, 1])
    worst = comparison.disagreements.iloc[0]
    assert (worst["subject_id"], worst["second_visit"], worst["difference"]) == (
        "9000007",
        3,
        pytest.approx(50),
    )


def test_review_decisions_apply_wherever_they_are_said_to(tmp_path):
    frame = simulate(12)
    out, covariates = write_out(tmp_path, frame)
    reviewed(Store.open(out), frame.loc[0], "rejected")
    cohort.ranges(out, covariates=covariates)
    frame.assign(subject_id=frame["subject_id"] + "_2").drop(columns="visit").to_csv(
        copy := tmp_path / "copy.csv"
    )
    for source in (out, out / "tables/indices.parquet", out / "tables/phenotypes.parquet"):
        comparison = cohort.compare(source, copy)
        assert edv_of(comparison)["n"] == 11
        assert "Left out 1 flagged, failed or rejected visit(s) of the first table" in comparison.messages
        assert any("second table holds no review decisions" in each for each in comparison.messages)


def test_acquired_values_keep_the_long_axis_and_drop_what_rests_on_imputed_slices(tmp_path, two_visits):
    two_visits.to_parquet(both := tmp_path / "both.parquet")
    measures = set(cohort.compare(both, visits=(2, 3), acquired=True).table["measure"])
    assert {"lv_edv_ml", "la_max_ml", "lv_gls_pct"} <= measures and "lv_co_l_per_min" not in measures
