"""Intervals by resampling subjects."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cohort.kernels.values import Array

RESAMPLES = 2000
COLUMNS = ["n", "mean", "lower", "upper"]


def interval(rows: Array, statistic: Callable[[Array], Any]) -> tuple[float, ...]:
    """COLUMNS of a statistic of `rows`, one for each subject: the 95% percentile interval."""
    picks = np.random.default_rng(0).integers(len(rows), size=(RESAMPLES, len(rows)))
    return (
        len(rows),
        statistic(rows),
        *np.nanquantile([statistic(rows[pick]) for pick in picks], [0.025, 0.975]),
    )


def bootstrap_means(samples: pd.DataFrame) -> pd.DataFrame:
    """A row for each column, without its nulls."""
    columns = {name: samples[name].dropna().to_numpy(float) for name in samples}
    rows = {name: interval(values, np.mean) for name, values in columns.items() if len(values)}
    return pd.DataFrame.from_dict(rows, "index", columns=COLUMNS)
