"""Tables of people as they are saved from Excel, R or Python: CSV, TSV, a workbook or Parquet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from cohort.storage.covariates.id_lists import check_file, clean_id, read_text, some
from cohort.storage.errors import UsageError

KEY = ["subject_id", "visit"]
ID_HEADERS = (
    *("subjectid", "eid", "feid", "neid", "participanteid", "participantid", "patientid"),
    *("subject", "participant", "patient", "id"),
)
VISIT_HEADERS = ("visit", "instance")
SEPARATORS = ",;\t| "
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MOST_TITLE_ROWS = 50
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", ".")


@dataclass(frozen=True)
class Sheet:
    """`rows` has one row for each `subject_id` and `visit`; `id_header` is what the file called the ID."""

    path: Path
    rows: pd.DataFrame
    id_header: str
    notes: list[str]


def plain(header: str) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", header.casefold())


def position_of(wanted: Sequence[str], headers: Sequence[str]) -> int | None:
    names = [plain(header) for header in headers]
    return next((names.index(name) for name in wanted if name in names), None)


def id_position(headers: Sequence[str]) -> int | None:
    """ukbb_cardiac leaves its first column, the ID, unnamed."""
    position = position_of(ID_HEADERS, headers)
    is_peers = len(headers) > 1 and not headers[0] and re.fullmatch(r"\w+ \((mL|mm|%)\)", headers[1])
    return 0 if position is None and is_peers else position


def no_header(path: Path) -> UsageError:
    return UsageError(f"{path} has no header row with an ID column, such as `subject_id` or `eid`")


def read_delimited(path: Path) -> pd.DataFrame:
    """The header is the first line that names an ID column; it also tells the separator."""
    lines = read_text(path).split("\n", MOST_TITLE_ROWS)
    for separators in (SEPARATORS[:-1], SEPARATORS[-1]):  # A title has spaces too.
        for number, line in enumerate(lines[:MOST_TITLE_ROWS]):
            for separator in separators:
                headers = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                if len(headers) > 1 and id_position(headers) is not None:
                    return parse_rows("\n".join(lines[number:]) + "\n", separator, headers, path)
    raise no_header(path)


def parse_rows(text: str, separator: str, headers: list[str], path: Path) -> pd.DataFrame:
    if text.count('"') % 2:
        raise UsageError(f'{path} has a quotation mark (") that is never closed')
    names = [str(position) for position in range(len(headers))]
    table = pyarrow.csv.read_csv(
        io.BytesIO(text.encode()),
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=1, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(SEPARATORS + "`") else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return pd.DataFrame(table.to_pandas()).set_axis(headers, axis=1)


def read_workbook(path: Path) -> pd.DataFrame:
    from python_calamine import CalamineError

    try:
        with path.open("rb") as file:
            sheets = pd.read_excel(file, None, header=None, dtype=str, na_filter=False, engine="calamine")
    except CalamineError as error:
        raise UsageError(f"{path} can't be read as a workbook: {error}") from None
    found = {}
    for name, cells in sheets.items():
        for number, headers in enumerate(cells.head(MOST_TITLE_ROWS).to_numpy().tolist()):
            if name not in found and id_position(headers) is not None:
                found[name] = cells.iloc[number + 1 :].set_axis(headers, axis=1)
    if len(found) > 1:
        raise UsageError(f"{path} has IDs on several sheets ({some(list(found))}): save one on its own")
    if not found:
        raise no_header(path)
    return found.popitem()[1]


def read_parquet(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        source = pq.ParquetFile(file)
        flat = [field.name for field in source.schema_arrow if not pa.types.is_nested(field.type)]
        cells = pd.DataFrame(source.read(flat).to_pandas())
    return cells.reset_index(drop=not any(cells.index.names)).rename(columns=str)


def read_cells(path: Path) -> pd.DataFrame:
    check_file(path)
    readers = {".parquet": read_parquet, ".pq": read_parquet} | dict.fromkeys(WORKBOOKS, read_workbook)
    try:
        return readers.get(path.suffix.lower(), read_delimited)(path)
    except (pa.ArrowInvalid, csv.Error) as error:
        raise UsageError(f"{path} can't be read as a table: {error}") from None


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
        if not values.str.contains(".", regex=False).any():
            values = values.str.replace(",", ".")
        is_number = values.str.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
        values = values.where(is_number.fillna(False)).astype("double[pyarrow]")
    numbers = values.astype(float)
    return numbers.where(numbers.abs() < float("inf"))


def cells_named(subject_ids: pd.Series, values: pd.Series, chosen: pd.Series) -> str:
    """`9000001 (1655), …` for a message."""
    return some([f"{who} ({what})" for who, what in zip(subject_ids[chosen], values[chosen], strict=True)])


def visits_in(rows: pd.DataFrame, path: Path) -> pd.Series:
    """Takes the column out of `rows`."""
    if (position := position_of(VISIT_HEADERS, list(rows.columns))) is None:
        return pd.Series(pd.NA, rows.index, "Int32")
    numbers = as_numbers(cells := rows.pop(rows.columns[position]))
    if (wrong := cells.notna() & ~numbers.isin(range(1000))).any():
        named = cells_named(rows["subject_id"], cells, wrong)
        raise UsageError(f"{path}: `{cells.name}` must be the scan's instance, such as 2, unlike for {named}")
    return numbers.astype("Int32")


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


def read_sheet(path: Path) -> Sheet:
    """Cells are text, or numbers where Parquet says so. Columns without a name are dropped."""
    cells, notes = read_cells(path), list[str]()
    headers = [header.strip() for header in cells.columns]
    if (position := id_position(headers)) is None:
        raise no_header(path)
    if twice := [name for name, count in Counter(headers).items() if name and count > 1]:
        raise UsageError(f"{path} has more than one column called {some(twice)}")
    columns = {name: trimmed(cells.iloc[:, i]) for i, name in enumerate(headers) if name and i != position}
    rows = pd.DataFrame(columns, cells.index)
    subject_ids = cells.iloc[:, position].astype("string").str.strip().fillna("")
    is_nameless = subject_ids.isin(("", "-", "NA"))
    if nameless := (is_nameless & rows.notna().any(axis=1)).sum():
        notes.append(f"{path.name}: passed over {nameless:,} row(s) without an ID")
    rows["subject_id"] = pd.array([clean_id(text, path) for text in subject_ids.tolist()], "string")
    rows = rows[~is_nameless].copy()
    if rows.empty:
        raise UsageError(f"{path} has a header and no rows")
    rows["visit"] = visits_in(rows, path)
    return Sheet(path, without_repeats(rows, path, notes), plain(headers[position]), notes)
