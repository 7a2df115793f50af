"""How well two tables of indices agree."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from cohort.reports.labels import UNITS
from cohort.reports.statistics.reference_limits import Values
from cohort.reports.statistics.selection import is_later, is_sound, raw_values
from cohort.storage.covariates.sheets import KEY
from cohort.storage.errors import UsageError
from cohort.storage.tables.index_tables import IMPUTED

LEAST_PAIRS = 3
SHOWN = [
    "n",
    "mean_first",
    "mean_second",
    "bias",
    "loa_lower",
    "loa_upper",
    "pearson_r",
    "icc",
    "ks_d",
    "ks_p",
]


@dataclass(frozen=True)
class Comparison:
    """`table` has a row for each index. `samples` has the two arrays behind it, in step if `is_paired`."""

    table: pd.DataFrame
    samples: dict[str, tuple[Values, Values]]
    is_paired: bool
    messages: list[str]

    def __repr__(self) -> str:
        shown = self.table.set_index("measure").reindex(columns=SHOWN).dropna(axis=1, how="all")
        return shown.to_string(float_format="{:.3f}".format, index_names=False)


def icc(first: Values, second: Values) -> float:
    """ICC(2,1): two-way random effects, absolute agreement, single measurements."""
    n, differences = len(first), second - first
    people, methods = np.var(first + second, ddof=1) / 2, n * differences.mean() ** 2 / 2
    error = differences.var(ddof=1) / 2
    return float((people - error) / (people + error + 2 * (methods - error) / n))


@np.errstate(all="ignore")  # A constant column has no correlation: NaN.
def paired_statistics(first: Values, second: Values) -> dict[str, float]:
    """Differences are the second minus the first."""
    n, differences = len(first), second - first
    bias, sd = differences.mean(), differences.std(ddof=1)
    reach = stats.t.ppf(0.975, n - 1) * sd / np.sqrt(n)
    return {
        "n": n,
        "bias": bias,
        "bias_ci_low": bias - reach,
        "bias_ci_high": bias + reach,
        "loa_lower": bias - 1.96 * sd,
        "loa_upper": bias + 1.96 * sd,
        "mean_absolute_difference": np.abs(differences).mean(),
        "pearson_r": np.corrcoef(first, second)[0, 1],
        "icc": icc(first, second),
    }


def sample_statistics(first: Values, second: Values) -> dict[str, float]:
    test = stats.ks_2samp(first, second)
    sizes = {"n_first": len(first), "n_second": len(second)}
    means = {"mean_first": first.mean(), "mean_second": second.mean()}
    return sizes | means | {"ks_d": test.statistic, "ks_p": test.pvalue}


def usable(visits: pd.DataFrame, keys: list[str], which: str, messages: list[str]) -> pd.DataFrame:
    kept = is_sound(visits)
    if left_out := (~kept).sum():
        messages.append(f"Left out {left_out:,} flagged, failed or rejected visit(s) of the {which} table")
    if imputed := (kept & visits.reindex(columns=IMPUTED).gt(0).any(axis=1)).sum():
        messages.append(f"{imputed:,} visit(s) of the {which} table include imputed slices")
    # A repeat scan never stands in for a first one that was flagged: the other table holds the first.
    if "visit" not in keys and (later := is_later(visits, visits["subject_id"].notna())).any():
        messages.append(
            f"Left out {later.sum():,} later visit(s) of the {which} table: the other has no `visit`"
        )
        kept &= ~later
    return pd.concat([visits[keys], raw_values(visits)], axis=1)[kept].set_index(keys)


def compare_visits(first: pd.DataFrame, second: pd.DataFrame) -> Comparison:
    """Person by person where the tables share people; else as two samples."""
    messages: list[str] = []
    keys = KEY if first["visit"].notna().any() and second["visit"].notna().any() else KEY[:1]
    first, second = usable(first, keys, "first", messages), usable(second, keys, "second", messages)
    shared = first.index.intersection(second.index)
    if not (is_paired := len(shared) >= LEAST_PAIRS):
        messages.append(
            f"Only {len(shared)} visit(s) are in both tables, so distributions alone are compared"
        )
    else:
        if len(shared) < max(len(first), len(second)):
            alone = (
                f"{len(first) - len(shared):,} of the first and {len(second) - len(shared):,} of the second"
            )
            messages.append(f"{len(shared):,} visits are in both tables; {alone} have no partner")
        first, second = first.loc[shared], second.loc[shared]
    rows, samples = [], {}
    for name in first.columns.intersection(second.columns, sort=False):
        a, b = first[name].to_numpy(), second[name].to_numpy()
        a, b = (each[~np.isnan(a + b if is_paired else each)] for each in (a, b))
        if min(len(a), len(b)) >= LEAST_PAIRS:
            samples[name] = a, b
            paired = paired_statistics(a, b) if is_paired else {}
            rows.append({"measure": name, "unit": UNITS[name], **paired, **sample_statistics(a, b)})
    if not rows:
        raise UsageError(f"the tables have no index in common with {LEAST_PAIRS} or more usable values")
    return Comparison(pd.DataFrame(rows), samples, is_paired, messages)
