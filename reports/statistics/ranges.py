"""Reference ranges by sex and age group, and the tables that go with them."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cohort.reports.labels import UNITS
from cohort.reports.statistics import selection
from cohort.reports.statistics.centiles import curves_and_scores
from cohort.reports.statistics.reference_limits import (
    LEAST_TO_SHOW,
    LEAST_TO_TRUST,
    Values,
    all_limits,
    normal_limits,
)
from cohort.reports.statistics.selection import CELL, Options
from cohort.storage.covariates.people import Covariates, attach
from cohort.storage.covariates.sheets import KEY
from cohort.storage.tables.index_tables import IMPUTED, Measured
from cohort.storage.tables.parquet import as_arrow
from cohort.storage.tables.range_columns import RANGE_TABLES, RANGES
from cohort.storage.tables.segments import segment_values

SKEWED_ABOVE = 0.4  # Here the normal limits already leave about 1.5% below and 3.5% above.


@dataclass(frozen=True)
class Ranges:
    """`arrow` holds the tables of docs/columns.md by name; `ranges[name]` gives one as a data frame.

    visits: everything that was measured. values, cells: of the people in the ranges.
    """

    arrow: dict[str, pa.Table]
    options: Options
    provenance: dict[str, Any]
    messages: list[str]
    visits: pd.DataFrame
    values: pd.DataFrame
    cells: pd.DataFrame

    def __getitem__(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(self.arrow[name].to_pandas())

    @property
    def table(self) -> pd.DataFrame:
        return self[RANGES.name]

    def __repr__(self) -> str:
        flow = self["exclusions"].groupby("step", sort=False)["visits"].sum()
        lines = [f"{n:>7} {step}" for step, n in flow.items() if n or step == selection.INCLUDED]
        shown = self.table["n"].count()
        hidden = len(self.table) - shown
        summary = f"{shown:,} rows of limits, and {hidden:,} suppressed as under {LEAST_TO_SHOW} people"
        return "\n".join([*lines, f"{summary} ({self.options.population})"])


def by_cell(
    values: pd.DataFrame, cells: pd.DataFrame, statistics: Callable[[Values], dict[str, Values]]
) -> pd.DataFrame:
    """A row for each of the columns of `values` and each cell in which anyone has it."""
    measures, matrix = values.columns.to_frame(index=False), values.to_numpy().T
    groups = cells.reset_index(drop=True).groupby(CELL, observed=True)
    parts = [
        measures.assign(
            **dict(zip(CELL, map(str, cell), strict=True)), **statistics(matrix[:, members.index])
        )
        for cell, members in groups
    ]
    table = pd.concat(parts or [measures[:0].assign(**dict.fromkeys(CELL, ""), **statistics(matrix[:0]))])
    table = table[table["n"] > 0].sort_index(kind="stable").reset_index(drop=True)
    return table.assign(unit=table["measure"].map(UNITS))


def is_skewed(table: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Judged for a measure over all its cells, so that neighbouring cells are treated alike."""
    n = table["n"].where(table["log_skew"].notna() & (table["n"] >= LEAST_TO_SHOW), 0)
    weighted = pd.DataFrame({"n": n, "raw": n * table["skew"], "log": n * table["log_skew"]})
    sums = weighted.groupby([table[key] for key in keys]).transform("sum")
    raw, log = sums["raw"] / sums["n"], sums["log"] / sums["n"]
    return (raw > SKEWED_ABOVE) & (raw > 2 * (6 / sums["n"]) ** 0.5) & (log.abs() < raw)


def limits_table(values: pd.DataFrame, cells: pd.DataFrame, options: Options) -> pd.DataFrame:
    table, keys = by_cell(values, cells, all_limits), list(map(str, values.columns.names))
    skewed, n = is_skewed(table, keys), table["n"].copy()
    table.loc[~skewed, ["log_lower", "log_upper"]] = np.nan
    table.loc[n < LEAST_TO_SHOW, table.select_dtypes(float).columns] = np.nan
    flags = {"skewed": skewed, "uncertain": n < LEAST_TO_TRUST, "suppressed": n < LEAST_TO_SHOW}
    return table.drop(columns=["skew", "log_skew"]).assign(**flags, population=options.population)


def imputation_effect(values: pd.DataFrame, cells: pd.DataFrame, is_imputed: pd.Series) -> pd.DataFrame:
    """Hidden where under five were imputed: the difference of two means would give their values away."""
    keys = ["measure", *CELL, "unit"]
    everyone = by_cell(values, cells, normal_limits).set_index(keys)
    rest = (
        by_cell(values[~is_imputed], cells[~is_imputed], normal_limits)
        .set_index(keys)
        .reindex(everyone.index)
    )
    n_imputed = everyone["n"] - rest["n"].fillna(0)
    table = (everyone - rest)[["mean", "lower", "upper"]].add_suffix("_shift").assign(n_imputed=n_imputed)
    table.loc[n_imputed.between(1, LEAST_TO_SHOW - 1) | ~(rest["n"] >= LEAST_TO_SHOW)] = np.nan
    return table.reset_index()


def advice(people: pd.DataFrame, flow: pd.DataFrame, kept: pd.Series) -> list[str]:
    unknown = flow.set_index("step")["visits"]["Sex or age unknown"]
    messages = []
    if unknown:
        messages.append(f"{unknown:,} people are not in the ranges for want of sex or age: give --covariates")
    if sizeless := people["bsa_m2"][kept].isna().sum():
        messages.append(f"{sizeless:,} people lack height or weight, and count towards raw values only")
    return messages


def compute_ranges(measured: Measured, covariates: Sequence[Covariates], options: Options) -> Ranges:
    visits = measured.visits
    people, is_listed, messages = attach(visits, [*covariates, *measured.covariates])
    people = selection.with_body_size(people)
    cells = selection.cells_of(people, options)
    kept, flow = selection.select(visits, people, is_listed, cells, options)
    everyones = selection.measure_values(visits, people).rename_axis(columns="measure")
    values, own_cells = everyones[kept], cells[kept]

    limits = limits_table(values, own_cells, options)
    skewed = set(limits["measure"][limits["skewed"]])
    curves, scores = curves_and_scores(everyones, people["age_years"], cells, kept, skewed)
    is_imputed = visits.reindex(columns=IMPUTED)[kept].gt(0).any(axis=1)
    tables = {
        "reference_ranges": limits,
        "regional_ranges": limits_table(segment_values(measured.regional, visits[kept]), own_cells, options)
        if measured.regional
        else limits[:0],
        "centile_curves": curves,
        "imputation_effect": imputation_effect(values, own_cells, is_imputed),
    }
    strata = selection.strata_columns(people, options.by).groupby(cells["stratum"], observed=True).first()
    tables = {name: with_strata(table, name, strata) for name, table in tables.items()}
    scores = pd.concat([visits[KEY], kept.rename("in_reference"), scores], axis=1)
    tables |= {"z_scores": scores[~visits["status"].isin(["failed"])], "exclusions": flow}
    about = measured.provenance | {"ranges": asdict(options)}
    arrow = {name: as_arrow(tables[name], table, about) for name, table in RANGE_TABLES.items()}
    messages = measured.messages + messages + advice(people, flow, kept)
    return Ranges(arrow, options, measured.provenance, messages, visits, values, own_cells)


def with_strata(table: pd.DataFrame, name: str, strata: pd.DataFrame) -> pd.DataFrame:
    """A column for each of `--by`, unless the table has one of that name."""
    declared = {column.name for column in RANGE_TABLES[name].columns}
    added = {by: table["stratum"].map(strata[by].to_dict()) for by in strata.columns if by not in declared}
    return table.assign(**added)
