"""Smooth centiles over age: a normal distribution whose mean and log variance are natural cubic splines."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from cohort.reports.limits import LEAST_TO_SHOW, LEAST_TO_TRUST, Values
from cohort.storage.range_columns import CURVE_CENTILES, MEASURES

Smooth = Callable[[Values], Values]
MANY_PEOPLE = 1000
YEARS_A_KNOT = 4


@dataclass(frozen=True)
class AgeModel:
    """`span` holds the youngest and oldest age fitted; `shown` the years with five people on either side."""

    mean: Smooth
    log_variance: Smooth
    is_log: bool
    span: tuple[float, float]
    shown: Values

    def centiles(self) -> dict[str, Values]:
        mean, sd = self.mean(self.shown), np.exp(self.log_variance(self.shown) / 2)
        curves = {name: mean + special.ndtri(pct / 100) * sd for name, pct in CURVE_CENTILES.items()}
        return {name: np.exp(curve) if self.is_log else curve for name, curve in curves.items()}

    def z_scores(self, ages: Values, values: Values) -> Values:
        """NaN outside the years of age that were fitted."""
        ages = np.where((ages >= np.floor(self.span[0])) & (ages < np.floor(self.span[1]) + 1), ages, np.nan)
        values = np.log(np.where(values > 0, values, np.nan)) if self.is_log else values
        return np.asarray((values - self.mean(ages)) / np.exp(self.log_variance(ages) / 2))


def spline(knots: Values, heights: Values) -> Smooth:
    """Through these heights. The identity matrix for `heights` gives the basis to regress on."""
    from scipy.interpolate import CubicSpline

    if len(knots) == 1:
        knots, heights = knots + np.arange(2), np.repeat(heights, 2, axis=0)
    smooth: Smooth = CubicSpline(knots, heights, bc_type="natural")
    return smooth


def knots_for(years: Values, counts: Values, most: int) -> Values:
    """At evenly spaced centiles of age, and fewer where the ages are few."""
    number = min(most, 1 + len(years) // YEARS_A_KNOT)
    ranks = np.linspace(0, counts.sum(), number)
    return np.unique(years[np.searchsorted(counts.cumsum(), ranks)])


def fit_age_model(ages: Values, values: Values, is_log: bool) -> AgeModel | None:
    """Fitted to each year's count, mean and spread, so the cost hardly grows with the cohort."""
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.regression.linear_model import WLS

    values = np.log(values) if is_log else values
    if np.ptp(values) == 0:
        return None
    whole_years = ages.astype(int)
    counts = np.bincount(whole_years).astype(float)
    has_people = counts > 0
    counts = counts[has_people]

    def yearly(each: Values) -> Values:
        return np.asarray(np.bincount(whole_years, each)[has_people] / counts)

    years, is_large = yearly(ages), len(ages) >= MANY_PEOPLE
    knots, spread_knots = (knots_for(years, counts, most) for most in ((5, 3) if is_large else (3, 2)))
    basis, spread_basis = (spline(each, np.eye(len(each)))(years) for each in (knots, spread_knots))
    weights = counts
    with warnings.catch_warnings(
        action="ignore"
    ):  # With one year of age, statsmodels warns of a perfect fit.
        for _ in range(2):  # The second pass trusts less the ages that vary more.
            mean = spline(knots, WLS(yearly(values), basis, weights).fit().params)
            squares = yearly((values - mean(ages)) ** 2) * len(ages) / (len(ages) - len(knots))
            squares = np.maximum(squares, 1e-9 * values.var())
            gamma = GLM(squares, spread_basis, families.Gamma(families.links.Log()), var_weights=counts)
            start = np.full(len(spread_knots), np.log(np.average(squares, weights=counts)))
            log_variance = spline(spread_knots, gamma.fit(start, scale=1.0).params)
            weights = counts / np.exp(log_variance(years))
    is_shown = np.minimum(counts.cumsum(), counts[::-1].cumsum()[::-1]) >= LEAST_TO_SHOW
    first, last = np.floor(years[is_shown][[0, -1]])
    return AgeModel(mean, log_variance, is_log, (ages.min(), ages.max()), np.arange(first, last + 1))


def curves_and_scores(
    values: pd.DataFrame, ages: pd.Series, cells: pd.DataFrame, kept: pd.Series, skewed: set[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Curves from the kept visits, and z-scores for all: those left out are often the ones of interest."""
    curves, scores = [], np.full(values.shape[::-1], np.nan)
    groups: dict[tuple[str, str], Values] = cells.groupby(["stratum", "sex"], observed=True).indices  # type: ignore[assignment]
    for (stratum, sex), rows in groups.items():
        own_ages, is_kept = ages.to_numpy(float)[rows], kept.to_numpy()[rows]
        for position, name in enumerate(values.columns):
            own = values[name].to_numpy()[rows]
            used = is_kept & ~np.isnan(own)
            if used.sum() < LEAST_TO_TRUST:
                continue
            if model := fit_age_model(own_ages[used], own[used], name in skewed and own[used].min() > 0):
                scores[position, rows] = model.z_scores(own_ages, own)
                about = {"measure": name, "sex": sex, "stratum": stratum, "unit": MEASURES[name].unit}
                curves.append(pd.DataFrame({**about, "age_years": model.shown, **model.centiles()}))
    table = pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=["measure", "stratum"])
    return table, pd.DataFrame(scores.T, values.index, [f"{name}_z" for name in values.columns])
