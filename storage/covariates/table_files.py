"""The cells of a table of people, from delimited text, a workbook, Parquet or Stata."""

import csv
import struct
import warnings
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from cohort.storage.covariates.headers import id_position
from cohort.storage.covariates.id_lists import some
from cohort.storage.errors import UsageError

SEPARATORS = ",;\t| "
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MOST_TITLE_ROWS = 50
MOST_GIB, MOST_WORKBOOK_GIB = 16, 1  # A workbook is read whole; the others, a part at a time.
BLOCK_BYTES = 2**22
STATA_CELLS_A_CHUNK = 2**24

# Given all of a file's headers, the positions of the columns to read.
Choose = Callable[[Sequence[str]], list[int]]


def no_header(path: Path) -> UsageError:
    return UsageError(f"{path} has no header row with an ID column, such as `subject_id` or `eid`")


def find_header(path: Path) -> tuple[int, str, list[str]]:
    """The number, separator and cells of the first line that names an ID column."""
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(iter(lambda: file.readline(BLOCK_BYTES), ""), MOST_TITLE_ROWS))
    for separators in (SEPARATORS[:-1], SEPARATORS[-1]):  # A title has spaces too.
        for number, line in enumerate(lines):
            for separator in (each for each in separators if each in line):
                headers = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                if len(headers) > 1 and id_position(headers) is not None:
                    if number == len(lines) - 1 < MOST_TITLE_ROWS - 1:
                        raise UsageError(f"{path} has a header and no rows")
                    return number, separator, headers
    raise no_header(path)


def check_quotes(path: Path) -> None:
    """The parser would take the rest of the file for one cell, and say nothing."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        if sum(block.count('"') for block in iter(lambda: file.read(BLOCK_BYTES), "")) % 2:
            raise UsageError(f'{path} has a quotation mark (") that is never closed')


def read_delimited(path: Path, choose: Choose) -> pd.DataFrame:
    header_line, separator, headers = find_header(path)
    check_quotes(path)
    names, chosen = [str(position) for position in range(len(headers))], choose(headers)
    reading = pyarrow.csv.ReadOptions(
        column_names=names, skip_rows=header_line + 1, use_threads=False, block_size=BLOCK_BYTES
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip(SEPARATORS + "`") else "skip",
    )
    as_text = {names[position]: pa.string() for position in chosen}
    converting = pyarrow.csv.ConvertOptions(column_types=as_text, include_columns=list(as_text))
    with path.open("rb") as file:
        table = pyarrow.csv.read_csv(file, reading, parsing, converting)
    cells = pd.DataFrame(table.combine_chunks().to_pandas())
    return cells.set_axis([headers[position] for position in chosen], axis=1)


def read_workbook(path: Path, choose: Choose) -> pd.DataFrame:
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
    cells = found.popitem()[1]
    return cells.iloc[:, choose(list(cells.columns))]


def read_parquet(path: Path, choose: Choose) -> pd.DataFrame:
    with path.open("rb") as file:
        source = pq.ParquetFile(file)
        flat = [field.name for field in source.schema_arrow if not pa.types.is_nested(field.type)]
        cells = pd.DataFrame(source.read([flat[position] for position in choose(flat)]).to_pandas())
    return cells.reset_index(drop=not any(cells.index.names)).rename(columns=str)


def read_stata(path: Path, choose: Choose) -> pd.DataFrame:
    """A labelled value becomes its label. Numbers go through text, so that a float's 61.2 stays 61.2."""
    try:
        with (
            path.open("rb") as file,
            pd.read_stata(file, iterator=True) as reader,
            warnings.catch_warnings(action="ignore", category=pd.errors.CategoricalConversionWarning),
        ):
            headers = list(reader.variable_labels())
            chosen = [headers[position] for position in choose(headers)]
            rows_a_chunk, chunks = STATA_CELLS_A_CHUNK // len(headers), list[pd.DataFrame]()
            while not chunks or len(chunks[-1]) == rows_a_chunk:
                try:
                    # The stubs lack this documented method.
                    chunk = reader.read(rows_a_chunk, columns=chosen)  # type: ignore[attr-defined]
                    chunks.append(chunk.astype("string"))
                except StopIteration:
                    break
    except UsageError:
        raise
    except (ValueError, struct.error) as error:
        raise UsageError(f"{path} can't be read as a Stata file: {error}") from None
    return pd.concat(chunks, ignore_index=True) if chunks else pd.DataFrame(columns=chosen)


def read_cells(path: Path, choose: Choose) -> pd.DataFrame:
    ending = path.suffix.lower()
    if not path.exists() or path.is_dir():
        raise UsageError(f"{path} is not a file")
    most_gib = MOST_WORKBOOK_GIB if ending in WORKBOOKS else MOST_GIB
    if path.stat().st_size > most_gib * 2**30:
        raise UsageError(f"{path} is over the limit of {most_gib} GiB: keep only the columns that you need")
    readers = {".parquet": read_parquet, ".pq": read_parquet, ".dta": read_stata}
    readers |= dict.fromkeys(WORKBOOKS, read_workbook)
    try:
        return readers.get(ending, read_delimited)(path, choose)
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text: save it as UTF-8 (in Excel, as `CSV UTF-8`)") from None
    except (pa.ArrowInvalid, csv.Error) as error:
        raise UsageError(f"{path} can't be read as a table: {str(error)[:300]}") from None
