import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import cohort
from cohort.reports.statistics.centiles import fit_age_model
from cohort.reports.statistics.conditions import meets
from cohort.reports.statistics.reference_limits import all_limits
from cohort.storage.tables.range_columns import MEASURES
from tests.simulation import LOG_NORMAL, NORMAL, simulate, simulate_regional, true_mean, write_out

CELL = ["sex", "age_group"]


def with_age_group(frame):
    first = (frame["age_years"] - 5) // 10 * 10 + 5
    return frame.assign(age_group=[f"{year:.0f}-{year + 9:.0f}" for year in first])


def limits_of(found, measure):
    return found.table.query("measure == @measure").set_index(CELL)


def ranges_of(tmp_path, frame, **options):
    frame.to_parquet(tmp_path / "table.parquet")
    return cohort.ranges(tmp_path / "table.parquet", **options)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    frame = simulate(20_000)
    return with_age_group(frame), ranges_of(tmp_path_factory.mktemp("large"), frame)


def test_limits_equal_the_closed_form(large):
    frame, found = large
    bsa_m2 = 0.007184 * frame["weight_kg"] ** 0.425 * frame["height_cm"] ** 0.725
    frame = frame.assign(
        lv_edv_bsa_ml_per_m2=frame["lv_edv_ml"] / bsa_m2,
        lv_mass_height_g_per_m=frame["lv_mass_g"] / frame["height_cm"] * 100,
    )
    for measure in (*NORMAL, "lv_edv_bsa_ml_per_m2", "lv_mass_height_g_per_m"):
        n, mean, sd = (frame.groupby(CELL)[measure].agg(name) for name in ("count", "mean", "std"))
        expected = [n, mean, *stats.t.interval(0.95, n - 1, mean, sd * np.sqrt(1 + 1 / n))]
        np.testing.assert_allclose(limits_of(found, measure)[["n", "mean", "lower", "upper"]].T, expected)
    logs = np.log(frame["lv_esv_ml"]).groupby([frame[key] for key in CELL]).agg(["count", "mean", "std"])
    n, mean, sd = logs.to_numpy().T
    expected = np.exp(stats.t.interval(0.95, n - 1, mean, sd * np.sqrt(1 + 1 / n)))
    for names in (["lower", "upper"], ["log_lower", "log_upper"]):
        np.testing.assert_allclose(limits_of(found, "lv_esv_ml")[names].T, expected)


def test_limits_cover_95_percent_of_fresh_draws(large):
    fresh = with_age_group(simulate(100_000, seed=1))
    cells = pd.MultiIndex.from_frame(fresh[CELL])
    for measure in NORMAL | LOG_NORMAL:
        limits = limits_of(large[1], measure)
        assert (limits["skewed"] == (measure in LOG_NORMAL)).all()
        assert set(limits["scale"]) == {"log" if measure in LOG_NORMAL else "normal"}
        for names in (["lower", "upper"], ["p2_5", "p97_5"]):
            covered = fresh[measure].between(*limits[names].reindex(cells).to_numpy().T)
            assert 100 * covered.mean() == pytest.approx(95, abs=0.5), (measure, names)


def test_centile_curves_and_z_scores_recover_the_truth(large):
    frame, found = large
    for measure, parameters in (NORMAL | LOG_NORMAL).items():
        scale, sd = np.log if measure in LOG_NORMAL else np.asarray, parameters[3]
        curves = found["centile_curves"].query("measure == @measure")
        upper = true_mean(parameters, curves["sex"] == "male", curves["age_years"]) + 1.96 * sd
        assert len(curves) == 80 and np.abs(scale(curves["p97_5"]) - upper).max() < 0.2 * sd
        z = (scale(frame[measure]) - true_mean(parameters, frame["sex"] == "male", frame["age_years"])) / sd
        assert np.abs(found["z_scores"][f"{measure}_z"] - z).mean() < 0.04


def test_curves_follow_a_bend_and_a_growing_spread(tmp_path):
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 80, 8000)
    z = rng.normal(size=len(age))
    values = 160 - 0.04 * (age - 40) ** 2 + z * 5 * np.exp(age / 60)
    frame = simulate(len(age))[["subject_id"]].assign(sex="F", age=age, lv_edv_ml=values, lv_ef_pct=60.0)
    scores = ranges_of(tmp_path, frame)["z_scores"]
    assert np.abs(scores["lv_edv_ml_z"] - z).mean() < 0.05 and scores["lv_ef_pct_z"].isna().all()


def test_confidence_intervals_hold_the_true_centile_nine_times_in_ten():
    samples = np.random.default_rng(0).normal(size=(2000, 300))
    limits = all_limits(samples, [(-100, 100)] * len(samples), [False] * len(samples))
    for name, truth, slack in (
        ("lower", -1.96, 2),
        ("upper", 1.96, 2),
        ("p2_5", -1.96, 4),
        ("p97_5", 1.96, 4),
    ):
        holds = (limits[f"{name}_ci_low"] < truth) & (truth < limits[f"{name}_ci_high"])
        assert 100 * holds.mean() == pytest.approx(90, abs=slack), name
    expected = stats.mstats.hdquantiles(samples[0], [0.025, 0.5, 0.975])
    np.testing.assert_allclose([limits[name][0] for name in ("p2_5", "p50", "p97_5")], expected)


def test_small_cells_are_suppressed_or_marked(tmp_path):
    ages = np.repeat([44.9, 45, 64, 95], [4, 5, 119, 120])
    frame = simulate(len(ages))[["subject_id", "lv_edv_ml"]].assign(sex="M", age=ages)
    table = ranges_of(tmp_path, frame).table
    assert table["age_group"].tolist() == ["35-44", "45-54", "55-64", "95-104"]
    assert table.select_dtypes("number").iloc[0].isna().all()
    assert table["suppressed"].tolist() == [True, False, False, False]
    assert table["uncertain"].tolist() == table["p2_5"].isna().tolist() == [True, True, True, False]
    assert ranges_of(tmp_path, frame, age_bands=[40, 65]).table[["age_group", "n"]].values.tolist() == [
        ["40-64", 128]
    ]


def test_each_person_counts_once_at_their_earliest_sound_visit(tmp_path):
    frame = simulate(8).assign(sex="male", age_years=60.0, lv_edv_ml=100.0)
    repeats = frame[:2].assign(visit=3, lv_edv_ml=[900.0, 106.0])
    frame.loc[1:3, "status"] = ["flagged", "flagged", "failed"]
    found = ranges_of(tmp_path, pd.concat([repeats, frame]))
    assert limits_of(found, "lv_edv_ml")[["n", "mean"]].values.tolist() == [[6, 101]]
    flow = found["exclusions"].query("visits > 0")
    assert flow["visits"].tolist() == [10, 1, 2, 1, 6]
    assert flow["step"].tolist()[1:4] == ["Failed", "Flagged", "A later visit of the same person"]


def test_strata_and_a_healthy_subset(tmp_path):
    frame = with_age_group(simulate(3000).filter(regex="^(?!lv_|rv_|la_|wall|mapse)|lv_mass_g"))
    assert set(ranges_of(tmp_path, frame[:50]).table["population"]) == {"population distribution"}
    found = ranges_of(tmp_path, frame.drop(columns="age_group"), by="Ethnicity", where="smoker == 0")
    expected = frame.query("smoker == 0").groupby(["ethnicity", *CELL])["lv_mass_g"].mean()
    means = found.table.query("measure == 'lv_mass_g'").set_index(["ethnicity", *CELL])["mean"]
    pd.testing.assert_series_equal(means, expected, check_names=False, check_index_type=False)
    assert set(found.table["population"]) == {"reference range: smoker == 0"}
    smokers = found["z_scores"][frame["smoker"] == 1]
    assert not smokers["in_reference"].any() and smokers["lv_mass_g_z"].notna().mean() > 0.95
    for options, cause in (({"by": "weight"}, "strata"), ({"by": "subject_id"}, "no covariate is called")):
        with pytest.raises(cohort.UsageError, match=cause):
            ranges_of(tmp_path, frame, **options)


def test_imputed_visits_count_and_their_pull_is_shown(tmp_path):
    frame = simulate(44).assign(age_years=60.0, sex=["female"] * 30 + ["male"] * 14, lv_edv_ml=100.0)
    frame.loc[20:31, ["basal_slices_imputed", "lv_edv_ml"]] = 1, 130
    effect = ranges_of(tmp_path, frame)["imputation_effect"].query("measure == 'lv_edv_ml'")
    logs = np.log(frame["lv_edv_ml"][:30])  # These values are skewed.
    limits = np.exp(stats.t.interval(0.95, 29, logs.mean(), logs.std() * np.sqrt(31 / 30)))
    assert effect.iloc[0, -4:].tolist() == pytest.approx([10, 10, *(limits - 100)])
    assert effect.iloc[1, -4:].isna().all()  # Two men: the shift would give their values away.


def test_values_that_rest_on_the_model_alone_do_not_count(tmp_path):
    frame = simulate(40).assign(sex="female", age_years=60.0)
    frame.loc[:9, "lv_gls_basis"] = "model"
    both = pd.concat([frame, frame.assign(visit=3)], ignore_index=True)
    regional = simulate_regional(both).sample(frac=1, random_state=0)
    out, covariates = write_out(tmp_path, both, regional)
    found = cohort.ranges(out, covariates=covariates)
    assert limits_of(found, "lv_gls_pct")["n"].item() == 30
    means = found["regional_ranges"].query("measure == 'motion_mm'").set_index("segment")["mean"]
    expected = regional.query("visit == 2 and segment < 17").groupby("segment")["motion_mm"].mean()
    assert means.to_dict() == pytest.approx(expected.to_dict())


PEOPLE = pd.DataFrame(
    {"bmi": [22, 31, None], "p20116-2.0": ["never", "a & b", "never"], "Well": pd.array([True, False, None])}
)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("18.5 <= bmi < 3e1", [0]),
        ("not bmi > 30", [0]),
        ("BMI != 22", [1]),
        ("bmi not in (31, 32)", [0]),
        ("bmi is null", [2]),
        ("bmi > 30 | `p20116-2.0` = 'never'", [0, 1, 2]),
        ('`p20116-2.0` in ["a & b"] AND !well', [1]),
        ("well == TRUE", [0]),
    ],
)
def test_conditions_hold_only_for_those_known_to_meet_them(where, expected):
    assert np.flatnonzero(meets(PEOPLE, where, PEOPLE.columns)).tolist() == expected


@pytest.mark.parametrize(
    "where",
    ["bmi.to_csv('x')", "print(1)", "bmi == '22'", "`p20116-2.0` == 0", "bmi", "bmi <", "1 < 2", "age > 1"],
)
def test_a_condition_is_never_run_or_guessed_at(where):
    with pytest.raises(cohort.UsageError):
        meets(PEOPLE, where, PEOPLE.columns)


@pytest.mark.parametrize("seed", range(8))
def test_odd_cohorts_still_get_finite_curves(seed):
    rng = np.random.default_rng(seed)
    for ages in (np.full(120, 60.0), rng.choice([20.0, 21, 90], 150), 45 + rng.exponential(4, 1200)):
        for values in (rng.standard_cauchy(len(ages)), np.arange(len(ages)) == 7, ages * 2 + (ages < 50)):
            model = fit_age_model(ages, values.astype(float), (-1e9, 1e9), False)
            assert model is None or np.isfinite(list(model.centiles().values())).all()


@pytest.fixture
def men_of_60(tmp_path):
    """Ranges of 20 scans, which DICOM gives sex and age, under a covariate file for the first 10."""
    subject_ids = [str(9000000 + number) for number in range(20)]
    scans = {
        "subject_id": subject_ids,
        "lv_edv_ml": np.arange(20) + 140,
        "dicom_sex": "male",
        "dicom_age_years": 60,
    }

    def with_columns(columns, **options):
        pd.DataFrame({"eid": subject_ids[:10], **columns}).to_csv(tmp_path / "people.csv", index=False)
        found = ranges_of(tmp_path, pd.DataFrame(scans), covariates=tmp_path / "people.csv", **options)
        return limits_of(found, "lv_edv_ml")["n"].to_dict()

    return with_columns


def test_someone_absent_from_the_covariates_is_not_known_to_be_healthy(men_of_60):
    assert men_of_60({"diabetes": ["yes"] * 4 + [""] * 6}, where="diabetes is null") == {("male", "55-64"): 6}


def test_excluding_a_value_that_nobody_has_is_refused(men_of_60):
    with pytest.raises(cohort.UsageError, match="Current"):
        men_of_60({"smoker": ["Current", "Never"] * 5}, where="smoker != 'current'")


@pytest.mark.parametrize(
    "columns", [{"instance": 0}, {"21003-2.0": [60] * 5 + [None] * 5}, {"age_at_mri": 60}]
)
def test_age_at_recruitment_never_stands_in(columns, men_of_60):
    assert men_of_60({"age": 50, "sex": "M"} | columns) == {("male", "55-64"): 20}


def test_limits_that_no_heart_can_have_give_way_to_a_scale_that_suits(tmp_path):
    esv_ml, ef_pct = np.array([35.0, 50, 60, 150, 210, 90]), np.array([25.0, 40, 62, 70, 75, 68])
    frame = simulate(6)[["subject_id"]].assign(sex="M", age=60, lv_esv_ml=esv_ml, lv_ef_pct=ef_pct)
    table = ranges_of(tmp_path, frame).table.set_index("measure")
    assert table["normal_lower"]["lv_esv_ml"] < 0 and table["normal_upper"]["lv_ef_pct"] > 100
    assert table["scale"].to_dict() == {"lv_esv_ml": "log", "lv_ef_pct": "logit"}
    logits = special.logit(ef_pct / 100)
    expected = 100 * special.expit(
        stats.t.interval(0.95, 5, logits.mean(), logits.std(ddof=1) * np.sqrt(7 / 6))
    )
    assert table.loc["lv_ef_pct", ["lower", "upper"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_every_limit_and_curve_is_possible_however_wild_the_cohort(tmp_path, seed):
    rng, names = np.random.default_rng(seed), ("lv_esv_ml", "rv_ef_pct", "lv_gcs_pct", "lv_mass_g")
    ages = np.repeat([30, 40, 50, 60], [5, 6, 12, 130]) + rng.integers(0, 4, 153)
    frame = simulate(len(ages))[["subject_id"]].assign(sex="F", age=ages)
    for name in names:
        low, high = MEASURES[name].possible
        frame[name] = low + (high - low) * rng.beta(*rng.uniform(0.6, 3, 2), len(ages))
    found = ranges_of(tmp_path, frame)
    for name in names:
        limits = found.table.query("measure == @name").filter(regex="^(lower|upper|p[0-9])")
        curves = found["centile_curves"].query("measure == @name").filter(regex="^p[0-9]")
        low, high = MEASURES[name].possible
        assert len(limits) == 4 and limits.min().min() >= low and limits.max().max() <= high
        assert len(curves) and low < min(curves.min().min(), limits["lower"].min())
        assert max(curves.max().max(), limits["upper"].max()) < high


def test_codes_among_the_indices_are_named_and_move_no_limit(tmp_path):
    frame = simulate(300)[["subject_id", "lv_edv_ml", "lv_ef_pct"]].assign(sex="M", age=60)
    coded = frame.copy()
    coded.loc[:3, "lv_edv_ml"] = -999, -999, 0, 9999
    found, clean = ranges_of(tmp_path, coded), ranges_of(tmp_path, frame[4:])
    pd.testing.assert_frame_equal(limits_of(found, "lv_edv_ml"), limits_of(clean, "lv_edv_ml"))
    assert "`lv_edv_ml` is impossible for 9000001 (-999.0)" in found.messages[0]
    for wrong in ({"lv_ef_pct": 0.6}, {"lv_edv_ml": frame["lv_edv_ml"] * 1000}, {"lv_gcs_pct": 22}):
        with pytest.raises(cohort.UsageError, match="unit or sign is in doubt"):
            ranges_of(tmp_path, frame.assign(**wrong))


def test_a_pasted_table_counts_its_people_alone_and_names_a_strange_status(tmp_path):
    rows = [f"900000{n},\N{MINUS SIGN}{16 + n},ok" for n in range(5)] + ["9000009,-30,okay", "Mean,-20,ok"]
    (tmp_path / "table.csv").write_text("\n".join(["id,lv_gls_pct,status", *rows]), "utf-8")
    found = cohort.ranges(tmp_path / "table.csv")
    assert found.table[["n", "mean"]].values.tolist() == [[5, -18]]
    assert "`status` is none of ok, flagged, failed for 9000009 (okay)" in repr(found)


ANSWERS = pd.DataFrame(
    {
        "20116-2.0": [0, 2, -3, -1, None],
        "smoker": ["Never", "Current", "Prefer not to answer", "Do not know", None],
        "score": [0, 2, -3, -1, -2],
    }
)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("`20116-2.0` < 2", [0]),
        ("`20116-2.0` != 2", [0]),
        ("not `20116-2.0` in (1, 2)", [0]),
        ("`20116-2.0` is null", [4]),
        ("`20116-2.0` == -3", [2]),
        ("not smoker == 'Current'", [0]),
        ("score < 1", [0, 2, 3, 4]),
    ],
)
def test_a_refusal_to_answer_meets_no_condition_that_does_not_name_it(where, expected):
    assert np.flatnonzero(meets(ANSWERS, where, ANSWERS.columns)).tolist() == expected


@pytest.mark.parametrize(
    "where",
    ["not smoker == 'current'", "not (score > 9 or smoker in ('Curent',))", "smoker in ('never', 'Current')"],
)
def test_a_misspelt_value_is_refused_wherever_it_would_mislead(where):
    with pytest.raises(cohort.UsageError, match="nobody's `smoker`"):
        meets(ANSWERS, where, ANSWERS.columns)


def test_conditions_and_strata_may_use_the_visit_the_indices_and_quality(tmp_path):
    first = simulate(40).assign(sex="male", age_years=60.0, smoker=[-3] * 6 + [0] * 34)
    frame = pd.concat([first, first[:20].assign(visit=3, lv_edv_ml=99.0)])

    def counts(**options):
        return (
            ranges_of(tmp_path, frame, **options)
            .table.query("measure == 'lv_edv_ml'")
            .set_index("stratum")["n"]
        )

    assert counts(where="visit == 3").item() == 20
    assert counts(by="visit").to_dict() == {"visit=2": 40, "visit=3": 20}
    assert counts(by="smoker").to_dict() == {"smoker=0": 34}
    expected = len(first.query("lv_ef_pct > 55 and quality_score > 0.9"))
    assert counts(where="lv_ef_pct > 55 and quality > 0.9 and status == 'ok'").item() == expected


@pytest.mark.parametrize(
    ("given", "cells"),
    [({}, [("all", "all")]), ({"sex": "F"}, [("female", "all")]), ({"age": 60}, [("all", "55-64")])],
)
def test_without_sex_or_age_the_ranges_are_for_all_together(tmp_path, given, cells):
    found = ranges_of(tmp_path, simulate(130)[["subject_id", "lv_edv_ml"]].assign(**given))
    assert limits_of(found, "lv_edv_ml")["n"].to_dict() == dict.fromkeys(cells, 130)
    assert "together" in found.messages[-2]


def test_codes_and_other_units_in_a_few_rows_are_named_and_move_nothing(tmp_path):
    sound = {
        "lv_edv_ml": 150,
        "lv_ef_pct": 60,
        "lv_edv_acquired_ml": 140,
        "BMI": 25,
        "sbp": 120,
        "pack_years": 0,
    }
    spoilt = dict(zip(sound, (0.15, 0.6, -999, -999, -999, -9), strict=True))
    table = pd.DataFrame([spoilt, *[sound] * 9]).assign(id=list("abcdefghij"), sex="F", age=60)
    table.to_csv(path := tmp_path / "table.csv", index=False)
    found = cohort.ranges(path, where="sex == 'F' and (bmi < 30 or sbp < 140 or pack_years < 1)")
    phenotypes = found["phenotypes"].rename(columns={"bmi": "BMI"})
    assert phenotypes.loc[0, list(sound)].isna().all()
    assert phenotypes["in_reference"].tolist() == [False] + [True] * 9
    assert all(f"`{name}`" in " ".join(found.messages) for name in sound)
