"""Smooth centiles over age: a normal distribution whose mean and log variance are natural cubic splines."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from cohort.reports.statistics.reference_limits import LEAST_TO_SHOW, LEAST_TO_TRUST
from cohort.reports.statistics.scales import Scale, Values, scales_for
from cohort.storage.tables.range_columns import CURVE_CENTILES, MEASURES

Smooth = Callable[[Values], Values]
MANY_PEOPLE = 1000
YEARS_A_KNOT = 4
LEAST_RELATIVE_VARIANCE = 0.01  # Else a year in which everyone is alike drags the fit without end.


@dataclass(frozen=True)
class AgeModel:
    """`span` holds the youngest and oldest age. `fitted` holds the fifth from each end, where the curves stop:
    a lone centenarian neither bends them nor shows in them."""

    mean: Smooth
    log_variance: Smooth
    scale: Scale
    span: tuple[float, float]
    fitted: tuple[float, float]

    def centiles(self) -> dict[str, Values]:
        years = np.arange(np.floor(self.fitted[0]), np.floor(self.fitted[1]) + 1)
        mean, sd = self.mean(years), np.exp(self.log_variance(years) / 2)
        curves = {name: mean + special.ndtri(pct / 100) * sd for name, pct in CURVE_CENTILES.items()}
        return {"age_years": years} | {name: self.scale.back(curve) for name, curve in curves.items()}

    def z_scores(self, ages: Values, values: Values) -> Values:
        """NaN for anyone younger or older than all those that the model rests on."""
        is_known = (ages >= np.floor(self.span[0])) & (ages < np.floor(self.span[1]) + 1)
        ages = np.where(is_known, ages.clip(*self.fitted), np.nan)
        return np.asarray(
            (self.scale.forward(values) - self.mean(ages)) / np.exp(self.log_variance(ages) / 2)
        )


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


def fit_splines(ages: Values, values: Values) -> tuple[Smooth, Smooth]:
    """The mean and the log variance, from each year's count, mean and spread: quick for any number of people."""
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM
    from statsmodels.regression.linear_model import WLS

    whole_years = ages.astype(int)
    has_people = np.bincount(whole_years) > 0
    counts = np.bincount(whole_years)[has_people].astype(float)

    def yearly(each: Values) -> Values:
        return np.asarray(np.bincount(whole_years, each)[has_people] / counts)

    years, is_large = yearly(ages), len(ages) >= MANY_PEOPLE
    knots, spread_knots = (knots_for(years, counts, most) for most in ((5, 3) if is_large else (3, 2)))
    basis, spread_basis = (spline(each, np.eye(len(each)))(years) for each in (knots, spread_knots))
    weights = counts
    for _ in range(2):  # The second pass trusts less the ages that vary more.
        mean = spline(knots, np.asarray(WLS(yearly(values), basis, weights).fit().params))
        squares = yearly((values - mean(ages)) ** 2) * len(ages) / (len(ages) - len(knots))
        variance = max(np.average(squares, weights=counts), 1e-12 * values.var())
        relative = np.maximum(squares / variance, LEAST_RELATIVE_VARIANCE)
        gamma = GLM(relative, spread_basis, families.Gamma(families.links.Log()), var_weights=counts)
        # The default, IRLS, has no line search and diverges when one year holds a wild value.
        start = np.zeros(len(spread_knots))
        heights = gamma.fit(start, method="bfgs", scale=1.0, max_start_irls=0, skip_hessian=True).params
        weights = counts / np.exp(spread_basis @ heights)
    return mean, spline(spread_knots, heights + np.log(variance))


def fit_age_model(
    ages: Values, values: Values, possible: tuple[float, float], is_skewed: bool
) -> AgeModel | None:
    """On the first scale whose outer curves a heart could have. None for a measure that doesn't vary."""
    if np.ptp(values) == 0:
        return None
    youngest, oldest = np.sort(ages)[[LEAST_TO_SHOW - 1, -LEAST_TO_SHOW]]
    for name in scales_for(possible, is_skewed):
        scale = Scale(name, *possible)
        # With one year of age, statsmodels warns of a perfect fit.
        with warnings.catch_warnings(action="ignore"):
            splines = fit_splines(ages.clip(youngest, oldest), scale.forward(values))
        model = AgeModel(*splines, scale, (ages.min(), ages.max()), (youngest, oldest))
        curves = model.centiles()
        if not scale.fails(curves["p2_5"], curves["p50"], curves["p97_5"]).any():
            break
    return model


def curves_and_scores(
    values: pd.DataFrame, ages: pd.Series, cells: pd.DataFrame, kept: pd.Series, skewed: set[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Curves from the kept visits, and z-scores for all: those left out are often the ones of interest."""
    curves, scores = [], np.full(values.shape[::-1], np.nan)
    for (stratum, sex), members in cells.reset_index(drop=True).groupby(["stratum", "sex"], observed=True):
        rows = members.index.to_numpy()
        own_ages, is_kept = ages.to_numpy(float)[rows], kept.to_numpy()[rows]
        for position, name in enumerate(values.columns):
            own = values[name].to_numpy()[rows]
            used = is_kept & ~np.isnan(own + own_ages)
            if used.sum() < LEAST_TO_TRUST:
                continue
            if model := fit_age_model(own_ages[used], own[used], MEASURES[name].possible, name in skewed):
                scores[position, rows] = model.z_scores(own_ages, own)
                about = {"measure": name, "sex": sex, "stratum": stratum, "unit": MEASURES[name].unit}
                curves.append(pd.DataFrame({**about, **model.centiles(), "scale": model.scale.name}))
    table = pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=["measure", "stratum"])
    return table, pd.DataFrame(scores.T, values.index, [f"{name}_z" for name in values.columns])
