"""Counts of people as they may be published: one of 1 to 4 is hidden, and the others don't give it away.

Rounding alone isn't enough, since several rounded counts together can pin a total. So a hidden count never
enters another exactly: in its place goes a number that is the same whether it is 1, 2, 3 or 4.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohort.reports.statistics.reference_limits import LEAST_TO_SHOW

HIDDEN = float("nan")
MOST_HIDDEN = LEAST_TO_SHOW - 1
STAND_IN = 2


def is_few(count: float) -> bool:
    return 0 < count < LEAST_TO_SHOW


def blurred_sum(counts: Iterable[float]) -> float:
    """The sum, but so far from the least and the most that the hidden counts could give that each stays open."""
    counts = list(counts)
    hidden = [count for count in counts if is_few(count)]
    shown, slack = sum(counts) - sum(hidden), MOST_HIDDEN - 1
    if len(hidden) < 2:
        return shown + STAND_IN * len(hidden)
    return shown + min(max(sum(hidden), len(hidden) + slack), MOST_HIDDEN * len(hidden) - slack)


def published(true: float, blurred: float) -> float:
    """The blurred count, hidden only where the true one is few."""
    return HIDDEN if is_few(true) else max(blurred, LEAST_TO_SHOW) if true else 0


def rounded(counts: pd.Series) -> pd.Series:
    return (counts.astype(float) / LEAST_TO_SHOW).round() * LEAST_TO_SHOW


def small_groups(keys: pd.DataFrame) -> pd.Series:
    """A number for each group of 1 to 4 rows with the same keys; null for all other rows."""
    numbers = keys.groupby(list(keys.columns), observed=True).ngroup()
    return numbers.where(numbers.map(numbers.value_counts()) < LEAST_TO_SHOW).reindex(keys.index)


@dataclass(frozen=True)
class Census:
    """Counts visits. `hidden` has, for each table with hidden counts, its `small_groups`."""

    hidden: list[pd.Series]

    def count(self, is_counted: pd.Series) -> float:
        left, blurred = is_counted, 0.0
        for groups in self.hidden:
            inside = groups.dropna()
            inside = inside[left[inside.index]]
            blurred += blurred_sum(inside.value_counts())
            left = left & ~left.index.isin(inside.index)
        return published(is_counted.sum(), left.sum() + blurred)


def without_giveaway(counts: list[float]) -> list[float]:
    """A total and its parts. A hidden total of 4 in four parts would tell each, so all its parts are hidden."""
    return [HIDDEN] * len(counts) if np.isnan(counts[0]) else counts
