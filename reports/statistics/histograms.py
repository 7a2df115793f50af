"""Histograms in which no bar stands for fewer than five people."""

import numpy as np
import pandas as pd

from cohort.reports.statistics.counts import rounded
from cohort.reports.statistics.reference_limits import LEAST_TO_SHOW

LEAST_SHARE_DRAWN = 0.75  # With more of its people hidden, a histogram has the wrong shape.


def bin_width(values: pd.Series) -> float:
    """Freedman and Diaconis's, as a round number and no finer than a figure can show."""
    wanted = (values.quantile(0.75) - values.quantile(0.25)) * max(2 / len(values) ** (1 / 3), 0.15)
    power = 10.0 ** np.floor(np.log10(wanted or 1))
    return float(min(step * power for step in (1, 2, 2.5, 5, 10) if step * power >= wanted))


def histogram(values: pd.Series, width: float) -> pd.DataFrame:
    """Only the bars that hold anyone, so that a wild value costs one row."""
    counts = (values // width).value_counts().sort_index()
    return pd.DataFrame({"left": counts.index * width, "width": width, "people": counts.to_numpy()})


def histograms_of(values: pd.DataFrame, sex: pd.Series) -> pd.DataFrame:
    """A row for each bar of each column and sex. Counts are rounded, or the bars left out could be counted."""
    keys, parts = values.columns.to_frame(index=False), []
    for key, (_, column) in zip(keys.to_dict("records"), values.items(), strict=True):
        if not column.count():
            continue
        width = bin_width(column.dropna())
        for name, own in column.dropna().groupby(sex, observed=True):
            bars = histogram(own, width)
            bars = bars[bars["people"] >= LEAST_TO_SHOW]
            if bars["people"].sum() >= LEAST_SHARE_DRAWN * len(own):
                about = {str(level): value for level, value in key.items()} | {"sex": str(name)}
                parts.append(bars.assign(people=rounded(bars["people"]), **about))
    columns = ["measure", "segment", "sex", "left", "width", "people"]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)
