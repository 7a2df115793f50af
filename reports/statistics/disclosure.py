"""All that the report is told: figures of five people or more, and nothing of any one person."""

import hashlib
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from cohort.reports.statistics.ranges import Ranges
from cohort.reports.statistics.reference_limits import LEAST_TO_SHOW
from cohort.reports.statistics.selection import CELL, Options
from cohort.storage.tables.index_tables import MISSING

FEW = f"<{LEAST_TO_SHOW}"
LEAST_SHARE_DRAWN = 0.75  # With more of its people hidden, a histogram has the wrong shape.
SLICES = {1: "1 slice", 2: "2 slices", 3: "3 slices", 4: "over 3 slices"}


@dataclass(frozen=True)
class Shareable:
    """`flow` and `coverage` have a `visits` column of text; `histograms` has a row for each bar."""

    flow: pd.DataFrame
    coverage: pd.DataFrame
    limits: pd.DataFrame
    regional: pd.DataFrame
    curves: pd.DataFrame
    histograms: pd.DataFrame
    imputation: pd.DataFrame
    options: Options
    provenance: dict[str, Any]

    def digest(self) -> str:
        parts = [getattr(self, field.name) for field in fields(self)]
        texts = [part.to_csv() if isinstance(part, pd.DataFrame) else repr(part) for part in parts]
        return hashlib.sha256("".join(texts).encode()).hexdigest()


def is_few(counts: pd.Series) -> pd.Series:
    return counts.between(1, LEAST_TO_SHOW - 1)


def masked(counts: pd.Series, must_round: bool) -> pd.Series:
    """Rounding the other counts keeps a hidden one from being found by subtraction."""
    shown = (counts / LEAST_TO_SHOW).round().astype(int) * LEAST_TO_SHOW if must_round else counts
    about = "≈ " if must_round else ""
    return shown.map(lambda n: f"{about}{n:,}" if n else "0").astype(str).mask(is_few(counts), FEW)


def flow_of(exclusions: pd.DataFrame) -> pd.DataFrame:
    """Rare causes are pooled, since one could point at a person."""
    is_rare = is_few(exclusions["visits"]) & exclusions["cause"].notna()
    pooled = exclusions.assign(cause=exclusions["cause"].mask(is_rare, "rare causes").fillna(""))
    return pooled.groupby(["step", "cause"], sort=False)["visits"].sum().reset_index()


def coverage_of(visits: pd.DataFrame) -> pd.DataFrame:
    judged = visits.reindex(columns=MISSING).dropna()
    base, apex = (judged[name] for name in MISSING)
    rows = [
        ("Coverage judged", "", len(judged)),
        ("Whole LV covered", "", ((base == 0) & (apex == 0)).sum()),
        ("Short at either end", "", ((base > 0) | (apex > 0)).sum()),
        ("Short at both ends", "both", ((base > 0) & (apex > 0)).sum()),
    ]
    for end, missing in (("Base", base), ("Apex", apex)):
        rows += [(f"{end}: {words} missing", end, (missing == n).sum()) for n, words in SLICES.items()]
    return pd.DataFrame(rows if len(judged) else [], columns=["what", "end", "visits"]).astype(
        {"visits": int}
    )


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
    bars = [pd.DataFrame(columns=["measure", "sex", "left", "width", "people"])]
    for name, column in values.dropna(axis=1, how="all").items():
        width = bin_width(column.dropna())
        bars += [
            histogram(own, width).assign(measure=str(name), sex=str(s))
            for s, own in column.groupby(sex, observed=True)
        ]
    table = pd.concat(bars[1:] or bars, ignore_index=True)
    is_shown = table["people"] >= LEAST_TO_SHOW
    sums = table.assign(shown=table["people"] * is_shown).groupby(["measure", "sex"])[["shown", "people"]]
    totals = sums.transform("sum")
    return table[is_shown & (totals["shown"] >= LEAST_SHARE_DRAWN * totals["people"])]


def shareable(found: Ranges) -> Shareable:
    flow, coverage = flow_of(found["exclusions"]), coverage_of(found.visits)
    limits, regional = found.table, found["regional_ranges"]
    must_round = bool(is_few(flow["visits"]).any() or is_few(coverage["visits"]).any())
    must_round |= bool(limits["suppressed"].any())
    # Bars that held the people of a suppressed cell would give its count away.
    in_shown_cell = found.cells.groupby(CELL, observed=True)["sex"].transform("size") >= LEAST_TO_SHOW
    return Shareable(
        flow=flow.assign(visits=masked(flow["visits"], must_round)),
        coverage=coverage.assign(visits=masked(coverage["visits"], must_round)),
        limits=limits.dropna(subset="n"),
        regional=regional.dropna(subset="n"),
        curves=found["centile_curves"],
        histograms=histograms_of(found.values[in_shown_cell], found.cells["sex"][in_shown_cell]),
        imputation=found["imputation_effect"].query("n_imputed > 0"),
        options=found.options,
        provenance=found.provenance,
    )
