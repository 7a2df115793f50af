"""Reference ranges by sex and age group, and the tables that go with them."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cohort.reports.labels import ALL_MEASURES, UNITS
from cohort.reports.statistics.centiles import curves_and_scores
from cohort.reports.statistics.exclusions import INCLUDED, exclusions
from cohort.reports.statistics.phenotypes import changes, phenotypes
from cohort.reports.statistics.reference_limits import (
    LEAST_TO_SHOW,
    LEAST_TO_TRUST,
    all_limits,
    limits_on,
    skewed_measures,
)
from cohort.reports.statistics.scales import Values
from cohort.reports.statistics.selection import CELL, UNKNOWN, Options, Selection, select
from cohort.reports.statistics.sites import SIGNIFICANT_BELOW, site_effects
from cohort.storage.covariates.id_lists import some
from cohort.storage.covariates.people import Covariates
from cohort.storage.covariates.sheets import KEY
from cohort.storage.tables.index_tables import Measured, is_imputed
from cohort.storage.tables.parquet import as_arrow
from cohort.storage.tables.range_columns import IMPUTATION_EFFECT, RANGE_TABLES, RANGES
from cohort.storage.tables.segments import segment_values


@dataclass(frozen=True)
class Ranges:
    """`arrow` holds the tables of docs/columns.md by name; `ranges[name]` gives one as a data frame.

    segments: the values by (measure, AHA segment) of the people in the ranges.
    """

    arrow: dict[str, pa.Table]
    options: Options
    provenance: dict[str, Any]
    messages: list[str]
    selection: Selection
    segments: pd.DataFrame

    def __getitem__(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(self.arrow[name].to_pandas())

    @property
    def table(self) -> pd.DataFrame:
        return self[RANGES.name]

    def __repr__(self) -> str:
        return "\n".join([*self.messages, self.summary()])

    def summary(self) -> str:
        flow = self["exclusions"].groupby("step", sort=False)["visits"].sum()
        lines = [f"{n:>7} {step}" for step, n in flow.items() if n or step == INCLUDED]
        shown = self.table["n"].count()
        hidden = len(self.table) - shown
        summary = f"{shown:,} rows of limits, and {hidden:,} suppressed as under {LEAST_TO_SHOW} people"
        return "\n".join([*lines, f"{summary} ({self.options.population})"])


def by_cell(values: pd.DataFrame, cells: pd.DataFrame) -> Iterator[tuple[dict[str, str], Values]]:
    """Each cell's stratum, sex and age group, and its (measure, person) values."""
    matrix = values.to_numpy(float).T
    for cell, members in cells.reset_index(drop=True).groupby(CELL, observed=True):
        yield dict(zip(CELL, map(str, cell), strict=True)), matrix[:, members.index]


def possible_values(values: pd.DataFrame) -> list[tuple[float, float]]:
    return [ALL_MEASURES[name].possible for name in values.columns.get_level_values("measure")]


def limits_table(values: pd.DataFrame, cells: pd.DataFrame, options: Options) -> pd.DataFrame:
    """A row for each of the columns of `values`, and each cell in which anyone has it."""
    if values.empty:
        return pd.DataFrame(columns=[column.name for column in RANGES.columns]).astype({"skewed": bool})
    measures, possible, groups = (
        values.columns.to_frame(index=False),
        possible_values(values),
        list(by_cell(values, cells)),
    )
    skewed = skewed_measures([own for _, own in groups], possible).tolist()
    table = pd.concat(
        measures.assign(**cell, skewed=skewed, **all_limits(own, possible, skewed)) for cell, own in groups
    )
    table = table[table["n"] > 0].sort_index(kind="stable").reset_index(drop=True)
    flags = {"uncertain": table["n"] < LEAST_TO_TRUST, "suppressed": table["n"] < LEAST_TO_SHOW}
    table.loc[flags["suppressed"], [*table.select_dtypes(float).columns, "scale"]] = np.nan
    return table.assign(**flags, unit=table["measure"].map(UNITS), population=options.population)


def imputation_effect(limits: pd.DataFrame, unimputed: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """The limits, minus those of the `unimputed` visits' values on the same scale.

    Hidden where under five were imputed: the difference of two means would give their values away.
    """
    keys, parts = ["measure", *CELL], []
    if limits.empty or len(unimputed) < LEAST_TO_SHOW:
        return limits.reindex(columns=[column.name for column in IMPUTATION_EFFECT.columns])
    everyone, possible = limits.set_index(keys), np.array(possible_values(unimputed), float)
    for cell, own in by_cell(unimputed, cells):
        rows = pd.MultiIndex.from_frame(unimputed.columns.to_frame(index=False).assign(**cell))
        scales = everyone["scale"].reindex(rows).fillna("").to_numpy(str)
        present = pd.DataFrame(own.T, columns=rows)
        found = {"n": present.count(), "mean": present.mean(), **limits_on(scales, own, possible)}
        parts.append(pd.DataFrame(found, rows))
    rest = pd.concat(parts).reindex(everyone.index)
    n_imputed, shifted = everyone["n"] - rest["n"].fillna(0), ["mean", "lower", "upper"]
    table = (everyone[shifted] - rest[shifted]).add_suffix("_shift").assign(n_imputed=n_imputed)
    table.loc[n_imputed.between(1, LEAST_TO_SHOW - 1) | ~(rest["n"] >= LEAST_TO_SHOW)] = np.nan
    return table.assign(unit=everyone["unit"]).reset_index()


def advice(selection: Selection, sites: pd.DataFrame) -> list[str]:
    messages = []
    if pooled := selection.pooled:
        together = " and ".join({"sex": "both sexes", "age": "all ages"}[each] for each in pooled)
        messages.append(
            f"For want of {' and '.join(pooled)}, the ranges are for {together} together: give --covariates"
        )
    if unknown := (selection.left_out == UNKNOWN).sum():
        messages.append(f"{unknown:,} people are not in the ranges for want of sex or age: give --covariates")
    if sizeless := selection.people["bsa_m2"][selection.kept].isna().sum():
        messages.append(f"{sizeless:,} people lack height or weight, and count towards raw values only")
    for factor, rows in sites[sites["p_adjusted"] < SIGNIFICANT_BELOW].groupby("factor"):
        measures = some(list(rows["measure"].unique()))
        messages.append(f"Adjusted values differ by {factor} in {measures}: see the table of site effects")
    return messages


def compute_ranges(measured: Measured, covariates: Sequence[Covariates], options: Options) -> Ranges:
    selection = select(measured, covariates, options)
    visits, kept, cells = selection.visits, selection.kept, selection.cells
    unimputed = kept & ~is_imputed(visits)
    segments = (
        segment_values(measured.regional, visits.loc[kept, KEY]) if measured.regional else pd.DataFrame()
    )

    limits = limits_table(selection.values[kept], cells[kept], options)
    skewed = set(limits["measure"][limits["skewed"]])
    curves, scores = curves_and_scores(selection.values, selection.people["age_years"], cells, kept, skewed)
    by_stratum = {
        "reference_ranges": limits,
        "regional_ranges": limits_table(segments, cells[kept], options),
        "centile_curves": curves,
        "imputation_effect": imputation_effect(limits, selection.values[unimputed], cells[unimputed]),
    }
    strata = selection.strata.groupby(cells["stratum"], observed=True).first()
    scores = pd.concat([visits[KEY], kept.rename("in_reference"), scores], axis=1)
    tables = {name: with_strata(table, name, strata) for name, table in by_stratum.items()} | {
        "site_effects": site_effects(selection),
        "exclusions": exclusions(selection),
        "z_scores": scores[~visits["status"].isin(["failed"])],
        "phenotypes": phenotypes(selection),
        "changes": changes(selection),
    }
    about = measured.provenance | {"ranges": asdict(options)}
    arrow = {name: as_arrow(tables[name], table, about) for name, table in RANGE_TABLES.items()}
    messages = selection.messages + advice(selection, tables["site_effects"])
    return Ranges(arrow, options, measured.provenance, messages, selection, segments)


def with_strata(table: pd.DataFrame, name: str, strata: pd.DataFrame) -> pd.DataFrame:
    """A column of text for each of `--by`, unless the table has one of that name."""
    declared = {column.name for column in RANGE_TABLES[name].columns}
    added = {by: table["stratum"].map(strata[by].to_dict()) for by in strata.columns if by not in declared}
    return table.assign(**{by: column.astype("string") for by, column in added.items()})
