"""The visits to analyse, from an output folder or from any table of indices."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohort.storage.covariates.headers import plain
from cohort.storage.covariates.people import Covariates, covariates_in, is_covariate
from cohort.storage.covariates.sheets import (
    KEY,
    Sheet,
    are_withdrawn,
    as_numbers,
    cells_named,
    read_sheet,
    with_todays_identities,
)
from cohort.storage.errors import UsageError
from cohort.storage.store.folder import MARKER, Store
from cohort.storage.store.reviews import decisions, read_reviews
from cohort.storage.tables.columns import GLOBAL_INDICES, INDICES
from cohort.storage.tables.foreign_names import measure_in
from cohort.storage.tables.parquet import about_table, provenance_in, read_frame
from cohort.storage.tables.range_columns import DERIVED, MEASURES, RAW
from cohort.storage.tables.schema import FRACTION_PCT, Measure, renamed

IMPUTED = ["basal_slices_imputed", "apical_slices_imputed", "middle_slices_imputed"]
MISSING = ["basal_slices_missing", "apical_slices_missing"]
ACQUIRED = {column.name: renamed(column.name, "acquired") for column in GLOBAL_INDICES}
MEASURES_AND_TWINS = MEASURES | {twin: MEASURES[name] for name, twin in ACQUIRED.items()}
# The columns of indices.parquet that tell of a visit, and aren't measures of the heart.
DETAILS = {c.name: c for c in INDICES.columns if c.name not in (*KEY, "status", *MEASURES)}
# A column of one of these names is ours only if it holds one of these values: `status` may be case or control.
VERDICTS = {"status": ("ok", "flagged", "failed"), "decision": ("accepted", "rejected")}
WORKED_OUT = {"sound", "in_reference", "left_out", "bsa_m2", *(column.name for column in DERIVED)}


@dataclass(frozen=True)
class Measured:
    """`visits` has a row each, with its `status` and the reviewer's `decision`.

    covariates: those that a table holds beside its indices.
    regional: the Parquet file of AHA segments, where there is one.
    has_reviews: whether reviewers' decisions could be known, and so were applied.
    """

    visits: pd.DataFrame
    covariates: tuple[Covariates, ...]
    regional: Path | None
    provenance: dict[str, Any]
    messages: list[str]
    has_reviews: bool


def is_sound(visits: pd.DataFrame) -> pd.Series:
    is_accepted = visits["decision"].isin(["accepted"]) & ~visits["status"].isin(["failed"])
    return (visits["status"].isin(["ok"]) | is_accepted) & ~visits["decision"].isin(["rejected"])


def is_imputed(visits: pd.DataFrame) -> pd.Series:
    return visits.reindex(columns=IMPUTED).gt(0).any(axis=1)


def usable_range(measure: Measure) -> tuple[float, float]:
    """A volume, mass or ejection fraction of 1 or less is a code, or is in litres, kilograms or a share."""
    low, high = measure.possible
    return (1 if measure.unit in ("mL", "g") or measure.possible == FRACTION_PCT else low), high


def only_possible(values: pd.DataFrame) -> pd.DataFrame:
    """A column for each measure, with NaN for any value that no heart can have."""
    low, high = np.reshape([usable_range(MEASURES_AND_TWINS[name]) for name in values.columns], (-1, 2)).T
    numbers = values.to_numpy(float)
    return pd.DataFrame(
        np.where((numbers > low) & (numbers < high), numbers, np.nan), values.index, values.columns
    )


def with_usable_values(visits: pd.DataFrame, source: str, messages: list[str]) -> pd.DataFrame:
    """A value that no heart can have, such as a code of -999, is named and taken as missing."""
    names = [*(column.name for column in RAW), *ACQUIRED.values()]
    values = visits[[name for name in names if name in visits]].astype(float)
    if "lv_gls_pct" in values and "lv_gls_basis" in visits:
        values["lv_gls_pct"] = values["lv_gls_pct"].mask(visits["lv_gls_basis"].isin(["model"]))
    usable = only_possible(values)
    lost = values.notna() & usable.isna() & is_sound(visits).to_numpy()[:, None]
    for name in lost.columns[lost.any()]:
        named = cells_named(visits["subject_id"], values[name].round(2), lost[name])
        messages.append(f"{source}: `{name}` is impossible for {named}; taken as missing")
    return pd.concat([visits.drop(columns=values.columns), usable], axis=1)[visits.columns]


def measured_in_store(store: Store) -> Measured:
    path, regional = store.table_path("indices"), store.table_path("regional")
    if not path.exists():
        raise UsageError(f"{store.root} has no tables yet: they are written when `cohort run` finishes")
    visits = read_frame(path, [column.name for column in INDICES.columns])
    visits = visits[~are_withdrawn(visits, store.withdrawn())].reset_index(drop=True)
    verdicts, messages = decisions(read_reviews(store), visits), []
    if changed := verdicts["changed"].sum():
        messages.append(
            f"{changed:,} reviewed visit(s) have changed since: acceptances lapse and rejections stand"
            " until they are reviewed again"
        )
    visits = with_todays_identities(pd.concat([visits, verdicts["decision"]], axis=1))
    visits = with_usable_values(visits, path.name, messages)
    return Measured(visits, (), regional if regional.exists() else None, about_table(path), messages, True)


def read_measure(sheet: Sheet, header: str, name: str) -> pd.Series:
    """Stops at text, and at a column that is in another unit or has the other sign."""
    cells, column = sheet.rows[header], MEASURES[name]
    numbers = as_numbers(cells)
    if (wrong := cells.notna() & numbers.isna()).any():
        named = cells_named(sheet.rows["subject_id"], cells, wrong)
        raise UsageError(f"{sheet.path}: `{header}` is not a number for {named}")
    possible = numbers[numbers.between(*column.possible, inclusive="neither")]
    # A code for "missing" may fill most of a column, but it is one value, or a few.
    is_mostly_impossible = (
        numbers.nunique() > 2 * possible.nunique() + 3 or numbers.count() > len(possible) == 0
    )
    is_tiny = column.unit in ("%", "mL", "g") and possible.abs().median() < 1
    if is_mostly_impossible or is_tiny:
        low, high = column.possible
        raise UsageError(
            f"{sheet.path}: `{header}` has a median of {numbers.median():g}, so its unit or sign is in doubt:"
            f" give it in {column.unit or 'no unit'}, between {low} and {high}"
        )
    return numbers


def read_detail(cells: pd.Series, name: str) -> pd.Series:
    if DETAILS[name].type == "bool":
        return cells.astype("string").str.lower().isin(("true", "1"))
    return cells.astype("string") if DETAILS[name].type == "string" else as_numbers(cells)


def known_verdicts(sheet: Sheet, header: str, words: pd.Series) -> pd.Series:
    """A word that we don't know is named, and vouches for no visit. A blank decision is just none."""
    known = VERDICTS[plain(header)]
    is_unknown = ~words.isin(known) & (words.notna() | (plain(header) == "status"))
    if is_unknown.any():
        named = cells_named(sheet.rows["subject_id"], words.fillna("blank"), is_unknown)
        sheet.notes.append(f"{sheet.path.name}: `{header}` is none of {', '.join(known)} for {named}")
    return words.fillna("")


def measures_by_visit(sheet: Sheet) -> pd.DataFrame:
    """UK Biobank's column for each instance becomes a row for each visit. The index is that of the sheet."""
    by_instance: dict[int | None, dict[str, pd.Series]] = {}
    for header in sheet.rows.columns:
        if found := measure_in(header):
            name, instance = found
            if name in (columns := by_instance.setdefault(instance, {})):
                raise UsageError(
                    f"{sheet.path} gives `{name}` twice, the second time as `{header}`: keep one"
                )
            columns[name] = read_measure(sheet, header, name)
    if not by_instance:
        raise UsageError(f"{sheet.path} has none of the index columns, such as `lv_edv_ml` or `24100-2.0`")
    parts = []
    for instance, columns in by_instance.items():
        part = sheet.rows[KEY].assign(**columns)
        if instance is not None:
            is_that_visit = part["visit"].fillna(instance) == instance
            part = part[is_that_visit].dropna(subset=list(columns), how="all").assign(visit=instance)
        parts.append(part)
    visits = pd.concat(parts).astype({"visit": "Int32"})
    if visits.empty or visits.duplicated(KEY).any():
        fault = (
            "has no values in its index columns" if visits.empty else "names visits in both rows and headers"
        )
        raise UsageError(f"{sheet.path} {fault}")
    return visits


def measured_in_table(path: Path, named: Collection[str] | None) -> Measured:
    """`named` are the covariates that the user asked for; None for no covariates at all."""

    def is_needed(header: str) -> bool:
        is_ours = measure_in(header) is not None or header in DETAILS or plain(header) in VERDICTS
        return is_ours or (named is not None and is_covariate(header, named))

    sheet = read_sheet(path, is_needed)
    details, ours = {}, set(WORKED_OUT)
    for header, cells in sheet.rows.items():
        name = plain(header := str(header))
        if header in DETAILS:
            details[header] = read_detail(cells, header)
        elif name in VERDICTS:
            words = cells.astype("string").str.lower()
            if not (words.isin(VERDICTS[name]).any() or (name == "decision" and words.isna().all())):
                continue
            details[name] = known_verdicts(sheet, header, words)
        elif not measure_in(header):
            continue
        ours.add(header)
    rows = pd.DataFrame({"status": "ok", "decision": ""} | details, sheet.rows.index)
    visits, messages = measures_by_visit(sheet).join(rows).reset_index(drop=True), list(sheet.notes)
    rest = replace(sheet, rows=sheet.rows.drop(columns=list(ours), errors="ignore"), notes=[])
    own = () if named is None else (covariates_in(rest),)
    visits = with_usable_values(visits, path.name, messages)
    is_as_we_wrote_it = path.suffix == ".parquet" and provenance_in(path) is not None
    about = about_table(path) if is_as_we_wrote_it else {}
    return Measured(visits, own, None, about, messages, has_reviews="decision" in details)


def read_measured(path: Path, named: Collection[str] | None = None) -> Measured:
    """An output folder's own table of indices stands for the folder, whose reviews then apply."""
    if path.is_dir():
        return measured_in_store(Store.open(path))
    folder = path.parent.parent
    if (folder / MARKER).is_file() and path == Store(folder).table_path(INDICES.name):
        return measured_in_store(Store.open(folder))
    return measured_in_table(path, named)
