"""All that the report is told: figures of five people or more, and nothing of any one person."""

import hashlib
from dataclasses import dataclass, fields, replace
from typing import Any

import pandas as pd

from cohort.reports.statistics import accounts
from cohort.reports.statistics.completion_effect import completion_effect
from cohort.reports.statistics.counts import is_few, rounded
from cohort.reports.statistics.description import describe, in_small_cells
from cohort.reports.statistics.exclusions import is_corrected
from cohort.reports.statistics.histograms import histograms_of
from cohort.reports.statistics.published_ranges import ATTAR_MEASURES, beside_attar
from cohort.reports.statistics.ranges import Ranges, limits_table
from cohort.reports.statistics.reference_limits import LEAST_TO_SHOW
from cohort.reports.statistics.selection import ALL, CELL, Options
from cohort.reports.statistics.sites import scanner_kinds
from cohort.storage.tables.columns import SYNTHETIC_SCANNER
from cohort.storage.tables.index_tables import is_imputed

# Each table that holds counts of people, and their column.
COUNTS = {
    **dict.fromkeys(("flow", "causes", "coverage", "corrected"), "visits"),
    **dict.fromkeys(("by_sex", "table_1", "limits", "regional", "completion", "sites"), "n"),
    "imputation": "n_imputed",
}


@dataclass(frozen=True)
class Shareable:
    """A count of 1 to 4 is NaN. Where anything is hidden, the other counts are rounded: `is_rounded`.

    by_sex, table_1: who the people are, by sex and by the strata of `--by`.
    histograms, segment_histograms: a row for each bar.
    pooled: "sex" or "age", where the ranges are for all together.
    """

    flow: pd.DataFrame
    causes: pd.DataFrame
    corrected: pd.DataFrame
    coverage: pd.DataFrame
    by_sex: pd.DataFrame
    table_1: pd.DataFrame
    limits: pd.DataFrame
    regional: pd.DataFrame
    curves: pd.DataFrame
    histograms: pd.DataFrame
    segment_histograms: pd.DataFrame
    imputation: pd.DataFrame
    completion: pd.DataFrame
    completion_groups: pd.DataFrame
    sites: pd.DataFrame
    attar: pd.DataFrame
    scanners: list[str]
    pooled: tuple[str, ...]
    options: Options
    provenance: dict[str, Any]
    is_by_visit: bool
    is_synthetic: bool
    is_all_corrected: bool
    is_rounded: bool = False

    def digest(self) -> str:
        parts = [getattr(self, field.name) for field in fields(self)]
        texts = [part.to_csv() if isinstance(part, pd.DataFrame) else repr(part) for part in parts]
        return hashlib.sha256("".join(texts).encode()).hexdigest()


def has_few(counts: pd.Series) -> bool:
    return bool(counts.between(1, LEAST_TO_SHOW - 1).any())


def hides_anything(content: Shareable, found: Ranges) -> bool:
    """Whether a count is hidden, or two exact ones would differ by 1 to 4, as where one person lacks a height."""
    selection, kept = found.selection, found.selection.kept
    if any(table["visits"].isna().any() for table in (content.flow, content.causes, content.coverage)):
        return True
    if content.corrected["visits"].isna().any() or found.table["suppressed"].any():
        return True
    cells = selection.cells[kept].astype(str)
    people = cells.value_counts().rename("people").reset_index()
    shown = pd.concat([content.limits[[*CELL, "n"]], content.regional[[*CELL, "n"]]]).merge(people, on=CELL)
    imputed = cells[is_imputed(selection.visits)[kept]].value_counts()
    elsewhere = kept.sum() - content.sites.groupby(["factor", "measure"])["n"].sum()
    is_any_short = has_few(shown["people"] - shown["n"]) or has_few(elsewhere)
    return (
        is_any_short
        or has_few(imputed)
        or is_few(len(selection.visits) - content.coverage["visits"][:1].sum())
    )


def shareable(found: Ranges) -> Shareable:
    selection = found.selection
    visits, kept, census = selection.visits, selection.kept, accounts.census_of(selection)
    # Whatever held the people of a suppressed cell would give their count or their values away.
    cells, values = selection.cells[kept], selection.values[kept]
    values = values.mask(in_small_cells(values, cells))
    segments = (
        found.segments.mask(in_small_cells(found.segments, cells)) if len(found.segments) else found.segments
    )
    in_shown_cell = values.notna().any(axis=1)
    completion, completion_groups = completion_effect(visits[kept][in_shown_cell & is_imputed(visits)[kept]])
    all_strata = limits_table(
        values.loc[:, values.columns.isin(ATTAR_MEASURES)], cells.assign(stratum=ALL), found.options
    )
    scanners = scanner_kinds(visits)[kept].value_counts()
    by_sex = describe(selection, census, "sex")
    content = Shareable(
        flow=accounts.flow_of(selection, census),
        causes=accounts.causes_table(selection, census),
        corrected=pd.DataFrame({"visits": [accounts.corrected_visits(selection, census)]}),
        coverage=accounts.coverage_of(visits, census),
        by_sex=by_sex,
        table_1=describe(selection, census, "stratum") if len(selection.strata.columns) else by_sex,
        limits=found.table.dropna(subset="n"),
        regional=found["regional_ranges"].dropna(subset="n"),
        curves=found["centile_curves"],
        histograms=histograms_of(values, cells["sex"]),
        segment_histograms=histograms_of(segments, cells["sex"]),
        imputation=found["imputation_effect"].query("n_imputed > 0"),
        completion=completion,
        completion_groups=completion_groups,
        sites=found["site_effects"],
        attar=beside_attar(all_strata),
        scanners=list(scanners.index[scanners >= LEAST_TO_SHOW]),
        pooled=selection.pooled,
        options=found.options,
        provenance=found.provenance,
        is_by_visit="visit" in selection.strata,
        is_all_corrected=bool(kept.sum() >= LEAST_TO_SHOW and is_corrected(visits)[kept].all()),
        is_synthetic=bool(visits.filter(["scanner_manufacturer"]).isin([SYNTHETIC_SCANNER]).any(axis=None)),
    )
    if not hides_anything(content, found):
        return content
    tables: dict[str, Any] = {name: getattr(content, name) for name in COUNTS}
    tables = {
        name: table.assign(**{COUNTS[name]: rounded(table[COUNTS[name]])}) for name, table in tables.items()
    }
    return replace(content, is_rounded=True, **tables)
