"""A table of people as it was saved from Excel, R, Stata or Python, tidied to one row for each visit."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cohort.storage.covariates.headers import VISIT_HEADERS, id_position, plain, position_of
from cohort.storage.covariates.id_lists import clean_id, some
from cohort.storage.covariates.table_files import no_header, read_cells
from cohort.storage.errors import UsageError
from cohort.storage.identity import Identity, identity_of

KEY = ["subject_id", "visit"]
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", ".")
SUMMARY_ROWS = ("total", "totals", "sum", "mean", "average", "median")
# A whole UK Biobank extract has tens of thousands, which wouldn't fit in memory.
MOST_COLUMNS_READ_WHOLE = 500


@dataclass(frozen=True)
class Sheet:
    """`rows` has one row for each `subject_id` and `visit`; `id_header` is what the file called the ID.

    unread: the columns of a wide file that nobody asked for.
    """

    path: Path
    rows: pd.DataFrame
    id_header: str
    notes: list[str]
    unread: list[str]


def trimmed(values: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(values):
        return values
    text = values.astype("string").str.strip()
    if text.str.contains("[^ -~]").any():  # Or one centre's name, with two spellings of é, makes two strata.
        text = text.str.normalize("NFC")
    return text.mask(text.str.lower().isin(MISSING))


def as_numbers(values: pd.Series) -> pd.Series:
    """NaN where a cell is no number. A comma is the decimal mark, unless the column also has points."""
    if not pd.api.types.is_numeric_dtype(values):
        values = values.str.replace("\N{MINUS SIGN}", "-")
        if not values.str.contains(".", regex=False).any():
            values = values.str.replace(",", ".")
        is_number = values.str.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
        values = values.where(is_number.fillna(False)).astype("double[pyarrow]")
    numbers = values.astype(float)
    return numbers.where(numbers.abs() < float("inf"))


def cells_named(subject_ids: pd.Series, values: pd.Series, chosen: pd.Series) -> str:
    """`9000001 (1655), …` for a message."""
    return some([f"{who} ({what})" for who, what in zip(subject_ids[chosen], values[chosen], strict=True)])


def visits_in(rows: pd.DataFrame, in_ids: pd.Series, path: Path) -> pd.Series:
    """From the visit column, which is taken out of `rows`, or from IDs such as 9000001_2."""
    if (position := position_of(VISIT_HEADERS, list(rows.columns))) is None:
        return in_ids
    numbers = as_numbers(cells := rows.pop(rows.columns[position]))
    is_instance = numbers.between(0, 2**31 - 1) & (numbers % 1 == 0)
    is_contradicted = in_ids.notna() & (numbers != in_ids.astype(float))
    if (wrong := cells.notna() & (~is_instance | is_contradicted)).any():
        named = cells_named(rows["subject_id"], cells, wrong)
        raise UsageError(
            f"{path}: `{cells.name}` must be the scan's instance, such as 2, and agree with any that the ID"
            f" gives, unlike for {named}"
        )
    return numbers.astype("Int32").fillna(in_ids)


def identity_in(cell: str, path: Path) -> Identity:
    return Identity(cell, None) if cell.isdigit() else identity_of(clean_id(cell, path))


def with_todays_identities(rows: pd.DataFrame) -> pd.DataFrame:
    """Until a writer upgrades it, a folder of format 1 may hold IDs such as 9000001_2, and two copies of a visit."""
    names = rows["subject_id"][rows["visit"].isna() & rows["subject_id"].str.contains("[-_ ]")]
    named = pd.DataFrame(list(map(identity_of, names)), names.index, KEY).dropna()
    if named.empty:
        return rows
    rows = rows.copy()
    rows.loc[named.index, "subject_id"], rows.loc[named.index, "visit"] = named["subject_id"], named["visit"]
    return rows.drop_duplicates(KEY, ignore_index=True)


def names_of(rows: pd.DataFrame) -> pd.Series:
    """Each visit's name, such as 9000001_2."""
    return (rows["subject_id"] + "_" + rows["visit"].astype("string")).fillna(rows["subject_id"])


def visit_numbers(rows: pd.DataFrame) -> pd.Series:
    """A person's only scan may have no number. Once later visits join it, it stands for their first."""
    visits = rows["visit"]
    if visits.isna().all() or visits.notna().all():
        return visits
    has_later_only = (visits.groupby(rows["subject_id"]).transform("min") > 1).fillna(False)
    return visits.mask(visits.isna() & has_later_only, 1)


def are_withdrawn(rows: pd.DataFrame, withdrawn: set[str]) -> pd.Series:
    """By the person's ID, or by the name of the one visit."""
    return rows["subject_id"].isin(withdrawn) | names_of(rows).isin(withdrawn)


def without_repeats(rows: pd.DataFrame, path: Path, notes: list[str]) -> pd.DataFrame:
    repeated = rows[rows.duplicated(KEY, keep=False)]
    distinct = repeated.drop_duplicates()
    if clashes := list(distinct["subject_id"][distinct.duplicated(KEY)].unique()):
        raise UsageError(
            f"{path} has duplicate IDs whose rows differ: {some(clashes)}. Keep one, or add a `visit` column"
        )
    if len(repeated):
        notes.append(f"{path.name}: duplicate rows count once: {some(list(distinct['subject_id']))}")
    return rows.drop(repeated.index.difference(distinct.index)).reset_index(drop=True)


def read_sheet(path: Path, is_needed: Callable[[str], bool]) -> Sheet:
    """Cells are text, or numbers where Parquet says so. Columns without a name are dropped.

    is_needed: which headers to read of a wide file. A narrower one is read whole.
    """
    notes, unread = list[str](), list[str]()

    def choose(headers: Sequence[str]) -> list[int]:
        if len(headers) <= MOST_COLUMNS_READ_WHOLE:
            return list(range(len(headers)))
        chosen: set[int | None] = {
            position for position, header in enumerate(headers) if is_needed(header.strip())
        }
        chosen |= {id_position(headers), position_of(VISIT_HEADERS, headers)}
        unread.extend(header.strip() for position, header in enumerate(headers) if position not in chosen)
        return [position for position in range(len(headers)) if position in chosen]

    cells = read_cells(path, choose)
    headers = [header.strip() for header in cells.columns]
    if (position := id_position(headers)) is None:
        raise no_header(path)
    if twice := [name for name, count in Counter(headers).items() if name and count > 1]:
        raise UsageError(f"{path} has more than one column called {some(twice)}")
    columns = {name: trimmed(cells.iloc[:, i]) for i, name in enumerate(headers) if name and i != position}
    rows = pd.DataFrame(columns, cells.index).copy()
    subject_ids = cells.iloc[:, position].astype("string").str.strip().fillna("")
    is_nameless = subject_ids.isin(("", "-", "NA")) | subject_ids.str.lower().isin(SUMMARY_ROWS)
    if nameless := (is_nameless & rows.notna().any(axis=1)).sum():
        notes.append(f"{path.name}: passed over {nameless:,} row(s) without an ID, or of totals")
    identities = [identity_in(cell, path) for cell in subject_ids.tolist()]
    rows["subject_id"] = pd.array([each.subject_id for each in identities], "string")
    visits = pd.Series([each.visit for each in identities], rows.index, "Int32")
    rows = rows[~is_nameless].copy()
    if rows.empty:
        raise UsageError(f"{path} has a header and no rows")
    rows["visit"] = visits_in(rows, visits[~is_nameless], path)
    return Sheet(path, without_repeats(rows, path, notes), plain(headers[position]), notes, unread)
