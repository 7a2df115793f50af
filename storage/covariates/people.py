"""Covariates: reading a user's file, and matching it to visits."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cohort.storage.covariates.body_size import checked_bmi, checked_weights, looks_like_pounds
from cohort.storage.covariates.fields import (
    FIRST_IMAGING_INSTANCE,
    QUANTITIES,
    Field,
    fields_of,
    inferred,
    read_field,
    recognise,
)
from cohort.storage.covariates.headers import PRINCIPAL_COMPONENT, parse_header, plain
from cohort.storage.covariates.id_lists import some
from cohort.storage.covariates.refusals import is_refusal
from cohort.storage.covariates.sheets import KEY, MOST_COLUMNS_READ_WHOLE, Sheet, read_sheet, visit_numbers

BASICS: dict[str, Any] = {"sex": "string", **dict.fromkeys(QUANTITIES, "float64")}


@dataclass(frozen=True)
class WideFile:
    """A file of which only some columns were read, so that others can be read when they are asked for."""

    path: str
    size_bytes: int
    modified: float
    unread: list[str]

    @classmethod
    def of(cls, path: Path, unread: list[str]) -> WideFile:
        return cls(str(path.absolute()), path.stat().st_size, path.stat().st_mtime, unread)


@dataclass(frozen=True)
class Covariates:
    """A row with a null `visit` holds for all of a person's visits; a visit's own row comes first."""

    table: pd.DataFrame
    notes: list[str]
    wide_file: WideFile | None = None


def sound_weights(table: pd.DataFrame, fields: list[Field], sheet: Sheet) -> pd.Series:
    field = next(field for field in fields if field.name == "weight_kg")
    sizes = table.reindex(columns=["subject_id", "height_cm", "weight_kg"])
    sizes["height_cm"] = sizes["height_cm"].fillna(
        sizes.groupby("subject_id")["height_cm"].transform("first")
    )
    has_unit = bool(field.unit or parse_header(field.header).field)
    return checked_weights(sizes, has_unit, f"{sheet.path.name}: `{field.header}`", sheet.notes)


def covariates_in(sheet: Sheet) -> Covariates:
    """UK Biobank's column for each instance becomes a row for each visit."""
    rows = sheet.rows
    fields = fields_of([header for header in rows.columns if header not in KEY])
    # A date under another name also stays as it was written, for `--where`.
    replaced = [f.header for f in fields if f.name != "scan_date" or plain(f.header) == plain(f.name)]
    taken = {*KEY, *(field.name for field in fields), *replaced}
    undated = {field.name: read_field(sheet, field) for field in fields if field.instance is None}
    others = {header: inferred(rows[header]) for header in rows.columns if header not in taken}
    table = pd.concat([rows[KEY], pd.DataFrame(undated | others, rows.index)], axis=1)
    if sheet.id_header.endswith("eid"):
        table.loc[table["visit"].isin(range(FIRST_IMAGING_INSTANCE)), table.columns.isin(QUANTITIES)] = None
    if any(field.name == "age_years" and field.instance for field in fields):
        table["age_years"] = float("nan")  # Beside ages by instance, a plain one is that at recruitment.
    for instance in sorted({field.instance for field in fields if field.instance}):
        dated = pd.DataFrame({f.name: read_field(sheet, f) for f in fields if f.instance == instance})
        dated = dated.dropna(how="all").assign(subject_id=rows["subject_id"], visit=instance)
        table = pd.concat([table, dated.astype({"visit": "Int32"})]) if len(dated) else table
    if table.duplicated(KEY).any():  # A file with a `visit` column and instances too.
        table = table.groupby(KEY, dropna=False, as_index=False, sort=False).first()
    mixed = table.select_dtypes(object, exclude=pd.StringDtype).columns
    table = table.astype(dict.fromkeys(mixed, "string")).reset_index(drop=True)
    if "weight_kg" in table:
        table["weight_kg"] = sound_weights(table, fields, sheet)
    for header in table.columns[table.columns.str.lower() == "bmi"]:
        table[header] = checked_bmi(table, header, f"{sheet.path.name}: `{header}`", sheet.notes)
    notes = sheet.notes + [f"{sheet.path.name}: {note}" for note in notes_on(table, sheet.unread)]
    return Covariates(table, notes, WideFile.of(sheet.path, sheet.unread) if sheet.unread else None)


def notes_on(table: pd.DataFrame, unread: list[str]) -> list[str]:
    others = [name for name in table.columns if name not in (*KEY, *BASICS)]
    notes = [
        f"`{early.header}` dates from before the scan and isn't used: imaging visits are instances 2 and 3"
        for early in filter(None, map(recognise, others))
        if early.name in QUANTITIES and early.name not in table
    ]
    if coded := [f"`{name}`" for name in others if is_refusal(table[name]).any()]:
        notes.append(
            f"Codes such as -1, -3 and -999, 'Do not know' and 'Prefer not to answer' count as unknown in {some(coded)}"
        )
    if unread:
        notes.append(
            f"it has over {MOST_COLUMNS_READ_WHOLE} columns, so {len(unread):,} were left unread until"
            " --where or --by names them"
        )
    return notes


def is_covariate(header: str, named: Collection[str]) -> bool:
    """Whether to read this column of a wide file. `named` are those that the user asked for."""
    is_named = plain(header) in ("bmi", "ethnicity", "scanner", "site", *map(plain, named))
    return bool(is_named or recognise(header) or PRINCIPAL_COMPONENT.fullmatch(header))


def read_covariates(path: Path, named: Collection[str] = ()) -> Covariates:
    covariates = covariates_in(read_sheet(path, lambda header: is_covariate(header, named)))
    for name, word in (("sex", "sex"), ("age_years", "age at the scan")):
        if name not in covariates.table:
            covariates.notes.append(f"{path.name} has no column for {word}, so DICOM's is used")
    return covariates


def matched(covariates: Covariates, visits: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Each visit's covariates, and whether it has any row. A scan with no instance takes a person's only one."""
    table = covariates.table.astype({"subject_id": "string", "visit": "Int32"})
    keys = visits[KEY].astype({"subject_id": "string", "visit": "Int32"})
    keys["subject_id"] = keys["subject_id"].str.normalize("NFC")
    dated, undated = table[table["visit"].notna()], table[table["visit"].isna()].drop(columns="visit")
    if keys["visit"].isna().any():
        only = dated.drop_duplicates("subject_id", keep=False).set_index("subject_id")["visit"]
        only = only.reindex(keys["subject_id"]).set_axis(keys.index)
        keys["visit"] = keys["visit"].fillna(only).fillna(visit_numbers(keys))
    own = keys.merge(dated, how="left", on=KEY, indicator="\0")
    general = keys.merge(undated, how="left", on="subject_id", indicator="\0")
    has_row = (own.pop("\0") == "both") | (general.pop("\0") == "both")
    if "sex" in table:  # It may be given with one visit only.
        sexes = dated.groupby("subject_id")["sex"].first().reindex(general["subject_id"])
        general["sex"] = general["sex"].fillna(sexes.set_axis(general.index))
    return own.fillna(general).drop(columns=KEY).set_axis(visits.index), has_row.set_axis(visits.index)


def count_matches(covariates: Covariates, identities: Iterable[tuple[str, int | None]]) -> int:
    return int(matched(covariates, pd.DataFrame(list(identities), columns=KEY))[1].sum())


def mismatches(
    covariates: Covariates, visits: pd.DataFrame, values: pd.DataFrame, has_row: pd.Series
) -> list[str]:
    subject_ids, table = visits["subject_id"], covariates.table
    found = {"visit(s) have no row in the covariates": subject_ids[~has_row]}
    if not has_row.all():  # Else spare rows are to be expected: most participants were never scanned.
        spare = table["subject_id"][~table["subject_id"].isin(subject_ids)]
        found["ID(s) in the covariates match no scan"] = spare.drop_duplicates()
    if "sex" in values and "dicom_sex" in visits:
        differs = (values["sex"].astype("string") != visits["dicom_sex"].astype("string")).fillna(False)
        found["visit(s) have another sex in DICOM than in the covariates, which win"] = subject_ids[differs]
    if "age_years" in values:
        is_undated = table["visit"].isna() & table["age_years"].notna()
        repeats = subject_ids[subject_ids.duplicated()].drop_duplicates()
        found["people have one age for several visits (add a `visit` column)"] = repeats[
            repeats.isin(table["subject_id"][is_undated])
        ]
        is_ageless = has_row & values["age_years"].isna()
        found["visit(s) have no age in the covariates for their instance"] = subject_ids[is_ageless]
    return [f"{len(who):,} {what}: {some(who.tolist())}" for what, who in found.items() if len(who)]


def attach(visits: pd.DataFrame, sources: Sequence[Covariates]) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """A row of covariates for each visit: from the first source that gives each, and last from DICOM.

    Also who is listed in the first source. Of the others, a blank doesn't mean "no".
    """
    people, messages, is_listed = pd.DataFrame(index=visits.index), [], pd.Series(True, visits.index)
    for source in sources:
        values, has_row = matched(source, visits)
        is_listed = has_row if source is sources[0] else is_listed
        messages += source.notes + (mismatches(source, visits, values, has_row) if people.empty else [])
        for name in people.columns.intersection(values.columns).intersection(list(BASICS)):
            people[name] = people[name].fillna(values[name])
        people = pd.concat([people, values.drop(columns=people.columns, errors="ignore")], axis=1)
    dicom = visits.reindex(columns=[f"dicom_{name}" for name in BASICS]).set_axis(list(BASICS), axis=1)
    dicom, given = dicom.astype(BASICS), people.reindex(columns=list(BASICS)).astype(BASICS)
    if looks_like_pounds(dicom[given["weight_kg"].isna()], is_said_to_be_kg=True):
        messages.append(
            "The weights in the DICOM headers look like pounds, and aren't used: give --covariates"
        )
        dicom["weight_kg"] = float("nan")
    people = pd.concat([given.fillna(dicom), people.drop(columns=list(BASICS), errors="ignore")], axis=1)
    return people, is_listed, messages
