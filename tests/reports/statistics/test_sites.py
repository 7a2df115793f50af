import numpy as np
import pytest
import statsmodels.api as sm

from cohort.reports.statistics.selection import Options, select
from cohort.reports.statistics.sites import adjustments, differences_between, site_contrasts
from cohort.reports.statistics.sites import site_effects as effects_in
from cohort.storage.covariates.people import BASICS, Covariates
from cohort.storage.covariates.sheets import KEY
from cohort.storage.tables.index_tables import Measured
from tests.simulation import LOG_NORMAL, simulate, true_mean, with_acquisition


def site_effects(frame):
    people = frame.filter([*KEY, *BASICS, "centre", "Site", "Scanner"])
    measured = Measured(frame.assign(decision=""), (), None, {}, [], True)
    return effects_in(select(measured, [Covariates(people, [])], Options()))


def confounded(count, seed):
    """One scanner sees the older and heavier men, whose hearts differ for that reason alone."""
    frame, rng = with_acquisition(simulate(count, seed), seed), np.random.default_rng(seed + 1)
    frame["lv_edv_ml"] += 0.6 * (frame["weight_kg"] - 75)
    is_drawn = (frame["sex"] == "male") & (frame["age_years"] + frame["weight_kg"] > 140)
    frame.loc[is_drawn & (rng.random(count) < 0.6), "scanner_key"] = "k3"
    return frame


def test_a_planted_shift_of_8_ml_is_found_and_nothing_else():
    frame = confounded(5000, 0)
    frame.loc[frame["scanner_key"] == "k2", "lv_edv_ml"] += 8
    found = site_effects(frame).query("factor == 'scanner' and p_adjusted < 0.05").squeeze()
    assert (found["measure"], found["site"]) == ("lv_edv_ml", "SIEMENS Aera 1.5 T (k2)")
    assert found["ci_low"] < 8 < found["ci_high"] < 11


def test_without_a_shift_tests_reject_at_the_nominal_rate():
    """Far out in the tail too, which Holm's method relies on. tests/benchmarks/reports.py tries whole cohorts."""
    frame, rng = confounded(1000, 0), np.random.default_rng(0)
    scanners, (terms, _) = frame["scanner_key"].astype("category"), adjustments(frame)
    usual_log_ml = true_mean(LOG_NORMAL["lv_esv_ml"], frame["sex"] == "male", frame["age_years"])
    draws = rng.lognormal(usual_log_ml, LOG_NORMAL["lv_esv_ml"][-1], (1000, len(frame)))
    p = np.concatenate([differences_between(scanners, values, terms)["p"][1:] for values in draws])
    assert 0.035 < (p < 0.05).mean() < 0.065 and (p < 0.001).mean() < 0.003


def test_p_is_corrected_for_every_measure_and_site_of_the_report():
    tests = site_effects(confounded(1000, 0)).dropna().sort_values("p")
    holm = (tests["p"] * np.arange(len(tests), 0, -1)).cummax().clip(upper=1)
    assert len(tests) > 50 and tests["p_adjusted"].tolist() == pytest.approx(holm.tolist())


def test_covariates_may_name_the_sites_of_scans_without_headers():
    frame = simulate(100).assign(Scanner=["old"] * 60 + ["new"] * 40, Site=[1, 2] * 50)
    sites = site_effects(frame.filter(regex="^(?!lv_|rv_|la_)")).groupby("factor")["site"]
    assert {name: set(each) for name, each in sites} == {"scanner": {"old", "new"}, "centre": {"1", "2"}}


def test_contrasts_equal_statsmodels_and_a_confounded_site_has_none():
    rng = np.random.default_rng(0)
    terms, site = np.column_stack([np.ones(90), rng.normal(size=90)]), np.arange(90) % 3
    at_site, values = (site[:, None] == [1, 2]).astype(float), rng.normal(0, 1 + site)
    fit = sm.OLS(values, np.column_stack([terms, at_site])).fit(cov_type="HC3")
    np.testing.assert_allclose(site_contrasts(values, terms, at_site), [fit.params[2:], fit.bse[2:]])
    differences, _ = site_contrasts(values, np.column_stack([terms, at_site[:, 1]]), at_site)
    assert differences[0] == pytest.approx(fit.params[2]) and np.isnan(differences[1])
