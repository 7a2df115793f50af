"""Acquired against completed values, in the people whose stacks were completed."""

import numpy as np
import pandas as pd
from scipy import stats

from cohort.reports.statistics.agreement import paired_statistics
from cohort.reports.statistics.reference_limits import LEAST_TO_SHOW
from cohort.storage.tables.index_tables import ACQUIRED

MOST_GROUPS, LEAST_A_GROUP = 10, 10


def completion_effect(visits: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each measure; and its differences by groups of rising size, for a plot without individuals."""
    rows, groups = [], []
    for name, twin in ACQUIRED.items():
        pairs = visits.reindex(columns=[twin, name]).astype(float).dropna()
        if len(pairs) < LEAST_TO_SHOW:
            continue
        acquired, completed = pairs.to_numpy().T
        middles, differences = (acquired + completed) / 2, completed - acquired
        row = {"measure": name, "acquired_mean": acquired.mean(), "acquired_sd": acquired.std(ddof=1)}
        row |= {"completed_mean": completed.mean(), "completed_sd": completed.std(ddof=1)}
        p = stats.ttest_rel(completed, acquired).pvalue if differences.std() > 1e-9 else np.nan
        rows.append(row | paired_statistics(acquired, completed) | {"p": p})
        count = min(MOST_GROUPS, max(1, len(pairs) // LEAST_A_GROUP))
        for members in np.array_split(np.argsort(middles), count):
            own = differences[members]
            groups.append((name, middles[members].mean(), own.mean(), own.std(ddof=1)))
    table = pd.DataFrame(rows) if rows else pd.DataFrame(columns=["measure", "n"])
    return table, pd.DataFrame(groups, columns=["measure", "mean", "difference", "sd"])
