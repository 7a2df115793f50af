import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cohort
from cohort.cli.main import main
from cohort.reports.statistics.agreement import icc
from tests.simulation import simulate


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
    assert "flagged, failed or rejected" in capsys.readouterr().err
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
