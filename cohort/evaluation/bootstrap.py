"""Intervals by resampling subjects."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cohort.kernels.values import Array

RESAMPLES = 2000
COLUMNS = ["n", "mean", "lower", "upper"]


def interval(rows: Array, statistic: Callable[[Array], Any]) -> tuple[float, ...]:
    """COLUMNS of a statistic of `rows`, one for each subject: the 95% percentile interval."""
    if len(rows) < 2:
        return len(rows), statistic(rows), np.nan, np.nan
    resampled = stats.bootstrap(
        (np.arange(len(rows)),),
        lambda picks: statistic(rows[picks]),
        n_resamples=RESAMPLES,
        method="percentile",
        rng=0,
    )
    return len(rows), statistic(rows), *np.nanquantile(resampled.bootstrap_distribution, [0.025, 0.975])


def bootstrap_means(samples: pd.DataFrame) -> pd.DataFrame:
    """A row for each column, without its nulls."""
    columns = {name: samples[name].dropna().to_numpy(float) for name in samples}
    rows = {name: interval(values, np.mean) for name, values in columns.items() if len(values)}
    return pd.DataFrame.from_dict(rows, "index", columns=COLUMNS)
